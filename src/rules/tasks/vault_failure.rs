use nforensics_parsers::facts::{KnownEvent, Role};
use nforensics_parsers::time::{MINUTE, Nanos, Time};

use super::client_lines::{ClientLines, Line, citing, error_of, subject_of, title_of};
use super::progress::started_after;
use super::subjects::{TaskCase, judge_tasks};
use super::wording::within;
use crate::history::{Event, History, Source};
use crate::model::Severity;
use crate::rules::shared::{Detected, gist, kind_of_error, last_burst, sample};
use crate::rules::{Finding, Outcomes, Rule, Subject, Threshold};
use crate::words::count;

pub(super) static RULE: Rule =
    Rule::new("vault-failure", include_str!("vault_failure.md"), check).thresholds(&[&TOKENS, &WINDOW]);

static TOKENS: Threshold = Threshold::count("tokens", 2, "how many lost tokens within the window are too many");
static WINDOW: Threshold = Threshold::duration("window", 10 * MINUTE, "the time in which lost tokens are counted");

const NOT_DERIVED: &str = "failed to derive Vault token";
const NOT_RENEWED: &str = "failed to renew Vault token";
const TOO_LATE: &str = "Vault token for terminal allocation";

enum Fault<'h> {
    /// Nomad killed the task because it got no token, or could not renew it.
    Killed(&'h Event<'h>),
    /// The log shows a refusal, and the task may still be without a token.
    Refused {
        line: Line<'h>,
        still_waits: bool,
    },
    NewTokens(NewTokens<'h>),
}

struct NewTokens<'h> {
    /// Never empty.
    changes: Vec<(Time, Source<'h>, &'h str)>,
    total: usize,
    reason: Reason,
    restarts: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reason {
    Lost,
    /// Nomad treats a renewal that worked as a new token.
    Renewed,
    Unknown,
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let (least, window) = (out.count(&TOKENS), out.duration(&WINDOW));
    let lines = ClientLines::starting(history, &[NOT_DERIVED, NOT_RENEWED]);
    for line in lines.strays.iter().filter(|line| is_refusal(line) && !error_of(line).contains(TOO_LATE)) {
        out.found(describe_line(history, subject_of(history, line), line, false));
    }
    let detect =
        move |case| [no_token(case, &lines), Ok(new_tokens(case, &lines, least, window).map(Fault::NewTokens))];
    judge_tasks(history, out, detect, describe);
}

fn is_refusal(line: &Line<'_>) -> bool {
    line.message.starts_with(NOT_DERIVED)
}

fn no_token<'h>(case: TaskCase<'h>, lines: &ClientLines<'h>) -> Detected<'h, Fault<'h>> {
    // An allocation that is being stopped needs no token, except for its poststop task.
    let is_poststop = case.task.role == Some(Role::Poststop);
    let matters = |error: &str| !error.contains("context canceled") && (is_poststop || !error.contains(TOO_LATE));
    let is_for_token = |kill: &&Event<'_>| {
        ["Vault: ", "vault: "].iter().any(|start| kill.message.starts_with(start))
            && (kill.message.contains("derive") || kill.message.contains("renew"))
    };
    if let Some(kill) = case.task.events_of(KnownEvent::Killing).filter(is_for_token).find(|kill| matters(kill.message))
    {
        return Ok(Some(Fault::Killed(kill)));
    }
    let Some(line) = lines.of_task(case).rfind(|line| is_refusal(line) && matters(error_of(line))) else {
        return case.clear_if_shown();
    };
    let still_waits = case.shows_events()
        && !started_after(case.task, line.time)
        && case.task.last_run().is_some_and(|run| run.start.is_none());
    Ok(Some(Fault::Refused { line, still_waits }))
}

fn new_tokens<'h>(case: TaskCase<'h>, lines: &ClientLines<'h>, least: usize, window: Nanos) -> Option<NewTokens<'h>> {
    let events = case.task.events.iter().filter(|event| event.message.starts_with("Vault: new Vault token"));
    let restarts = events.clone().any(|event| event.is(KnownEvent::RestartSignaled));
    let mut changes: Vec<_> = events.filter_map(|event| Some((event.time?, event.sources[0], event.message))).collect();
    let errors = lines.of_task(case).filter(|line| line.message.starts_with(NOT_RENEWED));
    let errors: Vec<_> = errors.filter_map(|line| Some((line.time?, line.source, error_of(&line)))).collect();
    let last = changes.last().or(errors.last())?.0;
    // From Nomad 2.0.5 a token that cannot be renewed kills its task, so a task that goes on has lost none.
    let reason = match case.history.client_release(case.alloc, Some(last)).at_least(2, 0, 5) {
        Some(true) => Reason::Renewed,
        None if errors.is_empty() => Reason::Unknown,
        _ => Reason::Lost,
    };
    if reason == Reason::Lost && changes.len() < least {
        changes = errors;
    }
    let total = changes.len();
    // One needless restart is a fault. One new token at the end of the old one's life is not.
    if reason != Reason::Renewed || !restarts {
        changes = last_burst(&changes, |(time, ..)| time.nanos, least, window)?.to_vec();
    }
    (!changes.is_empty()).then_some(NewTokens { changes, total, reason, restarts })
}

fn describe<'h>(case: TaskCase<'h>, fault: Fault<'h>) -> Finding<'h> {
    match fault {
        Fault::Killed(kill) => {
            let what = if kill.message.contains("derive") { "got no" } else { "could not renew its" };
            refusal(Severity::Error, case.subject(), &format!("{} {what}", case.task.title()), kill.message)
                .on_client(case.history, kill.time)
                .impact("Nomad killed the task and does not retry, so the allocation failed.")
                .reporting_failure(true)
                .event(case.task, kill)
        }
        Fault::Refused { line, still_waits } => describe_line(case.history, case.subject(), &line, still_waits),
        Fault::NewTokens(tokens) => describe_tokens(case, &tokens),
    }
}

fn describe_line<'h>(history: &History<'_>, subject: Subject<'h>, line: &Line<'h>, still_waits: bool) -> Finding<'h> {
    let is_final = line.field("recoverable") != Some("true");
    let (severity, what) =
        if is_final || still_waits { (Severity::Error, "got no") } else { (Severity::Warning, "had to wait for its") };
    let impact = match is_final {
        true => "Nomad does not retry this error, and fails the task.",
        false => "Nomad tries again. It records no task event while it does.",
    };
    let finding = refusal(severity, subject, &format!("{} {what}", title_of(&subject, line)), error_of(line));
    citing(finding.impact(impact).reporting_failure(is_final), history, line)
}

fn refusal<'h>(severity: Severity, subject: Subject<'h>, lead: &str, error: &str) -> Finding<'h> {
    // Vault's own reason comes last, after several layers of Nomad's.
    let reason =
        error.rsplit_once("* ").or_else(|| error.rsplit_once("ault token: ")).map_or(error, |(_, reason)| reason);
    let says = |signs: &[&str]| signs.iter().any(|sign| error.contains(sign));
    let advice = if says(&["Code: 5", "sealed", "dial tcp", "timeout", "deadline exceeded", "x509"]) {
        "check that the client reaches Vault, and that Vault is ready: vault status"
    } else if says(&["Code: 400", "Code: 403", "permission denied", "role", "polic"]) {
        "check the job's Vault role and policies"
    } else {
        "read Vault's whole answer in the client's log"
    };
    Finding::in_job(severity, subject, format!("{lead} Vault token: {}", gist(reason)))
        .advice(advice)
        .cause(kind_of_error(reason))
        .sign("refused_as_stopped", error.contains(TOO_LATE))
}

fn describe_tokens<'h>(case: TaskCase<'h>, tokens: &NewTokens<'h>) -> Finding<'h> {
    let (name, changes) = (case.task.title(), &tokens.changes);
    let (first, last) = (Some(changes[0].0), Some(changes[changes.len() - 1].0));
    let span = if changes.len() > 1 { within(first, last) } else { String::new() };
    let often = format!("{}{span}", count(changes.len(), "time"));
    let verb = if tokens.restarts { "restarted" } else { "signalled" };
    let (cause, message, impact, advice) = match tokens.reason {
        Reason::Lost => (
            "renewal",
            format!("{name} lost its Vault token {often}"),
            "A new token can restart or signal the task. Secrets that were leased with the old token expire.",
            "check that the client reaches Vault, and that the role's tokens can be renewed",
        ),
        Reason::Renewed => (
            "good renewal",
            format!("Nomad {verb} {name} {often} after it renewed the Vault token"),
            "No token was lost, so Vault is not the cause. This happens again at each renewal.",
            "set change_mode = \"noop\" in the vault block until the client has a fix",
        ),
        Reason::Unknown => (
            "renewal",
            format!("Nomad {verb} {name} {often} for a new Vault token"),
            "Either the task keeps losing its token, or the client treats each renewal as a new token.",
            "search the client's log for \"failed to renew Vault token\", and pass --nomad-version",
        ),
    };
    case.finding(Severity::Warning, first, message)
        .last_seen(last)
        .times(tokens.total)
        .impact(impact)
        .advice(advice)
        .cause(cause)
        .sign("after_good_renewal", tokens.reason == Reason::Renewed)
        .cite_each(sample(changes), |finding, (time, source, note)| finding.record(Some(*time), [*source], gist(note)))
}
