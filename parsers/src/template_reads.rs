//! The names that a task's template reads. Its text may hold secrets, so nothing else of it is kept.

use std::sync::LazyLock;

use regex::Regex;

use crate::facts::{Needed, Requirement};
use crate::secrets::TOKEN_PREFIXES;

/// What the stand-in of a template starts with.
pub const STAND_IN: &str = "redacted-";

const LONGEST_NAME: usize = 256;

/// The functions that take a name, and how Nomad's messages call their requests.
const SOURCES: [(Needed, &[&str], &[&str]); 5] = [
    (Needed::Service, &["nomadService"], &["nomad.service"]),
    (Needed::ConsulService, &["service", "connect"], &["health.service", "health.connect"]),
    (Needed::Variable, &["nomadVar", "nomadVarList", "nomadVarListSafe", "nomadVarExists"], &["nomad.var."]),
    (Needed::ConsulKey, &["key", "keyOrDefault", "keyExists", "ls", "safeLs", "tree", "safeTree"], &["kv."]),
    (Needed::VaultSecret, &["secret", "secrets", "pkiCert"], &["vault."]),
];

/// Sorted, and each once. An empty delimiter is the default one. A name that the template computes is not found.
pub fn in_template(text: &str, left: &str, right: &str) -> Vec<Requirement> {
    let or_default = |own, default| if str::is_empty(own) || text.starts_with(STAND_IN) { default } else { own };
    let (left, right) = (or_default(left, "{{"), or_default(right, "}}"));
    let actions = text.split(left).skip(1).filter_map(|rest| Some(rest.split_once(right)?.0));
    let mut reads: Vec<_> = actions.flat_map(in_action).collect();
    reads.sort();
    reads.dedup();
    reads
}

fn in_action(action: &str) -> impl Iterator<Item = Requirement> {
    // Strings and comments match too, so that no call is found inside one.
    static PART: LazyLock<Regex> = LazyLock::new(|| {
        let (name, word, gap) = (r#"["`]([^"`\\]*)["`]"#, r"([.$0-9A-Z_a-z]+)", r"[ \t\r\n]");
        // `nomadService 3 $alloc "name"` chooses some of the instances.
        let choice = format!(r#"(?:[0-9]+{gap}+(?:[.$0-9A-Z_a-z]+|\([^()]*\)|"[^"]*"){gap}+)?"#);
        let other = r#""(?:\\.|[^"\\])*"|`[^`]*`|(?s:/\*.*)"#;
        let piped = format!(r"(?:^-?|[(=]|range|with|if){gap}*{name}{gap}*\|{gap}*{word}");
        Regex::new(&format!("{piped}|{word}{gap}+{choice}{name}|{other}")).expect("the pattern is fixed")
    });
    PART.captures_iter(action).filter_map(|part| {
        let (name, function) = part.get(1).zip(part.get(2)).or(part.get(4).zip(part.get(3)))?;
        let (kind, ..) = SOURCES.iter().find(|(_, functions, _)| functions.contains(&function.as_str()))?;
        Some(Requirement { kind: *kind, name: bare_name(*kind, name.as_str())?.into() })
    })
}

/// The requests that a task event names, as in `Missing: vault.read(secret/db), kv.block(shop/port)`.
pub fn in_message(message: &str) -> impl Iterator<Item = (Needed, &str)> {
    message.split_inclusive(')').filter_map(|part| {
        let (before, query) = part.strip_suffix(')')?.rsplit_once('(')?;
        let request = before.rsplit(' ').next()?;
        let (kind, ..) = SOURCES.iter().find(|(.., starts)| starts.iter().any(|start| request.starts_with(start)))?;
        Some((*kind, bare_name(*kind, query.split("->").next()?.trim_end())?))
    })
}

/// The name in a query such as `tag.name@dc|passing`. `None` unless it is plainly a name.
fn bare_name(kind: Needed, query: &str) -> Option<&str> {
    let name = query.split(['@', '|', '~', '?']).next()?.trim_matches('/');
    let is_plain = name.len() <= LONGEST_NAME
        && name.chars().all(|c| c.is_alphanumeric() || "_-./:=".contains(c))
        && !name.split('/').any(|part| TOKEN_PREFIXES.iter().any(|prefix| part.starts_with(prefix)));
    let name = if kind.is_path() { name } else { name.rsplit('.').next()? };
    (is_plain && !name.is_empty()).then_some(name)
}

/// A template that reads these names and has no other text.
pub fn outline(reads: &[Requirement]) -> String {
    let call = |read: &Requirement| {
        let (_, functions, _) = SOURCES.iter().find(|(kind, ..)| *kind == read.kind)?;
        Some(format!("{{{{ {} `{}` }}}}", functions[0], read.name))
    };
    reads.iter().filter_map(call).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(text: &str, left: &str, right: &str) -> Vec<String> {
        let reads = in_template(text, left, right);
        assert_eq!(in_template(&format!("{STAND_IN}1{}", outline(&reads)), left, right), reads);
        reads.iter().map(|read| format!("{} {}", read.kind.word(), read.name)).collect()
    }

    #[test]
    fn each_way_to_read_gives_the_bare_name() {
        for (text, expected) in [
            (r#"{{ range nomadService "primary.db" }}{{ .Port }}{{ end }}"#, "service db"),
            (r#"{{- range nomadService 2 (env "NOMAD_ALLOC_ID") "db" -}}"#, "service db"),
            (r#"{{ range nomadService 1 $id "db" }}"#, "service db"),
            (r#"{{range service "v1.2.db@east|any"}}"#, "Consul service db"),
            (r#"{{ with $all := (connect `db`) }}"#, "Consul service db"),
            (r#"{{ if nomadVarExists "shared/db@prod" }}"#, "variable shared/db"),
            (r#"{{ keyOrDefault "shop/port" "hunter2" }}"#, "Consul key shop/port"),
            (r#"{{ "shop/port" | key }}"#, "Consul key shop/port"),
            (r#"{{ key "shop/port" | toUpper }}"#, "Consul key shop/port"),
            (r#"{{ with secret "pki/issue/web" "password=hunter2" }}"#, "Vault secret pki/issue/web"),
            (r#"{{ with secret "kv/data/db?version=2" }}"#, "Vault secret kv/data/db"),
        ] {
            assert_eq!(names(text, "", ""), [expected], "{text}");
        }
        assert_eq!(names(r#"{{ key "a" }} [[ key "b" ]]"#, "[[", "]]"), ["Consul key b"]);
    }

    #[test]
    fn text_strings_comments_and_computed_names_give_nothing() {
        for text in [
            r#"secret "hunter2" {{ .Port }} key "hunter2""#,
            r#"{{ print `secret "hunter2"` }}{{ print "a \" key `hunter2`" }}"#,
            r#"{{/* key "hunter2" */}}"#,
            r#"{{ eq .Data.secret "hunter2" }}{{ eq $key "hunter2" }}"#,
            r#"{{ secret (printf "kv/%s" $name) }}{{ key "${var.path}" }}{{ $name | printf "kv/x" | key }}"#,
            r#"{{ secret "auth/token/lookup/hvs.hunter2" }}"#,
        ] {
            assert_eq!(names(text, "", ""), [""; 0], "{text}");
        }
    }

    #[test]
    fn a_message_names_what_is_missing() {
        let message = "Missing: nomad.var.block(a/b@default.global), health.service(x.db|passing), \
                       vault.write(pki/issue/web -> 1a2b), file(/etc/x), and 2 more";
        let expected =
            [(Needed::Variable, "a/b"), (Needed::ConsulService, "db"), (Needed::VaultSecret, "pki/issue/web")];
        assert_eq!(Vec::from_iter(in_message(message)), expected);
    }
}
