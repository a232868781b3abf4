//! What a recording by `collect` means for a report: its gaps, its beginning, and how far it covers the rules.

use nforensics_parsers::facts::Level;
use nforensics_parsers::time::{Anchor, Time};

use super::masked;
use crate::history::{Alloc, History};
use crate::model::{Finding, Note, Standing, Timestamp};
use crate::rules::{self, Need, Outcomes};
use crate::words::list;

pub(super) fn notes(history: &History<'_>) -> Vec<Note> {
    let mut notes = Vec::new();
    for recording in &history.recordings {
        let mut note = |kind: &str, what: &str| {
            let inputs = vec![recording.journal.path.clone()];
            notes.push(Note { kind: kind.into(), message: masked(what), inputs, incomplete: true });
        };
        for (denied, message) in &recording.missed {
            note(if *denied { "recording-denied" } else { "recording-gap" }, message);
        }
        if recording.ended.is_none() {
            note(
                "recording-gap",
                "the recording has no end: `collect` was killed, ran out of disk or is still running",
            );
        } else if recording.missed.is_empty() && !recording.absent.is_empty() && recording.journal.cut.is_none() {
            // A bundle leaves out the files that its findings do not need.
            let absent = list(&recording.absent, 4);
            note("recording-gap", &format!("the input lacks {absent} of this recording; analyze its whole folder"));
        } else if recording.missed.is_empty() && !recording.is_whole() {
            note("recording-gap", "lines of this file are damaged or missing, and may have told of a gap");
        }
    }
    notes
}

/// A recording of an idle or wrong cluster shows nothing about the work that it was meant to watch.
pub(super) fn nothing_ran(history: &History<'_>) -> bool {
    let had_ended = |alloc: &Alloc<'_>, began: Time| {
        alloc.client_status().is_some_and(|status| status.is_terminal())
            && alloc.last_time().is_some_and(|last| last.surely_before(began))
    };
    history.recording_began().is_some_and(|began| history.allocs.iter().all(|alloc| had_ended(alloc, began)))
}

/// Excuses a finding that is known to have ended before the recording began.
pub(super) fn excuse_if_earlier(history: &History<'_>, found: &rules::Finding<'_>, finding: &mut Finding) {
    let Some(began) = history.recording_began().filter(|_| !found.ongoing) else { return };
    let is_earlier = |time: Time| time.anchor == Anchor::Utc && time.surely_before(began);
    let mut further = found.steps.iter().filter_map(|step| step.time).chain(found.until);
    if [&found.time].into_iter().chain(&found.also_at).all(|time| time.is_some_and(is_earlier))
        && further.all(is_earlier)
    {
        let began = Timestamp(began);
        finding.standing = Standing::BeforeRecording;
        finding.standing_reason = Some(format!("not counted: it happened before the recording began, at {began}"));
    }
}

/// Whether recording again could show a rule nothing more. What it could not check then lies before the recording,
/// after it, or in a namespace that was left out on purpose.
pub(super) fn covers(recorded_at: Option<Level>, outcomes: &Outcomes<'_>) -> bool {
    let is_met = |need: &Need<'_>, recorded: Level| match need {
        Need::ClientLog(level) => Level::parse(level).is_some_and(|level| recorded <= level),
        _ => true,
    };
    // An invariant is judged only within the recording.
    let recorded_at = recorded_at.filter(|_| outcomes.rule.id != rules::INVARIANT_BROKEN);
    recorded_at.is_some_and(|recorded| outcomes.needs.iter().all(|(need, _)| is_met(need, recorded)))
}
