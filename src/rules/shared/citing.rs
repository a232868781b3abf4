//! Short ways to cite the servers' objects and log lines, and to close a check.

use nforensics_parsers::facts::{DeploymentSnapshot, Notice};
use nforensics_parsers::time::Time;

use crate::history::{History, RefusedPromote, Seen, Verdict};
use crate::rules::{Finding, Need, Outcomes};

impl<'h> Finding<'h> {
    /// Cites a record at its own time, if there is such a record.
    pub fn cite<T: 'h>(self, seen: impl Into<Option<Seen<'h, T>>>, note: impl Into<String>) -> Self {
        let seen = seen.into();
        self.cite_at(seen.and_then(|seen| seen.time), seen, note)
    }

    /// The same for a record that shows a lasting state, whose own time says nothing.
    pub fn cite_undated<T: 'h>(self, seen: impl Into<Option<Seen<'h, T>>>, note: impl Into<String>) -> Self {
        self.cite_at(None, seen, note)
    }

    /// The same for a record of something that happened at another time than its own.
    pub fn cite_at<T: 'h>(
        self,
        time: Option<Time>,
        seen: impl Into<Option<Seen<'h, T>>>,
        note: impl Into<String>,
    ) -> Self {
        self.record(time, seen.into().map(|seen| seen.source), note)
    }

    /// Old releases do not date a deployment's changes, so the history does.
    pub fn cite_revision(
        self,
        history: &History<'_>,
        seen: impl Into<Option<Seen<'h, DeploymentSnapshot>>>,
        note: impl Into<String>,
    ) -> Self {
        let seen = seen.into();
        self.cite_at(seen.and_then(|seen| history.time_of_revision(&seen)), seen, note)
    }

    /// Cites a log line with its own message.
    pub fn cite_line(self, line: Seen<'h, Notice>) -> Self {
        self.cite(line, &*line.message)
    }

    pub fn cite_verdict(self, verdict: &Verdict<'h>, note: impl Into<String>) -> Self {
        self.record(verdict.time, verdict.sources.iter().copied(), note)
    }

    pub fn cite_refusal(self, refusal: &RefusedPromote<'h>) -> Self {
        let asked = self.record(None, refusal.requests.iter().copied(), "the promote");
        asked.record(refusal.time, refusal.replies.iter().copied(), "refused")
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
