use nforensics_parsers::facts::AgentFact;
use nforensics_parsers::time::{MINUTE, SECOND};

use super::client_lines::last_start_or_stop;
use super::progress::{lost_executor, may_hide_request, own_exit};
use super::subjects::{TaskCase, judge_tasks};
use crate::history::{Event, Run};
use crate::model::Severity;
use crate::rules::shared::between;
use crate::rules::{Answer, Finding, Need, Page, Rule};

pub(super) static RULE: Rule = Rule {
    id: "executor-lost",
    page: Page(include_str!("executor_lost.md")),
    thresholds: &[],
    caused_by: &[],
    check: |history, out| {
        judge_tasks(history, out, |case| {
            case.task.runs().map(move |run| judge(case, run)).chain([case.clear_if_whole()])
        });
    },
};

fn judge<'h>(case: TaskCase<'h>, run: Run<'h>) -> Answer<'h> {
    let Some(exit) = own_exit(&run).filter(|exit| lost_executor(exit) && !is_agent_stopping(case, exit)) else {
        return Ok(None);
    };
    if may_hide_request(&run, exit) {
        return Err(Need::EventHistory);
    }
    let code = exit.details.exit_code;
    let made_up = code.map_or_else(|| "an exit".into(), |code| format!("exit code {code}"));
    let impact = match run.next_start {
        Some(_) => "The process may have lived on, and Nomad started the task again, so two copies may be running.",
        None => "The process may have lived on, unknown to Nomad.",
    };
    let driver = case.spec_at(exit.time).and_then(|spec| spec.driver.as_deref());
    let finding = Finding::new(
        Severity::Error,
        case.subject(),
        format!("the executor of {} died, and Nomad made up {made_up} for the task", case.name()),
    )
    .on_client(case.history, exit.time)
    .impact(impact)
    .advice("look on the node for a stray copy of the task, and in the kernel's log for what killed the executor")
    .sign("reported_success", code == Some(0))
    .sign("driver", driver.unwrap_or("unknown"))
    .sign("started_again", run.next_start.is_some())
    .event(case.task, exit);
    Ok(Some(run.next_start.into_iter().fold(finding, |finding, start| finding.event(case.task, start))))
}

fn is_agent_stopping(case: TaskCase<'_>, exit: &Event<'_>) -> bool {
    let turn = exit.time.and_then(|time| last_start_or_stop(case, time.plus(SECOND)));
    exit.message.contains("context canceled")
        || turn.is_some_and(|turn| {
            *turn.value == AgentFact::Stopping && between(turn.time, exit.time).is_some_and(|gap| gap.at_least < MINUTE)
        })
}
