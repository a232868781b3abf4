//! What the rules on health verdicts share.

use nforensics_parsers::facts::{GroupSpec, HealthCheck, KnownEvent, Role, TaskPhase};
use nforensics_parsers::time::Time;

use crate::history::{Alloc, Event, Task};
use crate::rules::shared::{first_time_of, surely_before};

/// Whether up to that time no task had failed, and every main task and sidecar was running.
pub(super) fn tasks_were_sound(alloc: &Alloc<'_>, time: Option<Time>) -> bool {
    let has_happened = |event: &Event<'_>| !surely_before(time, event.time);
    let is_sound = |task: &Task<'_>| {
        let last_run = task.runs().rfind(|run| run.events.first().is_some_and(has_happened));
        let is_giving_up = |event: &&Event<'_>| event.is(KnownEvent::NotRestarting) || event.fails_task();
        let gave_up = task.events.iter().filter(is_giving_up).any(has_happened);
        let is_running = match last_run {
            Some(run) => run.start.is_some_and(has_happened) && !run.end().is_some_and(has_happened),
            None => task.events.is_empty() && task.state.is_some_and(|state| state.phase == Some(TaskPhase::Running)),
        };
        !gave_up && (is_running || !task.role.is_none_or(Role::is_long_lived))
    };
    alloc.tasks.iter().all(is_sound)
}

/// The earliest that the health watch for a verdict at `time` can have begun: when the client got the allocation, or
/// when the job was last updated in place.
pub(super) fn watch_began(alloc: &Alloc<'_>, time: Time) -> Option<Time> {
    alloc.updated_before(time).or(first_time_of(alloc, KnownEvent::Received)).or(alloc.created)
}

/// Whether an operator, and not the client, gives the verdicts.
pub(super) fn is_manual(group: &GroupSpec) -> bool {
    group.update.as_ref().is_some_and(|update| update.health_check == Some(HealthCheck::Manual))
}

/// Whether all that is known of it comes from logs, which below TRACE show no verdict.
pub(super) fn hides_verdicts(alloc: &Alloc<'_>) -> bool {
    alloc.verdicts.is_empty() && alloc.latest().is_none()
}
