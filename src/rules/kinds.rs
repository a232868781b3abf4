//! Which rules rest on which kinds of fact. A facts file lacks the kinds that its extractor did not know.

use crate::evidence::Input;

/// The rules that use a kind, or any kind that starts with that name and a dot. A kind that is not listed is taken to
/// be used by every rule, so list each new one: the checked-in files lack it, and must keep their findings.
pub(crate) const USED_BY: &[(&str, &[&str])] = &[
    ("Fact.Recording", &[]),
    ("JobSpec.priority", &[]),
    ("GroupSpec.needs", &[]),
    ("TaskSpec.reads", &[]),
    ("TaskSpec.csi_plugin", &[]),
    ("Requirement", &[]),
    ("Fact.Action", &[]),
    ("Action", &[]),
    ("Request", &[]),
    ("Scaling", &[]),
    ("LastDrain", &[]),
    ("NodeState.last_drain", &[]),
    ("NodeState.meta", &[]),
    ("Fact.Neighbour", &[]),
    ("Neighbour", &[]),
    ("Format.neighbour-log", &[]),
    ("RecordingEntry", &[]),
    ("RecordingStep", &[]),
    ("LevantStep.DeploymentFailed", &[]),
    ("LevantStep", &["deploy-reported-early"]),
    ("Message.node completed draining", &["node-heartbeat-missed"]),
    ("Message.node completed draining at index", &["node-heartbeat-missed"]),
    ("Tally.empty_list", &["stale-service-registration"]),
    // These only add to what a finding says, or give one where the rule could otherwise not tell.
    ("ServiceSpec.check_has_query", &[]),
    ("MarkKind.Evicts", &[]),
    ("RescheduleSpec.delay", &[]),
    ("RescheduleSpec.delay_function", &[]),
    ("RescheduleSpec.max_delay", &[]),
    // An input that lists no replies is one part.
    ("Tally.replies", &[]),
    ("Reply", &[]),
    ("Tally.breaks", &[]),
    ("Break", &[]),
    ("GroupSpec.has_old_stop_setting", &[]),
    ("GroupSpec.uses_cni", &[]),
    ("Message.successfully updated services in Consul", &[]),
    ("PlacementFailure.counts_masked", &[]),
    ("PlacementFailure.remarks", &[]),
    ("NodeState.unhealthy_drivers", &[]),
    ("NodeEvent.driver", &[]),
    ("UnhealthyDriver", &[]),
    ("Message.failing deployment because an allocation failed and the deployment is not progress based", &[]),
    (
        "Message.failing deployment because an allocation has failed and the task group has run out of reschedule attempts",
        &[],
    ),
];

fn is_used_by(kind: &str, rule: &str) -> bool {
    let covers = |name: &str| kind.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    USED_BY.iter().find(|(name, _)| covers(name)).is_none_or(|(_, rules)| rules.contains(&rule))
}

/// Whether an input comes from an extractor that did not know a kind of fact that this rule uses.
pub(crate) fn is_too_old_for(input: &Input, rule: &str) -> bool {
    input.origin.as_ref().is_some_and(|origin| origin.lacks.iter().any(|kind| is_used_by(kind, rule)))
}
