//! Finds the files under the paths that the user named.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::{Failure, MissingPath, Root, STANDARD_INPUT};

/// Lists every input once, sorted by path, with the entries that cannot be read.
pub(crate) fn discover(paths: &[PathBuf]) -> Result<(Vec<Root>, Vec<Failure>), MissingPath> {
    let mut roots = Vec::new();
    let mut failures = Vec::new();
    for path in paths {
        if path.as_os_str() == STANDARD_INPUT {
            roots.push(root(path, 0));
            continue;
        }
        match path.metadata() {
            Ok(metadata) if metadata.is_dir() => walk(path, &mut roots, &mut failures),
            Ok(metadata) => roots.push(root(path, if metadata.is_file() { metadata.len() } else { 0 })),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                return Err(MissingPath(path.clone()));
            }
            Err(error) => failures.push(Failure::new(&path.to_string_lossy(), error)),
        }
    }
    roots.sort_by(|a, b| (&a.path, &a.location).cmp(&(&b.path, &b.location)));
    let mut seen = HashSet::new();
    roots.retain(|root| seen.insert(root.location.strip_prefix(".").unwrap_or(&root.location).to_owned()));
    failures.sort();
    failures.dedup();
    Ok((roots, failures))
}

fn root(path: &Path, size: u64) -> Root {
    Root { path: path.to_string_lossy().into_owned(), size, location: path.to_owned(), progress: None }
}

fn walk(folder: &Path, roots: &mut Vec<Root>, failures: &mut Vec<Failure>) {
    // Links that fan out to the same folders would otherwise multiply the walk without ever looping.
    let mut linked_folders = HashSet::new();
    let wanted = |entry: &DirEntry| match entry.depth() {
        0 => true,
        _ if entry.file_name() == ".git" => false,
        _ if entry.path_is_symlink() && entry.file_type().is_dir() => {
            entry.path().canonicalize().map_or(true, |target| linked_folders.insert(target))
        }
        _ => true,
    };
    for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(wanted) {
        let found = entry.and_then(|entry| Ok((entry.metadata()?, entry)));
        match found {
            Ok((metadata, _)) if metadata.is_dir() => {}
            Ok((metadata, entry)) if metadata.is_file() => roots.push(root(entry.path(), metadata.len())),
            Ok((_, entry)) => failures.push(Failure::new(
                &entry.path().to_string_lossy(),
                "a pipe, socket or device, which is read only when it is named directly",
            )),
            Err(error) => {
                let cause = match (error.loop_ancestor(), error.io_error()) {
                    (Some(ancestor), _) => format!("a link loop: it leads back to {}", ancestor.display()),
                    (None, Some(cause)) => cause.to_string(),
                    (None, None) => error.to_string(),
                };
                failures.push(Failure::new(&error.path().unwrap_or(folder).to_string_lossy(), cause));
            }
        }
    }
}
