use nforensics_parsers::facts::{KnownEvent, Role};
use nforensics_parsers::time::{Gap, Nanos, SECOND};
use nforensics_parsers::version::Version;

use super::restart_out_of_order::hidden_restart;
use crate::history::{Alloc, AllocRestart, Event, History, Run, Spec, Task};
use crate::model::Severity;
use crate::rules::shared::{Detected, Unjudged, between, replace_instead, report_it};
use crate::rules::{Finding, Need, Outcomes, Rule, Subject, Threshold};

pub(super) static RULE: Rule =
    Rule::new("stop-out-of-order", include_str!("stop_out_of_order.md"), check).thresholds(&[&MARGIN]);

static MARGIN: Threshold = Threshold::duration("margin", SECOND, "how much too early a task must stop");

const SIDECARS_GO_LAST: [Version; 3] = [Version::new(1, 1, 15), Version::new(1, 2, 9), Version::new(1, 3, 2)];

/// A task that Nomad ended.
#[derive(Clone, Copy)]
struct Ended<'h> {
    task: &'h Task<'h>,
    run: Run<'h>,
    end: &'h Event<'h>,
}

struct Disorder<'h> {
    gone: Ended<'h>,
    /// The leader, or else a main task.
    stayed: Ended<'h>,
    is_leader: bool,
    gap: Gap,
    /// `None` on a stop.
    restart: Option<&'h AllocRestart>,
    spec: Spec<'h>,
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let margin = out.duration(&MARGIN);
    out.for_each_alloc(history, move |alloc, out| {
        if alloc.tasks.len() < 2 {
            return;
        }
        let on_restarts =
            alloc.restarts.iter().map(|restart| detect(alloc, &restarted(alloc, restart), Some(restart), margin));
        let stopped: Vec<_> = alloc.tasks.iter().filter_map(stopped_by_nomad).collect();
        let on_stop = (stopped.len() > 1).then(|| detect(alloc, &stopped, None, margin));
        out.conclude(on_restarts.chain(on_stop).chain(hidden_restart(alloc)), |found| describe(history, alloc, &found));
    });
}

fn restarted<'h>(alloc: &'h Alloc<'h>, restart: &'h AllocRestart) -> Vec<Ended<'h>> {
    // `-all-tasks` signals finished tasks too.
    let was_running = |run: &Run<'_>| run.request.is_some() || run.find(KnownEvent::RestartSignaled).is_none();
    let members = restart.members(alloc).filter(|(_, run)| was_running(run));
    members.filter_map(|(task, run)| Some(Ended { task, run, end: run.end()? })).collect()
}

fn stopped_by_nomad<'h>(task: &'h Task<'h>) -> Option<Ended<'h>> {
    let run = task.last_run()?;
    // A task that fails itself, as on a template error, is killed alone. One that exits by itself gets no `Killed`.
    let is_by_nomad = !run.stop_request()?.fails_task() && !run.exited_by_itself();
    is_by_nomad.then_some(Ended { task, run, end: run.exit? })
}

fn detect<'h>(
    alloc: &'h Alloc<'h>,
    ended: &[Ended<'h>],
    restart: Option<&'h AllocRestart>,
    margin: Nanos,
) -> Detected<'h, Disorder<'h>> {
    let pairs = ended.iter().flat_map(|stayed| ended.iter().map(move |gone| (stayed, gone)));
    let pairs = pairs.filter(|(stayed, gone)| stayed.task.name != gone.task.name);
    let gaps = pairs.map(|(stayed, gone)| (*stayed, *gone, between(gone.end.time, stayed.end.time)));
    let apart: Vec<_> = gaps.filter(|(.., gap)| gap.is_none_or(|gap| gap.at_most > margin)).collect();
    // Tasks that all stopped together are in order, whatever the job says.
    if apart.is_empty() {
        return Ok(None);
    }
    let spec = alloc.spec_at(ended[0].end.time).ok_or(Need::Spec(alloc))?;
    let leads = |ended: &Ended<'_>| spec.task(ended.task).map_or(Some(false), |task| task.leader.value);
    // A job file can leave either to a variable.
    if ended.iter().any(|ended| leads(ended).is_none() || ended.task.role.is_none()) {
        return Err(Unjudged(Need::Spec(alloc)));
    }
    let wrong = apart.into_iter().filter(|(stayed, gone, _)| {
        let sidecar_and_main = gone.task.role.is_some_and(Role::is_sidecar) && stayed.task.role == Some(Role::Main);
        leads(gone) == Some(false) && (leads(stayed) == Some(true) || sidecar_and_main)
    });
    let sure = wrong.clone().filter_map(|(stayed, gone, gap)| {
        let (gap, is_leader) = (gap.filter(|gap| gap.at_least > margin)?, leads(&stayed) == Some(true));
        Some(Disorder { gone, stayed, is_leader, gap, restart, spec })
    });
    match sure.max_by_key(|disorder| (disorder.is_leader, disorder.gap.nanos)) {
        // The times are too coarse to tell.
        None if wrong.count() > 0 => Err(Unjudged(Need::AllocJson(alloc))),
        worst => Ok(worst),
    }
}

fn describe<'h>(history: &'h History<'h>, alloc: &'h Alloc<'h>, disorder: &Disorder<'h>) -> Finding<'h> {
    let Disorder { gone, stayed, is_leader, gap, restart, spec } = *disorder;
    let (severity, advice) = match history.client_release(alloc, gone.end.time).version {
        _ if restart.is_some() => (Severity::Warning, replace_instead(alloc)),
        Some(version) if is_leader || version.has_change_of(&SIDECARS_GO_LAST) => {
            (Severity::Error, report_it("this version promises that order on a stop"))
        }
        Some(_) => (Severity::Info, "upgrade the client, or give the sidecar a longer shutdown_delay".into()),
        None => (Severity::Info, "pass --nomad-version to learn whether this version promises the order".into()),
    };
    let occasion = if restart.is_some() { "restart" } else { "stop" };
    let (first, second, order) = if is_leader { ("", "leader", "leader") } else { ("sidecar ", "main", "sidecar") };
    let message =
        format!("on a {occasion}, {first}{} stopped {gap} before {second} {}", gone.task.title(), stayed.task.title());
    let finding = Finding::in_job(severity, Subject::alloc(alloc), message)
        .on_client(history, gone.end.time)
        .impact(format!("{} had to finish its work without {}.", stayed.task.label(), gone.task.label()))
        .advice(advice)
        .cause(occasion)
        .sign("occasion", occasion)
        .sign("order", order)
        .doubt(restart.and_then(|restart| restart.doubt))
        .events(gone.task, gone.run.request)
        .event_noted(gone.task, gone.end, "stopped first")
        .event_noted(stayed.task, stayed.end, format!("{gap} later"));
    match spec.task(stayed.task).filter(|_| is_leader) {
        Some(leader) => finding.setting(&spec, &leader.leader, format!("{} is the leader", stayed.task.label())),
        None => finding.role(alloc, gone.task),
    }
}
