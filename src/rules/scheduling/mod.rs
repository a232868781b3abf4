//! Rules on placement, rescheduling and deployments.

mod alloc_not_replaced;
mod auto_revert_loop;
mod canary_not_promoted;
mod deployment_failed;
mod deployment_stalled;
mod duplicate_alloc_index;
pub(super) mod invariant_broken;
mod max_parallel_exceeded;
pub(crate) mod placement_blocked;
mod promote_refused;
mod reschedule_storm;
mod rollout;

use super::Rule;

pub(super) static RULES: &[&Rule] = &[
    &placement_blocked::RULE,
    &deployment_failed::RULE,
    &reschedule_storm::RULE,
    &alloc_not_replaced::RULE,
    &canary_not_promoted::RULE,
    &deployment_stalled::RULE,
    &auto_revert_loop::RULE,
    &max_parallel_exceeded::RULE,
    &duplicate_alloc_index::RULE,
    &promote_refused::RULE,
    &invariant_broken::RULE,
];
