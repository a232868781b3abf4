//! A stretch of time, and whether two of them meet.

use nforensics_parsers::time::{Nanos, Time};

use crate::rules::Finding;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub start: Time,
    /// `None` if it goes on.
    pub end: Option<Time>,
}

impl Span {
    pub fn at(time: Time) -> Self {
        Self { start: time, end: Some(time) }
    }

    pub fn of(finding: &Finding<'_>) -> Option<Self> {
        let times = || [finding.time, finding.until].into_iter().chain(finding.also_at.iter().copied()).flatten();
        Some(Self { start: times().min()?, end: times().max().filter(|_| !finding.ongoing) })
    }

    pub fn widened(self, before: Nanos, after: Nanos) -> Self {
        Self { start: self.start.plus(-before), end: self.end.map(|end| end.plus(after)) }
    }

    pub fn joined(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.zip(other.end).map(|(a, b)| a.max(b)) }
    }

    /// False for a time that cannot be compared, so that nothing is linked by chance.
    pub fn holds(self, time: Time) -> bool {
        time.since(self.start).is_some_and(|gap| gap.at_most >= 0)
            && self.end.is_none_or(|end| !end.surely_before(time))
    }

    pub fn meets(self, other: Self, slack: Nanos) -> bool {
        self.widened(0, slack).holds(other.start) || other.widened(0, slack).holds(self.start)
    }
}

/// Groups the items that have one key and whose spans meet, directly or through others. An item with no time joins the
/// first group of its key. Each group is oldest first.
pub(super) fn bursts<K: Ord, T>(mut items: Vec<(K, Option<Span>, T)>, slack: Nanos) -> Vec<Vec<T>> {
    let start = |span: &Option<Span>| span.map(|span| (span.start.anchor, span.start.nanos));
    items.sort_by(|a, b| (&a.0, start(&a.1)).cmp(&(&b.0, start(&b.1))));
    let mut groups: Vec<(K, Option<Span>, Vec<T>)> = Vec::new();
    for (key, span, item) in items {
        match groups.last_mut() {
            Some((last, whole, members)) if *last == key && whole.zip(span).is_none_or(|(a, b)| a.meets(b, slack)) => {
                *whole = whole.zip(span).map(|(a, b)| a.joined(b)).or(span);
                members.push(item);
            }
            _ => groups.push((key, span, vec![item])),
        }
    }
    groups.into_iter().map(|(.., members)| members).collect()
}
