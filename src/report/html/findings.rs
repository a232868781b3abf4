//! The part of the page that reads with scripts off: the incidents, the log's warnings, and what was not checked.

use std::fmt::Write;

use super::markup::{fact, folded, text, with_code};
use crate::model::{Finding, Incident, Input, Notice, Report, Settings, Stderr, Timestamp, Unexplained};
use crate::report::causes::{self, Leftovers, Teller, Told};
use crate::report::standing;
use crate::report::wording::{self, Allocations, Lacking, location};
use crate::words::{count, list};

/// Incidents are given in full up to the first size, and by their headline up to the second.
const FULL_BYTES: usize = 2_500_000;
const BRIEF_BYTES: usize = 4_000_000;

const STEPS_SHOWN: usize = 40;
const SOURCES_OF_A_STEP: usize = 3;
const CHOSEN_SHOWN: usize = 20;
const ROWS_SHOWN: usize = 200;

pub(super) fn incidents(report: &Report) -> String {
    let (mut page, allocations, mut teller) = (String::new(), Allocations::of(report), Teller::default());
    for (at, incident) in report.incidents.iter().enumerate() {
        if page.len() > BRIEF_BYTES {
            let more = count(report.incidents.len() - at, "more incident");
            _ = write!(page, "<p>Left out for size: {more}. <code>--format json</code> has them all.</p>");
            break;
        }
        let finding = &report.findings[incident.findings[0]];
        let (id, severity) = (incident.id, incident.severity.word());
        let class = if incident.caused_by.is_some() { " consequence" } else { "" };
        let cause =
            incident.caused_by.map(|cause| format!(" · caused by <a href=\"#incident-{cause}\">incident {cause}</a>"));
        _ = write!(
            page,
            "<article id=\"incident-{id}\" class=\"{severity}{class}\"><p class=\"kicker\"><span class=\"badge\">{severity}</span> \
             <code>{}</code> · {}{}</p><h3><a href=\"#incident-{id}\">{id}.</a> {}</h3>",
            text(&finding.rule),
            count(incident.findings.len(), "finding"),
            cause.unwrap_or_default(),
            text(&finding.headline),
        );
        if page.len() <= FULL_BYTES {
            let causes = teller.causes(report, incident);
            let todo = causes::advice(finding)
                .map(|advice| fact(if causes.is_empty() { "What to do" } else { "Next" }, &instruction(advice)));
            let first: String = causes.iter().map(cause_facts).chain(todo).collect();
            let facts = facts(report, &allocations, incident);
            _ = write!(page, "<p>{}</p><dl>{first}{facts}</dl>", with_code(&finding.impact));
            page.push_str(&proof(finding));
            let position = finding.settings.or_else(|| allocations.example(finding)?.settings);
            page.extend(position.and_then(|at| report.settings.get(at)).map(settings));
            page.extend(allocations.stderr(finding).filter(|log| !log.lines.is_empty()).map(stderr));
        }
        page.push_str("</article>\n");
    }
    if page.is_empty() { page } else { format!("<section id=\"incidents\"><h2>Incidents</h2>\n{page}</section>\n") }
}

fn facts<'r>(report: &'r Report, allocations: &Allocations<'r>, incident: &Incident) -> String {
    let finding = &report.findings[incident.findings[0]];
    let mut facts = fact("Where", &text(&wording::subject(finding)));
    facts.extend(wording::others(report, incident).map(|others| fact("Also", &text(&others))));
    let when = match (incident.start, incident.end) {
        (Some(start), _) if incident.ongoing => {
            format!("since {}. Not over at the end of the input", time(start, true))
        }
        (Some(start), Some(end)) if start != end => {
            format!("{} to {}", time(start, true), time(end, start.date() != end.date()))
        }
        (Some(start), _) => format!("at {}", time(start, true)),
        (None, _) => text(&wording::when(incident)),
    };
    facts += &fact("When", &when);
    facts.extend(wording::running(incident).map(|running| fact("Allocations", &running)));
    facts.extend(
        allocations.example(finding).map(|alloc| fact("Client restarted", &text(&wording::client_restarted(alloc)))),
    );
    if !finding.changed_fields.is_empty() {
        facts += &fact("Changed", &text(&list(&finding.changed_fields, 12)));
    }
    if !finding.inferred.is_empty() {
        facts += &fact("Inferred", &text(&finding.inferred.join("; ")));
    }
    for bug in &finding.upstream {
        let link = format!("<a href=\"{}\" rel=\"noreferrer\">{}</a>", text(&bug.url), text(&bug.id));
        let about = text(&format!("{}; {}", bug.summary, wording::fix_status(bug)));
        facts += &fact(if bug.unique { "Known bug" } else { "Consistent with" }, &format!("{link}: {about}"));
    }
    facts.extend(standing::of_incident(report, incident).map(|standing| fact("Gate", &text(&standing))));
    facts
}

fn cause_facts(told: &Told<'_>) -> String {
    let title = with_code(&told.title());
    if let Some(id) = told.earlier {
        return fact("Cause", &format!("as in <a href=\"#incident-{id}\">incident {id}</a>: {title}"));
    }
    let quote =
        told.quote.map(|quote| format!("<pre>{}</pre><p class=\"place\">{}</p>", text(quote), text(&told.place())));
    let link = told.link().map(|link| format!(" <a href=\"{}\" rel=\"noreferrer\">Read more</a>", text(link)));
    fact("Cause", &(title + &quote.unwrap_or_default()))
        + &fact("What to do", &(instruction(&told.cause.action) + &link.unwrap_or_default()))
}

fn instruction(advice: &str) -> String {
    let (advice, command) = wording::split_command(advice);
    with_code(advice) + &command.map_or_else(String::new, |command| format!(": <code>{}</code>", text(command)))
}

pub(super) fn unexplained(report: &Report) -> String {
    let Some(leftovers) = Leftovers::of(report, ROWS_SHOWN) else { return String::new() };
    let entry = |group: &Unexplained| {
        let (origin, place) = (text(&causes::origin(group)), text(&causes::first_place(group)));
        format!("<p>{origin} <span class=\"place\">{place}</span></p><pre>{}</pre>", text(&group.template))
    };
    let entries: String =
        leftovers.shown.iter().map(entry).chain(leftovers.rest().map(|rest| format!("<p>{rest}</p>"))).collect();
    format!("<section id=\"unexplained\"><h2>Unexplained</h2><p>{}</p>{entries}</section>\n", leftovers.introduction())
}

/// The script rewrites a time that has `datetime` into the reader's zone.
fn time(time: Timestamp, with_date: bool) -> String {
    let shown = if with_date { time.to_string() } else { time.time_of_day() };
    match time.unix_nanos() {
        Some(_) => format!("<time datetime=\"{}\">{shown}</time>", time.0.rfc3339()),
        None => shown,
    }
}

fn proof(finding: &Finding) -> String {
    let (mut steps, mut lines) = (String::new(), String::new());
    for sources in finding.evidence.chunk_by(|a, b| a.step == b.step).take(STEPS_SHOWN) {
        let (step, when) = (&sources[0], sources[0].time.map(|at| time(at, false)).unwrap_or_default());
        _ = write!(steps, "<tr><td>{when}<td>{}<td>{}", text(&wording::step(step)), text(&location(step)));
        for source in sources.iter().take(SOURCES_OF_A_STEP) {
            _ = write!(lines, "<p class=\"place\">{}</p><pre>{}</pre>", text(&location(source)), text(&source.excerpt));
        }
    }
    format!("<table class=\"rows\" aria-label=\"Proof\">{steps}</table>{}", folded("Source lines", &lines))
}

fn settings(settings: &Settings) -> String {
    let blocks = settings.blocks.iter().take(ROWS_SHOWN);
    let facts: String =
        blocks.map(|block| fact(&text(&wording::block_label(block)), &text(&block.values.join(", ")))).collect();
    folded(
        &format!("Settings of {}", text(&wording::settings_title(settings))),
        &format!("<dl class=\"settings\">{facts}</dl>"),
    )
}

fn stderr(stderr: &Stderr) -> String {
    let lines: Vec<_> = stderr.lines.iter().map(|line| text(line)).collect();
    folded(&format!("Standard error: {}", text(&stderr.path)), &format!("<pre>{}</pre>", lines.join("\n")))
}

/// The settings and the logged warnings around what a filter chose.
pub(super) fn chosen(report: &Report) -> String {
    if !report.filtered {
        return String::new();
    }
    let row = |notice: &Notice| {
        let when = notice.time.map(|at| time(at, true)).unwrap_or_default();
        let times = if notice.occurrences > 1 { format!(" ({} times)", notice.occurrences) } else { String::new() };
        let place = notice.evidence.first().map(location).unwrap_or_default();
        format!("<tr><td>{when}<td><b>{}</b> {}{times}<td>{}", text(&notice.level), text(&notice.message), text(&place))
    };
    let rows: String = report.notices.iter().take(ROWS_SHOWN).map(row).collect();
    let remark = match report.notices.len() {
        0 => "<p>There are none in the input.</p>".into(),
        all if all > ROWS_SHOWN => {
            format!("<p>And {} more; <code>--format json</code> lists them.</p>", all - ROWS_SHOWN)
        }
        _ => String::new(),
    };
    let logs = report.allocations.iter().flat_map(|alloc| &alloc.tasks).filter_map(|task| task.stderr.as_ref());
    let logs: String = logs.filter(|log| !log.lines.is_empty()).take(CHOSEN_SHOWN).map(stderr).collect();
    let all_settings: String = report.settings.iter().take(CHOSEN_SHOWN).map(settings).collect();
    let all_settings = if all_settings.is_empty() {
        all_settings
    } else {
        format!("<section><h2>Settings</h2>{all_settings}</section>\n")
    };
    format!(
        "{all_settings}<section id=\"notices\"><h2>Warnings and errors logged around it</h2><table class=\"rows\">{rows}</table>{remark}{logs}</section>\n"
    )
}

pub(super) fn limits(report: &Report) -> String {
    let mut items = String::new();
    for (lack, Lacking { rules, commands }) in wording::lacks(&report.coverage) {
        let rules = list(rules.iter().map(|rule| format!("<code>{}</code>", text(rule))), 12);
        let add: String = commands.iter().take(3).map(|command| format!("<pre>{}</pre>", text(command))).collect();
        _ = write!(items, "<li>{rules}. Missing: {}{add}", text(lack));
    }
    if items.is_empty() && report.is_complete() {
        items.push_str("<li>Every rule had the evidence that it needs.");
    }
    for note in report.notes.iter().filter(|note| !note.incomplete).take(ROWS_SHOWN) {
        _ = write!(items, "<li>Note: {}", text(&note.to_string()));
    }
    for (label, remark) in standing::remarks(&report.verdict) {
        _ = write!(items, "<li>Gate, {label}: {}", text(&remark));
    }
    let row = |input: &Input| {
        format!(
            "<tr><td>{}<td>{}<td>{}",
            count(input.records, "record"),
            text(&input.path),
            text(&input.formats.join(", "))
        )
    };
    let inputs: String = report.inputs.iter().take(ROWS_SHOWN).map(row).collect();
    let first = if report.inputs.len() > ROWS_SHOWN { format!("The first {ROWS_SHOWN} of ") } else { String::new() };
    let inputs = folded(
        &format!("{first}{} read", count(report.inputs.len(), "file")),
        &format!("<table class=\"rows\">{inputs}</table>"),
    );
    format!("<section id=\"limits\"><h2>Not checked</h2><ul>{items}</ul>{inputs}</section>\n")
}
