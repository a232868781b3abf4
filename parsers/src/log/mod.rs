//! Agent log records: hclog text and JSON, the format before Nomad 0.9, and lines that lost their time.

mod banner;
mod fields;
mod header;
mod heads;
mod json;
mod legacy;
mod messages;
mod quiet;

pub use banner::UnstampedReader;
pub use header::{find, has_date, is_bare_record, level, timed};
pub use json::record as json_record;
pub use messages::NOTABLE_MESSAGES;
pub use quiet::{QuietLine, QuietLines};

use crate::facts::Level;
use crate::gather::{Format, Gather, ZoneHint};
use crate::line::Line;
use crate::simd;
use crate::time::{Anchor, Nanos, Time};
use fields::Fields;

/// A log record whose header has been read. Most records are rejected on their message, so the rest is read lazily.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub time: Option<Time>,
    /// The time as it is written before the level, if it is.
    stamp: &'a str,
    /// The zone that the time was written in.
    offset: Option<Nanos>,
    level: Option<Level>,
    logger: &'a str,
    body: Body<'a>,
}

#[derive(Clone, Copy, Debug)]
enum Body<'a> {
    /// `message: key=value ...`
    Text(&'a str),
    /// A sentence, before Nomad 0.9.
    Prose(&'a str),
    /// The message with its escapes still in place, and the whole object.
    Json { message: &'a str, object: &'a str },
}

/// Who can have written a logger's lines.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Writer {
    Client,
    Server,
    AnyAgent,
    /// Consul and Vault have loggers of these names too.
    Unknown,
}

#[inline(always)]
fn writer(logger: &str) -> Writer {
    if logger.starts_with("client.") {
        return Writer::Client;
    }
    let family = simd::find(logger.as_bytes(), b'.').map_or(logger, |dot| &logger[..dot]);
    match family {
        "client" | "driver" | "fingerprint" | "watch" => Writer::Client,
        "nomad" | "worker" | "sched" => Writer::Server,
        "http" if logger == "http" => Writer::AnyAgent,
        "consul" if matches!(logger, "consul.sync" | "consul.health") => Writer::AnyAgent,
        _ => Writer::Unknown,
    }
}

impl<'a> Record<'a> {
    /// The message up to its first colon, which is enough to tell the known ones apart.
    #[inline(always)]
    fn headline(&self) -> &'a str {
        let (Body::Text(text) | Body::Prose(text) | Body::Json { message: text, .. }) = self.body;
        simd::find(text.as_bytes(), b':').map_or_else(|| text.trim_end(), |end| &text[..end])
    }

    fn fields(&self) -> Fields<'a> {
        match self.body {
            Body::Text(text) => Fields::from_text(text),
            Body::Prose(text) => Fields::only_message(text),
            Body::Json { object, .. } => Fields::from_json(object),
        }
    }

    /// How `next` joins onto this record, if it is the rest of it. `width` is the length of the record's first line.
    pub fn continuation(&self, next: &str, width: usize) -> Option<&'static str> {
        let Body::Text(text) = self.body else {
            return (matches!(self.body, Body::Prose(_)) && next.trim_start().starts_with("* ")).then_some("\n");
        };
        if fields::continues_block(text, next) {
            return Some("\n");
        }
        let fields = Fields::from_text(text);
        let trimmed = next.trim();
        if text.ends_with('>') || has_date(trimmed) || trimmed.starts_with(['`', '{', '$']) {
            return None;
        }
        // A terminal breaks a long line at its width, anywhere.
        let has_field = trimmed.contains('=') && !trimmed.contains(" = ");
        let is_tail = has_field && next.len() <= width + 8 || next.len() == width;
        if fields.open_quote {
            let is_list = trimmed.is_empty() || next.starts_with('\t') || trimmed.starts_with("* ") || trimmed == "\"";
            return if is_list { Some("\n") } else { (next.contains('"') || is_tail).then_some("") };
        }
        let short_of_its_end = match messages::last_key(self.headline()) {
            Some(key) => !fields.has(key),
            None => fields.is_empty() && trimmed.contains("alloc_id="),
        };
        (short_of_its_end && (is_tail || messages::starts_with_key(trimmed)))
            .then_some(if messages::starts_with_key(trimmed) { " " } else { "" })
    }

    /// Counts the record and observes what it says.
    #[inline(always)]
    pub fn read(&self, line: &Line<'_>, out: &mut Gather) {
        let (tally, writer) = (&mut out.tally, writer(self.logger));
        match writer {
            Writer::Unknown => tally.unattributed += 1,
            writer => {
                tally.count(Format::AgentLog, 1);
                tally.has_client_log |= writer == Writer::Client;
                tally.has_server_log |= writer == Writer::Server;
                self.level.into_iter().for_each(|level| tally.saw_level(level));
            }
        }
        if let Some(time) = self.time.or(line.outer_time) {
            tally.cover(time);
        }
        self.hint_at_zones(line, out);
        match self.body {
            Body::Prose(text) => legacy::read(self, text, line, out),
            Body::Text(_) | Body::Json { .. } => messages::read(self, writer, line, out),
        }
    }

    #[inline(always)]
    fn hint_at_zones(&self, line: &Line<'_>, out: &mut Gather) {
        let Some(own) = self.time else { return };
        let hint = |outer, instant, offset| ZoneHint { outer, line: line.number, instant, offset };
        match (self.offset, line.outer_time) {
            (Some(offset), outer) => {
                out.hint(hint(false, own, offset));
                if let Some(offset) = outer.and_then(|outer| out.zones.offset_between(outer, own)) {
                    out.hint(hint(true, own, offset));
                }
            }
            (None, Some(outer)) if outer.anchor == Anchor::Utc => {
                if let Some(offset) = out.zones.offset_between(own, outer) {
                    out.hint(hint(false, outer, offset));
                }
            }
            (None, _) => {}
        }
    }
}
