//! Where results and messages go.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anstream::{AutoStream, StripStream};

use super::Failure;
use crate::model::{Input, Note};
use crate::report::text::printable;

/// The width of text that does not go to a terminal.
const FILE_WIDTH: usize = 120;

/// Standard output, or a file that is replaced only once it is whole.
pub(super) struct Output(Option<PathBuf>);

impl Output {
    /// Fails if the file is one of the inputs, which are never written to.
    pub fn new(path: Option<&Path>, inputs: &[PathBuf]) -> Result<Self, Failure> {
        let path = path.filter(|path| *path != Path::new("-"));
        let real = path.and_then(|path| path.canonicalize().ok());
        match path.filter(|_| real.is_some() && inputs.iter().any(|input| input.canonicalize().ok() == real)) {
            Some(path) => Err(is_an_input(path)),
            None => Ok(Self(path.map(Into::into))),
        }
    }

    /// Fails if the file turned out to be evidence in a folder that was read. An earlier report there is none.
    pub fn spare(&self, inputs: &[Input]) -> Result<(), Failure> {
        let Some((path, real)) = self.0.as_deref().and_then(|path| Some((path, path.canonicalize().ok()?))) else {
            return Ok(());
        };
        let files = inputs.iter().filter(|input| input.records > 0).map(|input| Path::new(&input.path));
        let mut namesakes = files.filter(|file| file.file_name() == path.file_name());
        if namesakes.any(|file| file.canonicalize().is_ok_and(|file| file == real)) {
            Err(is_an_input(path))
        } else {
            Ok(())
        }
    }

    pub fn standard() -> Self {
        Self(None)
    }

    pub fn name(&self) -> String {
        self.0.as_ref().map_or("standard output".into(), |path| path.display().to_string())
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        let real = |path: &PathBuf| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
        self.0.as_ref().map(real) == other.0.as_ref().map(real)
    }

    pub fn is_terminal(&self) -> bool {
        self.0.is_none() && io::stdout().is_terminal()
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
        match self.0 {
            Some(_) => self.write(|out| StripStream::new(out).write_all(text.as_bytes())),
            None => self.checked(AutoStream::auto(io::stdout().lock()).write_all(text.as_bytes())),
        }
    }

    pub fn write(&self, content: impl FnOnce(&mut (dyn Write + 'static)) -> io::Result<()>) -> Result<(), Failure> {
        self.checked(match &self.0 {
            Some(path) => replace(path, content),
            None => content(&mut io::stdout().lock()).and_then(|()| io::stdout().flush()),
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

fn is_an_input(path: &Path) -> Failure {
    format!("{}: is an input, and inputs are never written to", path.display()).into()
}

fn replace(path: &Path, content: impl FnOnce(&mut (dyn Write + 'static)) -> io::Result<()>) -> io::Result<()> {
    let existing = path.metadata().ok();
    // A device or a pipe cannot be replaced.
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return content(&mut File::options().write(true).open(path)?);
    }
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut file = tempfile::Builder::new().prefix(".nforensics-").make_in(folder, |draft| File::create_new(draft))?;
    content(file.as_file_mut())?;
    if let Some(existing) = existing {
        file.as_file().set_permissions(existing.permissions())?;
    }
    file.persist(path).map(drop).map_err(|failure| failure.error)
}

/// A message on standard error.
pub(super) fn tell(kind: &str, message: &str) {
    let lines: Vec<_> = message.lines().map(printable).collect();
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
