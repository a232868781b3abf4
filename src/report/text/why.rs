//! The answer of `why`.

use super::screen::{BOLD, DIM, PLAIN, Screen, width_of};
use crate::model::{Evidence, Reason, Why};
use crate::report::wording::{job_name, location};
use crate::words::short_id;

pub(crate) fn why(why: &Why, width: usize) -> String {
    let mut screen = Screen::new(width);
    screen.paragraph((PLAIN, ""), 0, (BOLD, &format!("{}.", why.summary)));
    let (then, proof): (Vec<_>, Vec<_>) = why.details.iter().partition(|detail| detail.label == "then");
    for detail in proof {
        row(&mut screen, &detail.label, &detail.text, detail.evidence.and_then(|at| why.evidence.get(at)));
    }
    for cause in &why.causes {
        row(&mut screen, "cause", &format!("{}: \"{}\"", cause.summary, cause.quote), cause.evidence.first());
        row(&mut screen, "do", &cause.action, None);
    }
    for detail in then {
        row(&mut screen, &detail.label, &detail.text, detail.evidence.and_then(|at| why.evidence.get(at)));
    }
    why.capture.iter().for_each(|need| row(&mut screen, "capture", need, None));
    screen.notes(why.notes.iter());
    screen.gap();
    screen.paragraph((PLAIN, ""), 2, (DIM, &closing(why)));
    screen.finish()
}

fn row(screen: &mut Screen, label: &str, text: &str, evidence: Option<&Evidence>) {
    let lead = format!("  {label:<9}");
    let Some(place) = evidence.map(location) else { return screen.instruction((DIM, &lead), text) };
    if lead.len() + width_of(text) + 2 + width_of(&place) <= screen.room() {
        return screen.line(&[(DIM, &lead), (PLAIN, text), (PLAIN, "  "), (DIM, &place)]);
    }
    screen.instruction((DIM, &lead), text);
    screen.line(&[(PLAIN, &" ".repeat(lead.len())), (DIM, &place)]);
}

fn closing(why: &Why) -> String {
    let word = serde_json::to_value(why.reason).unwrap_or_default();
    let parts = [
        word.as_str().map(|word| format!("why: {word}")),
        (why.reason != Reason::Unknown).then(|| why.confidence.word().into()),
        why.job.as_deref().map(|job| format!("job {}", job_name(why.namespace.as_deref(), job))),
        why.alloc_id.as_deref().map(|id| format!("alloc {}", short_id(id))),
        why.node_name.clone(),
        why.time.map(|time| format!("{} {}", time.date(), time.zone())),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(" · ")
}
