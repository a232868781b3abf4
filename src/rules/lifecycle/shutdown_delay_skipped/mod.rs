mod group_delay;
mod task_delay;

use nforensics_parsers::facts::{AllocShape, KnownEvent, MarkKind};
use nforensics_parsers::time::{MILLISECOND, MINUTE, Nanos, Time, format_duration};
use rustc_hash::FxHashMap;

use crate::history::{Alloc, AllocRestart, Basis, Event, History, Release, Run, Source, Spec, Task, Trigger};
use crate::model::Severity;
use crate::rules::shared::{replace_instead, report_it, services};
use crate::rules::{Finding, Outcomes, Rule, Subject};
use crate::words::list;

pub(super) static RULE: Rule = Rule::new("shutdown-delay-skipped", include_str!("page.md"), check);

/// Timers and the events around them are stamped a little apart.
const TOLERANCE: Nanos = 50 * MILLISECOND;

/// Nomad ending one run of a task.
#[derive(Clone, Copy)]
struct Ending<'h> {
    history: &'h History<'h>,
    alloc: &'h Alloc<'h>,
    task: &'h Task<'h>,
    run: Run<'h>,
    /// The first sign that the process was gone.
    end: &'h Event<'h>,
    /// `None` for a stop.
    trigger: Option<Trigger>,
    /// The allocation-wide restart that it is part of, and its turn in that.
    turn: Option<(&'h AllocRestart, usize)>,
    spec: Option<Spec<'h>>,
}

enum Skip<'h> {
    /// An operator passed `-no-shutdown-delay`, as this record shows.
    Waived(Source<'h>, Nanos),
    Task(task_delay::TaskSkip<'h>),
    Group(group_delay::GroupSkip<'h>),
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    out.for_each_alloc(history, move |alloc, out| {
        let turns = alloc.restarts.iter().flat_map(|restart| {
            restart.positions().iter().enumerate().map(move |(turn, position)| (*position, (restart, turn)))
        });
        let turns: FxHashMap<_, _> = turns.collect();
        for (at, task) in alloc.tasks.iter().enumerate() {
            let endings: Vec<_> = task
                .runs()
                .filter_map(|run| Ending::of(history, alloc, task, run, turns.get(&(at, run.number)).copied()))
                .collect();
            let shown = task_delay::Shown::by(task, &endings);
            let skips = endings.iter().flat_map(|ending| {
                let answers = [task_delay::detect(ending, &shown), group_delay::detect(ending)];
                answers.map(|answer| Ok(answer?.map(|skip| (ending, skip))))
            });
            out.conclude(skips, |(ending, skip)| match skip {
                Skip::Waived(waiver, delay) => ending.waived(waiver, delay),
                Skip::Task(skip) => skip.describe(ending),
                Skip::Group(skip) => skip.describe(ending),
            });
        }
    });
}

impl<'h> Ending<'h> {
    fn of(
        history: &'h History<'h>,
        alloc: &'h Alloc<'h>,
        task: &'h Task<'h>,
        run: Run<'h>,
        turn: Option<(&'h AllocRestart, usize)>,
    ) -> Option<Self> {
        let (end, trigger) = match (run.stop_request(), run.trigger()) {
            (Some(_), _) => (run.exit.filter(|_| !run.exited_by_itself())?, None),
            // `-all-tasks` signals finished tasks too.
            (None, Some(trigger)) if run.request.is_some() || run.find(KnownEvent::RestartSignaled).is_none() => {
                (run.end()?, Some(trigger))
            }
            _ => return None,
        };
        let spec = alloc.spec_at(run.request.unwrap_or(end).time);
        Some(Self { history, alloc, task, run, end, trigger, turn, spec })
    }

    fn release(&self) -> Release {
        self.history.client_release(self.alloc, self.end.time)
    }

    /// Whether the settings are the servers' own, and not those of a job file.
    fn has_stored_spec(&self) -> bool {
        self.spec.is_some_and(|spec| spec.basis == Basis::Stored)
    }

    fn occasion(&self) -> &'static str {
        if self.trigger.is_some() { "restart" } else { "stop" }
    }

    /// What shows that an operator passed `-no-shutdown-delay`.
    fn waiver(&self) -> Option<Source<'h>> {
        let stop = self.run.stop_request()?;
        let marks = stop.time.zip(self.end.time).map_or(&[][..], |(from, to)| self.task.marks_between(from, to));
        let in_request = || {
            let names_it =
                |path: &str| [self.alloc.id, self.alloc.job_id].into_iter().flatten().any(|id| path.contains(id));
            let is_waiver = |path: &str| path.contains("no_shutdown_delay=true") && names_it(path);
            let (notices, asked) = (&self.history.notices, stop.time?);
            let key = |time: Time| (time.anchor, time.nanos);
            let recent =
                &notices[notices.partition_point(|notice| notice.time.map(key) < Some(key(asked.plus(-MINUTE))))..];
            let mut recent = recent.iter().take_while(|notice| notice.time.map(key) <= Some(key(asked.plus(MINUTE))));
            recent.find(|notice| notice.field("path").is_some_and(is_waiver))
        };
        let skipping = self.run.find(KnownEvent::SkippingShutdownDelay).map(|event| event.sources[0]);
        skipping
            .or_else(|| marks.iter().find(|mark| mark.kind == MarkKind::TaskDelayWaived).map(|mark| mark.source))
            .or_else(|| {
                self.alloc.first_with(|state| state.transition.no_shutdown_delay).map(|revision| revision.source)
            })
            .or_else(|| in_request().map(|notice| notice.source))
    }

    /// A waiver exists from Nomad 1.2.4, and only the allocation's JSON is sure to show it.
    fn may_be_waived_unseen(&self) -> bool {
        let shows_transition = self.alloc.revisions.last().is_some_and(|revision| revision.shape >= AllocShape::Stub);
        self.trigger.is_none() && !shows_transition && self.release().at_least(1, 2, 4) != Some(false)
    }

    fn waived(&self, waiver: Source<'h>, delay: Nanos) -> Finding<'h> {
        let (name, delay) = (self.task.title(), format_duration(delay));
        let message = format!("{name} was stopped without its {delay} shutdown_delay, as an operator asked");
        Finding::in_job(Severity::Info, Subject::task(self.alloc, self.task), message)
            .on_client(self.history, self.end.time)
            .impact("Its services had no time to drain.")
            .advice("use -no-shutdown-delay only when the task gets no more traffic")
            .cause("waived")
            .sign("occasion", "waived")
            .sign("announced", self.run.find(KnownEvent::WaitingForShutdownDelay).is_some())
            .record(None, [waiver], "-no-shutdown-delay")
            .event(self.task, self.end)
    }

    /// `None` without the job.
    fn has_own_service(&self) -> Option<bool> {
        Some(!self.spec?.task(self.task)?.services.is_empty())
    }

    /// The parts that every skip shares. `level` is "task" or "group".
    fn skipped(&self, level: &'static str, message: String) -> Finding<'h> {
        let is_bystander = level == "task" && self.has_own_service() != Some(true);
        let (severity, impact) = self.impact(is_bystander);
        let advice = match self.trigger {
            Some(Trigger::Template) => "make the template signal the task instead: change_mode = \"signal\"".into(),
            Some(Trigger::Check | Trigger::Token) => {
                "make the task keep serving for a while after its stop signal".into()
            }
            Some(_) => replace_instead(self.alloc),
            None if is_bystander && self.release().at_least(0, 11, 1) != Some(true) => {
                "upgrade the client to Nomad 0.11.1 or later, or give the task a service of its own".into()
            }
            None => report_it("every stop should wait for the delay"),
        };
        // Old logs do not say that a user asked, so that is no cause of its own.
        let occasion = match self.trigger {
            Some(Trigger::Template) => "template",
            Some(Trigger::Check) => "check",
            Some(Trigger::Token) => "token",
            _ => self.occasion(),
        };
        Finding::in_job(severity, Subject::task(self.alloc, self.task), message)
            .on_client(self.history, self.end.time)
            .impact(impact)
            .advice(advice)
            .cause(format!("{level} {occasion}"))
            .sign("occasion", self.occasion())
            .sign("level", level)
            .sign("own_service", self.has_own_service() == Some(true))
    }

    /// A bystander has no service of its own, and serves those of its group.
    fn impact(&self, is_bystander: bool) -> (Severity, String) {
        let own = self.spec.and_then(|spec| spec.task(self.task)).map_or(&[][..], |task| &task.services);
        let of_group = self.spec.iter().flat_map(|spec| services(spec.group));
        let services: Vec<_> = if own.is_empty() { of_group.collect() } else { own.iter().collect() };
        if services.is_empty() && self.spec.is_some_and(|spec| !spec.group.incomplete) {
            return (Severity::Warning, "The group has no service, so Nomad sent it no traffic.".into());
        }
        let names = list(services.iter().map(|service| format!("\"{}\"", service.name)), 3);
        let impact = match services.len() {
            0 => "Its services had no time to drain, so requests in flight could fail.".into(),
            1 if is_bystander => format!("It stopped while service {names} could still get requests."),
            1 => format!("Service {names} had no time to drain, so requests in flight could fail."),
            _ => format!("Services {names} had no time to drain, so requests in flight could fail."),
        };
        (Severity::Error, impact)
    }
}
