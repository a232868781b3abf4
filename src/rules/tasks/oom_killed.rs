use nforensics_parsers::facts::{Channel, KnownEvent};
use nforensics_parsers::time::{Nanos, SECOND};

use super::progress::{before, is_sigkill, may_hide_request, own_exit};
use super::subjects::{TaskCase, judge_tasks};
use crate::history::{Event, Run};
use crate::model::Severity;
use crate::rules::shared::between;
use crate::rules::{Answer, Finding, Need, Page, Rule};

pub(super) static RULE: Rule = Rule {
    id: "oom-killed",
    page: Page(include_str!("oom_killed.md")),
    thresholds: &[],
    caused_by: &[],
    check: |history, out| {
        judge_tasks(history, out, |case| {
            case.task.runs().map(move |run| judge(case, run)).chain([case.clear_if_whole()])
        });
    },
};

/// A SIGKILL that Nomad passes on takes effect within this time.
const SIGNAL_TO_EXIT: Nanos = 5 * SECOND;

fn judge<'h>(case: TaskCase<'h>, run: Run<'h>) -> Answer<'h> {
    let Some(exit) = run.exit else { return Ok(None) };
    let is_reported = exit.details.oom_killed == Some(true);
    if !is_reported && !is_unexplained_kill(case, &run, exit)? {
        return Ok(None);
    }
    let name = case.name();
    let after = run.start.and_then(|start| between(start.time, exit.time));
    let after = after.map_or_else(String::new, |length| format!(" {length} after it started"));
    let limit = case.spec_at(exit.time).and_then(|spec| spec.memory_mb);
    let limit = limit.map_or_else(String::new, |limit| format!(" The job gives it {limit} MB."));
    let finding = if is_reported {
        Finding::new(Severity::Error, case.subject(), format!("{name} ran out of memory and was killed{after}"))
            .advice("raise the task's memory or memory_max, or find what uses the memory")
    } else {
        Finding::new(
            Severity::Warning,
            case.subject(),
            format!("{name} died{after}, of a SIGKILL that Nomad did not send"),
        )
        .advice("if the node's kernel log confirms it, raise memory or memory_max: journalctl -k -g 'Killed process'")
        .doubt("the driver does not say who sent it, and the kernel's out-of-memory killer is the usual sender")
    };
    let note = if is_reported { format!("{} (out of memory)", exit.message) } else { String::new() };
    let finding = finding
        .on_client(case.history, exit.time)
        .impact(format!("It had no chance to finish its work.{limit}"))
        .event_noted(case.task, exit, note);
    Ok(Some(finding))
}

fn is_unexplained_kill<'h>(case: TaskCase<'h>, run: &Run<'h>, exit: &Event<'_>) -> Result<bool, Need<'h>> {
    if !is_sigkill(exit) || own_exit(run).is_none() {
        return Ok(false);
    }
    if may_hide_request(run, exit) {
        return Err(Need::EventHistory);
    }
    let may_have_killed = |signal: &&Event<'_>| {
        signal.is(KnownEvent::Signaling)
            && (signal.details.signal.is_none() || is_sigkill(signal))
            && between(signal.time, exit.time).is_none_or(|gap| gap.at_least <= SIGNAL_TO_EXIT)
    };
    match before(run, exit).iter().rfind(may_have_killed) {
        None => Ok(true),
        Some(signal) if signal.channel == Channel::Stored => Ok(false),
        // Only the stored event names the signal.
        Some(_) => Err(Need::AllocJson(case.alloc)),
    }
}
