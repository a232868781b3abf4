//! A bundle's report, with the headings of Nomad's bug form in their order.

use std::collections::BTreeSet;

use super::MarkdownOptions;
use super::inert::{block, code, prose, with_code};
use crate::model::{END_MARKER, Finding, Incident, MARKER, Quotes, Report, Ticket};
use crate::report::wording;
use crate::words::count;

/// The block of a job that says what should have happened, by how a rule's id starts.
const BLOCK_OF_RULES: [(&str, &[&str]); 3] = [
    ("reschedule", &["alloc-not-replaced", "reschedule-"]),
    ("restart", &["crash-loop", "restarts-exhausted"]),
    ("update", &["deployment-", "canary-", "auto-revert-", "max-parallel-"]),
];

enum Body<'t> {
    /// Each is Markdown.
    Items(Vec<String>),
    Quotes(&'t Quotes),
}

struct Section<'t> {
    heading: &'static str,
    body: Body<'t>,
    if_empty: &'static str,
}

/// `cut` says what the bundle left out for its size.
pub(crate) fn report(report: &Report, ticket: &Ticket, cut: Option<&str>, options: &MarkdownOptions) -> String {
    let section = |heading, body, if_empty| Section { heading, body, if_empty };
    let systems = ticket.systems.iter().map(|system| format!("A client with {}", prose(system))).collect();
    let sections = [
        section("### Nomad version", Body::Items(versions(report)), ""),
        section("### Operating system and Environment details", Body::Items(systems), "Not in the evidence."),
        section("### Issue", Body::Items(issue(report)), "No rule found a fault. Describe it here."),
        section("### Reproduction steps", Body::Quotes(&ticket.steps), "Not in the evidence."),
        section("#### Expected Result", Body::Items(expected(report)), "Not in the evidence. Describe it here."),
        section("#### Actual Result", Body::Items(actual(report)), ""),
        section("### Job file", Body::Quotes(&ticket.job), "Not in the bundle."),
        section("### Nomad Server logs", Body::Quotes(&ticket.server_logs), "No lines in the bundle."),
        section("### Nomad Client logs", Body::Quotes(&ticket.client_logs), "No lines in the bundle."),
    ];
    let closing = format!(
        "---\n\nMade by nforensics. The steps are what the evidence shows; nobody has repeated them. The job has only \
         some of its settings. `analysis.md` has the proofs. {}**Redaction:** {}\n\n{END_MARKER}\n",
        cut.map_or_else(String::new, |cut| format!("{cut} ")),
        options.redaction
    );
    // The short sections take their room first, and leave the rest to the long ones.
    let mut texts = sections.each_ref().map(|section| section.text(section.len()));
    let mut by_size = Vec::from_iter(0..sections.len());
    by_size.sort_by_key(|at| texts[*at].len());
    let mut room = options.max_bytes.saturating_sub(MARKER.len() + 1 + closing.len());
    for (done, at) in by_size.into_iter().enumerate() {
        texts[at] = sections[at].within(room / (sections.len() - done));
        room = room.saturating_sub(texts[at].len());
    }
    format!("{MARKER}\n{}{closing}", texts.concat())
}

impl Section<'_> {
    fn len(&self) -> usize {
        match &self.body {
            Body::Items(items) => items.len(),
            Body::Quotes(quotes) => quotes.lines.len(),
        }
    }

    fn within(&self, bytes: usize) -> String {
        let whole = self.text(self.len());
        if whole.len() <= bytes {
            return whole;
        }
        self.text(Vec::from_iter(1..self.len()).partition_point(|shown| self.text(*shown).len() <= bytes))
    }

    fn text(&self, shown: usize) -> String {
        let (mut text, total, noun) = match &self.body {
            Body::Items(items) => {
                let list: String = items[..shown].iter().map(|item| format!("- {item}\n")).collect();
                (if list.is_empty() { list } else { list + "\n" }, items.len(), "more item")
            }
            Body::Quotes(quotes) => (blocks(quotes, shown), quotes.total, "more line"),
        };
        if total == 0 {
            text = format!("{}\n\n", self.if_empty);
        } else if shown < total {
            text += &format!("Left out here for size: {}. See the bundle.\n\n", count(total - shown, noun));
        }
        format!("{}\n\n{text}", self.heading)
    }
}

/// The quotes that matter most, in their own order.
fn blocks(quotes: &Quotes, shown: usize) -> String {
    let mut quotes = Vec::from_iter(&quotes.lines[..shown]);
    quotes.sort();
    let of_files = quotes.chunk_by(|a, b| a.path == b.path).map(|quotes| {
        let title =
            if quotes[0].path.is_empty() { String::new() } else { format!("From {}:\n\n", code(&quotes[0].path)) };
        title + &block(quotes.iter().map(|quote| &quote.text))
    });
    of_files.collect()
}

fn example<'r>(report: &'r Report, incident: &Incident) -> &'r Finding {
    &report.findings[incident.findings[0]]
}

/// Where there are several releases, which client ran which.
fn versions(report: &Report) -> Vec<String> {
    let clients = report.allocations.iter().filter(|_| report.summary.nomad_versions.len() > 1).filter_map(|alloc| {
        wording::node_label(alloc.node_name.as_deref(), alloc.node_id.as_deref(), Some(alloc.nomad_version.as_ref()?))
    });
    let clients = BTreeSet::from_iter(clients).into_iter().map(|client| format!("Client {}", prose(&client)));
    [format!("Nomad {}", prose(&wording::versions(report)))].into_iter().chain(clients).collect()
}

fn issue(report: &Report) -> Vec<String> {
    let cautions = wording::cautions(report).into_iter().map(|caution| format!("**Incomplete:** {}", prose(&caution)));
    let problems = report.problems.iter().map(|problem| format!("**Problem:** {}", with_code(&problem.headline)));
    let incidents = report.incidents.iter().map(|incident| {
        format!("**{}:** {}", incident.severity.word(), with_code(&example(report, incident).headline))
    });
    problems.chain(cautions).chain(incidents).collect()
}

/// Only what the job itself asks for.
fn expected(report: &Report) -> Vec<String> {
    let mut items = Vec::new();
    for incident in &report.incidents {
        let finding = example(report, incident);
        let Some(job) = &finding.job else { continue };
        let group = finding.group.as_ref().map_or_else(String::new, |group| format!(", group {group}"));
        let count = incident.desired.filter(|desired| incident.lowest_running.is_some_and(|lowest| lowest < *desired));
        let delay = finding.skipped_delay.as_ref().map(|delay| {
            format!("asks for its {} to be kept, from {}", delay.setting, wording::stretch(delay.from, delay.to))
        });
        let asked = [count.map(|count| format!("asks for {count} running")), delay, block_in_force(report, finding)];
        for item in asked.into_iter().flatten().map(|asked| format!("Job {}.", prose(&format!("{job}{group} {asked}"))))
        {
            items.extend((!items.contains(&item)).then_some(item));
        }
    }
    items
}

fn block_in_force(report: &Report, finding: &Finding) -> Option<String> {
    let (kind, _) =
        BLOCK_OF_RULES.iter().find(|(_, rules)| rules.iter().any(|start| finding.rule.starts_with(start)))?;
    let mut blocks = report.settings.get(finding.settings?)?.blocks.iter();
    let block = blocks.find(|block| block.kind == *kind && (block.task.is_none() || block.task == finding.task))?;
    Some(format!("has this {kind} policy: {}", block.values.join(", ")))
}

fn actual(report: &Report) -> Vec<String> {
    let incidents = report.incidents.iter().map(|incident| {
        let finding = example(report, incident);
        let causes = finding.causes.iter().take(1).map(|cause| format!("Cause: {}", with_code(&cause.summary)));
        let bugs = finding.upstream.iter().map(|bug| {
            let label = if bug.unique { "Known bug" } else { "Consistent with" };
            format!("{label} [{}]({}): {}", bug.id, bug.url, prose(&wording::fix_status(bug)))
        });
        let details = [
            format!("Where: {}", prose(&wording::subject(finding))),
            format!("When: {}", prose(&wording::extent(incident))),
        ];
        let others = wording::others(report, incident).map(|others| format!("Also: {}", prose(&others)));
        let details = details.into_iter().chain(others).chain(causes).chain(bugs).map(|line| format!("\n  - {line}"));
        format!("{}: {}{}", code(&finding.rule), with_code(&finding.message), details.collect::<String>())
    });
    let none = report.incidents.is_empty().then(|| format!("There is {}.", prose(&wording::tally(report))));
    incidents.chain(none).collect()
}
