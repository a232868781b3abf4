//! Where results and messages go.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anstream::{AutoStream, StripStream};
use same_file::Handle;

use super::{Failure, progress};
use crate::model::Note;
use crate::report::text::{printable, printable_line};
use crate::{bundle, ingest, source};

/// The width of text that does not go to a terminal.
const FILE_WIDTH: usize = 120;

/// Standard output, or a file.
pub(super) struct Output {
    path: Option<PathBuf>,
    way: Way,
    /// Only the owner may read the file.
    is_private: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Stdout,
    Stderr,
    /// A device, a pipe, or a file that other programs write to as well.
    Append,
    /// The file is replaced once the new one is whole.
    Replace,
}

impl Output {
    /// Fails if the file is among the inputs. An earlier report in an input folder may be replaced.
    pub fn new(path: Option<&Path>, inputs: &[PathBuf]) -> Result<Self, Failure> {
        Self::guarded(path, inputs, is_only_a_report)
    }

    /// An earlier bundle in an input folder may be replaced, since `bundle` does not read it.
    pub fn for_bundle(path: &Path, inputs: &[PathBuf]) -> Result<Self, Failure> {
        Ok(Self { is_private: true, ..Self::guarded(Some(path), inputs, bundle::is_bundle)? })
    }

    pub fn for_facts(path: &Path, inputs: &[PathBuf]) -> Result<Self, Failure> {
        Ok(Self { is_private: true, ..Self::guarded(Some(path), inputs, |_| false)? })
    }

    fn guarded(path: Option<&Path>, inputs: &[PathBuf], is_ours: fn(&Path) -> bool) -> Result<Self, Failure> {
        let Some(path) = path.filter(|path| *path != Path::new("-")) else { return Ok(Self::standard()) };
        let way = way_to(path);
        if way == Way::Replace && would_lose_input(path, inputs, is_ours) {
            return Err(format!("{}: this file is an input. Write to another file.", path.display()).into());
        }
        Ok(Self { path: Some(path.into()), way, is_private: false })
    }

    pub fn standard() -> Self {
        Self { path: None, way: Way::Stdout, is_private: false }
    }

    pub fn name(&self) -> String {
        self.path.as_ref().map_or("standard output".into(), |path| path.display().to_string())
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        let real = |path: &PathBuf| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
        self.path.as_ref().map(real) == other.path.as_ref().map(real)
    }

    pub fn is_terminal(&self) -> bool {
        self.path.is_none() && io::stdout().is_terminal()
    }

    /// `COLUMNS`, or else the terminal's.
    pub fn width(&self) -> usize {
        let of_terminal =
            || terminal_size::terminal_size().filter(|_| self.is_terminal()).map(|(width, _)| width.0.into());
        std::env::var("COLUMNS")
            .ok()
            .and_then(|columns| columns.parse().ok())
            .or_else(of_terminal)
            .unwrap_or(FILE_WIDTH)
            .min(400)
    }

    /// Writes text with styles, which only a terminal that wants them gets.
    pub fn write_styled(&self, text: &str) -> Result<(), Failure> {
        match self.path {
            Some(_) => self.write(|out| StripStream::new(out).write_all(text.as_bytes())),
            None => {
                progress::clear();
                self.checked(AutoStream::auto(io::stdout().lock()).write_all(text.as_bytes()))
            }
        }
    }

    pub fn write(&self, content: impl FnOnce(&mut (dyn Write + 'static)) -> io::Result<()>) -> Result<(), Failure> {
        // Any other way may lead to the terminal.
        if self.way != Way::Replace {
            progress::clear();
        }
        self.checked(match (self.way, &self.path) {
            (Way::Replace, Some(path)) => replace(path, self.is_private, content),
            (Way::Append, Some(path)) => {
                File::options().append(true).create(true).open(path).and_then(|mut file| content(&mut file))
            }
            (Way::Stderr, _) => content(&mut io::stderr().lock()),
            _ => content(&mut io::stdout().lock()).and_then(|()| io::stdout().flush()),
        })
    }

    /// A reader that has seen enough, such as `head`, is no failure and does not change the verdict.
    fn checked(&self, outcome: io::Result<()>) -> Result<(), Failure> {
        let name = self.name();
        outcome.or_else(|error| {
            if error.kind() == io::ErrorKind::BrokenPipe {
                Ok(())
            } else {
                Err(format!("{name}: cannot write: {error}").into())
            }
        })
    }
}

/// Whether the path is the regular file that this stream is redirected to or from.
fn is_behind(stream: io::Result<Handle>, path: &Path) -> bool {
    path.is_file() && stream.is_ok_and(|stream| Handle::from_path(path).is_ok_and(|file| file == stream))
}

fn way_to(path: &Path) -> Way {
    let is_special = path.metadata().is_ok_and(|existing| !existing.is_file());
    let is_descriptor = path.starts_with("/dev/fd") || path.starts_with("/proc/self/fd");
    let is_step_summary = std::env::var_os("GITHUB_STEP_SUMMARY").is_some_and(|summary| summary == path);
    if is_behind(Handle::stdout(), path) {
        Way::Stdout
    } else if is_behind(Handle::stderr(), path) {
        Way::Stderr
    } else if is_special || is_descriptor || is_step_summary {
        Way::Append
    } else {
        Way::Replace
    }
}

fn is_only_a_report(path: &Path) -> bool {
    File::open(path).is_ok_and(|mut file| ingest::without_reports(&mut source::Lookahead::new(&mut file)).is_none())
}

/// Compares files and not names, so no link, archive or `--redact` hides an input.
fn would_lose_input(path: &Path, inputs: &[PathBuf], is_ours: fn(&Path) -> bool) -> bool {
    let (Ok(real), Ok(existing)) = (path.canonicalize(), path.metadata()) else { return false };
    let is_it = |input: &PathBuf| match input.to_str() {
        Some("-") => is_behind(Handle::stdin(), path),
        _ => input.canonicalize().is_ok_and(|input| input == real),
    };
    let is_in_a_folder = || {
        let folders: Vec<_> = inputs.iter().filter(|input| input.is_dir()).cloned().collect();
        source::discover(&folders).is_ok_and(|(files, _)| files.iter().any(|file| file.is_at(&real)))
    };
    inputs.iter().any(is_it) || existing.len() > 0 && !is_ours(path) && is_in_a_folder()
}

fn replace(
    path: &Path,
    is_private: bool,
    content: impl FnOnce(&mut (dyn Write + 'static)) -> io::Result<()>,
) -> io::Result<()> {
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut drafts = tempfile::Builder::new();
    let drafts = drafts.prefix(".nforensics-");
    // A temporary file is private from the start. Any other gets the permissions of a new or of the replaced file.
    let mut file = if is_private {
        drafts.tempfile_in(folder)?
    } else {
        drafts.make_in(folder, |draft| File::create_new(draft))?
    };
    if let Some(existing) = path.metadata().ok().filter(|_| !is_private) {
        file.as_file().set_permissions(existing.permissions())?;
    }
    content(file.as_file_mut())?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}

/// A message on standard error.
pub(super) fn tell(kind: &str, message: &str) {
    let lines: Vec<_> = message.lines().map(printable_line).collect();
    progress::clear();
    // There is nowhere left to report a failure to report.
    _ = writeln!(io::stderr(), "nforensics: {kind}: {}", lines.join("\n  "));
}

/// Says what makes a verdict incomplete, for when the result goes to a file or a program and nobody reads it.
pub(super) fn warn_if_incomplete(notes: &[Note]) {
    const MOST: usize = 20;
    notes
        .iter()
        .filter(|note| note.incomplete)
        .take(MOST)
        .for_each(|note| tell("warning", &printable(&note.to_string())));
}
