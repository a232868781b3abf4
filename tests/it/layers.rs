//! Modules import one way. `docs/dev/architecture.md` says what each is for.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use regex::Regex;
use walkdir::WalkDir;

/// Any module may use these.
const SHARED: [&str; 2] = ["words", "error"];

/// Each module, and those above it that it may import.
const LAYERS: [(&str, &str); 20] = [
    ("words", ""),
    ("error", ""),
    ("model", ""),
    ("source", ""),
    ("evidence", "source"),
    ("privacy", "model evidence"),
    ("stored", "model source evidence privacy"),
    ("ingest", "model source evidence stored"),
    ("history", "evidence"),
    ("catalog", "model"),
    ("rules", "model evidence history catalog"),
    ("diagnosis", "model evidence history catalog rules"),
    ("diff", "model"),
    ("report", "model"),
    ("config", "model catalog rules"),
    ("gate", "model catalog rules diff config"),
    ("analysis", "model source evidence privacy stored ingest history catalog rules diagnosis diff config gate"),
    ("bundle", "model source evidence privacy stored ingest history catalog rules diagnosis diff config gate analysis"),
    ("collect", "source evidence privacy stored"),
    (
        "cli",
        "model source evidence privacy stored ingest history catalog rules diagnosis diff report config gate analysis \
         bundle collect",
    ),
];

/// The top modules that code names, without its comments and its tests. `depth` counts the modules down to its own.
fn imports(code: &str, depth: usize) -> BTreeSet<String> {
    let code = code.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code: String = code.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//")).collect();
    let root = Regex::new(&format!(r"(?:\bcrate::|(?:\bsuper::){{{depth}}})(\w+|\{{[^;]*)")).unwrap();
    let of_path = |path: &str| match path.strip_prefix('{') {
        None => vec![path.to_owned()],
        Some(group) => first_segments(group),
    };
    root.captures_iter(&code).flat_map(|found| of_path(&found[1])).collect()
}

/// `a::{b, c}, d}` gives `a` and `d`.
fn first_segments(group: &str) -> Vec<String> {
    let mut depth = 0;
    let at_top = |c: char| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        c == ',' && depth == 0
    };
    let first = |path: &str| path.trim().split([':', '}', ' ']).next().unwrap().to_owned();
    group.split(at_top).map(first).filter(|name| !name.is_empty()).collect()
}

#[test]
fn the_table_has_no_circle() {
    for (at, (module, allowed)) in LAYERS.iter().enumerate() {
        for import in allowed.split_whitespace() {
            assert!(LAYERS[..at].iter().any(|(above, _)| *above == import), "{import} is not above {module}");
        }
    }
}

#[test]
fn every_way_to_name_a_module_is_seen() {
    let code =
        "use crate::{model::{A, B}, gate};\n// crate::cli\nfn f() { crate::diff::g(super::super::rules::R, super::x) }";
    assert_eq!(Vec::from_iter(imports(code, 2)), ["diff", "gate", "model", "rules"]);
}

#[test]
fn modules_import_only_what_the_table_allows() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut faults = Vec::new();
    for file in WalkDir::new(&source).into_iter().map(|entry| entry.unwrap().into_path()) {
        let relative = file.strip_prefix(&source).unwrap().with_extension("");
        let path = Vec::from_iter(relative.iter().map(|part| part.to_str().unwrap()).filter(|part| *part != "mod"));
        let is_code = file.extension().is_some_and(|ending| ending == "rs");
        if !is_code || matches!(path[..], ["lib" | "main"]) || path.iter().any(|part| part.ends_with("tests")) {
            continue;
        }
        let Some((module, allowed)) = LAYERS.iter().find(|(module, _)| *module == path[0]) else {
            faults.push(format!("{} has no row", path[0]));
            continue;
        };
        let allowed = Vec::from_iter(allowed.split_whitespace().chain(SHARED).chain([*module]));
        let others = imports(&fs::read_to_string(&file).unwrap().replace("\r\n", "\n"), path.len());
        let others = others.into_iter().filter(|import| !allowed.contains(&import.as_str()));
        faults.extend(others.map(|import| format!("{} imports {import}", relative.display())));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
