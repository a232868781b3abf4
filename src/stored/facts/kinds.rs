//! The kinds of fact that an extractor knows. One that it did not know is missing from its files whether or not it
//! happened, so a rule that uses it can neither clear nor accuse on them.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use nforensics_parsers::NOTABLE_MESSAGES;

use super::wire::{self, Shape};

/// Fields and variants, as in `MarkKind.HealthSet`; formats; and the log messages below WARN that are kept.
pub(super) type Kinds = BTreeSet<String>;

/// Listed only by a bundle's slice. It tells a release that cannot read one that the file is newer, and not damaged.
pub(super) const SLICE: &str = "Record.Slice";

pub(crate) static KNOWN: LazyLock<Kinds> = LazyLock::new(|| {
    let mut kinds = NOTABLE_MESSAGES.iter().map(|message| format!("Message.{message}")).collect();
    wire::Observation::kinds(&mut kinds);
    wire::Input::kinds(&mut kinds);

    kinds
});
