//! Rules on tasks that fail, hang or outlive their allocation.

mod alloc_failed;
mod alloc_stuck_pending;
mod check_restart_loop;
mod client_lines;
mod client_restart_disruption;
mod crash_loop;
mod executor_lost;
mod fallback;
mod kill_timeout_exceeded;
mod oom_killed;
mod poststop_skipped;
mod prestart_failed;
pub(crate) mod progress;
mod restarts_exhausted;
mod subjects;
pub(crate) mod task_exit_unhandled;
mod task_failed;
mod task_outlives_alloc;
mod task_start_failure;
mod template_blocked;
mod template_killed_task;
mod template_restart_storm;
mod vault_failure;
pub(crate) mod wording;

pub(crate) use fallback::silence_fallbacks;

use super::Rule;

pub(super) static RULES: &[&Rule] = &[
    &restarts_exhausted::RULE,
    &crash_loop::RULE,
    &oom_killed::RULE,
    &template_blocked::RULE,
    &task_start_failure::RULE,
    &template_restart_storm::RULE,
    &check_restart_loop::RULE,
    &template_killed_task::RULE,
    &kill_timeout_exceeded::RULE,
    &alloc_stuck_pending::RULE,
    &client_restart_disruption::RULE,
    &task_outlives_alloc::RULE,
    &vault_failure::RULE,
    &prestart_failed::RULE,
    &poststop_skipped::RULE,
    &executor_lost::RULE,
    &task_exit_unhandled::RULE,
    &task_failed::RULE,
    &alloc_failed::RULE,
];
