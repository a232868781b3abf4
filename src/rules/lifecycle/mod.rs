//! Rules on the order in which tasks stop and start, on health verdicts, and on the tools that deploy.

mod deploy_reported_early;
mod deployment_false_success;
mod healthy_during_restart;
mod hook_health;
mod poststart_fails_health;
mod poststop_blocks_health;
mod promote_terminal_deployment;
mod restart_out_of_order;
mod shutdown_delay_skipped;
mod stop_out_of_order;

pub(super) use promote_terminal_deployment::require_requests;

use super::Rule;

pub(super) static RULES: &[&Rule] = &[
    &restart_out_of_order::RULE,
    &stop_out_of_order::RULE,
    &shutdown_delay_skipped::RULE,
    &healthy_during_restart::RULE,
    &deployment_false_success::RULE,
    &poststop_blocks_health::RULE,
    &poststart_fails_health::RULE,
    &promote_terminal_deployment::RULE,
    &deploy_reported_early::RULE,
];
