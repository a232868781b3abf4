//! The JSON in which journald, Docker, log shippers and log stores keep a line.

use serde_json::value::RawValue;

use super::Peeled;
use crate::api::Members;
use crate::neighbours::Tag;
use crate::time::{Time, parse_stored_time};

pub type Object<'a> = Members<'a, &'a RawValue>;

const LINE_KEYS: [&str; 9] =
    ["MESSAGE", "log", "message", "line", "_raw", "textPayload", "_msg", "@message", "SyslogMessage"];

/// Keys under which the record itself is nested.
const RECORD_KEYS: [&str; 6] = ["_source", "attributes", "content", "jsonPayload", "result", "fields"];

/// Keys under which a store keeps what it knows of a line's source.
const LABEL_KEYS: [&str; 5] = ["stream", "labels", "fields", "syslog", "systemd"];

const TIME_KEYS: [&str; 7] =
    ["__REALTIME_TIMESTAMP", "time", "_time", "timestamp", "@timestamp", "date", "TimeGenerated"];
const HOST_KEYS: [&str; 4] = ["_HOSTNAME", "host", "hostname", "Computer"];
const PROGRAM_KEYS: [&str; 6] =
    ["SYSLOG_IDENTIFIER", "syslog_identifier", "identifier", "ident", "appname", "ProcessName"];

/// What an envelope says of the line in it.
#[derive(Clone, Debug, Default)]
pub struct Labels {
    pub time: Option<Time>,
    pub host: Option<String>,
    pub tag: Tag,
}

impl Labels {
    /// These, overridden by those of an object further in.
    pub fn and_those_of(&self, object: &Object<'_>) -> Self {
        let nested: Vec<_> = LABEL_KEYS.iter().filter_map(|key| object_in(object.get(key)?)).collect();
        let values = |keys: &'static [&str]| {
            let all = std::iter::once(object).chain(&nested);
            all.flat_map(move |object| keys.iter().filter_map(move |key| object.get(key).copied()))
        };
        // Beats have `"host": {"name": ...}`.
        let name = |value: &RawValue| string_in(value).or_else(|| string_in(object_in(value)?.get("name")?));
        let time = TIME_KEYS.iter().find_map(|key| parse_stored_time(object.get(key)?.get().trim_matches('"')));
        Self {
            time: time.or(self.time),
            host: values(&HOST_KEYS).find_map(name).or_else(|| self.host.clone()),
            tag: values(&PROGRAM_KEYS).find_map(string_in).map_or(self.tag, |program| Tag::of(&program)),
        }
    }
}

pub fn object_in(value: &RawValue) -> Option<Object<'_>> {
    value.get().starts_with('{').then(|| serde_json::from_str(value.get()).ok())?
}

fn string_in(value: &RawValue) -> Option<String> {
    value.get().starts_with('"').then(|| serde_json::from_str(value.get()).ok())?
}

/// A record of `log_json`. CloudWatch has an `@message` too, and keeps a whole line in it.
pub fn is_log_record(object: &Object<'_>) -> bool {
    object.get("@message").is_some() && object.get("@level").or(object.get("@module")).is_some()
}

/// The value that holds the line, which is an object if a shipper has parsed a `log_json` record.
pub fn open<'a>(object: &Object<'a>, labels: &Labels) -> Option<(&'a RawValue, Labels)> {
    fn within<'a>(object: &Object<'a>, labels: &Labels, depth: usize) -> Option<(&'a RawValue, Labels)> {
        let is_line = |key: &str, value: &RawValue| {
            value.get().starts_with('"') || key == "MESSAGE" && value.get().starts_with('[')
        };
        if let Some(line) = LINE_KEYS.iter().find_map(|key| object.get(key).filter(|value| is_line(key, value))) {
            return Some((*line, labels.and_those_of(object)));
        }
        RECORD_KEYS.iter().filter(|_| depth > 0).find_map(|key| {
            let value = *object.get(key)?;
            let (record, labels) = (object_in(value)?, labels.and_those_of(object));
            if is_log_record(&record) { Some((value, labels)) } else { within(&record, &labels, depth - 1) }
        })
    }
    (!is_log_record(object)).then(|| within(object, labels, 2))?
}

/// The text of what [`open`] found.
pub fn line_in(value: &RawValue) -> Option<String> {
    match value.get().as_bytes().first()? {
        // journald writes a message that holds control characters as a list of bytes.
        b'[' => Some(String::from_utf8_lossy(&serde_json::from_str::<Vec<u8>>(value.get()).ok()?).into_owned()),
        // On one line and with its keys in order, as the agent wrote it.
        b'{' => {
            let record: std::collections::BTreeMap<String, serde_json::Value> =
                serde_json::from_str(value.get()).ok()?;
            serde_json::to_string(&record).ok()
        }
        _ => string_in(value),
    }
}

/// The line inside an envelope that stands on one line.
pub(super) fn decode(text: &str, found: &mut Peeled<'_>) -> Option<String> {
    // Nomad's keys start with a capital.
    let is_nomads = text.as_bytes().get(2).is_none_or(u8::is_ascii_uppercase)
        && (text.starts_with("{\"Events\"") || !text.contains("\"MESSAGE\"") && !text.contains("\"SyslogMessage\""));
    // Levant's records and the journal of a recording have some of the same keys.
    if is_nomads || text.contains("\"levant/") || text.contains("\"nforensics_collect\"") {
        return None;
    }
    let object: Object<'_> = serde_json::from_str(text).ok()?;
    let (value, Labels { time, host, tag }) = open(&object, &Labels { tag: found.tag, ..Labels::default() })?;
    let mut line = line_in(value)?;
    let from_docker = object.get("log").is_some_and(|log| log.get() == value.get()) && object.get("stream").is_some();
    found.partial = from_docker && !line.ends_with('\n');
    if !found.partial {
        line.truncate(line.trim_end_matches(['\r', '\n']).len());
    }
    (found.outer_time, found.tag) = (time.or(found.outer_time), tag);
    if let Some(host) = host {
        found.host = Some(host.into());
    }
    Some(line)
}
