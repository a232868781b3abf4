use std::borrow::Cow;
use std::fmt;

use nforensics_parsers::time::{Anchor, Time};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Serialize, Serializer};

/// An instant, as precise as its source.
///
/// In JSON it is an RFC 3339 string in UTC. A time whose zone is unknown is given as written, with the offset `-00:00`,
/// and one whose year is unknown is `null`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp(pub(crate) Time);

impl Timestamp {
    /// Nanoseconds since the Unix epoch; `None` if the zone or the year is unknown.
    pub fn unix_nanos(self) -> Option<i64> {
        (self.0.anchor == Anchor::Utc).then_some(self.0.nanos)
    }

    /// `2024-06-11`, or `06-11` if the year is unknown.
    pub(crate) fn date(self) -> String {
        self.0.rfc3339()[if self.0.anchor == Anchor::NoYear { 5 } else { 0 }..10].into()
    }

    /// `07:14:02.118`, or `07:14:02` if that is all that is known.
    pub(crate) fn time_of_day(self) -> String {
        self.0.rfc3339()[11..].trim_end_matches("-00:00").trim_end_matches('Z').into()
    }

    /// `07:14:02`.
    pub(crate) fn second_of_day(self) -> String {
        self.time_of_day()[..8].into()
    }

    /// The word to put after a time.
    pub(crate) fn zone(self) -> &'static str {
        if self.0.anchor == Anchor::Utc { "UTC" } else { "(zone unknown)" }
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.date(), self.time_of_day(), self.zone())
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.anchor == Anchor::NoYear {
            serializer.serialize_none()
        } else {
            serializer.serialize_str(&self.0.rfc3339())
        }
    }
}

impl JsonSchema for Timestamp {
    fn schema_name() -> Cow<'static, str> {
        "Timestamp".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "null"], "format": "date-time"})
    }
}
