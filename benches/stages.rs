//! Each stage by itself, on the `busy` capture. `benches/compare.py` measures the whole against other tools.

// A benchmark without its input has nothing to do.
#![allow(clippy::unwrap_used)]

use std::fs::{self, File};
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::Command;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use flate2::read::MultiGzDecoder;
use nforensics::Options;
use nforensics_parsers::Limits;
use nforensics_parsers::read::read_all;

fn input(capture: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/captures").join(capture).join("input")
}

fn text(path: &Path) -> String {
    let file = File::open(path).unwrap();
    if path.extension().is_some_and(|extension| extension == "gz") {
        std::io::read_to_string(MultiGzDecoder::new(file)).unwrap()
    } else {
        std::io::read_to_string(file).unwrap()
    }
}

fn all_of(folder: &Path) -> String {
    fs::read_dir(folder).unwrap().map(|entry| text(&entry.unwrap().path()) + "\n").collect()
}

fn parse(criterion: &mut Criterion) {
    let busy = input("busy@1.11.3");
    let log = text(&busy.join("logs/client-1.log.gz"));
    let journal = log.lines().map(|line| format!("Dec 25 11:52:42 node-7 nomad[812]: {line}\n")).collect();
    let samples: [(&str, String); 7] = [
        ("log_json", text(&input("restart-lifecycle@1.3.14").join("logs/client-1.log.gz"))),
        ("journald", journal),
        ("log", log),
        ("event stream", text(&busy.join("events.ndjson.gz"))),
        ("api", all_of(&busy.join("api"))),
        ("cli text", all_of(&busy.join("cli"))),
        ("job files", all_of(&busy.join("jobs"))),
    ];
    let mut group = criterion.benchmark_group("parse");
    for (name, sample) in &samples {
        group.throughput(Throughput::Bytes(sample.len() as u64));
        group.bench_function(*name, |bencher| {
            bencher.iter(|| read_all(black_box(sample.as_bytes()), Limits::default()))
        });
    }
}

/// The later stages are not public by themselves. A facts file takes parsing out, and each line adds one stage.
fn conclude(criterion: &mut Criterion) {
    let (busy, scratch, options) = (input("busy@1.11.3"), tempfile::tempdir().unwrap(), Options::new().threads(1));
    let facts = scratch.path().join("facts");
    assert!(
        Command::new(env!("CARGO_BIN_EXE_nforensics"))
            .arg("extract")
            .arg(&busy)
            .arg("-o")
            .arg(&facts)
            .status()
            .unwrap()
            .success()
    );
    let no_timeline = options.clone().alloc("none");
    let timeline = nforensics::timeline([&facts], &options).unwrap();
    let mut group = criterion.benchmark_group("conclude");
    group.bench_function("facts to history", |bencher| bencher.iter(|| nforensics::timeline([&facts], &no_timeline)));
    group.bench_function("facts to history and rules", |bencher| {
        bencher.iter(|| nforensics::analyze([&facts], &options))
    });
    group.bench_function("facts to history and timelines", |bencher| {
        bencher.iter(|| nforensics::timeline([&facts], &options))
    });
    group.bench_function("timelines to JSON", |bencher| bencher.iter(|| serde_json::to_vec_pretty(&timeline)));
    group.bench_function("files to report", |bencher| bencher.iter(|| nforensics::analyze([&busy], &options)));
}

criterion_group!(stages, parse, conclude);
criterion_main!(stages);
