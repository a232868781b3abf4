use nforensics_parsers::facts::{KnownEvent, Role};
use nforensics_parsers::time::{MINUTE, Nanos, Time};

use super::client_lines::{ClientLines, Line, error_of, subject_of};
use super::progress::started_after;
use super::subjects::{TaskCase, judge_tasks};
use super::wording::within;
use crate::history::History;
use crate::model::Severity;
use crate::rules::shared::{gist, kind_of_error, last_burst, sample};
use crate::rules::{Answer, Finding, Limit, Outcomes, Page, Rule, Subject, Threshold};
use crate::words::count;

pub(super) static RULE: Rule = Rule {
    id: "vault-failure",
    page: Page(include_str!("vault_failure.md")),
    thresholds: &[&TOKENS, &WINDOW],
    caused_by: &[],
    check,
};

static TOKENS: Threshold = Threshold {
    name: "tokens",
    default: Limit::Count(2),
    meaning: "how many lost tokens within the window are too many",
};
static WINDOW: Threshold = Threshold {
    name: "window",
    default: Limit::Duration(10 * MINUTE),
    meaning: "the time within which that many tokens must be lost",
};

const NOT_DERIVED: &str = "failed to derive Vault token";
const NOT_RENEWED: &str = "failed to renew Vault token";
const TOO_LATE: &str = "Vault token for terminal allocation";
const ADVICE: &str = "check the job's Vault role and policies; if other jobs fail too, check Vault itself";

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let (least, window) = (out.count(&TOKENS), out.duration(&WINDOW));
    let lines = ClientLines::starting(history, &[NOT_DERIVED, NOT_RENEWED]);
    for line in
        lines.strays.iter().filter(|line| line.message.starts_with(NOT_DERIVED) && !error_of(line).contains(TOO_LATE))
    {
        out.found(of_line(history, subject_of(history, line), line, is_final(line)));
    }
    judge_tasks(history, out, move |case| [refused(case, &lines), Ok(churning(case, &lines, least, window))]);
}

fn is_final(line: &Line<'_>) -> bool {
    line.field("recoverable") != Some("true")
}

fn refused<'h>(case: TaskCase<'h>, lines: &ClientLines<'h>) -> Answer<'h> {
    let is_poststop = case.task.role == Some(Role::Poststop);
    let matters = |error: &str| !error.contains("context canceled") && (is_poststop || !error.contains(TOO_LATE));
    let mut kills = case.task.events_of(KnownEvent::Killing);
    let kill = kills
        .find(|kill| kill.message.starts_with("Vault: ") && kill.message.contains("derive") && matters(kill.message));
    let line = lines.of_task(case).rfind(|line| line.message.starts_with(NOT_DERIVED) && matters(error_of(line)));
    let finding = match (kill, line) {
        (Some(kill), _) => no_token(case.history, case.subject(), kill.message, kill.time, true)
            .impact("Nomad killed the task and does not retry, so the allocation failed.")
            .event(case.task, kill),
        (None, Some(line)) => {
            let still_waits = case.shows_events()
                && !started_after(case.task, line.time)
                && case.task.runs().next_back().is_some_and(|run| run.start.is_none());
            of_line(case.history, case.subject(), &line, is_final(&line) || still_waits)
        }
        (None, None) => return case.clear_if_shown(),
    };
    Ok(Some(finding))
}

fn of_line<'h>(history: &'h History<'h>, subject: Subject<'h>, line: &Line<'h>, is_error: bool) -> Finding<'h> {
    let impact = if is_final(line) {
        "Nomad does not retry this error, and fails the task."
    } else {
        "Nomad retries, and records no task event while it does."
    };
    no_token(history, subject, error_of(line), line.time, is_error).impact(impact).record(
        line.time,
        [line.source],
        &*line.message,
    )
}

fn no_token<'h>(
    history: &'h History<'h>,
    subject: Subject<'h>,
    error: &str,
    time: Option<Time>,
    is_error: bool,
) -> Finding<'h> {
    // Vault's own reason comes last, after several layers of Nomad's.
    let reason =
        error.rsplit_once("* ").or_else(|| error.rsplit_once("ault token: ")).map_or(error, |(_, reason)| reason);
    let (severity, verb) =
        if is_error { (Severity::Error, "got no") } else { (Severity::Warning, "had to wait for its") };
    Finding::new(
        severity,
        subject,
        format!("{} {verb} Vault token: {}", subject.task.unwrap_or("a task"), gist(reason)),
    )
    .on_client(history, time)
    .advice(ADVICE)
    .cause(kind_of_error(reason))
    .sign("refused_as_stopped", error.contains(TOO_LATE))
}

/// A task that keeps losing its token.
fn churning<'h>(case: TaskCase<'h>, lines: &ClientLines<'h>, least: usize, window: Nanos) -> Option<Finding<'h>> {
    let events = case.task.events.iter().filter(|event| event.message.starts_with("Vault: new Vault token"));
    let mut losses: Vec<_> = events.filter_map(|event| Some((event.time?, event.sources[0], event.message))).collect();
    if losses.len() < least {
        let failures = lines.of_task(case).filter(|line| line.message.starts_with(NOT_RENEWED));
        losses = failures.filter_map(|line| Some((line.time?, line.source, error_of(&line)))).collect();
    }
    let burst = last_burst(&losses, |(time, ..)| time.nanos, least, window)?;
    let (first, last) = (Some(burst[0].0), Some(burst[burst.len() - 1].0));
    let message = format!("{} lost its Vault token {}{}", case.name(), count(burst.len(), "time"), within(first, last));
    let finding = Finding::new(Severity::Warning, case.subject(), message)
        .on_client(case.history, first)
        .times(losses.len())
        .impact("Each new token restarts or signals the task, and the secrets leased with the old one expire.")
        .advice("give the role a period or a longer token lifetime, and check that the client reaches Vault to renew")
        .cause("renewal");
    Some(sample(burst).fold(Finding { until: last, ..finding }, |finding, (time, source, note)| {
        finding.record(Some(*time), [*source], gist(note))
    }))
}
