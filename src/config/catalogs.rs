//! A user's catalogue files, and the ids that rules and causes share.

use std::path::Path;
use std::sync::Arc;

use toml::Spanned;

use super::value::Text;
use super::{ALL_RULES, read_text};
use crate::catalog::{self, Catalog, Mistake, Row};
use crate::error::Error;
use crate::rules::{self, Rule};
use crate::words::suggestion;

pub(crate) struct CatalogFile {
    pub name: String,
    pub text: String,
    pub rows: Vec<Arc<Row>>,
}

impl CatalogFile {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let name = path.display().to_string();
        let text = read_text(path).map_err(|why| Error::InvalidCatalog(format!("{name}: {why}")))?;
        let rows = catalog::read(&text, |id| id == ALL_RULES || rules::named(id).is_some());
        let rows = rows.map_err(|mistake| Error::InvalidCatalog(mistake.describe(&name, &text)))?;
        Ok(Self { name, text, rows: rows.into_iter().map(Arc::new).collect() })
    }
}

/// `catalog = [...]`: files, counted from the folder of the configuration. The rows that were there stay in force.
pub(super) fn read(files: &[Spanned<Text>], folder: &Path, catalog: &mut Catalog) -> Result<(), Mistake> {
    let given = catalog.own().to_vec();
    for file in files {
        let read = CatalogFile::read(&folder.join(&file.get_ref().0));
        catalog.add(read.map_err(|error| Mistake::at(file, error.to_string()))?.rows);
    }
    catalog.add(given);
    Ok(())
}

/// The rule that a user named, `None` for a cause, or a message with the closest id.
pub(crate) fn rule_or_cause(id: &str, catalog: &Catalog) -> Result<Option<&'static Rule>, String> {
    let rule = rules::named(id);
    if rule.is_some() || catalog.get(id).is_some() {
        return Ok(rule);
    }
    let hint = suggestion(id, rules::ALL.iter().map(|rule| rule.id).chain(catalog.rows().map(|row| &*row.id)));
    Err(format!("no rule is called {id:?}{}", if hint.is_empty() { "; `nforensics rules` lists them" } else { &hint }))
}

/// Refuses an id that is neither a rule's nor a cause's.
pub(super) fn check_id(id: &Spanned<Text>, catalog: &Catalog) -> Result<(), Mistake> {
    rule_or_cause(&id.get_ref().0, catalog).map(drop).map_err(|why| Mistake::at(id, why))
}
