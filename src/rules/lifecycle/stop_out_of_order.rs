use nforensics_parsers::facts::{KnownEvent, Role};
use nforensics_parsers::time::{Gap, Nanos, SECOND};
use nforensics_parsers::version::Version;

use super::restart_out_of_order::may_hide_a_restart;
use crate::history::{Alloc, AllocRestart, Event, History, Run, Task};
use crate::model::Severity;
use crate::rules::{Answer, Finding, Limit, Need, Outcomes, Page, Rule, Subject, Threshold};

pub(super) static RULE: Rule = Rule {
    id: "stop-out-of-order",
    page: Page(include_str!("stop_out_of_order.md")),
    thresholds: &[&MARGIN],
    caused_by: &[],
    check,
};

static MARGIN: Threshold =
    Threshold { name: "margin", default: Limit::Duration(SECOND), meaning: "how much earlier a task must be gone" };

const SIDECARS_GO_LAST: [Version; 3] = [Version::new(1, 1, 15), Version::new(1, 2, 9), Version::new(1, 3, 2)];

/// A task that Nomad ended.
#[derive(Clone, Copy)]
struct Ended<'h> {
    task: &'h Task<'h>,
    run: Run<'h>,
    end: &'h Event<'h>,
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let margin = out.duration(&MARGIN);
    out.for_each_alloc(move |alloc, out| {
        if alloc.tasks.len() < 2 {
            return;
        }
        let on_restarts = alloc.restarts.iter().map(|restart| {
            let was_running = |run: &Run<'_>| run.request.is_some() || run.find(KnownEvent::RestartSignaled).is_none();
            let ended = restart
                .members(alloc)
                .filter(|(_, run)| was_running(run))
                .filter_map(|(task, run)| Some(Ended { task, run, end: run.end()? }));
            judge(history, alloc, &ended.collect::<Vec<_>>(), Some(restart), margin)
        });
        let stopped: Vec<_> = alloc.tasks.iter().filter_map(stopped_by_nomad).collect();
        let on_stop = (stopped.len() > 1).then(|| judge(history, alloc, &stopped, None, margin));
        out.judge(on_restarts.chain(on_stop).chain(may_hide_a_restart(alloc).then_some(Err(Need::AllocJson(alloc)))));
    });
    out.require_task_events(history);
}

fn stopped_by_nomad<'h>(task: &'h Task<'h>) -> Option<Ended<'h>> {
    let run = task.runs().next_back()?;
    // A task that fails itself, as on a template error, is killed alone. One that exits by itself gets no `Killed`.
    let for_its_own_fault = run.stop_request()?.details.fails_task == Some(true);
    Some(Ended { task, run, end: run.exit? }).filter(|_| !for_its_own_fault && !run.exited_by_itself())
}

fn judge<'h>(
    history: &'h History<'h>,
    alloc: &'h Alloc<'h>,
    ended: &[Ended<'h>],
    restart: Option<&AllocRestart>,
    margin: Nanos,
) -> Answer<'h> {
    let Some(first) = ended.first().filter(|_| ended.len() > 1) else { return Ok(None) };
    let spec = alloc.spec_at(first.end.time).ok_or(Need::Spec(alloc))?;
    let leads = |ended: &Ended<'_>| spec.task(ended.task).map_or(Some(false), |task| task.leader.value);
    if ended.iter().any(|ended| leads(ended).is_none() || ended.task.role.is_none()) {
        return Err(Need::Spec(alloc));
    }
    let must_precede = |stayed: &Ended<'_>, gone: &Ended<'_>| {
        let sidecar_and_main = gone.task.role.is_some_and(Role::is_sidecar) && stayed.task.role == Some(Role::Main);
        leads(gone) == Some(false) && (leads(stayed) == Some(true) || sidecar_and_main)
    };
    let pairs = ended.iter().flat_map(|stayed| {
        ended.iter().filter(move |gone| must_precede(stayed, gone)).map(move |gone| (*stayed, *gone))
    });
    let gaps: Vec<(_, _, Option<Gap>)> = pairs
        .map(|(stayed, gone)| (stayed, gone, stayed.end.time.zip(gone.end.time).and_then(|(a, b)| a.since(b))))
        .collect();
    let too_early =
        gaps.iter().filter_map(|(stayed, gone, gap)| Some((stayed, gone, gap.filter(|gap| gap.at_least > margin)?)));
    let Some((stayed, gone, gap)) = too_early.max_by_key(|(stayed, _, gap)| (leads(stayed), gap.nanos)) else {
        return if gaps.iter().any(|(.., gap)| gap.is_none_or(|gap| gap.at_most > margin)) {
            Err(Need::AllocJson(alloc))
        } else {
            Ok(None)
        };
    };

    let is_leader = leads(stayed) == Some(true);
    let version = history.client_release(alloc, gone.end.time).version;
    let is_promised = version.is_some_and(|version| is_leader || version.has_change_of(&SIDECARS_GO_LAST));
    let (severity, advice) = match restart {
        Some(_) => (
            Severity::Warning,
            format!("replace the allocation instead of restarting it: nomad alloc stop {}", alloc.short_id()),
        ),
        None if is_promised => {
            (Severity::Error, "report it to Nomad's maintainers: this release promises that order on a stop".into())
        }
        None if version.is_some() => (
            Severity::Info,
            "upgrade the client, or give the sidecar a shutdown_delay that outlasts the main tasks".into(),
        ),
        None => (Severity::Info, "pass --nomad-version to learn whether this release promises the order".into()),
    };
    let (occasion, gone_name, stayed_name) =
        (if restart.is_some() { "restart" } else { "stop" }, gone.task.label(), stayed.task.label());
    let message = if is_leader {
        format!("{gone_name} was gone {gap} before the leader {stayed_name} on a {occasion}")
    } else {
        format!("the sidecar {gone_name} was gone {gap} before the main task {stayed_name} on a {occasion}")
    };
    let mut finding = Finding::new(severity, Subject::alloc(alloc), message)
        .on_client(history, gone.end.time)
        .impact(format!("{stayed_name} had to finish its work without {gone_name}."))
        .advice(advice)
        .cause(occasion)
        .sign("occasion", occasion)
        .sign("order", if is_leader { "leader" } else { "sidecar" })
        .doubt(restart.and_then(|restart| restart.doubt));
    if let Some(request) = gone.run.request {
        finding = finding.event(gone.task, request);
    }
    finding = finding.event_noted(gone.task, gone.end, "gone first").event_noted(
        stayed.task,
        stayed.end,
        format!("{gap} later"),
    );
    Ok(Some(match spec.task(stayed.task).filter(|_| is_leader) {
        Some(leader) => finding.setting(&spec, &leader.leader, format!("{stayed_name} is the leader")),
        None => finding.role(alloc, gone.task),
    }))
}
