//! The head of a `log_json` record.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Body, Record};
use crate::facts::Level;
use crate::simd::find_either;
use crate::time::TimeReader;

#[derive(Deserialize)]
struct Head<'a> {
    #[serde(rename = "@level", default)]
    level: &'a str,
    #[serde(rename = "@message", borrow)]
    message: &'a RawValue,
    #[serde(rename = "@module", default)]
    module: &'a str,
    #[serde(rename = "@timestamp", default, borrow)]
    timestamp: Cow<'a, str>,
}

pub fn record<'a>(object: &'a str, times: &mut TimeReader) -> Option<Record<'a>> {
    let object = object.trim_ascii_end();
    if let Some([level, message, module, timestamp]) = head_as_written(object) {
        return Some(build(object, level, message, module, timestamp, times));
    }
    let head: Head<'a> = serde_json::from_str(object).ok()?;
    // CloudWatch keeps a whole line under `@message`.
    if head.level.is_empty() && head.module.is_empty() {
        return None;
    }
    let message = head.message.get().strip_prefix('"')?.strip_suffix('"')?;
    Some(build(object, head.level, message, head.module, &head.timestamp, times))
}

/// hclog sorts its keys, so an untouched record can be judged without parsing all of it.
fn head_as_written(object: &str) -> Option<[&str; 4]> {
    #[inline(always)]
    fn member<'a>(text: &mut &'a str, lead: &str) -> Option<&'a str> {
        let rest = text.strip_prefix(lead)?;
        let end = find_either(rest.as_bytes(), b'"', b'\\')?;
        *text = rest[end..].strip_prefix("\",")?;
        Some(&rest[..end])
    }
    let rest = &mut object.strip_suffix('}')?.strip_prefix('{')?;
    member(rest, "\"@caller\":\"");
    Some([
        member(rest, "\"@level\":\"")?,
        member(rest, "\"@message\":\"")?,
        member(rest, "\"@module\":\"")?,
        member(rest, "\"@timestamp\":\"")?,
    ])
}

fn build<'a>(
    object: &'a str,
    level: &str,
    message: &'a str,
    logger: &'a str,
    timestamp: &str,
    times: &mut TimeReader,
) -> Record<'a> {
    let level = match level {
        "trace" => Some(Level::Trace),
        "debug" => Some(Level::Debug),
        "info" => Some(Level::Info),
        "warn" => Some(Level::Warn),
        "error" => Some(Level::Error),
        _ => None,
    };
    let written = times.leading(timestamp);
    let (time, offset) = (written.map(|written| written.time), written.and_then(|written| written.offset));
    Record { time, stamp: "", offset, level, logger, body: Body::Json { message, object } }
}
