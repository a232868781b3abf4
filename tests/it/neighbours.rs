//! What other programs log is evidence of its own, and never Nomad's.

use crate::common::{alarms, of_paste};

const HEALTHY: &str = "2024-06-11T09:00:02.000Z [INFO]  nomad: cluster leadership acquired\n\
    2024-06-11T09:30:00.000Z [INFO]  nomad.raft: starting snapshot up to: index=8200\n";

#[test]
fn consuls_lost_leader_is_not_nomads() {
    let churn = |head: &str| {
        let line = |at| format!("2024-06-11T09:{at}.000Z [ERROR] {head}: error=\"No cluster leader\"\n");
        let log = HEALTHY.to_owned() + &["20:00", "20:15", "20:30", "20:45", "21:00"].map(line).concat();
        alarms(&of_paste("analyze", &log, &[]), "leadership-churn").len()
    };
    assert_eq!(churn("worker: failed to dequeue evaluation"), 1);
    assert_eq!(churn("agent.anti_entropy: failed to sync remote state"), 0);
    assert_eq!(churn("agent: Coordinate update error"), 0);
}

#[test]
fn the_kernels_line_proves_a_kill_only_for_its_victim() {
    const IDS: [&str; 2] = ["7c1e90aa-52d4-0b6f-e813-a94f20c6d7b1", "4c9d20e1-77aa-3b10-52fe-0d6a91c3e8b2"];
    let event = |at: &str, id: &str, rest: &str| {
        format!(
            "Jun 11 09:{at} node-7 nomad[8]: 2024-06-11T09:{at}.200Z [INFO]  client.alloc_runner.task_runner: \
             Task event: alloc_id={id} task=cart type={rest} failed=false\n"
        )
    };
    let started =
        |id| event("10:00", id, "Received msg=\"Task received by client\"") + &event("10:01", id, "Started msg=\"\"");
    let log = IDS.map(started).concat() + &event("14:02", IDS[0], "Terminated msg=\"Exit Code: 137, Signal: 9\"");
    let with = |kernel: &str| {
        let report = of_paste("analyze", &(log.clone() + kernel), &[]);
        alarms(&report, "oom-killed").iter().map(|finding| finding["confidence"].to_string()).collect::<String>()
    };
    let kill = |asker: usize, victim: usize| {
        format!(
            "oom-kill:constraint=CONSTRAINT_NONE,cpuset={}.cart.scope,task_memcg=/nomad.slice/{}.cart.scope,task=java\n",
            IDS[asker], IDS[victim]
        )
    };
    let killed = "Out of memory: Killed process 4410 (java)\n";
    let at = |stamp: &str, text: &str| format!("Jun 11 {stamp} kernel: {text}");
    for proof in
        [at("09:14:02 node-7", &kill(1, 0)), at("09:14:01 node-7", killed), format!("[ 77.000001] {}", kill(0, 0))]
    {
        assert_eq!(with(&proof), "\"proven\"", "{proof}");
    }
    for other in [
        at("09:14:02 node-7", &kill(0, 1)) + &at("09:14:02 node-7", killed),
        at("09:12:02 node-7", &kill(0, 0)),
        at("09:14:02 node-8", killed),
    ] {
        assert_eq!(with(&other), "\"likely\"", "{other}");
    }
}
