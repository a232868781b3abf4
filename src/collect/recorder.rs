//! The output folder. Every line goes to its file at once, so that a kill or a full disk loses only the rest.
//!
//! Each method that takes the cluster's text masks it, so no caller can forget to.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use serde_json::Value;

use super::access::Capability;
use super::clock::ClusterClock;
use super::endpoint::Endpoint;
use super::journal::{self, Entry, Line, Source};
use super::{CollectError, Say, lock, private_files};
use crate::privacy::scrub::{LogScrubber, Salt, scrub};

/// Everything that a recording puts at the top of its folder.
const OWN_NAMES: [&str; 5] = [journal::FILE, "events.ndjson", "api", "logs", "alloc"];

pub(super) struct Recorder<'a> {
    folder: &'a Path,
    endpoint: &'a Endpoint,
    say: Say<'a>,
    clock: ClusterClock,
    began: Timestamp,
    id: String,
    salt: Salt,
    /// `None` for a file that a write has failed on: more lines would only run into its torn end.
    files: Mutex<HashMap<String, Option<File>>>,
    /// The message of each gap and denial so far.
    shortfalls: Mutex<BTreeSet<String>>,
    has_evidence: AtomicBool,
    write_failed: AtomicBool,
}

impl<'a> Recorder<'a> {
    /// Evidence of two runs would read as that of one cluster, and nothing of the user's may be written over.
    pub(super) fn ensure_unused(folder: &Path) -> Result<(), CollectError> {
        match OWN_NAMES.iter().map(|name| folder.join(name)).find(|path| path.symlink_metadata().is_ok()) {
            Some(path) => Err(CollectError::FolderInUse(path)),
            None => Ok(()),
        }
    }

    pub(super) fn begin(
        folder: &'a Path,
        endpoint: &'a Endpoint,
        clock: ClusterClock,
        say: Say<'a>,
        start: Entry<'_>,
    ) -> Result<Self, CollectError> {
        let began = clock.now();
        let recorder = Self {
            folder,
            endpoint,
            say,
            clock,
            began,
            id: format!("{:x}", began.as_nanosecond()),
            salt: Salt::default(),
            files: Mutex::default(),
            shortfalls: Mutex::default(),
            has_evidence: AtomicBool::new(false),
            write_failed: AtomicBool::new(false),
        };
        recorder.write_entry(began, start).map_err(|error| CollectError::Folder(folder.to_owned(), error))?;
        Ok(recorder)
    }

    pub(super) fn began(&self) -> Timestamp {
        self.began
    }

    pub(super) fn say(&self, message: &str) {
        (self.say)(&self.endpoint.without_secrets(message));
    }

    /// Appends one line of JSON, less its secrets.
    pub(super) fn json(&self, file: &str, mut value: Value) {
        scrub(&mut value, &self.salt);
        self.lines(file, &format!("{value}\n"));
    }

    /// Appends whole lines of a log, less their secrets. One `scrubber` sees all lines of a log, as a secret can span several.
    pub(super) fn log(&self, file: &str, lines: &str, scrubber: &mut LogScrubber) {
        self.lines(file, &scrubbed(lines, scrubber));
    }

    /// An empty file tells a quiet source from one that was left out of the input.
    pub(super) fn touch(&self, file: &str) {
        self.lines(file, "");
    }

    fn lines(&self, file: &str, lines: &str) {
        self.note_failure(file, self.append(file, lines));
    }

    /// Writes a whole log, less its secrets, over any earlier copy.
    pub(super) fn replace_log(&self, file: &str, lines: &str) {
        let text = scrubbed(lines, &mut LogScrubber::default());
        let written = self.create(file).and_then(|mut output| self.write(&mut output, &text));
        self.note_failure(file, written);
    }

    /// Lets go of a file that is complete.
    pub(super) fn close(&self, file: &str) {
        lock(&self.files).remove(file);
    }

    pub(super) fn entry(&self, entry: Entry<'_>) {
        let written = self.write_entry(self.clock.now(), entry);
        self.note_failure(journal::FILE, written);
    }

    pub(super) fn gap(&self, source: Source, message: &str) {
        let message = &self.endpoint.without_secrets(message);
        if self.is_new_shortfall(message) {
            self.say(&format!("gap: {message}"));
            self.entry(Entry::Gap { source, message });
        }
    }

    pub(super) fn denial(&self, capability: Capability<'_>) {
        let ((source, loss), name, policy) = (capability.loss(), capability.name(), capability.policy());
        let message = format!("the token lacks {name}, so {loss}. Add this to its ACL policy: {policy}");
        if self.is_new_shortfall(&message) {
            self.say(&format!("denied: {message}"));
            self.entry(Entry::Denial { source, message: &message, capability: name, policy: &policy });
        }
    }

    pub(super) fn shortfalls(&self) -> usize {
        lock(&self.shortfalls).len()
    }

    /// A stream answered, or a snapshot held something.
    pub(super) fn found_evidence(&self) {
        self.has_evidence.store(true, Ordering::Relaxed);
    }

    pub(super) fn has_evidence(&self) -> bool {
        self.has_evidence.load(Ordering::Relaxed)
    }

    /// Takes back a recording of nothing, so that the folder can be used again.
    pub(super) fn discard(&self) {
        lock(&self.files).clear();
        for path in OWN_NAMES.map(|name| self.folder.join(name)) {
            fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).ok();
        }
    }

    fn is_new_shortfall(&self, message: &str) -> bool {
        lock(&self.shortfalls).insert(message.to_owned())
    }

    fn note_failure(&self, file: &str, written: io::Result<()>) {
        if let Err(error) = written
            && !self.write_failed.swap(true, Ordering::Relaxed)
        {
            self.gap(Source::Recording, &format!("cannot write {file}: {error}. Other files may be incomplete too"));
        }
    }

    fn write_entry(&self, time: Timestamp, entry: Entry<'_>) -> io::Result<()> {
        let line = serde_json::to_string(&Line::new(&self.id, format!("{time:.9}"), entry))?;
        self.append(journal::FILE, &format!("{line}\n"))
    }

    /// Fails once for a file, and then drops what comes for it. A journal that failed thus gets no end record.
    fn append(&self, file: &str, text: &str) -> io::Result<()> {
        let mut files = lock(&self.files);
        let mut output = match files.insert(file.to_owned(), None) {
            None => self.create(file)?,
            Some(Some(output)) => output,
            Some(None) => return Ok(()),
        };
        self.write(&mut output, text)?;
        files.insert(file.to_owned(), Some(output));
        Ok(())
    }

    fn create(&self, file: &str) -> io::Result<File> {
        private_files::create(&self.folder.join(file))
    }

    fn write(&self, output: &mut File, text: &str) -> io::Result<()> {
        output.write_all(self.endpoint.without_credentials(text).as_bytes())
    }
}

fn scrubbed(lines: &str, scrubber: &mut LogScrubber) -> String {
    lines.lines().flat_map(|line| [scrubber.line(line), "\n".into()]).collect()
}

/// A name from the cluster, made safe as one part of a path on any system.
pub(super) fn file_name(name: &str) -> String {
    let keep = |(at, c): (usize, char)| c.is_alphanumeric() || matches!(c, '-' | '_') || (c == '.' && at > 0);
    let safe: String = name.chars().enumerate().map(|letter| if keep(letter) { letter.1 } else { '_' }).collect();
    if safe.is_empty() { "_".to_owned() } else { safe[..safe.floor_char_boundary(200)].to_owned() }
}
