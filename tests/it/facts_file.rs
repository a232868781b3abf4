//! A facts file stands for the evidence that it was extracted from.

use std::fs;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde_json::Value;
use tempfile::TempDir;

use crate::common::{Capture, items, run};

/// Extracts `paths`, which are in `folder`, to a new file in `scratch`. `None` if they hold no evidence.
fn extract(folder: &Path, paths: &[&str], scratch: &TempDir, options: &[&str]) -> Option<PathBuf> {
    let file = scratch.path().join(format!("{}.facts", fs::read_dir(scratch).unwrap().count()));
    let ran = run(folder, &[&["extract", "-o", file.to_str().unwrap()], paths, options].concat());
    assert_eq!((ran.code, file.exists()), if file.exists() { (0, true) } else { (2, false) }, "{}", ran.stderr);
    file.exists().then_some(file)
}

/// The report and the timeline, less what only describes the inputs. A task's own output is not extracted.
fn results(folder: &Path, paths: &[impl AsRef<Path>]) -> [Value; 2] {
    fn strip(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(strip),
            Value::Object(fields) => {
                fields.retain(|key, _| !["inputs", "stderr"].contains(&key.as_str()));
                fields.values_mut().for_each(strip);
            }
            _ => {}
        }
    }
    let paths: Vec<_> = paths.iter().map(|path| path.as_ref().to_str().unwrap()).collect();
    ["analyze", "timeline"].map(|command| {
        let mut result = run(folder, &[&[command, "--format", "json"], &*paths].concat()).json();
        strip(&mut result);
        result
    })
}

fn first_difference(a: &Value, b: &Value) -> Option<String> {
    match (a, b) {
        _ if a == b => None,
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            a.iter().zip(b).find_map(|(a, b)| first_difference(a, b))
        }
        (Value::Object(a), Value::Object(b)) if a.keys().eq(b.keys()) => {
            a.iter().find_map(|(key, a)| Some(format!("{key}: {}", first_difference(a, &b[key])?)))
        }
        _ => Some(format!("{a:.300} != {b:.300}")),
    }
}

fn files_of(capture: &Capture) -> Vec<String> {
    let entries = walkdir::WalkDir::new(&capture.input).sort_by_file_name().into_iter().map(Result::unwrap);
    let files = entries.filter(|entry| entry.file_type().is_file());
    files.map(|file| file.path().strip_prefix(&capture.input).unwrap().to_str().unwrap().into()).collect()
}

#[test]
fn every_capture_gives_the_same_results_extracted_together_apart_or_in_part() {
    let differences = |capture: &Capture| {
        let (folder, scratch, files) = (&capture.input, TempDir::new().unwrap(), files_of(capture));
        let files: Vec<_> = files.iter().map(String::as_str).collect();
        let together = Vec::from_iter(extract(folder, &files, &scratch, &["--host="]));
        let apart: Vec<_> = files.iter().map(|file| extract(folder, &[file], &scratch, &["--host="])).collect();
        let every_other = |first: usize| {
            let choice = apart.iter().zip(&files).enumerate();
            choice.map(|(at, (facts, file))| facts.clone().filter(|_| at % 2 == first).unwrap_or(file.into())).collect()
        };
        let mixes: [(&str, Vec<PathBuf>); 4] = [
            ("together", together),
            ("apart", apart.iter().flatten().cloned().collect()),
            ("even", every_other(0)),
            ("odd", every_other(1)),
        ];
        let expected = Value::from(results(folder, &files));
        let differs = |(name, paths): &(&str, Vec<PathBuf>)| {
            Some(format!("{} {name}: {}", capture.name, first_difference(&expected, &results(folder, paths).into())?))
        };
        mixes.iter().filter_map(differs).collect::<Vec<_>>()
    };
    let faults: Vec<_> = Capture::all().par_iter().flat_map_iter(differences).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn one_path_on_two_hosts_is_two_agents() {
    let scratch = TempDir::new().unwrap();
    let mut paths = Vec::new();
    for (host, name) in [("old", "delay-on-restart@1.3.14"), ("new", "delay-on-restart@1.11.3")] {
        let (capture, folder) = (Capture::named(name), TempDir::new().unwrap());
        fs::write(folder.path().join("nomad.log"), capture.text("logs/client-1.log")).unwrap();
        paths.extend(extract(folder.path(), &["nomad.log"], &scratch, &["--host", host]));
    }
    paths.push(Capture::named("delay-on-restart@1.11.3").input.join("jobs"));
    let [report, _] = results(scratch.path(), &paths);
    let mut found: Vec<_> = items(&report["findings"])
        .map(|finding| (finding["evidence"][0]["path"].as_str().unwrap(), finding["nomad_version"].as_str().unwrap()))
        .collect();
    found.sort_unstable();
    assert_eq!(found, [("new:nomad.log", "1.11.3"), ("old:nomad.log", "1.3.14")]);
}
