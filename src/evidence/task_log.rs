//! A task's own output. It can hold anything, even lines that look like Nomad's, so it alone is known by its path.

use std::io::{self, Read};

use nforensics_parsers::gather::clip;

const TAIL_LINES: usize = 10;
const TAIL_BYTES: usize = 16 << 10;
const MAX_LINE: usize = 300;

#[derive(Debug)]
pub(crate) struct TaskLog {
    /// The name of the folder that holds `alloc/logs`, which on a client is the allocation's id.
    pub alloc: Option<String>,
    pub task: String,
    pub is_stderr: bool,
    /// Higher is newer.
    pub rotation: u32,
    /// The last lines of a standard error log.
    pub tail: Vec<String>,
}

impl TaskLog {
    /// Recognises `TASK.stderr.N` and `TASK.stdout.N` in a folder `alloc/logs`.
    pub fn at(path: &str) -> Option<Self> {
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
            tail: Vec::new(),
        })
    }

    pub fn keep_tail(&mut self, stream: &mut dyn Read) -> io::Result<()> {
        if !self.is_stderr {
            return Ok(());
        }
        let mut end = Vec::new();
        let outcome = loop {
            end.drain(..end.len().saturating_sub(TAIL_BYTES));
            match stream.take(1 << 20).read_to_end(&mut end) {
                Ok(0) => break Ok(()),
                Ok(_) => {}
                Err(error) => break Err(error),
            }
        };
        let text = String::from_utf8_lossy(&end);
        self.tail = text
            .lines()
            .rev()
            .filter(|line| !line.trim().is_empty())
            .take(TAIL_LINES)
            .map(|line| clip(line, MAX_LINE).into())
            .collect();
        self.tail.reverse();
        outcome
    }
}
