use nforensics_parsers::facts::{Channel, KnownEvent};
use nforensics_parsers::time::{Nanos, SECOND};

use super::progress::{before, is_sigkill, may_hide_request, own_exit};
use super::subjects::{TaskCase, judge_runs};
use crate::history::{Event, NeighbourLine, Run};
use crate::model::Severity;
use crate::rules::shared::{Detected, Unjudged, between};
use crate::rules::{Finding, Need, Rule};

pub(super) static RULE: Rule =
    Rule::new("oom-killed", include_str!("oom_killed.md"), |history, out| judge_runs(history, out, detect, describe));

/// A SIGKILL that Nomad passes on takes effect within this time.
const SIGNAL_TO_EXIT: Nanos = 5 * SECOND;

struct Kill<'h> {
    start: Option<&'h Event<'h>>,
    exit: &'h Event<'h>,
    /// The kernel's own line about it.
    logged: Option<&'h NeighbourLine<'h>>,
}

fn detect<'h>(case: TaskCase<'h>, run: Run<'h>) -> Detected<'h, Kill<'h>> {
    let Some(exit) = run.exit else { return Ok(None) };
    let kill = Kill { start: run.start, exit, logged: None };
    if exit.is_oom_kill() {
        return Ok(Some(kill));
    }
    // Nomad itself sends SIGKILL to a task that it has asked to stop.
    if !is_sigkill(exit) || own_exit(&run).is_none() {
        return Ok(None);
    }
    if let Some(line) = kernels_line(case, exit) {
        return Ok(Some(Kill { logged: Some(line), ..kill }));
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

fn kernels_line<'h>(case: TaskCase<'h>, exit: &Event<'_>) -> Option<&'h NeighbourLine<'h>> {
    let TaskCase { history, alloc, task } = case;
    let kills = history.neighbours.iter().filter(|line| line.is_oom_kill());
    let gap = |line: &NeighbourLine<'_>| between(line.notice.time, exit.time);
    // The journal stamps the kernel's line when it reads it, which can be after the exit.
    let is_near = |line: &&NeighbourLine<'_>| {
        gap(line).is_some_and(|gap| gap.at_least <= SIGNAL_TO_EXIT && gap.at_most >= -SECOND)
    };
    let named = kills
        .clone()
        .filter(|line| line.alloc.is_some_and(|at| std::ptr::eq(&history.allocs[at], alloc)) && line.task == task.name);
    // `dmesg` has no time of day. Its lines then prove these kills only if there is one for each.
    let untimed = || {
        let lines: Vec<_> = named.clone().filter(|line| gap(line).is_none()).collect();
        let exits = task.runs().filter_map(|run| own_exit(&run)).filter(|exit| is_sigkill(exit)).count();
        lines.first().copied().filter(|_| lines.len() >= exits)
    };
    // `Killed process` names no cgroup, and the line before it that does may name another task's.
    let on_host = || {
        let mut near = kills.clone().filter(is_near).filter(|line| history.is_from_host_of(line, alloc));
        let names_another = near.clone().any(|line| line.alloc.is_some());
        near.next().filter(|_| !names_another)
    };
    named.clone().find(is_near).or_else(untimed).or_else(on_host)
}

fn describe<'h>(case: TaskCase<'h>, Kill { start, exit, logged }: Kill<'h>) -> Finding<'h> {
    let (task, name) = (case.task, case.task.title());
    let after = start.and_then(|start| between(start.time, exit.time));
    let after = after.map_or_else(String::new, |length| format!(" {length} after it started"));
    let limit = case.spec_at(exit.time).and_then(|spec| spec.memory_mb);
    let limit = limit.map_or_else(String::new, |limit| format!(" The job gives it {limit} MB of memory."));
    let finding = if exit.is_oom_kill() || logged.is_some() {
        let finding = case
            .finding(Severity::Error, exit.time, format!("{name} ran out of memory and was killed{after}"))
            .advice("raise the task's memory or memory_max, or find what uses the memory");
        match logged {
            Some(line) => finding.cite(line.notice, "the kernel killed it for its memory").event(task, exit),
            None => finding.event_noted(task, exit, format!("{} (out of memory)", exit.message)),
        }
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
