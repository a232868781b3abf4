//! What one rule answered for its subjects.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::mem::discriminant;

use nforensics_parsers::time::Nanos;
use rustc_hash::FxHashMap;

use super::shared::address;
use super::sweep::Pending;
use super::{Finding, Limit, Need, Rule, Threshold};
use crate::evidence::Input;
use crate::history::History;
use crate::rules::kinds::is_too_old_for;

/// How many commands of one kind are worth listing.
const NEEDS_OF_A_KIND: usize = 3;

/// The thresholds that the user changed, by rule and name.
pub(crate) type Thresholds = BTreeMap<(&'static str, &'static str), Limit>;

/// The job, allocation, task, deployment and node of a subject.
type SubjectKey<'h> = ([Option<&'h str>; 5], Option<usize>);

pub(crate) struct Outcomes<'h> {
    pub rule: &'static Rule,
    pub findings: Vec<Finding<'h>>,
    pub checked: u64,
    pub not_checked: u64,
    /// What was lacking for each subject to which something happened. These are among the not checked.
    pub unjudged: Vec<Need<'h>>,
    /// What was lacking to see any subject.
    unseen: Vec<Need<'h>>,
    /// Each need with its description.
    pub needs: Vec<(Need<'h>, String)>,
    pub(super) pending: Pending<'h>,
    /// `None` in a part, whose findings are joined only in the whole.
    found_at: Option<FxHashMap<SubjectKey<'h>, usize>>,
    thresholds: &'h Thresholds,
}

impl<'h> Outcomes<'h> {
    pub(super) fn new(rule: &'static Rule, thresholds: &'h Thresholds) -> Self {
        Self {
            rule,
            findings: Vec::new(),
            checked: 0,
            not_checked: 0,
            unjudged: Vec::new(),
            unseen: Vec::new(),
            needs: Vec::new(),
            pending: Pending::default(),
            found_at: Some(FxHashMap::default()),
            thresholds,
        }
    }

    /// For the answers on some of the subjects.
    pub(super) fn part(&self) -> Self {
        Self { found_at: None, ..Self::new(self.rule, self.thresholds) }
    }

    pub(super) fn absorb(&mut self, part: Self) {
        part.findings.into_iter().for_each(|finding| self.found(finding));
        self.unjudged.extend(part.unjudged);
        self.unseen.extend(part.unseen);
        part.needs.into_iter().for_each(|(need, _)| self.list(need));
        (self.checked, self.not_checked) = (self.checked + part.checked, self.not_checked + part.not_checked);
    }

    /// Of several findings on one subject, the worst and best proven stands, and counts the others.
    pub fn found(&mut self, finding: Finding<'h>) {
        let Some(found_at) = &mut self.found_at else { return self.findings.push(finding) };
        let subject = &finding.subject;
        let node = subject.node_id.or(subject.node_name);
        let alloc = subject.alloc.map(address);
        match found_at.entry(([subject.namespace, subject.job, subject.task, subject.deployment_id, node], alloc)) {
            Entry::Vacant(entry) => {
                entry.insert(self.findings.len());
                self.findings.push(finding);
                self.checked += 1;
            }
            Entry::Occupied(entry) => {
                let known = &mut self.findings[*entry.get()];
                let mut other = finding;
                if (other.severity, other.doubts.is_empty()) > (known.severity, known.doubts.is_empty()) {
                    std::mem::swap(known, &mut other);
                }
                known.also_at.append(&mut other.also_at);
                known.repeats = known.repeats.max(other.repeats);
                if other.time != known.time {
                    known.also_at.push(other.time);
                }
            }
        }
    }

    /// For a rule that may have several findings on one subject.
    pub fn found_apart(&mut self, finding: Finding<'h>) {
        self.findings.push(finding);
        self.checked += 1;
    }

    pub fn clear(&mut self) {
        self.checked += 1;
    }

    /// Something happened that this rule must judge, and it cannot. The gate does not pass.
    pub fn cannot_tell(&mut self, need: Need<'h>) {
        self.not_checked += 1;
        self.unjudged.push(need);
        self.list(need);
    }

    /// This kind of evidence would not show the rule's subjects. Only `--require` holds that against the gate.
    pub fn cannot_see(&mut self, need: Need<'h>) {
        self.not_checked += 1;
        self.unseen.push(need);
        self.list(need);
    }

    /// Forgets the subjects that could not be judged and that the user did not ask about.
    pub fn retain_unjudged(&mut self, is_shown: impl Fn(&Need<'h>) -> bool) {
        let before = self.unjudged.len();
        self.unjudged.retain(is_shown);
        self.not_checked -= (before - self.unjudged.len()) as u64;
        self.needs.clear();
        [&self.unjudged[..], &self.unseen].concat().into_iter().for_each(|need| self.list(need));
    }

    fn list(&mut self, need: Need<'h>) {
        let is_general = matches!(need, Need::Other(_) | Need::ClientLog(_));
        let of_its_kind = self.needs.iter().filter(|(known, _)| discriminant(known) == discriminant(&need)).count();
        if is_general || of_its_kind < NEEDS_OF_A_KIND {
            let description = need.describe();
            if self.needs.iter().all(|(_, known)| *known != description) {
                self.needs.push((need, description));
            }
        }
    }

    /// For a rule about deployments: having found no subject proves nothing if the evidence would not show one.
    pub fn require_deployments(&mut self, history: &'h History<'h>) {
        if self.checked + self.not_checked == 0 && !history.shows_deployments() {
            self.cannot_see(Need::Deployments);
        }
    }

    /// Takes back what may rest on a facts file whose extractor did not know a kind of fact that this rule uses. Any
    /// subject that was cleared may, since the missing fact could have been about any.
    pub(super) fn distrust_old_facts_files(&mut self, history: &'h History<'h>) {
        let is_too_old = |input: &Input| is_too_old_for(input, self.rule.id);
        if !history.inputs.iter().any(is_too_old) {
            return;
        }
        self.findings.retain(|finding| {
            !finding.steps.iter().flat_map(|step| &step.sources).any(|source| is_too_old(source.input))
        });
        let stand = self.findings.len() as u64;
        // The last is counted below, also when the rule saw no subject at all.
        self.not_checked += (self.checked - stand).saturating_sub(1);
        self.checked = stand;
        self.cannot_tell(Need::Other(
            "facts that the release which wrote a facts file did not know: nforensics extract PATH -o FILE, with this release",
        ));
    }

    fn limit(&self, threshold: &Threshold) -> Limit {
        self.thresholds.get(&(self.rule.id, threshold.name)).copied().unwrap_or(threshold.default)
    }

    pub fn duration(&self, threshold: &Threshold) -> Nanos {
        match self.limit(threshold) {
            Limit::Duration(duration) => duration,
            Limit::Count(_) => 0,
        }
    }

    pub fn count(&self, threshold: &Threshold) -> usize {
        match self.limit(threshold) {
            Limit::Count(count) => count,
            Limit::Duration(_) => 0,
        }
    }
}
