//! One incident: what happened, why it matters, the proof, what to do.

use super::screen::{BOLD, DIM, PLAIN, Screen, padded, shortened, style_of, width_of};
use crate::model::{Evidence, Incident, Report, Stderr};
use crate::report::causes::{self, Told};
use crate::report::wording::{Allocations, extent, known, location, others, subject};
use crate::words::list;

/// The width of `  changed  `.
const LABEL: usize = 11;

pub(super) fn incident<'r>(
    screen: &mut Screen,
    report: &'r Report,
    allocations: &Allocations<'r>,
    incident: &Incident,
    causes: &[Told<'_>],
) {
    let finding = &report.findings[incident.findings[0]];
    let so = if incident.caused_by.is_some() { "caused: " } else { "" };
    let title = format!("{so}{}[{}]: ", finding.severity.word(), finding.rule);
    screen.gap();
    screen.paragraph((style_of(finding.severity), &title), 2, (BOLD, &finding.headline));
    screen.paragraph((PLAIN, "  "), 2, (DIM, &subject(finding)));
    screen.paragraph((PLAIN, "  "), 2, (DIM, &extent(incident)));
    screen.paragraph((PLAIN, "  "), 2, (PLAIN, &finding.impact));
    screen.gap();
    causes.iter().for_each(|told| cause(screen, told));
    screen.gap();
    proof(screen, &finding.evidence);
    screen.gap();
    if let Some(stderr) = allocations.stderr(finding) {
        labelled(screen, "stderr", &stderr_place(stderr));
        stderr.lines.iter().for_each(|line| {
            screen.line(&[(DIM, "           │ "), (PLAIN, &shortened(line, screen.room() - LABEL - 2))])
        });
    }
    if let Some(others) = others(report, incident) {
        labelled(screen, "also", &others);
    }
    if !finding.changed_fields.is_empty() {
        labelled(screen, "changed", &list(&finding.changed_fields, 6));
    }
    if !finding.inferred.is_empty() {
        labelled(screen, "likely", &finding.inferred.join("; "));
    }
    for bug in &finding.upstream {
        labelled(screen, "known", &known(bug));
        labelled(screen, "", &bug.summary);
    }
    if let Some(advice) = causes::advice(finding) {
        labelled(screen, if causes.is_empty() { "do" } else { "next" }, advice);
    }
    if let Some(standing) = crate::report::standing::of_incident(report, incident) {
        labelled(screen, "gate", &standing);
    }
}

fn cause(screen: &mut Screen, told: &Told<'_>) {
    if told.earlier.is_some() {
        return labelled(screen, "cause", &format!("as above: {}", told.title()));
    }
    labelled(screen, "cause", &told.title());
    if let Some(quote) = told.quote {
        screen.located(LABEL, &format!("\"{quote}\""), &told.place());
    }
    labelled(screen, "do", &told.cause.action);
}

/// Where a task's standard error is, and how to see it if it is not shown.
pub(super) fn stderr_place(stderr: &Stderr) -> String {
    format!("{}{}", stderr.path, if stderr.lines.is_empty() { " (--task-logs shows its last lines)" } else { "" })
}

fn labelled(screen: &mut Screen, label: &str, text: &str) {
    screen.instruction((BOLD, &padded(&format!("  {label}"), LABEL)), text);
}

/// One row for each step. A step that several inputs show is located in the first, and counts the others.
fn proof(screen: &mut Screen, evidence: &[Evidence]) {
    let steps: Vec<&[Evidence]> = evidence.chunk_by(|a, b| a.step == b.step).collect();
    let widest = |part: &dyn Fn(&Evidence) -> usize| steps.iter().map(|step| part(&step[0])).max().unwrap_or(0);
    let time = |step: &Evidence| step.time.map_or_else(String::new, |time| time.time_of_day());
    let time_width = widest(&|step| time(step).len());
    let what = |step: &Evidence| match (&step.task, &step.event) {
        (task, Some(event)) => {
            let task = task.as_ref().map_or_else(String::new, |task| {
                padded(task, widest(&|step| step.task.as_deref().map_or(0, width_of)).min(40)) + "  "
            });
            format!("{task}{}  {}", padded(event, widest(&|step| step.event.as_deref().map_or(0, width_of))), step.note)
        }
        // A setting or a field is short and speaks for itself; a log line's note says what matters in it.
        _ if width_of(&step.excerpt) <= 44 => {
            format!("{}: {}", step.note, step.excerpt.split_whitespace().collect::<Vec<_>>().join(" "))
        }
        _ => step.note.clone(),
    };
    // A line of its own is easier to look up than a place in a long line of JSON.
    let place = |step: &[Evidence]| {
        let shown = location(step.iter().min_by_key(|source| source.column > 200).unwrap_or(&step[0]));
        if step.len() == 1 { shown } else { format!("{shown} +{}", step.len() - 1) }
    };
    let indent = 2 + time_width + if time_width > 0 { 2 } else { 0 };
    let place_width = steps.iter().map(|step| width_of(&place(step))).max().unwrap_or(0);
    let what_width = widest(&|step| width_of(&what(step))).min(screen.room().saturating_sub(indent + 2 + place_width));
    for step in &steps {
        let (lead, what) = (padded(&format!("  {}", time(&step[0])), indent), what(&step[0]));
        if width_of(&what) <= what_width {
            screen.line(&[(PLAIN, &lead), (PLAIN, &padded(&what, what_width + 2)), (DIM, &place(step))]);
        } else {
            screen.paragraph((PLAIN, &lead), indent + 2, (PLAIN, &what));
            screen.line(&[(PLAIN, &" ".repeat(indent + what_width + 2)), (DIM, &place(step))]);
        }
    }
}
