//! What an agent prints with no time or level: its banner, signals, monitor warnings and Go panics.

use super::{Wrapping, may_have_broken};
use crate::facts::{AgentFact, Cite, Code, Text};
use crate::gather::{Flaw, Format, Gather, clip};
use crate::line::Line;
use crate::time::Time;
use crate::version::Version;

/// Enough to reach Nomad's own code from below the runtime and any library.
const MAX_FRAMES: usize = 24;

const BANNER_KEYS: [&str; 8] =
    ["Advertise Addrs", "Bind Addrs", "Client", "Log Level", "Node Id", "Region", "Server", "Atlas"];

#[derive(Default)]
pub struct UnstampedReader {
    /// The line before was the banner's `Server` row.
    after_server_row: bool,
    /// A `Version` row that is Nomad's if the `Server` row comes next, as it does in a log that is newest first.
    version: Option<(Cite, Option<Text>, Version)>,
    panic: Option<Panic>,
}

struct Panic {
    cite: Cite,
    time: Option<Time>,
    host: Option<Text>,
    message: Text,
    frames: Vec<Text>,
    goroutines: u32,
    lines: u64,
    names_nomad: bool,
    /// The start of a frame that was wrapped.
    broken: String,
    last_width: usize,
}

pub(super) fn version_row(row: &str) -> Option<Version> {
    Version::parse(row.trim().strip_prefix("Version: ")?)
}

/// An agent also reports signals that leave it running: a hangup, and on some releases a broken pipe.
pub(super) fn names_a_stop(caught: &str) -> bool {
    caught.contains("interrupt") || caught.contains("terminated")
}

impl UnstampedReader {
    /// False if the line is none of these.
    pub fn line(&mut self, line: &Line<'_>, out: &mut Gather) -> bool {
        let text = line.text.trim();
        if self.panic_line(line, out) {
            return true;
        }
        let is_server_row = matches!(text, "Server: true" | "Server: false");
        let after_server_row = std::mem::replace(&mut self.after_server_row, is_server_row);
        let waiting = self.version.take().filter(|_| is_server_row);
        let version =
            version_row(text).map(|version| (Cite::of_line(line), line.host.map(|host| out.text(host)), version));
        if version.is_some() && !after_server_row {
            self.version = version;
        } else if let Some((cite, host, version)) = version.or(waiting) {
            out.observe_on_host(cite, None, host, AgentFact::Banner(version).into());
        } else if let Some(said) = text.strip_prefix("==> ") {
            if said.starts_with("Caught signal") && names_a_stop(said) {
                out.observe(line, None, AgentFact::Stopping.into());
            } else if said.starts_with("Starting Nomad agent") || said.starts_with("Nomad agent") {
                out.tally.count(Format::AgentLog, 1);
                return true;
            } else if !["WARNING: ", "Loaded config", "No config", "Gracefully", "Reloading", "Caught"]
                .iter()
                .any(|start| said.starts_with(start))
            {
                return false;
            }
        } else if text.starts_with("[WARN] Monitor dropped ") {
            out.tally.flaw(Flaw::MonitorDropped, line.number);
        } else if !text.split_once(": ").is_some_and(|(key, _)| BANNER_KEYS.contains(&key)) {
            return false;
        }
        out.tally.unattributed += 1;
        true
    }

    fn panic_line(&mut self, line: &Line<'_>, out: &mut Gather) -> bool {
        let text = line.text.trim();
        if let Some(panic) = &mut self.panic {
            if panic.take_wrapped(line, out) {
                return true;
            }
            self.interrupt(out);
        }
        if !text.starts_with("panic: ") && !text.starts_with("fatal error: ") {
            return false;
        }
        let (cite, host, message) =
            (Cite::of_line(line), line.host.map(|host| out.text(host)), clip(line.text.trim_start(), 500).into());
        self.panic = Some(Panic {
            cite,
            time: line.outer_time,
            host,
            message,
            frames: Vec::new(),
            goroutines: 0,
            lines: 1,
            names_nomad: false,
            broken: String::new(),
            last_width: line.written.len(),
        });
        true
    }

    pub fn interrupt(&mut self, out: &mut Gather) {
        (self.after_server_row, self.version) = (false, None);
        let Some(panic) = self.panic.take() else { return };
        // Tasks and other programs panic too.
        if panic.names_nomad {
            out.tally.count(Format::AgentLog, 1);
        } else if is_in_agents_libraries(&panic.frames) {
            out.tally.unattributed += 1;
        } else {
            return out.tally.skipped += panic.lines;
        }
        let fact = AgentFact::Panic { message: panic.message.trim_end().into(), frames: panic.frames }.into();
        out.observe_on_host(panic.cite, panic.time, panic.host, fact);
    }
}

/// A goroutine that a library started names no program.
fn is_in_agents_libraries(frames: &[Text]) -> bool {
    let has = |code| frames.iter().any(|function| Code::of(function) == code);
    has(Code::AgentLibrary) && !has(Code::Foreign)
}

impl Panic {
    /// Whether the line belongs to the trace, whose long lines may be wrapped.
    fn take_wrapped(&mut self, line: &Line<'_>, out: &mut Gather) -> bool {
        let (text, width) = (line.text.trim(), std::mem::replace(&mut self.last_width, line.written.len()));
        let whole = std::mem::take(&mut self.broken) + text;
        if self.take(&whole, out) {
            return true;
        }
        let may_be_rest = may_have_broken(width, text, 0) && !text.is_empty() && !text.starts_with(['$', '`', '{']);
        if self.goroutines == 0 {
            if may_be_rest && self.lines == 1 {
                let joint = Wrapping::default().joint(&self.message, width, line.text.trim_end());
                self.message = clip(&format!("{}{joint}{}", self.message, line.text.trim_end()), 500).into();
            }
            // Only its message and a signal come before the first goroutine.
            let is_rest = may_be_rest && self.lines < 8;
            self.lines += u64::from(is_rest);
            return is_rest;
        }
        let first_word = whole.split(' ').next().unwrap_or("");
        let is_code =
            first_word.starts_with(|c: char| c.is_ascii_lowercase() || c == '/') && first_word.contains(['/', '(']);
        if is_code && whole.len() < 2_000 {
            self.broken = whole;
            return true;
        }
        // The end of a place in the source: ` +0x10d5`, or `in goroutine 7`.
        may_be_rest && text.split(' ').count() <= 4 && text.contains(char::is_numeric) && text == text.to_lowercase()
    }

    fn take(&mut self, text: &str, out: &mut Gather) -> bool {
        let function = text.strip_suffix(')').and_then(|call| call.rsplit_once('(')).map(|(function, _)| function);
        let function = function
            .filter(|function| !function.contains(' '))
            .or_else(|| text.strip_prefix("created by ")?.split(' ').next());
        if text.starts_with("goroutine ") {
            self.goroutines += 1;
        } else if let Some(function) = function.filter(|_| self.goroutines > 0) {
            self.names_nomad |= Code::of(function) == Code::Nomad;
            if self.goroutines == 1 && self.frames.len() < MAX_FRAMES {
                self.frames.push(out.text(clip(function, 300)));
            }
        } else {
            let is_detail = self.goroutines == 0 && (text.starts_with("[signal ") || text.starts_with("panic: "));
            if !(text.is_empty() || is_detail || text.contains(".go:") || text.contains(".s:")) {
                return false;
            }
        }
        self.lines += u64::from(!text.is_empty());
        true
    }
}
