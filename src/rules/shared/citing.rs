//! Short ways to cite the servers' objects and log lines, and to close a check.

use crate::history::Seen;
use crate::rules::{Finding, Need, Outcomes};

impl<'h> Finding<'h> {
    /// Cites a record at its own time, if there is such a record.
    pub fn cite<T: 'h>(self, seen: impl Into<Option<Seen<'h, T>>>, note: impl Into<String>) -> Self {
        let seen = seen.into();
        self.record(seen.and_then(|seen| seen.time), seen.map(|seen| seen.source), note)
    }

    /// The same for a record that shows a lasting state, whose own time says nothing.
    pub fn cite_undated<T: 'h>(self, seen: impl Into<Option<Seen<'h, T>>>, note: impl Into<String>) -> Self {
        self.record(None, seen.into().map(|seen| seen.source), note)
    }

    pub fn cite_each<T>(self, items: impl IntoIterator<Item = T>, cite: impl FnMut(Self, T) -> Self) -> Self {
        items.into_iter().fold(self, cite)
    }
}

impl<'h> Outcomes<'h> {
    pub fn found_all(&mut self, findings: impl IntoIterator<Item = Finding<'h>>) {
        findings.into_iter().for_each(|finding| self.found(finding));
    }

    /// Having met no subject is an all-clear only if the evidence would show one.
    pub fn if_no_subject(&mut self, would_show: bool, need: Need<'h>) {
        match self.checked + self.not_checked {
            0 if would_show => self.clear(),
            0 => self.cannot_see(need),
            _ => {}
        }
    }
}
