//! Runs the binary, and finds the captures.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_nforensics");

/// One kind of evidence alone, as the labels name them. Logs and CLI text come with the job files.
pub const VIEWS: [(&str, &[&str]); 7] = [
    ("all", &["."]),
    ("api", &["api"]),
    ("events", &["events.ndjson"]),
    ("logs", &["logs", "jobs"]),
    ("cli", &["cli", "jobs"]),
    ("ci", &["ci", "jobs"]),
    ("bundle", &["bundle", "jobs"]),
];

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}; exit {}: {}", self.code, self.stderr))
    }
}

pub fn run(folder: &Path, arguments: &[&str]) -> Ran {
    run_with_input(folder, arguments, b"")
}

pub fn analyze_incident(name: &str, arguments: &[&str]) -> Ran {
    run(&fixtures(&format!("incidents/{name}@1.11.3/input")), &[&["analyze"], arguments].concat())
}

pub fn run_with_input(folder: &Path, arguments: &[&str], input: &[u8]) -> Ran {
    let mut command = Command::new(PROGRAM);
    command.args(arguments).current_dir(folder).env("COLUMNS", "100");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        // A command that reads no input closes the pipe.
        scope.spawn(move || stdin.write_all(input).ok());
        child.wait_with_output().unwrap()
    });
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

/// The JSON of `analyze` or `timeline` for a paste.
pub fn of_paste(command: &str, paste: &str, options: &[&str]) -> Value {
    run_with_input(Path::new("."), &[&[command, "-", "--format", "json"], options].concat(), paste.as_bytes()).json()
}

/// A path under `fixtures`.
pub fn fixtures(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(path)
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> + Clone {
    list.as_array().unwrap_or_else(|| panic!("not a list: {list}")).iter()
}

/// The findings of a rule above `info`.
pub fn alarms<'r>(report: &'r Value, rule: &str) -> Vec<&'r Value> {
    items(&report["findings"]).filter(|finding| finding["rule"] == rule && finding["severity"] != "info").collect()
}

pub fn coverage<'r>(report: &'r Value, rule: &str) -> &'r Value {
    items(&report["coverage"]).find(|row| row["rule"] == rule).unwrap()
}

pub struct Capture {
    pub name: String,
    /// The folder `input`: what a user would have.
    pub input: PathBuf,
}

impl Capture {
    fn folder() -> PathBuf {
        fixtures("captures")
    }

    pub fn named(name: &str) -> Self {
        let input = Self::folder().join(name).join("input");
        assert!(input.is_dir(), "no capture {name}");
        Self { name: name.into(), input }
    }

    pub fn all() -> Vec<Self> {
        let mut names: Vec<_> = fs::read_dir(Self::folder()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        names.sort();
        names.iter().map(|name| Self::named(name.to_str().unwrap())).collect()
    }

    pub fn labels(&self) -> Value {
        serde_json::from_slice(&fs::read(self.input.with_file_name("expect.json")).unwrap()).unwrap()
    }

    /// The name under which a file is kept: large ones are gzipped.
    fn kept(&self, path: &str) -> Option<String> {
        [path.to_owned(), format!("{path}.gz")].into_iter().find(|name| self.input.join(name).exists())
    }

    /// The text of one of its files, or of `archive.tar.gz!member`.
    pub fn text(&self, path: &str) -> String {
        if let Some((archive, member)) = path.split_once('!') {
            let file = fs::File::open(self.input.join(archive)).unwrap();
            let mut archive = tar::Archive::new(flate2::read::MultiGzDecoder::new(file));
            let mut members = archive.entries().unwrap().map(Result::unwrap);
            let member = members.find(|entry| entry.path().unwrap() == Path::new(member));
            return std::io::read_to_string(member.unwrap_or_else(|| panic!("no {path}"))).unwrap();
        }
        let name = self.kept(path).unwrap_or_else(|| panic!("no {path} in {}", self.name));
        let file = fs::File::open(self.input.join(&name)).unwrap();
        if name.ends_with(".gz") {
            std::io::read_to_string(flate2::read::MultiGzDecoder::new(file))
        } else {
            std::io::read_to_string(file)
        }
        .unwrap()
    }

    /// The paths of a view; `None` if the capture has no such evidence.
    pub fn view(&self, view: &str) -> Option<Vec<String>> {
        let paths = VIEWS.iter().find(|(name, _)| *name == view).unwrap().1;
        self.kept(paths[0]).map(|_| paths.iter().filter_map(|path| self.kept(path)).collect())
    }

    /// Runs a command on a view, in the capture's folder.
    pub fn run(&self, command: &str, view: &str, options: &[&str]) -> Ran {
        let paths = self.view(view).unwrap_or_else(|| panic!("no view {view} in {}", self.name));
        run(&self.input, &[&[command], &*Vec::from_iter(paths.iter().map(String::as_str)), options].concat())
    }

    pub fn report(&self, view: &str) -> Value {
        self.run("analyze", view, &["--format", "json"]).json()
    }

    pub fn timeline(&self, view: &str) -> Value {
        self.run("timeline", view, &["--format", "json"]).json()
    }
}
