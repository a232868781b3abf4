//! The single values that facts are made of. Secrets are taken out here, and ranges checked. A value out of range
//! is stored as the nearest one in it, since loading it would cost the whole file.

use nforensics_parsers::facts::{self, Text};
use nforensics_parsers::gather::{self, MAX_EXCERPT, clip};
use nforensics_parsers::time::{self, Anchor, DAY, LARGEST, Nanos, Precision, checked_duration};
use nforensics_parsers::version::Version;
use serde::{Deserialize, Serialize};

use super::flat;
use super::shapes::record;
use super::{Loaded, Loader, Shape, Wire};
use crate::privacy::redact::Redactor;
use crate::privacy::secrets;

macro_rules! stored_as_they_are {
    ($($plain:ty),+) => {$(
        impl Shape for $plain {}

        impl Wire<$plain> for $plain {
            fn store(fact: &Self) -> Self {
                *fact
            }

            fn load(self, _: &mut Loader<'_>) -> Loaded<Self> {
                Ok(self)
            }
        }
    )+};
}
stored_as_they_are!(bool, u8, u16, u32, u64, i64);

/// A wire type of one value: how it is made from a fact, and the fact from it.
macro_rules! value {
    ($(#[$doc:meta])* $name:ident($held:ty) = $fact:ty, $store:expr, $load:expr) => {
        $(#[$doc])*
        #[derive(Default, PartialEq, Serialize, Deserialize)]
        pub(crate) struct $name($held);

        impl Shape for $name {}

        impl Wire<$fact> for $name {
            fn store(fact: &$fact) -> Self {
                let store: fn(&$fact) -> $held = $store;
                Self(store(fact))
            }

            fn load(self, loader: &mut Loader<'_>) -> Loaded<$fact> {
                let load: fn(&$held, &mut Loader<'_>) -> Option<$fact> = $load;
                load(&self.0, loader).ok_or_else(|| format!("{:?} is no valid {}", self.0, stringify!($name)))
            }
        }
    };
}

/// A wire type of a text, and how a bundle redacts it.
macro_rules! text {
    ($(#[$doc:meta])* $name:ident, $redact:expr) => {
        value! { $(#[$doc])* $name(String) = Text, |text| text.to_string(), |text, loader| Some(loader.text(text, $redact)) }
    };
}

text! {
    /// An id, or anything else that may have a name in it.
    Name, Redactor::text
}
text! {
    /// The name of a job, group, task, service or namespace.
    Subject, Redactor::name
}
text! {
    Host, Redactor::host
}
text! {
    Path, Redactor::path
}
value! {
    /// One of an open set of Nomad's own words.
    Phrase(String) = Text, |text| text.to_string(), |text, loader| Some(loader.as_it_is(text))
}
value! {
    /// Free text, which may quote a credential.
    Prose(String) = Text, |text| secrets::mask(text).into(), |text, loader| Some(loader.text(text, Redactor::text))
}
value! {
    Excerpt(String) = Text,
    |text| secrets::cut(text).into(),
    |text, loader| Some(clip(&loader.redacted(text, Redactor::text), 4 * MAX_EXCERPT).into())
}
value! {
    /// Of a value that may be a secret.
    Hash(u64) = u64, |hash| *hash, |hash, loader| Some(loader.hash(*hash))
}
value! {
    /// The line on which a table starts.
    TableLine(u64) = u32, |line| u64::from(*line), |line, _| Some(*line as u32)
}
value! {
    /// A field of a log line. Its key may be all that marks the value as a secret.
    LogField((String, String)) = (Text, Text),
    |(key, value)| {
        let lead = format!("{key}=");
        let written = format!("{lead}{value}");
        (key.to_string(), secrets::mask(&written).strip_prefix(&lead).unwrap_or_default().into())
    },
    |(key, value), loader| Some((loader.as_it_is(key), loader.text(value, |redactor, value| redactor.field(key, value))))
}
value! {
    /// A line number or a count of records: small enough to be added up.
    Count(u64) = u64, |count| *count, |count, _| (*count < 1 << 40).then_some(*count)
}
value! {
    Duration(i64) = Nanos, |nanos| (*nanos).clamp(0, LARGEST - 1), |nanos, _| checked_duration(*nanos)
}
value! {
    /// Nanoseconds since 1970. Nomad prints an unset time as the start of that year, which a zone moves before it.
    Instant(i64) = Nanos,
    |nanos| (*nanos).clamp(-DAY, LARGEST - 1),
    |nanos, _| (-DAY..LARGEST).contains(nanos).then_some(*nanos)
}
value! {
    /// Of a zone from UTC.
    Offset(i64) = Nanos, |nanos| *nanos, |nanos, _| (-DAY..=DAY).contains(nanos).then_some(*nanos)
}
value! {
    Release(String) = Version, Version::to_string, |text, _| Version::parse(text)
}
value! {
    /// The type of a task event, as Nomad spells it.
    EventType(String) = facts::EventKind, |kind| kind.word().into(), |word, _| Some(facts::EventKind::parse(word))
}

/// One of a fixed set of words.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Word(String);

impl Shape for Word {}

macro_rules! words {
    ($($fact:ty),+ $(,)?) => {$(
        impl Wire<$fact> for Word {
            fn store(fact: &$fact) -> Self {
                Self(fact.word().into())
            }

            fn load(self, _: &mut Loader<'_>) -> Loaded<$fact> {
                <$fact>::parse(&self.0).ok_or_else(|| format!("the word {:?} is unknown", self.0))
            }
        }
    )+};
}
words!(
    facts::ClientStatus,
    facts::DelayFunction,
    facts::DeploymentStatus,
    facts::DesiredStatus,
    facts::HealthCheck,
    facts::JobKind,
    facts::Level,
    facts::Needed,
    facts::NodeStatus,
    facts::RestartMode,
    facts::Role,
    facts::TaskPhase,
    gather::Flaw,
    gather::Format,
);

record!(Cite = flat::Cite { line: Count, column: u32, excerpt: Excerpt });

/// Nanoseconds, then the precision (`ns`, `ms` or `s`) and what the time lacks (nothing, `zone` or `year`).
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Time(Instant, String, String);

impl Shape for Time {}

fn precision_word(precision: Precision) -> &'static str {
    match precision {
        Precision::Nanos => "ns",
        Precision::Millis => "ms",
        Precision::Seconds => "s",
    }
}

fn anchor_word(anchor: Anchor) -> &'static str {
    match anchor {
        Anchor::Utc => "",
        Anchor::NoZone => "zone",
        Anchor::NoYear => "year",
    }
}

impl Wire<time::Time> for Time {
    fn store(&time::Time { nanos, precision, anchor }: &time::Time) -> Self {
        Self(Instant::store(&nanos), precision_word(precision).into(), anchor_word(anchor).into())
    }

    fn load(self, loader: &mut Loader<'_>) -> Loaded<time::Time> {
        let precisions = [Precision::Nanos, Precision::Millis, Precision::Seconds];
        let precision = precisions.into_iter().find(|precision| precision_word(*precision) == self.1);
        let anchor =
            [Anchor::Utc, Anchor::NoZone, Anchor::NoYear].into_iter().find(|anchor| anchor_word(*anchor) == self.2);
        let (precision, anchor) = precision.zip(anchor).ok_or("a time is of no known form")?;
        Ok(time::Time { nanos: self.0.load(loader)?, precision, anchor })
    }
}
