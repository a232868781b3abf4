//! Distances between moments that may be unknown.

use nforensics_parsers::time::{Gap, Nanos, Time};

/// The time from one moment to another, if both are known and can be compared.
pub(crate) fn between(earlier: Option<Time>, later: Option<Time>) -> Option<Gap> {
    later?.since(earlier?)
}

pub(crate) fn nanos_between(earlier: Option<Time>, later: Option<Time>) -> Option<Nanos> {
    between(earlier, later).map(|gap| gap.nanos)
}

/// Whether two moments are known to be at most this far apart.
pub(crate) fn near(a: Option<Time>, b: Option<Time>, limit: Nanos) -> bool {
    nanos_between(a, b).is_some_and(|gap| gap.abs() <= limit)
}

/// The time from one moment to another, if it is known to be this long or longer.
pub(crate) fn at_least(least: Nanos, earlier: Option<Time>, later: Option<Time>) -> Option<Nanos> {
    nanos_between(earlier, later).filter(|length| *length >= least)
}

/// Whether two moments are known, and were written in this order or alike.
pub(crate) fn is_in_order(earlier: Option<Time>, later: Option<Time>) -> bool {
    at_least(0, earlier, later).is_some()
}

/// False if either is unknown, or their precision leaves a doubt.
pub(crate) fn surely_before(earlier: Option<Time>, later: Option<Time>) -> bool {
    between(earlier, later).is_some_and(|gap| gap.at_least > 0)
}
