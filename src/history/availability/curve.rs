//! Counts of things that run, over time.

use nforensics_parsers::time::{Anchor, Nanos, Precision, SECOND, Time};

/// The end of what has not ended.
pub(crate) const FOR_EVER: Nanos = Nanos::MAX;

/// Only times with a zone compare across machines.
pub(crate) fn nanos(time: Option<Time>) -> Option<Nanos> {
    time.filter(|time| time.anchor == Anchor::Utc).map(|time| time.nanos)
}

pub(crate) fn time_of(nanos: Nanos) -> Time {
    let precision = if nanos % SECOND == 0 { Precision::Seconds } else { Precision::Nanos };
    Time { nanos, precision, anchor: Anchor::Utc }
}

/// How many things surely run, and how many may.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Count {
    pub sure: i64,
    pub possible: i64,
}

impl Count {
    /// `None` if the evidence leaves it open.
    pub fn known(self) -> Option<u32> {
        u32::try_from(self.sure).ok().filter(|_| self.sure == self.possible)
    }

    fn least(self, other: Self) -> Self {
        Self { sure: self.sure.min(other.sure), possible: self.possible.min(other.possible) }
    }
}

/// A stretch in which something ran, or may have.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stretch {
    pub from: Nanos,
    pub to: Nanos,
    pub count: Count,
}

impl Stretch {
    pub fn new(from: Nanos, to: Nanos, is_sure: bool) -> Self {
        Self { from, to, count: Count { sure: is_sure.into(), possible: 1 } }
    }

    pub fn sure(from: Nanos, to: Nanos) -> Self {
        Self::new(from, to, true)
    }

    pub fn unknown(from: Nanos, to: Nanos) -> Self {
        Self::new(from, to, false)
    }
}

/// The sum of some stretches.
pub(super) struct Curve {
    /// The count from each instant at which it changes. The first is the earliest instant there is.
    steps: Vec<(Nanos, Count)>,
    /// The least of each `BLOCK` steps, so that many incidents do not each walk a long history.
    blocks: Vec<Count>,
}

const BLOCK: usize = 256;

impl Curve {
    pub fn of(stretches: impl Iterator<Item = Stretch>) -> Self {
        let edges = |stretch: Stretch| [(stretch.from, 1, stretch.count), (stretch.to, -1, stretch.count)];
        let mut edges: Vec<_> = stretches.filter(|stretch| stretch.from < stretch.to).flat_map(edges).collect();
        edges.push((Nanos::MIN, 1, Count::default()));
        edges.sort_unstable_by_key(|(time, ..)| *time);
        let mut count = Count::default();
        let step = |together: &[(Nanos, i64, Count)]| {
            for (_, sign, change) in together {
                count.possible += sign * change.possible;
                count.sure += sign * change.sure;
            }
            (together[0].0, count)
        };
        let mut steps: Vec<_> = edges.chunk_by(|a, b| a.0 == b.0).map(step).filter(|step| step.0 < FOR_EVER).collect();
        steps.dedup_by_key(|(_, count)| *count);
        let least = |block: &[(Nanos, Count)]| block.iter().map(|(_, count)| *count).reduce(Count::least);
        Self { blocks: steps.chunks(BLOCK).filter_map(least).collect(), steps }
    }

    /// They cover all time, in order.
    pub fn stretches(&self) -> impl Iterator<Item = Stretch> {
        let ends = self.steps[1..].iter().map(|(time, _)| *time).chain([FOR_EVER]);
        self.steps.iter().zip(ends).map(|(&(from, count), to)| Stretch { from, to, count })
    }

    fn position(&self, instant: Nanos) -> usize {
        self.steps.partition_point(|(time, _)| *time <= instant) - 1
    }

    pub fn at(&self, instant: Nanos) -> Count {
        self.steps[self.position(instant)].1
    }

    pub fn lowest(&self, from: Nanos, to: Nanos) -> Count {
        let (mut at, end) = (self.position(from), self.position(to) + 1);
        let mut lowest = self.steps[at].1;
        while at < end {
            let is_whole_block = at % BLOCK == 0 && at + BLOCK <= end;
            lowest = lowest.least(if is_whole_block { self.blocks[at / BLOCK] } else { self.steps[at].1 });
            at += if is_whole_block { BLOCK } else { 1 };
        }
        lowest
    }
}
