//! What a text was recognised as.

use std::ops::Range;

use super::chain::{self, Step};
use super::kinds::{self, Alarm, Kind};
use super::row::Entry;
use super::{Candidate, NOMAD, Origin, Row};
use crate::model::Component;

/// How much a hit says about the cause. Ordered, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Precision {
    /// Only which step failed.
    Step,
    /// Also how it failed.
    Kind,
    /// A row knows the error whole.
    Whole,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Hit<'c> {
    pub row: &'c Row,
    pub component: Component,
    /// Words of the text that belong to the innermost cause, in any case. May be empty.
    pub fragment: &'c str,
    entry: Option<&'c Entry>,
    kind: Option<&'static Kind>,
    /// Only in a guess.
    step: Option<&'static Step>,
}

impl<'c> Hit<'c> {
    pub(super) fn of_row(row: &'c Row, entry: &'c Entry, candidate: &Candidate<'_>) -> Self {
        let component = row.component.unwrap_or(Component::Node);
        let hit = Self {
            row,
            component,
            fragment: entry.innermost(candidate.text),
            entry: Some(entry),
            kind: None,
            step: None,
        };
        match row.severity.and_then(|_| kinds::innermost(candidate.text)) {
            Some((kind, fragment)) if row.fallback && candidate.origin != Origin::Stderr => {
                let component = if kind.outweighs_step { kind.component } else { component };
                Self { component, fragment, kind: Some(kind), ..hit }
            }
            kind => Self { kind: kind.map(|(kind, _)| kind).filter(|_| !row.fallback), ..hit },
        }
    }

    /// From the chain of an error that no row knows. `None` if it names neither a step nor a kind.
    pub fn guess(candidate: &Candidate<'_>) -> Option<Self> {
        let Candidate { origin, program, text, .. } = *candidate;
        let kind = kinds::innermost(text);
        let is_exit = origin == Origin::Event && candidate.kind == "Terminated";
        let step = match (origin, program, candidate.kind) {
            (Origin::Placement, ..) => return None,
            (Origin::Stderr, ..) => kind.map(|_| &chain::PROGRAM),
            _ if is_exit => Some(&chain::PROGRAM),
            (Origin::Scrap, _, "startup") => chain::step_of("", text).or(Some(&chain::START)),
            (Origin::Scrap, _, "cli") => chain::step_of("", text).or(kind.map(|_| &chain::COMMAND)),
            (_, NOMAD, logger) => chain::step_of(logger, text),
            (_, program, _) => chain::step_of(&format!("{program}: {program} "), text),
        };
        let (kind, fragment) = match kind {
            _ if is_exit => (&kinds::EXIT, ""),
            None => (step.map(|_| &kinds::UNKNOWN)?, ""),
            Some(found) => found,
        };
        let is_network_step = step.is_some_and(|step| step.component == Component::Network);
        let component = match step {
            // A command sends what the user wrote.
            Some(step) if std::ptr::eq(step, &chain::COMMAND) && kind.row().id == "error-invalid" => Component::Job,
            // Nomad answered, so the network works.
            _ if is_network_step && kind.row().id == "error-denied" => Component::Acl,
            Some(step) if step.component == Component::Node && kind.component == Component::Network => kind.component,
            Some(step) if origin == Origin::Stderr || !kind.outweighs_step && !is_network_step => step.component,
            _ => kind.component,
        };
        Some(Self { row: kind.row(), component, fragment, entry: None, kind: Some(kind), step })
    }

    /// The part of its text that is made only of words which the catalogue has itself, and so can hold no secret.
    pub fn known_words(&self, text: &str) -> Range<usize> {
        let of_regex = self.entry.and_then(Entry::regex).and_then(|regex| {
            let regex = regex.as_ref().ok()?;
            let pattern = regex.as_str().to_ascii_lowercase();
            let is_known = |word: &str| pattern.contains(&word.to_ascii_lowercase());
            let found = regex.find(text).filter(|found| found.len() > self.fragment.len())?;
            found.as_str().split(|c: char| !c.is_alphanumeric()).all(is_known).then(|| found.range())
        });
        let start = text.to_ascii_lowercase().rfind(&self.fragment.to_ascii_lowercase());
        let Range { start, end } = of_regex.or(start.map(|at| at..at + self.fragment.len())).unwrap_or(0..0);
        // A row leaves out the first letter of a word that programs write in either case.
        let lead = &text[..start];
        let has_initial = lead.len() - lead.trim_end_matches(|c: char| c.is_ascii_alphabetic()).len() == 1;
        start - usize::from(has_initial)..end
    }

    pub fn is_noise(&self) -> bool {
        self.row.severity.is_none()
    }

    /// No row knows any of the text.
    pub fn is_guess(&self) -> bool {
        self.row.entries.is_empty()
    }

    /// Whether the text itself names the component. A guess may only assume it.
    pub fn names_component(&self) -> bool {
        !self.is_guess() || self.step.is_some() || self.kind.is_some_and(|kind| kind.outweighs_step)
    }

    /// A closed connection hides the cause, even from a row that knows the text.
    pub fn precision(&self) -> Precision {
        match self.kind {
            Some(kind) if kind.alarm == Alarm::Never && (self.row.fallback || self.hides_cause()) => Precision::Step,
            _ if !self.row.fallback => Precision::Whole,
            Some(_) => Precision::Kind,
            None if self.entry.is_some_and(|entry| entry.origin == Some(Origin::Stderr)) => Precision::Kind,
            None => Precision::Step,
        }
    }

    fn hides_cause(&self) -> bool {
        kinds::innermost(self.fragment).is_some_and(|(kind, _)| kind.alarm == Alarm::Never)
    }

    /// Whether lines like this are a finding by themselves, if they last as long as the row asks.
    pub fn can_alarm(&self, is_pasted: bool) -> bool {
        let least = if is_pasted { Alarm::IfPasted } else { Alarm::IfLasting };
        !self.is_guess() || self.kind.is_some_and(|kind| kind.alarm >= least)
    }

    /// Its words name one component beyond doubt, and not how that failed.
    pub fn names_only_step(&self) -> bool {
        self.step.is_some_and(|step| !step.is_outer)
            && self.kind.is_some_and(|kind| std::ptr::eq(kind, &kinds::UNKNOWN))
    }

    /// The kind, where it adds to what the row or the step says.
    fn telling_kind(&self) -> Option<&'static Kind> {
        // The words of a bug, such as "invalid argument", are about Nomad's code and not about the user's settings.
        let is_bug = self.component == Component::Nomad;
        self.kind.filter(|kind| self.row.fallback && !is_bug && !std::ptr::eq(*kind, &kinds::UNKNOWN))
    }

    pub fn summary(&self) -> String {
        let failed = self.step.map_or(&*self.row.summary, |step| step.failed);
        match self.telling_kind().filter(|_| self.step.is_some() || !self.is_guess()) {
            Some(kind) => format!("{failed}: {}", kind.clause),
            None => failed.into(),
        }
    }

    pub fn action(&self) -> String {
        match self.telling_kind().filter(|_| !self.is_guess()) {
            Some(kind) => format!("{} {}", kind.action, self.row.action),
            None => self.row.action.clone(),
        }
    }
}
