//! One card for each incident.

use askama::Template;

use super::clock::Clock;
use super::{ROWS_SHOWN, markup};
use crate::model::{Allocation, Evidence, Finding, Incident, Report, Settings, Stderr};
use crate::report::causes::{self, Teller, Told};
use crate::report::standing;
use crate::report::wording::{self, Allocations};
use crate::words;

/// Incidents are given in full up to the first size, and by their headline up to the second.
const FULL_BYTES: usize = 2_500_000;
const BRIEF_BYTES: usize = 4_000_000;

const STEPS_SHOWN: usize = 40;
const SOURCES_QUOTED: usize = 3;

#[derive(Template)]
#[template(path = "html/templates/incident.html")]
struct Card<'r> {
    report: &'r Report,
    clock: &'r Clock,
    incident: &'r Incident,
    finding: &'r Finding,
    is_full: bool,
    causes: Vec<Told<'r>>,
    alloc: Option<&'r Allocation>,
    settings: Option<&'r Settings>,
    stderr: Option<&'r Stderr>,
    steps: Vec<Sources<'r>>,
}

/// The cards of as many incidents as fit.
pub(super) fn of(report: &Report, clock: &Clock) -> askama::Result<Vec<String>> {
    let (allocations, mut teller) = (Allocations::of(report), Teller::default());
    let (mut cards, mut bytes) = (Vec::new(), 0);
    for incident in &report.incidents {
        let finding = &report.findings[incident.findings[0]];
        let alloc = allocations.example(finding);
        let card = Card {
            report,
            clock,
            incident,
            finding,
            is_full: bytes <= FULL_BYTES,
            causes: teller.causes(report, incident),
            alloc,
            settings: finding.settings.or_else(|| alloc?.settings).and_then(|at| report.settings.get(at)),
            stderr: allocations.stderr(finding),
            steps: finding.evidence.chunk_by(|a, b| a.step == b.step).take(STEPS_SHOWN).map(Sources::of).collect(),
        };
        bytes += cards.push_mut(card.render()?).len();
        if bytes > BRIEF_BYTES {
            break;
        }
    }
    Ok(cards)
}

impl Card<'_> {
    /// The example's command may name its allocation, and so not help the others.
    fn has_other_advice(&self) -> bool {
        self.incident.findings.iter().any(|at| self.report.findings[*at].advice != self.finding.advice)
    }
}

/// The records that show one thing.
pub(super) struct Sources<'r> {
    /// Each wording once. A line that people can read comes before a piece of a long JSON line.
    pub quoted: Vec<&'r Evidence>,
    pub others: Vec<&'r Evidence>,
}

impl<'r> Sources<'r> {
    pub fn of(evidence: &'r [Evidence]) -> Self {
        let mut all = Vec::from_iter(evidence);
        all.sort_by_key(|source| (source.column > 200, source.excerpt.starts_with('"')));
        let mut sources = Self { quoted: Vec::new(), others: Vec::new() };
        for source in all {
            let is_new = sources.quoted.iter().all(|known| known.excerpt != source.excerpt);
            if is_new && sources.quoted.len() < SOURCES_QUOTED { &mut sources.quoted } else { &mut sources.others }
                .push(source);
        }
        sources
    }

    pub fn also(&self) -> Option<String> {
        let places = self.others.iter().map(|source| wording::location(source));
        (!self.others.is_empty()).then(|| format!("Also in {}", words::list(places, 5)))
    }
}
