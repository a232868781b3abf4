//! The zip file.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::Path;

use tempfile::NamedTempFile;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::Bundle;
use crate::stored::manifest::{self, EVIDENCE, Manifest};

pub(super) struct Draft {
    zip: ZipWriter<NamedTempFile>,
    /// In lower case, as some file systems compare them.
    names: BTreeSet<String>,
}

/// A fixed time, so that the same evidence gives the same bytes.
fn member_options() -> SimpleFileOptions {
    SimpleFileOptions::default().last_modified_time(zip::DateTime::default()).unix_permissions(0o600)
}

impl Draft {
    pub fn new() -> io::Result<Self> {
        Ok(Self { zip: ZipWriter::new(NamedTempFile::new()?), names: BTreeSet::new() })
    }

    /// Begins the member for the input at `path`, and gives its name less the suffix.
    pub fn start(&mut self, path: &str, suffix: &str) -> io::Result<(String, &mut dyn Write)> {
        let relative = inside(path);
        let mut name = format!("{EVIDENCE}/{relative}");
        // A further folder keeps the end of the path, by which agents and task logs are known.
        for copy in 2.. {
            let taken = [name.to_lowercase(), name.to_lowercase() + suffix];
            if !taken.iter().any(|name| self.names.contains(name)) {
                self.names.extend(taken);
                break;
            }
            name = format!("{EVIDENCE}-{copy}/{relative}");
        }
        self.zip.start_file(format!("{name}{suffix}"), member_options())?;
        Ok((name, &mut self.zip))
    }

    pub fn finish(mut self, manifest: &Manifest) -> io::Result<NamedTempFile> {
        self.zip.start_file(manifest::FILE_NAME, member_options())?;
        self.zip.write_all(&serde_json::to_vec_pretty(manifest)?)?;
        Ok(self.zip.finish()?)
    }
}

impl Bundle {
    pub fn size(&self) -> io::Result<u64> {
        Ok(self.file.as_file().metadata()?.len())
    }

    /// Adds files beside the records, and writes the whole archive.
    pub fn write(&self, files: &[(&str, String)], out: &mut dyn Write) -> io::Result<()> {
        let mut zip = ZipWriter::new_append(self.file.as_file())?;
        for (name, text) in files {
            zip.start_file(name, member_options())?;
            zip.write_all(text.as_bytes())?;
        }
        let mut whole = zip.finish()?;
        whole.rewind()?;
        io::copy(&mut whole, out).map(drop)
    }
}

pub(crate) fn is_bundle(path: &Path) -> bool {
    let archive = File::open(path).ok().and_then(|file| zip::ZipArchive::new(file).ok());
    archive.is_some_and(|archive| {
        [manifest::FILE_NAME, "report.md"].iter().all(|name| archive.index_for_name(name).is_some())
    })
}

/// A path that stays within the folder that it is unpacked into, on any system. An archive becomes a folder.
fn inside(path: &str) -> String {
    let path = [".gz", ".xz", ".bz2", ".zst"].iter().find_map(|suffix| path.strip_suffix(suffix)).unwrap_or(path);
    let parts = path.split(['/', '\\', '!']).filter(|part| !part.trim_matches(['.', ' ']).is_empty());
    let parts: Vec<_> =
        parts.map(|part| part.replace(|c: char| c.is_control() || ":*?\"<>|".contains(c), "_")).collect();
    if parts.is_empty() || path == "-" { "standard-input".into() } else { parts.join("/") }
}

#[cfg(test)]
mod tests {
    use super::inside;

    #[test]
    fn no_name_escapes_the_archive() {
        for (path, name) in [
            ("./logs/nomad.log.1.gz", "logs/nomad.log.1"),
            ("/var/log/../nomad.log", "var/log/nomad.log"),
            ("a.tar!../../etc/x", "a.tar/etc/x"),
            (r"C:\logs\..\x", "C_/logs/x"),
            ("-", "standard-input"),
        ] {
            assert_eq!(inside(path), name);
        }
    }
}
