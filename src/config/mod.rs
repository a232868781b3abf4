//! `nforensics.toml`: which rules run, their severities and thresholds, and suppressions.

mod catalogs;
mod file;
mod invariants;
mod jitter;
mod rules;
mod severities;
mod suppressions;
mod value;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

pub(crate) use self::catalogs::{CatalogFile, rule_or_cause};
use self::file::File;
pub(crate) use self::invariants::Invariant;
use self::severities::SeverityFor;
pub(crate) use self::suppressions::Suppress;
pub(crate) use self::value::Pattern;
use crate::catalog::{Catalog, Mistake};
use crate::error::Error;
use crate::model::{Jitter, Severity};
use crate::rules::{Subject, Thresholds};

/// What the command line looks for in the working folder.
pub(crate) const FILE_NAME: &str = "nforensics.toml";

/// Stands for every rule that is on.
pub(crate) const ALL_RULES: &str = "all";

#[derive(Clone, Debug, Default)]
pub(crate) struct Config {
    pub path: Option<String>,
    pub disabled: BTreeSet<String>,
    pub severities: BTreeMap<String, Severity>,
    /// They outrank `severities`, and the last that fits counts.
    pub severities_by_subject: Vec<SeverityFor>,
    pub thresholds: Thresholds,
    pub suppressions: Vec<Suppress>,
    pub allow_unchecked: Vec<String>,
    pub jitter: Jitter,
    pub invariants: Vec<Invariant>,
}

impl Config {
    /// Adds the catalogue files that it names to `catalog`, whose causes it may set as it sets rules.
    pub fn read(path: &Path, catalog: &mut Catalog) -> Result<Self, Error> {
        let name = path.display().to_string();
        let text = read_text(path).map_err(|why| Error::InvalidConfig(format!("{name}: {why}")))?;
        let config = File::parse(&text).and_then(|file| Self::of(file, &text, path.parent().unwrap_or(path), catalog));
        let config = config.map_err(|mistake| Error::InvalidConfig(mistake.describe(&name, &text)))?;
        Ok(Self { path: Some(name), ..config })
    }

    /// Checks what the file's form cannot show, such as that its ids exist.
    fn of(file: File, text: &str, folder: &Path, catalog: &mut Catalog) -> Result<Self, Mistake> {
        catalogs::read(&file.catalog, folder, catalog)?;
        for id in file.allow_unchecked.iter().filter(|id| id.get_ref().0 != ALL_RULES) {
            catalogs::check_id(id, catalog)?;
        }
        let mut config = Self {
            allow_unchecked: file.allow_unchecked.into_iter().map(|id| id.into_inner().0).collect(),
            severities_by_subject: severities::checked(file.severity, catalog)?,
            suppressions: suppressions::checked(file.suppress, catalog)?,
            jitter: file.diff.into(),
            invariants: invariants::checked(file.invariant, text)?,
            ..Self::default()
        };
        rules::read(file.rules, catalog, &mut config)?;
        Ok(config)
    }

    /// The severity that is set for a finding of this rule or cause.
    pub fn severity_of(&self, id: &str, subject: &Subject<'_>) -> Option<Severity> {
        let by_subject = self.severities_by_subject.iter().rfind(|table| table.matches(id, subject));
        by_subject.map(|table| table.level.0).or_else(|| self.severities.get(id).copied())
    }
}

/// A file's text, also if a Windows shell wrote it as UTF-16 or with a byte order mark.
pub(crate) fn read_text(path: &Path) -> Result<String, String> {
    let decoded = |file| encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(file);
    fs::File::open(path).map(decoded).and_then(std::io::read_to_string).map_err(|error| format!("cannot read: {error}"))
}
