use nforensics_parsers::facts::AgentFact;
use nforensics_parsers::time::{MINUTE, SECOND};

use super::client_lines::last_start_or_stop;
use super::progress::{lost_executor, may_hide_request, own_exit};
use super::subjects::{TaskCase, judge_runs};
use crate::history::{Event, Run};
use crate::model::Severity;
use crate::rules::shared::{Detected, Unjudged, between, surely_before};
use crate::rules::{Finding, Need, Rule};

pub(super) static RULE: Rule = Rule::new("executor-lost", include_str!("executor_lost.md"), |history, out| {
    judge_runs(history, out, detect, describe)
});

struct Loss<'h> {
    exit: &'h Event<'h>,
    next_start: Option<&'h Event<'h>>,
    /// The client agent started while the task ran.
    was_restored: bool,
}

fn detect<'h>(case: TaskCase<'h>, run: Run<'h>) -> Detected<'h, Loss<'h>> {
    // The same message is common and harmless when the task or the agent is being stopped.
    let Some(exit) = own_exit(&run).filter(|exit| lost_executor(exit) && !is_agent_stopping(case, exit)) else {
        return Ok(None);
    };
    if may_hide_request(&run, exit) {
        return Err(Unjudged(Need::EventHistory));
    }
    let was_restored = exit.time.and_then(|time| last_start_or_stop(case, time)).is_some_and(|turn| {
        surely_before(run.start.and_then(|start| start.time), turn.time)
            && matches!(turn.value, AgentFact::ClientStarted { .. })
    });
    Ok(Some(Loss { exit, next_start: run.next_start, was_restored }))
}

fn is_agent_stopping(case: TaskCase<'_>, exit: &Event<'_>) -> bool {
    let turn = exit.time.and_then(|time| last_start_or_stop(case, time.plus(SECOND)));
    exit.message.contains("context canceled")
        || turn.is_some_and(|turn| {
            *turn.value == AgentFact::Stopping && between(turn.time, exit.time).is_some_and(|gap| gap.at_least < MINUTE)
        })
}

fn describe<'h>(case: TaskCase<'h>, Loss { exit, next_start, was_restored }: Loss<'h>) -> Finding<'h> {
    let code = exit.details.exit_code;
    let reported = code.map_or_else(|| "an exit".into(), |code| format!("exit code {code}"));
    let message = format!("the executor of {} died, and Nomad reported {reported} for the task", case.task.title());
    let impact = match next_start {
        Some(_) => "The old process may still run. Nomad started the task again, so there may be two copies.",
        None => "The process may still run, and Nomad does not know of it.",
    };
    let driver = case.spec_at(exit.time).and_then(|spec| spec.driver.as_deref());
    case.finding(Severity::Error, exit.time, message)
        .impact(impact)
        .advice("look on the node for the old process, and in the kernel's log for what killed the executor")
        .sign("reported_success", code == Some(0))
        .sign("driver", driver.unwrap_or("unknown"))
        .sign("isolated_after_client_start", was_restored && matches!(driver, Some("exec" | "java")))
        .sign("started_again", next_start.is_some())
        .events(case.task, [exit].into_iter().chain(next_start))
}
