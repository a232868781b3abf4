//! One incident, or one chosen allocation, as a section that stands alone.

use std::fmt::Write;

use rustc_hash::FxHashSet;

use super::context::{self, clock, folded};
use super::inert::{block, code, prose, with_code};
use crate::model::{Allocation, Deployment, Finding, Incident, Report};
use crate::report::causes::{self, Teller, Told};
use crate::report::standing;
use crate::report::wording::{self, Allocations, location};
use crate::words::{count, list, short_id};

const STEPS_SHOWN: usize = 16;
const SOURCES_OF_A_STEP: usize = 2;

/// Writes sections, and remembers what earlier ones have shown so that later ones need not.
pub(super) struct Sections<'r> {
    report: &'r Report,
    allocations: Allocations<'r>,
    teller: Teller<'r>,
    shown_allocs: FxHashSet<Option<&'r str>>,
    shown_deployments: FxHashSet<&'r str>,
    shown_settings: FxHashSet<usize>,
}

fn item(text: &mut String, label: &str, inert: &str) {
    _ = writeln!(text, "- **{label}:** {inert}");
}

fn cause_items(text: &mut String, told: &Told<'_>) {
    let earlier = told.earlier.map_or_else(String::new, |id| format!("as in incident {id}: "));
    item(text, "Cause", &(earlier + &with_code(&told.title())));
    if told.earlier.is_none() {
        told.quote.iter().for_each(|quote| _ = writeln!(text, "  - {} at {}", code(quote), code(&told.place())));
        let link = told.link().map_or_else(String::new, |link| format!(" [Read more]({link})"));
        item(text, "What to do", &(instruction(&told.cause.action) + &link));
    }
}

/// Advice, with its commands as code: the one that it ends in, and those between backticks.
fn instruction(advice: &str) -> String {
    let (advice, command) = wording::split_command(advice);
    with_code(advice) + &command.map_or_else(String::new, |command| format!(": {}", code(command)))
}

impl<'r> Sections<'r> {
    pub fn new(report: &'r Report) -> Self {
        Self {
            report,
            allocations: Allocations::of(report),
            teller: Teller::default(),
            shown_allocs: FxHashSet::default(),
            shown_deployments: FxHashSet::default(),
            shown_settings: FxHashSet::default(),
        }
    }

    pub fn incident(&mut self, incident: &'r Incident) -> String {
        let finding = &self.report.findings[incident.findings[0]];
        let alloc = self.allocations.example(finding);
        let level = if incident.caused_by.is_some() { "####" } else { "###" };
        let cause = incident.caused_by.map_or_else(String::new, |cause| format!(", caused by {cause}"));
        let (id, severity) = (incident.id, incident.severity.word());
        let mut text = format!("{level} {id}. {severity}{cause}: {}\n\n", with_code(&finding.headline));
        let causes = self.teller.causes(self.report, incident);
        causes.iter().for_each(|told| cause_items(&mut text, told));
        item(&mut text, "Rule", &format!("{}, {}", code(&finding.rule), count(incident.findings.len(), "finding")));
        item(&mut text, "Why it matters", &with_code(&finding.impact));
        item(&mut text, "Where", &prose(&wording::subject(finding)));
        wording::others(self.report, incident).iter().for_each(|others| item(&mut text, "Also", &prose(others)));
        item(&mut text, "When", &prose(&wording::extent(incident)));
        alloc.iter().for_each(|alloc| item(&mut text, "Client restarted", &prose(&wording::client_restarted(alloc))));
        if !finding.changed_fields.is_empty() {
            item(&mut text, "Changed in this version", &prose(&list(&finding.changed_fields, 6)));
        }
        if !finding.inferred.is_empty() {
            item(&mut text, "Inferred", &prose(&finding.inferred.join("; ")));
        }
        for bug in &finding.upstream {
            let label = if bug.unique { "Known bug" } else { "Consistent with" };
            let (summary, status) = (prose(&bug.summary), prose(&wording::fix_status(bug)));
            item(&mut text, label, &format!("[{}]({}): {summary}; {status}", bug.id, bug.url));
        }
        standing::of_incident(self.report, incident).inspect(|standing| item(&mut text, "Gate", &prose(standing)));
        if let Some(advice) = causes::advice(finding) {
            item(&mut text, if causes.is_empty() { "What to do" } else { "Next" }, &instruction(advice));
        }
        text.push('\n');
        text.extend(finding.deployment_id.as_deref().and_then(|id| self.deployment_named(id)));
        text.extend(
            alloc
                .filter(|alloc| self.shown_allocs.insert(alloc.id.as_deref()))
                .map(|alloc| context::events(alloc, Some(finding))),
        );
        text.extend(self.settings(finding.settings.or(alloc.and_then(|alloc| alloc.settings))));
        text.push_str(&evidence(finding));
        text.extend(self.allocations.stderr(finding).map(context::stderr));
        text
    }

    pub fn has_shown(&self, alloc: &Allocation) -> bool {
        self.shown_allocs.contains(&alloc.id.as_deref())
    }

    /// An allocation that a filter chose.
    pub fn allocation(&mut self, alloc: &'r Allocation) -> String {
        let mut text = format!("### Allocation {}\n\n", prose(alloc.id.as_deref().map_or("with no id", short_id)));
        let about = wording::about(alloc);
        if !about.is_empty() {
            item(&mut text, "Where", &prose(&about.join(" · ")));
        }
        item(&mut text, "Client restarted", &prose(&wording::client_restarted(alloc)));
        text.push('\n');
        text.push_str(&context::events(alloc, None));
        text.extend(alloc.deployment_id.as_deref().and_then(|id| self.deployment_named(id)));
        text.extend(self.settings(alloc.settings));
        let logs = alloc.tasks.iter().filter_map(|task| task.stderr.as_ref());
        text.extend(logs.map(context::stderr));
        text
    }

    fn deployment_named(&mut self, id: &str) -> Option<String> {
        self.deployment(self.report.deployments.iter().find(|deployment| deployment.id == id)?)
    }

    pub fn deployment(&mut self, deployment: &'r Deployment) -> Option<String> {
        self.shown_deployments.insert(&deployment.id).then(|| context::deployment(deployment))
    }

    fn settings(&mut self, position: Option<usize>) -> Option<String> {
        self.report.settings.get(position.filter(|at| self.shown_settings.insert(*at))?).map(context::settings)
    }
}

fn evidence(finding: &Finding) -> String {
    let steps: Vec<_> = finding.evidence.chunk_by(|a, b| a.step == b.step).collect();
    let mut lines = Vec::new();
    for sources in steps.iter().take(STEPS_SHOWN) {
        lines.push(format!("{}  {}", clock(sources[0].time), wording::step(&sources[0])).trim_start().to_owned());
        for source in sources.iter().take(SOURCES_OF_A_STEP) {
            lines.extend([format!("    {}", location(source)), format!("      {}", source.excerpt.trim_start())]);
        }
    }
    lines.extend((steps.len() > STEPS_SHOWN).then(|| format!("… {}", count(steps.len() - STEPS_SHOWN, "more step"))));
    folded("Evidence", &block(lines))
}
