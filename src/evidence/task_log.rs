//! A task's own output. It can hold anything, even lines that look like Nomad's, so it alone is known by its path.

use std::io::{self, Read};
use std::sync::LazyLock;

use nforensics_parsers::facts::Cite;
use nforensics_parsers::gather::clip;
use regex::Regex;

const TAIL_LINES: usize = 10;
/// A stack trace comes after the error that it is about.
const SEARCHED_LINES: usize = 50;
const TAIL_BYTES: usize = 16 << 10;
const MAX_LINE: usize = 300;

#[derive(Debug, Default)]
pub(crate) struct TaskLog {
    /// The name of the folder that holds `alloc/logs`, which on a client is the allocation's id.
    pub alloc: Option<String>,
    pub task: String,
    pub is_stderr: bool,
    /// Higher is newer.
    pub rotation: u32,
    /// The last lines of a standard error log.
    pub tail: Vec<String>,
    /// More of them, with their places, to look for a cause in.
    pub last_lines: Vec<Cite>,
}

impl TaskLog {
    pub fn at(path: &str) -> Option<Self> {
        Self::in_alloc_folder(path).or_else(|| Self::saved_by_hand(path))
    }

    /// What `nomad alloc logs -stderr` printed, in a file named like `logs-f12b85ce-web.stderr.txt`.
    fn saved_by_hand(path: &str) -> Option<Self> {
        static NAME: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?:^|[-_.])([0-9a-f]{8}(?:-[0-9a-f-]{27})?)[-_.](.+?)[-_.]stderr(?:\.|$)")
                .expect("a valid pattern")
        });
        let name = path.rsplit(['/', '\\', '!']).next().filter(|name| name.contains("stderr"))?;
        let (_, [alloc, task]) = NAME.captures(name)?.extract();
        // A date has eight digits too.
        let is_id = alloc.contains(|c: char| !c.is_ascii_digit()) || !alloc.starts_with("20");
        is_id.then(|| Self { alloc: Some(alloc.into()), task: task.into(), is_stderr: true, ..Self::default() })
    }

    /// `TASK.stderr.N` and `TASK.stdout.N` in a folder `alloc/logs`.
    fn in_alloc_folder(path: &str) -> Option<Self> {
        let mut parts = path.rsplit(['/', '\\', '!']);
        let (name, rotation) = parts.next()?.trim_end_matches(".gz").rsplit_once('.')?;
        let (task, stream) = name.rsplit_once('.').filter(|(_, stream)| matches!(*stream, "stderr" | "stdout"))?;
        let rotation = rotation.parse().ok()?;
        // Nomad itself may run as a task, or log to `nomad.stderr.0`; outside that folder the content decides.
        if parts.next() != Some("logs") || parts.next() != Some("alloc") {
            return None;
        }
        Some(Self {
            alloc: parts.next().map(Into::into),
            task: task.into(),
            is_stderr: stream == "stderr",
            rotation,
            ..Self::default()
        })
    }

    pub fn keep_tail(&mut self, stream: &mut dyn Read) -> io::Result<()> {
        if !self.is_stderr {
            return Ok(());
        }
        let (mut end, mut lines_before) = (Vec::new(), 0);
        let outcome = loop {
            let dropped = end.len().saturating_sub(TAIL_BYTES);
            lines_before += bytecount::count(&end[..dropped], b'\n') as u64;
            end.drain(..dropped);
            match stream.take(1 << 20).read_to_end(&mut end) {
                Ok(0) => break Ok(()),
                Ok(_) => {}
                Err(error) => break Err(error),
            }
        };
        let text = String::from_utf8_lossy(&end);
        let lines = Vec::from_iter(text.lines().zip(lines_before + 1..).filter(|(line, _)| !line.trim().is_empty()));
        let last = &lines[lines.len().saturating_sub(SEARCHED_LINES)..];
        self.last_lines =
            last.iter().map(|(line, number)| Cite::new(*number, 1, clip(line, MAX_LINE).into())).collect();
        let shown = &self.last_lines[last.len().saturating_sub(TAIL_LINES)..];
        self.tail = shown.iter().map(|cite| cite.excerpt().to_string()).collect();
        outcome
    }
}
