use super::*;
use crate::facts::{AgentFact, ClientStatus, DeploymentStatus, NodeStatus};
use crate::version::Version;

pub const JOB_STATUS: &str = r#"ID            = shop
Name          = shop
Submit Date   = 2024-06-11T09:13:58+02:00
Type          = service
Namespace     = retail
Status        = dead (stopped)
Periodic      = false

Summary
Task Group  Queued  Starting  Running  Failed  Complete  Lost
web         2       0         1        0       0         0

Placement Failure
Task Group "web":
  * Constraint "${attr.kernel.name} = plan9": 3 nodes excluded by filter
  * Resources exhausted on 2 nodes
  * Dimension "memory" exhausted on 2 nodes

Latest Deployment
ID          = 91be03d7
Status      = running
Description = Deployment is running but requires manual promotion

Deployed
Task Group  Auto Revert  Promoted  Desired  Canaries  Placed  Healthy  Unhealthy  Progress Deadline
web         true         false     3        2         4       3        1          2024-06-11T07:24:00Z
cache       false        N/A       1        0         1       1        0          N/A

Allocations
ID        Node ID   Task Group  Version  Desired  Status  Created  Modified
7c1e90aa  d04b1f37  web         4        run      failed  3m ago   1m ago
"#;

pub const JOB_RUN: &str = r#"==> 2024-06-11T09:13:58+02:00: Monitoring evaluation "3fa8c210"
    2024-06-11T09:13:58+02:00: Evaluation triggered by job "shop"
    2024-06-11T09:13:59+02:00: Evaluation within deployment: "91be03d7"
    2024-06-11T09:13:59+02:00: Allocation "7c1e90aa" created: node "d04b1f37", group "web"
    2024-06-11T09:13:59+02:00: Evaluation status changed: "pending" -> "complete"
==> 2024-06-11T09:13:59+02:00: Evaluation "3fa8c210" finished with status "complete" but failed to place all allocations:
    2024-06-11T09:13:59+02:00: Task Group "web" (failed to place 2 allocations):
      * No nodes were eligible for evaluation
    2024-06-11T09:13:59+02:00: Evaluation "55aa0c11" waiting for additional capacity to place remainder
==> 2024-06-11T09:13:59+02:00: Monitoring deployment "91be03d7"
  ! Deployment "91be03d7" failed

    2024-06-11T09:24:00+02:00
    ID          = 91be03d7
    Job ID      = shop
    Job Version = 4
    Status      = failed
    Description = Failed due to progress deadline

    Deployed
    Task Group  Desired  Placed  Healthy  Unhealthy
    web         3        1       0        1
"#;

#[test]
fn job_status_gives_the_job_its_deployment_and_its_allocations() {
    let out = read(JOB_STATUS);
    let (job, _) = facts!(out, JobState)[0];
    assert_eq!(
        (job.status.as_deref(), job.stop, &job.queued[..]),
        (Some("dead"), Some(true), &[("web".into(), 2)][..])
    );
    assert_eq!(job.placement_failures[0].filtered, [("${attr.kernel.name} = plan9".into(), 3)]);
    assert_eq!(job.placement_failures[0].exhausted, [("memory".into(), 2)]);
    let (deployment, _) = facts!(out, Deployment)[0];
    assert_eq!((deployment.job.as_deref(), deployment.namespace.as_deref()), (Some("shop"), Some("retail")));
    let groups: Vec<_> = deployment
        .groups
        .iter()
        .map(|g| (&*g.name, g.auto_revert, g.desired, g.desired_canaries, g.unhealthy))
        .collect();
    assert_eq!(groups, [("web", true, 3, 2, 1), ("cache", false, 1, 0, 0)]);
    let (alloc, seen) = facts!(out, Alloc)[0];
    assert_eq!((alloc.job.as_deref(), alloc.state.client_status), (Some("shop"), Some(ClientStatus::Failed)));
    assert_eq!((&alloc.state.deployment_id, seen.time), (&None, None));
    assert_eq!((flaws(&out), out.tally.skipped), (vec![], 0));
}

#[test]
fn a_row_that_cannot_be_read_is_reported() {
    let out = read(&format!("{JOB_STATUS}7c1e90ab  d04b1f37  web         4        r>\nThat is all."));
    assert_eq!((flaws(&out), out.tally.skipped), (vec![(Flaw::NotUnderstood, 32)], 1));
}

#[test]
fn the_monitor_gives_placements_and_timed_deployments() {
    let out = read(JOB_RUN);
    let (alloc, _) = facts!(out, Alloc)[0];
    let placed = [&alloc.job, &alloc.group, &alloc.node_id].map(|name| name.as_deref().unwrap());
    assert_eq!(placed, ["shop", "web", "d04b1f37"]);
    let (eval, _) = facts!(out, Eval)[0];
    assert_eq!((eval.status.as_deref(), eval.blocked_eval.as_deref()), (Some("complete"), Some("55aa0c11")));
    assert_eq!((eval.placement_failures[0].unplaced, eval.placement_failures[0].nodes_evaluated), (Some(2), Some(0)));
    let (deployment, seen) = facts!(out, Deployment)[0];
    assert_eq!((deployment.status, deployment.groups[0].desired_canaries), (DeploymentStatus::Failed, 0));
    assert_eq!(when(seen), "2024-06-11T07:24:00Z");
}

#[test]
fn verbose_deployment_status_ties_allocations_to_it() {
    let out = read(&format!(
        "{JOB_RUN}\nAllocations\nID  Eval ID  Node ID  Task Group  Version  Desired  Status  Created  Modified\n\
         {ID}  3fa8c210  d04b1f37  web  4  run  running  2024-06-11T07:13:59Z  2024-06-11T07:14:09Z"
    ));
    let (alloc, seen) = facts!(out, Alloc)[1];
    assert_eq!((alloc.state.deployment_id.as_deref(), when(seen).as_str()), (Some("91be03d7"), "2024-06-11T07:14:09Z"));
}

#[test]
fn lists_are_read_by_their_headers() {
    let out = read(
        "ID        Job ID  Job Version  Status     Description\n\
         91be03d7  shop    4            cancelled  Cancelled because job is stopped\n\
         $ nomad node status\n\
         ID        DC   Name    Class   Drain  Eligibility  Status\n\
         d04b1f37  dc1  node-7          false  ineligible   down\n\n\
         ID        Priority  Triggered By  Job ID  Namespace  Node ID  Status   Placement Failures\n\
         3fa8c210  50        node-update   shop    default    <none>   blocked  N/A - In Progress",
    );
    assert_eq!(&*facts!(out, Deployment)[0].0.description, "Cancelled because job is stopped");
    let node = &facts!(out, Node)[0].0.state;
    assert_eq!((node.status, node.eligible, node.drain), (Some(NodeStatus::Down), Some(false), None));
    assert_eq!(facts!(out, Eval)[0].0.triggered_by.as_deref(), Some("node-update"));
    assert_eq!((flaws(&out), out.tally.records()), (vec![], 3));
}

#[test]
fn node_status_gives_its_drain_and_events_oldest_first() {
    let out = read(
        "ID          = d04b1f37\nName        = node-7\nDrain       = true; 2024-06-11T08:00:00Z deadline\n\
         Status      = ready\n\nNode Events\nTime                  Subsystem  Message\n\
         2024-06-11T07:00:00Z  Drain      Node drain strategy set\n2024-06-10T07:00:00Z  Cluster    Node registered",
    );
    let node = &facts!(out, Node)[0].0.state;
    assert_eq!(node.drain.unwrap().deadline.unwrap().rfc3339(), "2024-06-11T08:00:00Z");
    let messages: Vec<_> = node.events.iter().map(|event| &*event.message).collect();
    assert_eq!(messages, ["Node registered", "Node drain strategy set"]);
}

#[test]
fn a_version_counts_only_on_a_line_of_its_own() {
    let out = read("`Nomad v1.4.0-rc.1 (0a1b2c3)`\nNomad 1.2.3\nConsul v1.9.0\nNomad 1.1.0 was fine\nOn Nomad 1.0.0");
    let versions: Vec<_> = facts!(out, Agent).into_iter().map(|(fact, _)| fact.clone()).collect();
    assert_eq!(versions, ["1.4.0-rc.1", "1.2.3"].map(|text| AgentFact::VersionMention(Version::parse(text).unwrap())));
    assert_eq!(out.tally.records(), 0);
}

#[test]
fn a_multiregion_deployment_keeps_its_groups() {
    let regions = "Multiregion Deployment\nRegion  ID        Status\nwest    91be03d7  running\n\nDeployed\n";
    let out = read(&JOB_STATUS.replace("Deployed\n", regions));
    assert_eq!((facts!(out, Deployment)[0].0.groups.len(), flaws(&out)), (2, vec![]));
}

#[test]
fn node_classes_do_not_hide_the_constraint() {
    let cli = "* Class \"a\": 3 nodes excluded by filter\n* Constraint \"missing drivers\": 3 nodes excluded by filter";
    let json = r#"{"ID":"7c1e90aa","TriggeredBy":"job-register","FailedTGAllocs":{"g":{"ClassFiltered":{"a":3},"ConstraintFiltered":{"missing drivers":3}}}}"#;
    for text in [cli, json] {
        let out = crate::read::read_all(text.as_bytes(), Limits::default());
        assert_eq!(facts!(out, Eval)[0].0.placement_failures[0].filtered, [("missing drivers".into(), 3)], "{text}");
    }
}
