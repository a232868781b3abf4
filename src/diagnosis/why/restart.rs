//! Why one run of a task ended: what asked for its restart, or how it failed.

use nforensics_parsers::facts::{KnownEvent, Needed, Request, Requirement};
use nforensics_parsers::time::{MINUTE, Nanos, SECOND};

use super::{Answer, precedes, timed};
use crate::history::{Alloc, Changed, Event, History, Run, Task, Trigger};
use crate::model::Reason;
use crate::rules::Need;
use crate::rules::shared::{between, gist, near};
use crate::rules::tasks::progress::is_start_failure;
use crate::rules::tasks::wording::Ending;
use crate::words::{count, list};

/// How long a process may take to end after a signal, and still have ended because of it.
const SIGNAL_TO_EXIT: Nanos = 10 * SECOND;
/// A template's `wait` and `splay` lie between a write and the restart.
const WRITE_TO_RESTART: Nanos = 2 * MINUTE;
const VARIABLES: Need<'static> = Need::Other(
    "when each variable changed, with a token that may list them: nomad operator api '/v1/vars?namespace=*'",
);

/// The newest restart of any of its tasks.
pub(super) fn last<'h>(history: &'h History<'h>, alloc: &'h Alloc<'h>) -> Option<Answer<'h>> {
    let of_task = |task: &'h Task<'h>| {
        task.runs().rev().find_map(|run| {
            let turn = run.restarting.or(run.restart_request()).or(run.next_start.and(run.events.last()))?;
            Some((task, run, turn))
        })
    };
    let (task, run, _) = alloc.tasks.iter().filter_map(of_task).max_by_key(|(.., turn)| turn.place)?;
    let mut answer = ending(history, alloc, task, run, "Restarted", None);
    let restarts = task.stated_restarts().max(task.runs().filter(|run| run.restarting.is_some()).count());
    if restarts > 1 {
        answer = answer.line("in all", format!("{} of {}", count(restarts, "restart"), task.title()), None);
    }
    Some(match (run.next_start, run.restarting) {
        (Some(start), _) => {
            let after = between(run.end().and_then(|end| end.time), start.time);
            let after = after.map_or_else(String::new, |gap| format!(" after {gap}"));
            answer.step("then", start.time, format!("running again{after}"), start.sources[0])
        }
        (None, Some(restarting)) if restarting.is_direct() => {
            answer.line("then", "it has not started again when the evidence ends", restarting.sources[0])
        }
        _ => answer,
    })
}

/// `fatal` is the event that failed the task for good.
pub(super) fn ending<'h>(
    history: &'h History<'h>,
    alloc: &'h Alloc<'h>,
    task: &'h Task<'h>,
    run: Run<'h>,
    verb: &str,
    fatal: Option<&'h Event<'h>>,
) -> Answer<'h> {
    let scene = Scene { history, alloc, task, run, verb, fatal };
    // A hook that kills its task says why itself.
    if let Some(event) = fatal.filter(|event| !event.is(KnownEvent::NotRestarting)) {
        let rule = match event.is(KnownEvent::Killing) {
            true if event.message.to_lowercase().starts_with("vault") => "vault-failure",
            true => "template-killed-task",
            false => "task-start-failure",
        };
        let summary = format!("{verb}{} in {}: {}", timed("at", event.time), task.title(), gist(event.message));
        return Answer::new(Reason::TaskFailed, event.time, summary).failing(rule, alloc, task, &[event]);
    }
    run.trigger()
        .map(|trigger| scene.requested(trigger))
        .or_else(|| scene.signalled())
        .unwrap_or_else(|| scene.failed())
}

struct Scene<'s, 'h> {
    history: &'h History<'h>,
    alloc: &'h Alloc<'h>,
    task: &'h Task<'h>,
    run: Run<'h>,
    verb: &'s str,
    fatal: Option<&'h Event<'h>>,
}

impl<'h> Scene<'_, 'h> {
    fn requested(&self, trigger: Trigger) -> Answer<'h> {
        let Self { alloc, task, run, verb, .. } = *self;
        let event = run.find(KnownEvent::RestartSignaled).or(run.restarting);
        let (time, title) = (event.and_then(|event| event.time), task.title());
        let events = Vec::from_iter(event.into_iter().chain(self.fatal));
        let answer = |reason, cause: String| Answer::because(reason, verb, time, cause);
        let logged = self.history.requests().find(|request| {
            matches!(request.value, Request::RestartAlloc(id) if Some(&**id) == alloc.id)
                && near(request.time, run.end().and_then(|end| end.time).or(time), SIGNAL_TO_EXIT)
        });
        match trigger {
            Trigger::Check => {
                let said = event.filter(|event| event.message.contains("check \"")).map(|event| gist(event.message));
                let cause =
                    format!("a check of {title} failed{}", said.map_or_else(String::new, |said| format!(" ({said})")));
                answer(Reason::CheckRestart, cause).failing("check-restart-loop", alloc, task, &events)
            }
            Trigger::Template => self.rendered(&events),
            Trigger::Token => answer(Reason::TokenChange, format!("{title} got a new token")).events(task, events),
            _ if trigger.is_user() || logged.is_some() => {
                let answer = answer(Reason::AllocRestart, "a user asked for it (nomad alloc restart)".into());
                logged.into_iter().fold(answer.events(task, events), |answer, request| {
                    answer.step("asked", request.time, "the request was answered", request.source)
                })
            }
            _ => {
                let summary = format!("{verb}{} on request, but the evidence does not say whose", timed("at", time));
                Answer::new(Reason::Unknown, time, summary).events(task, events).need(Need::AllocJson(alloc))
            }
        }
    }

    /// `events` starts with the restart or the signal.
    fn rendered(&self, events: &[&'h Event<'h>]) -> Answer<'h> {
        let Self { alloc, task, verb, .. } = *self;
        let time = events.first().and_then(|event| event.time);
        let write = self.history.variable_changes().into_iter().rfind(|change| {
            matches!(change.what, Changed::Variable { namespace, path, .. } if self.may_read(namespace, path))
                && near(change.time, time, WRITE_TO_RESTART)
                && !precedes(time, SECOND, change.time)
                // It read an earlier write when it started.
                && !precedes(change.time, 0, self.run.start.and_then(|start| start.time))
        });
        let mut cause = format!("a template of {} changed", task.title());
        let mut asked = None;
        if let Some(write) = write
            && let Changed::Variable { path, deleted, .. } = write.what
        {
            let what = format!("variable {path} was {}", if deleted { "deleted" } else { "written" });
            cause += &format!(", after {what}");
            asked = Some((write.time, what, write.source));
        } else if !self.reads().is_empty() {
            let names = self.reads().iter().map(|read| format!("{} {}", read.kind.word(), read.name));
            cause += &format!("; its templates read {}", list(names, 4));
        }
        let answer = Answer::because(Reason::TemplateChange, verb, time, cause);
        let answer = match asked {
            Some((time, what, source)) => answer.step("before", time, what, source),
            None if alloc.spec().is_none() => answer.need(Need::Spec(alloc)),
            None if self.reads().iter().any(|read| read.kind == Needed::Variable) => answer.need(VARIABLES),
            None => answer,
        };
        answer.events(task, events.iter().copied())
    }

    fn reads(&self) -> &'h [Requirement] {
        self.alloc.spec().and_then(|spec| spec.task(self.task)).map_or(&[], |task| &task.reads)
    }

    /// A template can compute a path, which is then mostly one of its job's own.
    fn may_read(&self, namespace: Option<&str>, path: &str) -> bool {
        let is_under = |folder: &str| {
            path.strip_prefix(folder.trim_end_matches('/')).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let is_named = match self.reads() {
            [] => self.alloc.job_id.is_some_and(|job| is_under(&format!("nomad/jobs/{job}"))),
            reads => reads.iter().any(|read| read.kind == Needed::Variable && is_under(&read.name)),
        };
        is_named && namespace.zip(self.alloc.namespace).is_none_or(|(a, b)| a == b)
    }

    fn signalled(&self) -> Option<Answer<'h>> {
        let Self { alloc, task, run, verb, .. } = *self;
        let end = run.end().or(self.fatal)?;
        let is_just_before = |time| near(time, end.time, SIGNAL_TO_EXIT) && !precedes(end.time, SECOND, time);
        let signal = run.events.iter().rfind(|event| event.is(KnownEvent::Signaling) && is_just_before(event.time));
        let logged = self.history.requests().find(|request| {
            matches!(request.value, Request::SignalAlloc(id) if Some(&**id) == alloc.id) && is_just_before(request.time)
        });
        let events = Vec::from_iter(signal.into_iter().chain(run.exit).chain(self.fatal));
        let (reason, sender) = match signal.filter(|signal| !signal.is_users_signal() && !signal.message.is_empty()) {
            Some(signal) if signal.message.to_lowercase().contains("template") => {
                return Some(self.rendered(&events).likely_if(true));
            }
            Some(_) => (Reason::TokenChange, "for a new token"),
            None if logged.is_some() || signal.is_some_and(|signal| signal.is_users_signal()) => {
                (Reason::AllocSignal, "from a user (nomad alloc signal)")
            }
            None => return None,
        };
        let cause = format!("{} got a signal {sender}, and {}", task.title(), Ending::of(&run));
        let sent = signal.and_then(|signal| signal.time).or(logged.and_then(|request| request.time));
        let answer = Answer::because(reason, verb, end.time, cause).likely_if(!near(sent, end.time, 2 * SECOND));
        let answer = logged.iter().fold(answer, |answer, it| answer.step("asked", it.time, "the request", it.source));
        Some(answer.events(task, events))
    }

    fn failed(&self) -> Answer<'h> {
        let Self { alloc, task, run, verb, fatal, .. } = *self;
        let (ending, title) = (Ending::of(&run), task.title());
        let not_restored = run.find(KnownEvent::FailedRestoringTask).filter(|_| run.exit.is_none());
        let refusal = run.events.iter().rfind(|event| is_start_failure(event)).filter(|_| run.exit.is_none());
        let decisive = run.exit.or(refusal).or(not_restored);
        let events =
            Vec::from_iter(decisive.into_iter().chain(fatal.or(run.restarting.filter(|_| decisive.is_none()))));
        let time = events.first().and_then(|event| event.time);
        let (rule, cause) = match (refusal, not_restored) {
            (Some(event), _) => ("task-start-failure", format!("{title} could not start: {}", gist(event.message))),
            (_, Some(_)) => ("task-failed", format!("{title} did not survive the restart of its client")),
            _ if ending == Ending::OutOfMemory => ("oom-killed", format!("{title} {ending}")),
            _ if run.exit.is_some() => ("task-failed", format!("{title} {ending}")),
            // An old log words a failed check in the same way.
            _ => {
                let summary = format!("{verb}{}, but the evidence does not say how {title} ended", timed("at", time));
                let reason = if fatal.is_some() { Reason::TaskFailed } else { Reason::Unknown };
                let events = if events.is_empty() { Vec::from_iter(run.next_start) } else { events };
                return Answer::new(reason, time, summary)
                    .likely_if(true)
                    .events(task, events)
                    .need(Need::AllocJson(alloc));
            }
        };
        Answer::because(Reason::TaskFailed, verb, time, cause).failing(rule, alloc, task, &events)
    }
}
