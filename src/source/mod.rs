//! From paths to plain UTF-8 byte streams.
//!
//! Compression, archives and text encodings are layers that peel off one another, each recognised by its content.
//! This module never knows what the bytes mean, and writes to disk only when asked to spool a pipe.

mod codec;
mod expansion;
mod layers;
mod mail;
mod readers;
mod tar;
#[cfg(test)]
mod tests;
mod transfer;
mod walk;
mod zip;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use readers::{AtLeast, Inspect};
pub(crate) use readers::{Lookahead, counted};
pub(crate) use walk::discover;

/// The path that stands for standard input.
const STANDARD_INPUT: &str = "-";

/// Bounds on what one input may unfold into.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SourceLimits {
    /// How many archives or compressed files may enclose one another. A compressed tar counts once.
    pub(crate) max_archive_depth: usize,
    /// Decompressed bytes beyond which an implausible compression ratio is refused.
    pub(crate) max_expanded: u64,
}

impl Default for SourceLimits {
    fn default() -> Self {
        Self { max_archive_depth: 4, max_expanded: 1 << 30 }
    }
}

/// A file, a pipe or standard input.
#[derive(Clone, Debug)]
pub(crate) struct Root {
    /// As the user gave it, joined with the walk; `-` for standard input.
    pub(crate) path: String,
    /// Zero when it is not known, as for a pipe.
    pub(crate) size: u64,
    /// `path` is lossy for names that are not UTF-8.
    location: PathBuf,
    pub(crate) progress: Option<&'static dyn Progress>,
}

/// Is told how many of the roots' stored bytes have been read.
pub(crate) trait Progress: std::fmt::Debug + Sync + std::panic::RefUnwindSafe {
    /// The total is unknown if any root is a pipe.
    fn start(&self, total: Option<u64>);
    fn advance(&self, bytes: u64);
    fn finish(&self);
}

impl Root {
    pub(crate) fn known_size(&self) -> Option<u64> {
        (self.size > 0 || (self.path != STANDARD_INPUT && self.location.is_file())).then_some(self.size)
    }

    fn watched(&self, source: impl Read) -> impl Read {
        let advance = |count: &usize| self.progress.iter().for_each(|progress| progress.advance(*count as u64));
        Inspect(source, move |result: io::Result<usize>| result.inspect(advance))
    }

    pub(crate) fn is_at(&self, file: &Path) -> bool {
        file.canonicalize().is_ok_and(|file| self.location.canonicalize().is_ok_and(|own| own == file))
    }

    /// Lets a pipe be read more than once, for as long as the copy that is returned lives.
    pub(crate) fn spool(&mut self) -> io::Result<Option<tempfile::NamedTempFile>> {
        let mut pipe: Box<dyn Read> = match self.location.metadata() {
            _ if self.location.as_os_str() == STANDARD_INPUT => Box::new(io::stdin().lock()),
            Ok(metadata) if !metadata.is_file() => Box::new(File::open(&self.location)?),
            _ => return Ok(None),
        };
        let mut copy = tempfile::NamedTempFile::new()?;
        self.size = io::copy(&mut pipe, &mut copy)?;
        self.location = copy.path().into();
        Ok(Some(copy))
    }
}

/// An input that could not be read to its end.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Failure {
    pub(crate) path: String,
    pub(crate) cause: String,
}

impl Failure {
    pub(crate) fn is_refused_expansion(&self) -> bool {
        self.cause.contains(expansion::REMEDY)
    }

    fn new(path: &str, cause: impl ToString) -> Self {
        Self { path: path.to_owned(), cause: cause.to_string() }
    }
}

/// A path that the user named and that does not exist.
#[derive(Debug, thiserror::Error)]
#[error("{}: no such file or folder", .0.display())]
pub(crate) struct MissingPath(pub(crate) PathBuf);

/// Receives the path and the bytes of one stream. It keeps what it read before an error, and returns the error.
pub(crate) type Visit<'a> = dyn FnMut(&str, &mut dyn Read) -> io::Result<()> + 'a;

/// Calls `visit` once for each stream inside `root`, and returns what could not be read.
pub(crate) fn open(root: &Root, limits: SourceLimits, visit: &mut Visit<'_>) -> Vec<Failure> {
    if root.location.as_os_str() == STANDARD_INPUT {
        return layers::peel(&root.path, &mut root.watched(io::stdin().lock()), limits, visit);
    }
    match File::open(&root.location).and_then(|file| Ok((file.metadata()?, file))) {
        Ok((metadata, file)) => {
            let size = if metadata.is_file() { metadata.len() } else { 0 };
            let mut file = AtLeast::new(root.watched(file), size, "the file shrank while it was being read");
            layers::peel(&root.path, &mut file, limits, visit)
        }
        Err(error) => vec![Failure::new(&root.path, error)],
    }
}
