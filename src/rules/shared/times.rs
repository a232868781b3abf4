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
