//! What JSON that is not Nomad's carries: the lines of a log store's reply, a command's output as Ansible or a cloud's
//! API returns it, or one of Nomad's objects under a key of someone else's.

use serde_json::value::RawValue;

use crate::log;
use crate::time::{TimeReader, parse_epoch};
use crate::wrap::envelope::{self, Labels, Object};
use crate::wrap::{self, opening_of_output};

/// Elasticsearch's and Loki's replies hold their lines five levels down.
const MAX_DEPTH: usize = 8;

pub(super) trait Receiver {
    /// `written` is a slice of the record.
    fn line(&mut self, written: &str, text: &str, labels: &Labels);
    /// False if it is none of Nomad's.
    fn object(&mut self, text: &str) -> bool;
}

/// Hands on what a record carries, and says whether it carries anything.
pub(super) fn unpack(record: &str, to: &mut dyn Receiver) -> bool {
    let Ok(record) = serde_json::from_str(record) else { return false };
    let mut walk = Walk { to, times: TimeReader::default(), has_found: false };
    walk.value(record, &Labels::default(), Place { depth: 0, may_be_nomads: false });
    walk.has_found
}

struct Walk<'r> {
    to: &'r mut dyn Receiver,
    times: TimeReader,
    has_found: bool,
}

#[derive(Clone, Copy)]
struct Place {
    depth: usize,
    may_be_nomads: bool,
}

impl Walk<'_> {
    fn value(&mut self, value: &RawValue, labels: &Labels, place: Place) {
        let text = value.get();
        match text.as_bytes().first() {
            _ if place.depth > MAX_DEPTH => {}
            Some(b'{') => {
                envelope::object_in(value).iter().for_each(|object| self.object(value, object, labels, place))
            }
            Some(b'[') => self.list(&serde_json::from_str::<Vec<_>>(text).unwrap_or_default(), labels, place),
            Some(b'"') if envelope::line_in(value).is_some_and(|text| self.is_evidence(&text)) => {
                self.lines(value, labels)
            }
            _ => {}
        }
    }

    fn object(&mut self, value: &RawValue, object: &Object<'_>, labels: &Labels, place: Place) {
        if envelope::is_log_record(object) {
            return self.lines(value, labels);
        }
        // All sorts of things have a `message`. A line in a log store has a time too.
        if let Some((line, labels)) = envelope::open(object, labels).filter(|(_, labels)| labels.time.is_some()) {
            return self.lines(line, &labels);
        }
        if place.may_be_nomads && !object.0.is_empty() && self.to.object(value.get()) {
            return self.has_found = true;
        }
        let labels = labels.and_those_of(object);
        for (key, member) in &object.0 {
            // Nomad's keys start with a capital. What it nests under them, as in a dry run, need not have happened.
            let may_be_nomads = (place.may_be_nomads || place.depth == 0) && !key.starts_with(char::is_uppercase);
            self.value(member, &labels, Place { depth: place.depth + 1, may_be_nomads });
        }
    }

    fn list(&mut self, items: &[&RawValue], labels: &Labels, place: Place) {
        // Loki pairs each line with its time.
        if let [time, line, ..] = items
            && let Some(time) = parse_epoch(time.get().trim_matches('"')).filter(|_| line.get().starts_with('"'))
        {
            return self.lines(line, &Labels { time: Some(time), ..labels.clone() });
        }
        // A command's output as a list of its lines.
        let texts = items.iter().map(|item| item.get().starts_with('"').then(|| envelope::line_in(item))?);
        match texts.collect::<Option<Vec<_>>>() {
            Some(texts) if !texts.iter().any(|text| self.is_evidence(text)) => {}
            Some(_) => items.iter().for_each(|item| self.lines(item, labels)),
            None => items.iter().for_each(|item| self.value(item, labels, Place { depth: place.depth + 1, ..place })),
        }
    }

    fn is_evidence(&mut self, text: &str) -> bool {
        let is_json = text.starts_with(['{', '[']) && ["\"ID\"", "\"Events\""].iter().any(|key| text.contains(key));
        is_json
            || text.lines().any(|line| {
                let line = wrap::peel(line, &mut self.times).text;
                log::timed(&line, &mut self.times).is_some() || opening_of_output(&line) == Some(0)
            })
    }

    fn lines(&mut self, value: &RawValue, labels: &Labels) {
        self.has_found = true;
        let Some(string) = value.get().strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
            // A record's other members may be secrets, so only its message is cited.
            let message = envelope::object_in(value).and_then(|record| record.get("@message").copied());
            let written = message.unwrap_or(value).get().lines().next().unwrap_or("");
            return envelope::line_in(value).iter().for_each(|text| self.to.line(written, text, labels));
        };
        // Each line is cited as it is written, so the string is cut before it is decoded.
        let escapes_before = |at: usize| string[..at].bytes().rev().take_while(|byte| *byte == b'\\').count();
        let breaks = string.match_indices("\\n").map(|(at, _)| at).filter(|at| escapes_before(*at) % 2 == 0);
        let mut start = 0;
        for end in breaks.chain([string.len()]) {
            let written = &string[start..end];
            if let Ok(text) = serde_json::from_str::<String>(&format!("\"{written}\""))
                && (start == 0 || start < string.len())
            {
                self.to.line(written, text.trim_end_matches('\r'), labels);
            }
            start = end + "\\n".len();
        }
    }
}
