//! The cluster's time, as well as it can be told from here.

use jiff::fmt::rfc2822::DateTimeParser;
use jiff::{SignedDuration, Timestamp};

/// This machine's clock, corrected only as far as Nomad's `Date` header shows it to be wrong.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ClusterClock {
    offset: SignedDuration,
}

impl ClusterClock {
    /// From the `date` of a reply, in whole seconds, to a request that was under way from `sent` to `received`.
    pub(super) fn from_reply(date: Option<&str>, sent: Timestamp, received: Timestamp) -> Self {
        let Some(date) = date.and_then(|date| DateTimeParser::new().parse_timestamp(date).ok()) else {
            return Self::default();
        };
        let (least, most) = (date.duration_since(received), date.duration_since(sent) + SignedDuration::from_secs(1));
        // Erring early lets nothing that happened during the recording pass for older than it.
        Self { offset: if least.is_positive() || most.is_negative() { least } else { SignedDuration::ZERO } }
    }

    pub(super) fn now(self) -> Timestamp {
        let here = Timestamp::now();
        here.checked_add(self.offset).unwrap_or(here)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_proven_skew_is_corrected_and_never_forward_of_the_truth() {
        let (sent, received) =
            ("2026-01-05T10:00:00.400Z".parse().unwrap(), "2026-01-05T10:00:00.500Z".parse().unwrap());
        let offset = |date| ClusterClock::from_reply(Some(date), sent, received).offset.as_millis();
        assert_eq!(offset("Mon, 05 Jan 2026 10:00:00 GMT"), 0);
        assert_eq!(offset("Mon, 05 Jan 2026 10:01:00 GMT"), 59_500);
        assert_eq!(offset("Mon, 05 Jan 2026 09:59:00 GMT"), -60_500);
        assert_eq!(offset("soon"), 0);
    }
}
