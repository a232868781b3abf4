//! What loaded facts get their texts from.

use std::borrow::Cow;
use std::sync::Arc;

use nforensics_parsers::facts::{EventDetails, Placement, Text};
use nforensics_parsers::gather::Gather;
use rustc_hash::FxHashMap;

use crate::privacy::redact::Redactor;

/// Shares equal texts between facts, and for a bundle redacts them. Every text of a fact passes through here, as the
/// type of its field says, so none can be overlooked.
#[derive(Default)]
pub(crate) struct Loader<'r> {
    shared: Gather,
    veil: Option<Veil<'r>>,
}

/// What a bundle hides of facts.
struct Veil<'r> {
    redactor: &'r mut Redactor,
    hashes: FxHashMap<u64, usize>,
    field_hashes: FxHashMap<u64, usize>,
}

impl<'r> Loader<'r> {
    pub fn redacting(redactor: &'r mut Redactor) -> Self {
        Self {
            shared: Gather::default(),
            veil: Some(Veil { redactor, hashes: FxHashMap::default(), field_hashes: FxHashMap::default() }),
        }
    }

    pub(super) fn as_it_is(&mut self, text: &str) -> Text {
        self.shared.text(text)
    }

    pub(super) fn text(&mut self, text: &str, redact: impl FnOnce(&mut Redactor, &str) -> String) -> Text {
        let redacted = self.redacted(text, redact);
        self.shared.text(&redacted)
    }

    pub(super) fn redacted<'t>(
        &mut self,
        text: &'t str,
        redact: impl FnOnce(&mut Redactor, &str) -> String,
    ) -> Cow<'t, str> {
        self.veil.as_mut().map_or(text.into(), |veil| redact(veil.redactor, text).into())
    }

    pub(super) fn hash(&mut self, hash: u64) -> u64 {
        self.veil.as_mut().map_or(hash, |veil| number(&mut veil.hashes, hash) as u64)
    }

    pub(super) fn field_hash(&mut self, hash: u16) -> u16 {
        self.veil.as_mut().map_or(hash, |veil| number(&mut veil.field_hashes, hash.into()) as u16)
    }

    pub(super) fn details(&mut self, details: EventDetails) -> Arc<EventDetails> {
        self.shared.details(details)
    }

    pub(super) fn placement(&mut self, id: &Text, placement: Placement) -> Arc<Placement> {
        self.shared
            .placement(id, |known| *known == placement)
            .unwrap_or_else(|| self.shared.keep_placement(id, placement))
    }
}

/// A guess can be tested against a hash, so a bundle has a number in its place. Equal ones stay equal.
fn number(numbers: &mut FxHashMap<u64, usize>, hash: u64) -> usize {
    let next = numbers.len();
    *numbers.entry(hash).or_insert(next)
}
