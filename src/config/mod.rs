//! `nforensics.toml`: which rules run, their severities and thresholds, and suppressions.

mod catalogs;
mod rules;
mod suppressions;
mod value;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::Path;

use toml::de::DeTable;

pub(crate) use self::catalogs::{CatalogFile, rule_or_cause};
pub(crate) use self::suppressions::Suppress;
use self::value::{Mistake, unknown_key};
use crate::catalog::Catalog;
use crate::error::Error;
use crate::model::Severity;
use crate::rules::Thresholds;

/// What the command line looks for in the working folder.
pub(crate) const FILE_NAME: &str = "nforensics.toml";

/// Stands for every rule that is on.
pub(crate) const ALL_RULES: &str = "all";

#[derive(Debug, Default)]
pub(crate) struct Config {
    pub path: Option<String>,
    pub disabled: BTreeSet<String>,
    pub severities: BTreeMap<String, Severity>,
    pub thresholds: Thresholds,
    pub suppressions: Vec<Suppress>,
    pub allow_unchecked: Vec<String>,
}

impl Config {
    /// Adds the catalogue files that it names to `catalog`, whose causes it may set as it sets rules.
    pub fn read(path: &Path, catalog: &mut Catalog) -> Result<Self, Error> {
        let name = path.display().to_string();
        let text = read_text(path).map_err(|why| Error::InvalidConfig(format!("{name}: {why}")))?;
        let config =
            Self::parse(&text, path.parent().unwrap_or(path), catalog).map_err(|Mistake { offset, message }| {
                let line = 1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
                Error::InvalidConfig(format!("{name}:{line}: {message}"))
            })?;
        Ok(Self { path: Some(name), ..config })
    }

    fn parse(text: &str, folder: &Path, catalog: &mut Catalog) -> Result<Self, Mistake> {
        let document = DeTable::parse(text).map_err(|error| Mistake {
            offset: error.span().map_or(0, |span| span.start),
            message: format!("not valid TOML: {}", error.message()),
        })?;
        let mut config = Self::default();
        if let Some((key, files)) = document.get_ref().get_key_value("catalog") {
            catalogs::read(key, files, folder, catalog)?;
        }
        for (key, value) in document.get_ref() {
            match &**key.get_ref() {
                "catalog" => {}
                "rules" => rules::read(value, catalog, &mut config)?,
                "suppress" => config.suppressions = suppressions::read(value, catalog)?,
                "allow_unchecked" => config.allow_unchecked = rules::ids(key, value)?,
                _ => return Err(unknown_key(key, &["allow_unchecked", "catalog", "rules", "suppress"])),
            }
        }
        Ok(config)
    }
}

/// A file's text, also if a Windows shell wrote it as UTF-16 or with a byte order mark.
pub(crate) fn read_text(path: &Path) -> Result<String, String> {
    let decoded = |file| encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(file);
    File::open(path).map(decoded).and_then(std::io::read_to_string).map_err(|error| format!("cannot read: {error}"))
}
