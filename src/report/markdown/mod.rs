//! Markdown for a ticket, a pull request or a CI summary, within a size budget.

mod cluster;
mod context;
mod incident;
pub(crate) mod inert;
mod problems;
pub(crate) mod ticket;

use std::fmt::Write;

use nforensics_parsers::gather::clip;

pub(crate) use self::cluster::cluster;
use self::incident::Sections;
use self::inert::{block, code, prose};
use super::causes::{Leftovers, unexplained_lines};
use super::standing;
use super::text::shortened;
use super::wording::{self, Lacking};
use crate::model::{END_MARKER, Incident, MARKER, Report};
use crate::words::{count, list};

/// GitHub refuses a body of more than 65,536 characters.
pub(crate) const DEFAULT_MAX_BYTES: usize = 65_000;

/// Room for the verdict and for saying what was left out.
pub(crate) const LEAST_MAX_BYTES: usize = 2_000;

/// Kept free for saying what was left out.
const CUT_NOTICE_BYTES: usize = 700;

/// How many timelines a filter brings in besides the incidents' own.
const CHOSEN_SHOWN: usize = 10;

const NOTES_SHOWN: usize = 5;
const UNEXPLAINED_SHOWN: usize = 15;

#[derive(Clone, Debug)]
pub(crate) struct MarkdownOptions {
    pub max_bytes: usize,
    /// What is hidden and what is not, as Markdown. The report is made to be pasted into a ticket.
    pub redaction: &'static str,
}

/// Text that takes whole sections only.
struct Page {
    text: String,
    limit: usize,
}

impl Page {
    fn add(&mut self, section: &str) -> bool {
        let fits = self.text.len() + section.len() <= self.limit;
        self.text.push_str(if fits { section } else { "" });
        fits
    }
}

pub(crate) fn report(report: &Report, options: &MarkdownOptions) -> String {
    let room = options.max_bytes.max(LEAST_MAX_BYTES) - CUT_NOTICE_BYTES - END_MARKER.len() - 2;
    let mut page = Page { text: verdict(report, options), limit: room };
    let mut left_out = Vec::new();
    if !page.add(&cautions(report)) {
        left_out.push("why the verdict is incomplete".into());
    }
    // What was not checked bounds the verdict, so its room is set aside, unless that would crowd out the incidents.
    let limits = Some(limits(report)).filter(|limits| limits.len() <= (room - page.text.len().min(room)) / 3);
    page.limit -= limits.as_ref().map_or(0, String::len);

    // The summary leaves room for the proofs.
    let limit = page.limit;
    page.limit = limit.midpoint(page.text.len());
    let told = report.problems.iter().take_while(|problem| page.add(&problems::problem(report, problem))).count();
    left_out.extend(
        (told < report.problems.len())
            .then(|| format!("the summary of {}", count(report.problems.len() - told, "problem"))),
    );
    super::problems::unaffected(report)
        .into_iter()
        .for_each(|jobs| _ = page.add(&format!("**Not affected:** {}\n\n", prose(&jobs))));
    for outage in super::problems::other_outages(report) {
        page.add(&format!("**Outage:** {}\n\n", prose(&outage)));
    }
    page.limit = limit;

    let mut sections = Sections::new(report);
    let shown = report.incidents.iter().take_while(|incident| page.add(&sections.incident(incident))).count();
    left_out.extend(incidents_left_out(report, &report.incidents[shown..]));
    if let Some(leftovers) = Leftovers::of(report, UNEXPLAINED_SHOWN)
        && !page.add(&unexplained(&leftovers))
    {
        left_out.push("the errors and warnings with no known cause".into());
    }
    if report.filtered {
        let chosen: Vec<_> = report.allocations.iter().filter(|alloc| !sections.has_shown(alloc)).collect();
        let notices = context::notices(&report.notices);
        let mut newest = chosen.iter().skip(chosen.len().saturating_sub(CHOSEN_SHOWN));
        // The warnings come after the first timeline, so that neither can crowd out the other.
        let mut shown = usize::from(newest.next().is_some_and(|alloc| page.add(&sections.allocation(alloc))));
        let limit = page.limit;
        page.limit -= if page.text.len() + notices.len() <= limit { notices.len() } else { 0 };
        shown += newest.take_while(|alloc| page.add(&sections.allocation(alloc))).count();
        for deployment in report.deployments.iter().rev().take(CHOSEN_SHOWN) {
            sections.deployment(deployment).inspect(|course| _ = page.add(course));
        }
        page.limit = limit;
        left_out.extend((shown < chosen.len()).then(|| count(chosen.len() - shown, "more timeline")));
        left_out.extend((!page.add(&notices)).then(|| "the logged warnings and errors".into()));
    }
    page.limit = room;
    if !page.add(&limits.unwrap_or_else(|| self::limits(report))) {
        left_out.push("what was not checked".into());
    }
    if !left_out.is_empty() {
        let (what, most) = (left_out.join("; "), options.max_bytes);
        _ = writeln!(page.text, "**Left out** to stay under {most} bytes: {what}. `--format html` has more.");
    }
    format!("{}\n\n{END_MARKER}\n", page.text.trim_end())
}

fn verdict(report: &Report, options: &MarkdownOptions) -> String {
    let (verdict, versions) = (wording::verdict(report), prose(&wording::versions(report)));
    let read = prose(&wording::what_was_read(report));
    let gate =
        format!("{}: {}", report.verdict.outcome.word(), prose(&shortened(clip(&report.verdict.reason, 200), 160)));
    let problems =
        super::problems::opening(report).map_or_else(String::new, |opening| format!("- **Found:** {opening}\n"));
    format!(
        "{MARKER}\n## nforensics: {verdict}\n\n{problems}- **Gate:** {gate}\n- **Nomad:** {versions}\n- **Evidence:** {read}\n\
         - **Redaction:** {}\n\n",
        options.redaction
    )
}

fn cautions(report: &Report) -> String {
    let cautions = wording::cautions(report);
    let shown = cautions.iter().take(NOTES_SHOWN).map(|caution| format!("> **Incomplete:** {}\n\n", prose(caution)));
    shown
        .chain((cautions.len() > NOTES_SHOWN).then(|| format!("> And {} more.\n\n", cautions.len() - NOTES_SHOWN)))
        .collect()
}

fn unexplained(leftovers: &Leftovers<'_>) -> String {
    let lines = leftovers.shown.iter().flat_map(unexplained_lines).chain(leftovers.rest());
    format!("### Unexplained\n\n{}\n\n{}", leftovers.introduction(), block(lines))
}

fn incidents_left_out(report: &Report, incidents: &[Incident]) -> Option<String> {
    let worst = incidents.iter().map(|incident| incident.severity).max()?;
    let findings: usize = incidents.iter().map(|incident| incident.findings.len()).sum();
    let mut rules = Vec::new();
    for incident in incidents {
        let rule = &report.findings[incident.findings[0]].rule;
        rules.extend((!rules.contains(&rule)).then_some(rule));
    }
    let (incidents, findings) = (count(incidents.len(), "incident"), count(findings, "finding"));
    Some(format!(
        "{incidents} with {findings}, at worst {} ({})",
        worst.word(),
        list(rules.iter().map(|rule| code(rule)), 5)
    ))
}

/// What was not checked, and what else to know about the evidence.
fn limits(report: &Report) -> String {
    let mut text = String::new();
    for (lack, Lacking { rules, commands }) in wording::lacks(&report.coverage) {
        let add = commands.first().map_or_else(String::new, |command| format!(". Add: {}", code(command)));
        _ = writeln!(text, "- {}. Missing: {}{add}", list(rules.into_iter().map(code), 6), prose(lack));
    }
    if !report.unjudged_restarts.is_empty() {
        _ = writeln!(
            text,
            "- The `shutdown_delay` of {}. Missing: the job spec.",
            count(report.unjudged_restarts.len(), "restart")
        );
    }
    if text.is_empty() && report.is_complete() {
        text.push_str("Every rule had the evidence that it needs.\n");
    }
    let notes: Vec<_> = report.notes.iter().filter(|note| !note.incomplete).collect();
    notes.iter().take(NOTES_SHOWN).for_each(|note| _ = writeln!(text, "- Note: {}", prose(&note.to_string())));
    if notes.len() > NOTES_SHOWN {
        _ = writeln!(text, "- And {}.", count(notes.len() - NOTES_SHOWN, "more note"));
    }
    for (label, remark) in standing::remarks(&report.verdict) {
        _ = writeln!(text, "- Gate, {label}: {}", prose(&remark));
    }
    if text.is_empty() { text } else { format!("### Not checked\n\n{text}\n") }
}
