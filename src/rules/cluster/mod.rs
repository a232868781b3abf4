//! Rules on nodes, servers and stored state.

mod agent_panic;
mod clock_skew;
mod drain_stuck;
mod eval_failed;
mod leadership_churn;
mod node_driver_unhealthy;
mod node_heartbeat_missed;
mod reconnect_duplicate;
mod records;
mod stale_service_registration;
mod state_inconsistent;
mod work_ran_twice;

pub(super) use clock_skew::doubt_compared_clocks;

use super::Rule;

pub(super) static RULES: &[&Rule] = &[
    &node_heartbeat_missed::RULE,
    &node_driver_unhealthy::RULE,
    &drain_stuck::RULE,
    &reconnect_duplicate::RULE,
    &agent_panic::RULE,
    &leadership_churn::RULE,
    &eval_failed::RULE,
    &stale_service_registration::RULE,
    &work_ran_twice::RULE,
    &clock_skew::RULE,
    &state_inconsistent::RULE,
];
