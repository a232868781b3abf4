//! Makes files and folders that only their owner can read. Masking cannot know every secret.

use std::fs::{DirBuilder, File};
use std::io;
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

/// Creates or empties a file, and creates its missing folders. A folder that exists keeps its mode.
pub(super) fn create(path: &Path) -> io::Result<File> {
    let (mut folders, mut file) = (DirBuilder::new(), File::options());
    #[cfg(unix)]
    {
        folders.mode(0o700);
        file.mode(0o600);
    }
    folders.recursive(true).create(path.parent().unwrap_or(path))?;
    file.write(true).create(true).truncate(true).open(path)
}
