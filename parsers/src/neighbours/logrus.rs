//! dockerd and containerd: `time="..." level=error msg="..." key=value`, or the same as JSON.

use super::{Program, Trouble};
use crate::facts::Level;
use crate::gather::clip;
use crate::log::Fields;
use crate::time::{Precision, TimeReader, parse_time};

/// dockerd tries several addresses and returns only the last error. The first, which says more, is logged as info.
const PULL_ERROR: &str = "for pull after error";

pub(super) fn trouble_in(text: &str) -> Option<Trouble<'_>> {
    const FAILED_START: [&str; 3] = ["failed to start daemon", "unable to configure the Docker daemon", "containerd: "];
    if FAILED_START.iter().any(|start| text.starts_with(start)) {
        return Some(Trouble::plain(Level::Error, text));
    }
    // Nearly all lines are of these levels, and need not be parsed.
    let is_minor = [" level=info ", " level=debug "].iter().any(|level| clip(text, 64).contains(level));
    if is_minor && !text.contains(PULL_ERROR) {
        return None;
    }
    let mut fields = if text.starts_with('{') { Fields::from_json(text) } else { Fields::from_pairs(text) };
    let level = match &*fields.remove("level")? {
        "info" if text.contains(PULL_ERROR) => Level::Info,
        "warn" | "warning" => Level::Warn,
        "error" | "fatal" | "panic" => Level::Error,
        _ => return None,
    };
    let time = fields.remove("time").and_then(|time| parse_time(&time));
    fields.message = fields.remove("msg").unwrap_or_default();
    Some(Trouble { time, level, logger: "", fields })
}

#[derive(Default)]
pub(super) struct Recogniser {
    /// Who wrote the first line. dockerd passes on the lines of a containerd that it has started.
    owner: Option<Program>,
}

impl Recogniser {
    /// Many programs log in this form. These two alone write their times to the nanosecond.
    pub fn program_of(&mut self, text: &str) -> Option<Program> {
        let written = TimeReader::default().leading(text.strip_prefix("time=\"")?)?;
        if written.time.precision != Precision::Nanos || !text.contains("\" level=") {
            return None;
        }
        let has = |signs: &[&str]| signs.iter().any(|sign| text.contains(sign));
        let program = if has(&["msg=\"Handler for ", "module=libcontainerd", " container="]) {
            Program::Dockerd
        } else if has(&["starting containerd", "=io.containerd.", "\"shim ", " dead shim", "\"ttrpc: "]) {
            Program::Containerd
        } else {
            self.owner.unwrap_or(Program::Dockerd)
        };
        self.owner.get_or_insert(program);
        Some(program)
    }
}
