//! What is known to go wrong, as data, and the matching of text against it.

pub(crate) mod bugs;
mod built_in;
pub(crate) mod chain;
mod hit;
mod kinds;
mod matcher;
mod row;

use std::cmp::Reverse;
use std::sync::{Arc, OnceLock};

use self::built_in::BuiltIn;
pub(crate) use self::kinds::EXIT_ID;
pub(crate) use hit::{Hit, Precision};
use matcher::Matcher;
pub(crate) use matcher::{Candidate, NOMAD};
pub(crate) use row::{Duration, Mistake, Origin, Row, Scope, line_at};

/// The built-in causes and the user's own. The built-in ones are read only when something asks for them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Catalog {
    own: Vec<Arc<Row>>,
    index: OnceLock<Arc<Index>>,
}

#[derive(Debug)]
struct Index {
    /// Those that no row of the user's replaces.
    built_in: Vec<&'static BuiltIn>,
    matcher: Matcher,
}

/// The rows of a catalogue file. `is_taken` says which ids belong to something else.
pub(crate) fn read(text: &str, is_taken: impl Fn(&str) -> bool) -> Result<Vec<Row>, Mistake> {
    let rows = row::parse(text)?;
    for (at, row) in rows.iter().enumerate() {
        row.validate()?;
        if is_taken(&row.id) || kinds::rows().any(|kind| kind.id == row.id) {
            return Err(row.mistake(row.offset, "a rule has this id; choose another"));
        } else if rows[..at].iter().any(|earlier| earlier.id == row.id) {
            return Err(row.mistake(row.offset, "an earlier row has this id; choose another"));
        }
    }
    Ok(rows)
}

impl Catalog {
    /// Adds a user's rows. Each replaces any row of its id.
    pub fn add(&mut self, rows: impl IntoIterator<Item = Arc<Row>>) {
        for row in rows {
            self.own.retain(|known| known.id != row.id);
            self.own.push(row);
        }
        self.index = OnceLock::new();
    }

    /// The user's rows.
    pub fn own(&self) -> &[Arc<Row>] {
        &self.own
    }

    fn built_in(&self) -> impl Iterator<Item = &'static BuiltIn> {
        built_in::all().iter().filter(|row| self.own.iter().all(|own| own.id != row.id()))
    }

    /// The user's rows, the built-in ones, noise too, and last those for errors that no row knows.
    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        let fixed = self.built_in().map(BuiltIn::row).chain(kinds::rows());
        self.own.iter().map(|row| &**row).chain(fixed.map(|row| -> &Row { row }))
    }

    pub fn get(&self, id: &str) -> Option<&Row> {
        let own = self.own.iter().map(|row| &**row).find(|row| row.id == id);
        own.or_else(|| self.built_in().find(|row| row.id() == id).map(BuiltIn::row))
            .or_else(|| kinds::rows().find(|row| row.id == id))
    }

    /// The row that fits best: one that is no fallback, then the user's, then the most specific.
    pub fn best(&self, candidate: &Candidate<'_>) -> Option<Hit<'_>> {
        let index = self.index.get_or_init(|| {
            let built_in: Vec<_> = self.built_in().collect();
            let signs = self.own.iter().map(|row| Vec::from_iter(row.signs()));
            let matcher = Matcher::new(signs.chain(built_in.iter().map(|row| row.signs().collect())));
            Arc::new(Index { built_in, matcher })
        });
        let row = |at: usize| self.own.get(at).map_or_else(|| index.built_in[at - self.own.len()].row(), |row| &**row);
        let fit = index.matcher.fits(candidate, row).into_iter().max_by_key(|fit| {
            (!row(fit.position).fallback, fit.position < self.own.len(), fit.weight, Reverse(fit.position))
        })?;
        Some(Hit::of_row(row(fit.position), fit.entry, candidate))
    }

    /// The rows that a bare error text fits, whoever wrote it and wherever, best first. If none does, the row of its kind.
    pub fn search(&self, text: &str) -> Vec<&Row> {
        let text = &chain::on_one_line(text);
        let weight = |row: &Row| row.entries.iter().filter_map(|entry| entry.get_ref().weigh(text)).max();
        let mut rows: Vec<_> = self.rows().filter_map(|row| Some((row, weight(row)?))).collect();
        rows.sort_by_key(|(row, weight)| (row.fallback, Reverse(*weight)));
        let of_kind = kinds::innermost(text).filter(|_| rows.iter().all(|(row, _)| row.fallback));
        rows.into_iter().map(|(row, _)| row).chain(of_kind.map(|(kind, _)| kind.row())).collect()
    }
}
