//! Agent log records: hclog text and JSON, the format before Nomad 0.9, and lines that lost their time.

mod banner;
mod continuation;
mod fields;
mod header;
mod heads;
mod json;
mod legacy;
mod messages;
mod quiet;
mod requests;
mod wrapping;

pub use banner::UnstampedReader;
pub use continuation::{Break, Extent};
pub(crate) use fields::Fields;
pub use header::{find, has_date, is_bare_record, level, timed};
pub use messages::NOTABLE_MESSAGES;
pub(crate) use messages::notice_of;
pub use quiet::{QuietLine, QuietLines};
pub use wrapping::{Wrapping, may_have_broken};

use crate::facts::Level;
use crate::gather::{Format, Gather, ZoneHint};
use crate::line::Line;
use crate::neighbours::{Program, Tag, Trouble, hashicorp};
use crate::simd;
use crate::time::{Anchor, Nanos, Time};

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
pub enum Writer {
    Client,
    Server,
    AnyAgent,
    /// Nomad, though not by its logger's name.
    Vouched,
    /// Consul and Vault have loggers of these names too.
    Unknown,
    Neighbour(Program),
}

/// How messages start that only Nomad writes under the logger `agent`.
const OF_NOMADS_AGENT: [&str; 12] = [
    "client leave failed",
    "client shutdown failed",
    "disk_free_mb ",
    "error starting agent",
    "failed to convert ",
    "failed to reload the config",
    "not registering Nomad",
    "parsing TLS certificate",
    "reloading ",
    "server leave failed",
    "server shutdown failed",
    "shutting down Consul client",
];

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
        "core" if logger == "core.sched" => Writer::Server,
        "agent" if logger == "agent.joiner" || logger.starts_with("agent.plugin_loader") => Writer::AnyAgent,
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

    pub fn level(&self) -> Option<Level> {
        self.level
    }

    /// Who wrote it, as far as the record and the `tag` on its wrapper show.
    #[inline(always)]
    pub fn writer(&self, tag: Tag) -> Writer {
        match (tag, writer(self.logger)) {
            (Tag::Neighbour(program), _) => Writer::Neighbour(program),
            (Tag::Nomad, Writer::Unknown) => Writer::Vouched,
            (_, Writer::Unknown) => self.writer_by_message(),
            (_, writer) => writer,
        }
    }

    #[inline(never)]
    fn writer_by_message(&self) -> Writer {
        let headline = self.headline();
        let is_alarm = self.logger == "agent" && self.level >= Some(Level::Warn);
        if is_alarm && OF_NOMADS_AGENT.iter().any(|start| headline.starts_with(start)) {
            return Writer::AnyAgent;
        }
        hashicorp::program_of(self.logger, headline).map_or(Writer::Unknown, Writer::Neighbour)
    }

    /// Whoever wrote it, it only adds to the counts.
    pub fn says_nothing(&self) -> bool {
        messages::says(self) == messages::Says::Nothing
    }

    /// It is a message of consul-template, which Nomad embeds.
    pub fn is_of_template(&self) -> bool {
        ["(view) ", "(runner) ", "(watcher) ", "(clients) "].iter().any(|start| self.headline().starts_with(start))
    }

    /// Its writer, unless that takes the lines before it to know, or tells who wrote those after.
    #[inline(always)]
    pub fn own_writer(&self, tag: Tag) -> Option<Writer> {
        match self.writer(tag) {
            Writer::Neighbour(_) => None,
            Writer::Unknown if !self.says_nothing() => None,
            writer => Some(writer),
        }
    }

    /// False if it has no [writer of its own](Self::own_writer), and is left unread.
    #[inline(always)]
    pub fn read_alone(&self, tag: Tag, line: &Line<'_>, out: &mut Gather) -> bool {
        let Some(writer) = self.own_writer(tag) else { return false };
        self.read_as(writer, line, out);
        true
    }

    #[cold]
    fn read_as_neighbours(&self, program: Program, line: &Line<'_>, out: &mut Gather) {
        let trouble = |level| Trouble { time: self.time, level, logger: self.logger, fields: self.fields() };
        program.read(self.level.filter(|level| *level >= Level::Warn).map(trouble), line, out);
    }

    /// Counts the record and observes what it says.
    #[inline(always)]
    pub fn read_as(&self, writer: Writer, line: &Line<'_>, out: &mut Gather) {
        let tally = &mut out.tally;
        match writer {
            Writer::Neighbour(program) => return self.read_as_neighbours(program, line, out),
            Writer::Unknown => tally.unattributed += 1,
            Writer::Vouched => tally.count(Format::AgentLog, 1),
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
