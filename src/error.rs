use std::path::PathBuf;

/// Why there is no result at all. Trouble with single inputs is part of a result, and not an error.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A path that was given does not exist.
    #[error("{}: no such file or folder", .0.display())]
    MissingPath(PathBuf),
    /// Nothing in the input tells what a Nomad cluster did. The text says what was there, and what to capture.
    #[error("{0}")]
    NoEvidence(String),
    /// The input comes from more than one cluster. The text names an input of each.
    #[error("{0}")]
    MixedClusters(String),
    /// An option has a value that cannot be used. The text names it.
    #[error("{0}")]
    InvalidOption(String),
    /// No single allocation or job has that id. The text gives the near names or the candidates.
    #[error("{0}")]
    UnknownSubject(String),
    /// The configuration file cannot be read or has a mistake. The text names the file and the line.
    #[error("{0}")]
    InvalidConfig(String),
    /// A catalogue file cannot be read or has a mistake. The text names the file and the line.
    #[error("{0}")]
    InvalidCatalog(String),
    /// The baseline cannot be read, or is no report that this release understands. The text names the file.
    #[error("{0}")]
    InvalidBaseline(String),
    /// A saved report cannot be read, or is none that this release understands. The text names the file.
    #[error("{0}")]
    InvalidReport(String),
}

impl Error {
    pub(crate) fn expected(option: &str, value: &str, expected: &str) -> Self {
        Self::InvalidOption(format!("{option}: expected {expected}, not {value:?}"))
    }
}
