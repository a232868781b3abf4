//! The rows that come with the program. Parsing them all would be most of a small run, so each waits until a text has
//! one of its signs. Those are taken from the files' fixed layout, which a test holds to what TOML reads.

use std::sync::{LazyLock, OnceLock};

use memchr::memmem;

use super::row::{self, Row};

macro_rules! files {
    ($($name:literal)*) => { &[$(include_str!(concat!("causes/", $name, ".toml"))),*] };
}

const FILES: &[&str] = files!(
    "acl" "app" "artifact" "cni" "consul" "disk" "docker" "driver" "gossip" "job" "limits" "network" "node" "noise"
    "nomad" "nomad_bugs" "raft" "scheduler" "template" "tls" "vault" "volume"
);

#[derive(Debug)]
pub(super) struct BuiltIn {
    /// From its `[[cause]]` to the end of its `match`. Only samples follow, and only a test needs those.
    text: &'static str,
    row: OnceLock<Row>,
}

pub(super) fn all() -> &'static [BuiltIn] {
    static ALL: LazyLock<Vec<BuiltIn>> = LazyLock::new(|| {
        let [start, list, end] = ["[[cause]]\n", "\nmatch = [\n", "\n]\n"].map(memmem::Finder::new);
        let row = |rest: &'static str| {
            let entries = list.find(rest.as_bytes())?;
            let len = entries + end.find(&rest.as_bytes()[entries..])? + end.needle().len();
            Some(BuiltIn { text: &rest[..len], row: OnceLock::new() })
        };
        FILES.iter().flat_map(|file| start.find_iter(file.as_bytes()).filter_map(|at| row(&file[at..]))).collect()
    });
    &ALL
}

impl BuiltIn {
    pub fn id(&self) -> &'static str {
        self.text.split('"').nth(1).unwrap_or_default()
    }

    /// The start of each of the row's [signs](Row::signs), up to any quote or escape.
    pub fn signs(&self) -> impl Iterator<Item = &'static str> {
        static LIST: LazyLock<memmem::Finder<'_>> = LazyLock::new(|| memmem::Finder::new(" all = ["));
        let text = self.text;
        let first_text =
            move |at: usize| text[at + LIST.needle().len()..].split(['"', '\'', '\\']).find(|it| !it.is_empty());
        LIST.find_iter(text.as_bytes()).filter_map(first_text)
    }

    pub fn row(&self) -> &Row {
        let parse = || row::parse(self.text).ok().and_then(|mut rows| rows.pop());
        self.row.get_or_init(|| parse().expect("a test reads every built-in row"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// All but its samples and its place in the file.
    fn described(row: &Row) -> String {
        let Row {
            id,
            summary,
            severity,
            component,
            scope,
            why,
            action,
            links,
            caused_by,
            within,
            lasting,
            fallback,
            ..
        } = row;
        let entries = Vec::from_iter(
            row.entries
                .iter()
                .map(|it| it.get_ref())
                .map(|it| (it.origin, &it.program, &it.kind, &it.all, &it.none, it.regex())),
        );
        format!(
            "{:?}",
            (
                (id, summary, severity, component, scope, why),
                (action, links, caused_by, within, lasting, fallback),
                entries
            )
        )
    }

    #[test]
    fn the_layout_gives_the_rows_ids_and_signs_that_toml_does() {
        let whole: Vec<_> = FILES.iter().flat_map(|file| row::parse(file).unwrap()).collect();
        assert_eq!(whole.len(), all().len());
        for (expected, found) in whole.iter().zip(all()) {
            assert_eq!(
                (found.id(), described(found.row())),
                (&*expected.id, described(expected)),
                "`id` comes first, and `match` last"
            );
            assert_eq!(found.signs().count(), expected.entries.len(), "{}", expected.id);
            assert!(found.signs().zip(expected.signs()).all(|(part, sign)| sign.contains(part)), "{}", expected.id);
        }
    }
}
