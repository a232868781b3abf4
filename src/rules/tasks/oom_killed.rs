use nforensics_parsers::facts::{Channel, KnownEvent};
use nforensics_parsers::time::{Nanos, SECOND};

use super::progress::{before, is_sigkill, may_hide_request, own_exit};
use super::subjects::{TaskCase, judge_runs};
use crate::history::{Event, Run};
use crate::model::Severity;
use crate::rules::shared::{Detected, Unjudged, between};
use crate::rules::{Finding, Need, Page, Rule};

pub(super) static RULE: Rule = Rule {
    id: "oom-killed",
    page: Page(include_str!("oom_killed.md")),
    thresholds: &[],
    caused_by: &[],
    check: |history, out| judge_runs(history, out, detect, describe),
};

/// A SIGKILL that Nomad passes on takes effect within this time.
const SIGNAL_TO_EXIT: Nanos = 5 * SECOND;

struct Kill<'h> {
    start: Option<&'h Event<'h>>,
    exit: &'h Event<'h>,
}

fn detect<'h>(case: TaskCase<'h>, run: Run<'h>) -> Detected<'h, Kill<'h>> {
    let Some(exit) = run.exit else { return Ok(None) };
    let kill = Kill { start: run.start, exit };
    if exit.is_oom_kill() {
        return Ok(Some(kill));
    }
    // Nomad itself sends SIGKILL to a task that it has asked to stop.
    if !is_sigkill(exit) || own_exit(&run).is_none() {
        return Ok(None);
    }
    if may_hide_request(&run, exit) {
        return Err(Unjudged(Need::EventHistory));
    }
    let may_have_killed = |signal: &&Event<'_>| {
        signal.is(KnownEvent::Signaling)
            && (signal.details.signal.is_none() || is_sigkill(signal))
            && between(signal.time, exit.time).is_none_or(|gap| gap.at_least <= SIGNAL_TO_EXIT)
    };
    match before(&run, exit).iter().rfind(may_have_killed) {
        None => Ok(Some(kill)),
        // A user sent it with `nomad alloc signal`.
        Some(signal) if signal.channel == Channel::Stored => Ok(None),
        // Only the stored event names the signal.
        Some(_) => Err(Unjudged(Need::AllocJson(case.alloc))),
    }
}

fn describe<'h>(case: TaskCase<'h>, Kill { start, exit }: Kill<'h>) -> Finding<'h> {
    let (task, name) = (case.task, case.task.title());
    let after = start.and_then(|start| between(start.time, exit.time));
    let after = after.map_or_else(String::new, |length| format!(" {length} after it started"));
    let limit = case.spec_at(exit.time).and_then(|spec| spec.memory_mb);
    let limit = limit.map_or_else(String::new, |limit| format!(" The job gives it {limit} MB of memory."));
    let finding = if exit.is_oom_kill() {
        case.finding(Severity::Error, exit.time, format!("{name} ran out of memory and was killed{after}"))
            .advice("raise the task's memory or memory_max, or find what uses the memory")
            .event_noted(task, exit, format!("{} (out of memory)", exit.message))
    } else {
        case.finding(Severity::Warning, exit.time, format!("{name} got a SIGKILL{after}, and Nomad did not send it"))
            .advice(
                "see whether the kernel killed it for its memory; on the node, run: journalctl -k -g 'Killed process'",
            )
            .doubt("the driver does not say who sent it, and most often it is the kernel's out-of-memory killer")
            .event(task, exit)
    };
    finding.impact(format!("It could not finish its work.{limit}"))
}
