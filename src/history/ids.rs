//! Joins shortened ids to full ones, only where exactly one fits.

use rayon::prelude::*;
use rustc_hash::FxHashSet;

const FULL_LEN: usize = 36;

/// The ids of one kind of object, however they were written.
#[derive(Default)]
pub(super) struct IdTable<'a> {
    /// May hold one several times.
    written: Vec<&'a str>,
    /// The addresses of those that came one by one. Most facts share the text of an id with earlier ones.
    added: FxHashSet<(usize, usize)>,
    /// Sorted: the ids that are not the start of another.
    longest: Vec<&'a str>,
    /// The real parts that are less than a whole id.
    short: Vec<&'a str>,
    /// Some id is shortened or masked.
    has_partial: bool,
}

#[derive(Default)]
pub(super) struct Ids<'a> {
    pub allocs: IdTable<'a>,
    pub deployments: IdTable<'a>,
    pub evals: IdTable<'a>,
    pub nodes: IdTable<'a>,
}

pub(crate) struct Ambiguity<'a> {
    pub kind: &'static str,
    pub prefix: &'a str,
    pub candidates: Vec<&'a str>,
}

/// The part of an id that is real: `7c1e90aa` of `7c1e90aa-xxxx` or `7c1e90aa...`. A placeholder has none.
pub(super) fn real_part(id: &str) -> Option<&str> {
    let end = id.bytes().position(|byte| !matches!(byte, b'0'..=b'9' | b'a'..=b'f' | b'-')).unwrap_or(id.len());
    let part = id[..end].trim_end_matches('-');
    (part.len() >= if end == id.len() { 2 } else { 8 }).then_some(part)
}

fn is_full(id: &str) -> bool {
    id.len() == FULL_LEN && id.as_bytes()[FULL_LEN - 1].is_ascii_hexdigit()
}

impl<'a> IdTable<'a> {
    pub fn add(&mut self, id: &'a str) {
        if self.added.insert((id.as_ptr().addr(), id.len())) {
            self.written.push(id);
        }
    }

    pub fn extend(&mut self, ids: impl Iterator<Item = &'a str>) {
        self.written.extend(ids);
    }

    /// Call once all ids are added.
    pub fn seal(&mut self) {
        self.has_partial = !self.written.iter().all(|id| is_full(id));
        self.added = FxHashSet::default();
        let mut ids: Vec<_> = std::mem::take(&mut self.written).into_iter().filter_map(real_part).collect();
        ids.sort_unstable();
        ids.dedup();
        self.short = ids.iter().copied().filter(|id| id.len() < FULL_LEN).collect();
        let is_longest = |at: &usize| ids.get(at + 1).is_none_or(|next| !next.starts_with(ids[*at]));
        self.longest = (0..ids.len()).filter(is_longest).map(|at| ids[at]).collect();
    }

    /// The longest known form of an id, or the id as written if none or several fit.
    pub fn resolve<'r>(&'r self, id: &'r str) -> &'r str {
        self.lengthen(id).unwrap_or(id)
    }

    /// Like [`Self::resolve`], for an id that outlives the table.
    pub fn keep(&self, id: &'a str) -> &'a str {
        self.lengthen(id).unwrap_or(id)
    }

    fn lengthen(&self, id: &str) -> Option<&'a str> {
        if is_full(id) {
            return None;
        }
        match self.candidates(real_part(id)?) {
            [only] => Some(only),
            _ => None,
        }
    }

    fn candidates(&self, prefix: &str) -> &[&'a str] {
        let from = &self.longest[self.longest.partition_point(|id| *id < prefix)..];
        &from[..from.partition_point(|id| id.starts_with(prefix))]
    }
}

impl<'a> Ids<'a> {
    pub fn seal(&mut self) {
        [&mut self.allocs, &mut self.deployments, &mut self.evals, &mut self.nodes]
            .into_par_iter()
            .for_each(IdTable::seal);
    }

    pub fn are_all_full(&self) -> bool {
        [&self.allocs, &self.deployments, &self.evals, &self.nodes].iter().all(|table| !table.has_partial)
    }

    pub fn ambiguities(&self) -> Vec<Ambiguity<'a>> {
        let mut found = Vec::new();
        for (kind, table) in [("allocation", &self.allocs), ("deployment", &self.deployments), ("node", &self.nodes)] {
            for prefix in table.short.iter().copied() {
                let candidates = table.candidates(prefix);
                if candidates.len() > 1 {
                    found.push(Ambiguity { kind, prefix, candidates: candidates.to_vec() });
                }
            }
        }
        found.sort_by_key(|ambiguity| (ambiguity.kind, ambiguity.prefix));
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE: &str = "7c1e90aa-52d4-0b6f-e813-a94f20c6d7b1";
    const TWO: &str = "7c1e90bb-52d4-0b6f-e813-a94f20c6d7b1";

    #[test]
    fn a_prefix_joins_only_the_one_id_that_it_fits() {
        let mut table = IdTable::default();
        [ONE, TWO, "7c1e90aa", "7c1e", "REDACTED"].into_iter().for_each(|id| table.add(id));
        table.seal();
        assert_eq!(
            ["7c1e90aa", "7c1e90aa-xxxx", "7c1e90bb...", "7c1e", "REDACTED"].map(|id| table.resolve(id)),
            [ONE, ONE, TWO, "7c1e", "REDACTED"]
        );
    }
}
