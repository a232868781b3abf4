//! An error that passes is no alarm, and the same error for minutes is.

use super::{line, rules};
use crate::common::{items, of_paste};

const NO_LEADER: &str = r#"[ERROR] worker: failed to dequeue evaluation: error="No cluster leader""#;
const UNKNOWN: &str =
    r#"[ERROR] nomad.frob: could not frob: error="dial tcp 192.0.2.7:99: connect: connection refused""#;

/// A server's whole log: it starts at nine, and runs for `length` seconds.
fn server_log(length: u32, mut lines: Vec<(u32, &str)>) -> String {
    lines.extend([0, length].map(|at| (at, "[INFO]  nomad: eval broker status modified: paused=false")));
    lines.sort();
    let banner = "==> Nomad agent configuration:\n\n                Server: true\n               Version: 1.9.7\n\n==> Nomad agent started! Log data will stream in below:\n\n";
    banner.to_owned() + &String::from_iter(lines.iter().map(|(at, text)| line(*at, text)))
}

fn every_two_seconds(from: u32, to: u32, text: &str) -> Vec<(u32, &str)> {
    (from..=to).step_by(2).map(|at| (at, text)).collect()
}

fn is_alarm(log: &str) -> bool {
    !rules(&of_paste("analyze", log, &[])).is_empty()
}

#[test]
fn an_error_is_an_alarm_once_it_lasts() {
    for error in [NO_LEADER, UNKNOWN] {
        assert!(!is_alarm(&server_log(3600, every_two_seconds(600, 604, error))), "{error}");
        assert!(is_alarm(&server_log(3600, every_two_seconds(600, 900, error))), "{error}");
    }
}

#[test]
fn a_slow_start_is_no_alarm_unless_it_never_ends() {
    assert!(!is_alarm(&server_log(3600, every_two_seconds(2, 26, NO_LEADER))));
    assert!(is_alarm(&server_log(26, every_two_seconds(2, 26, NO_LEADER))));
}

#[test]
fn short_bursts_far_apart_are_not_one_long_error_but_are_listed_when_they_recur() {
    let bursts = |count: u32| server_log(9000, (1..=count).map(|burst| (burst * 300, NO_LEADER)).collect());
    for (count, listed) in [(3, 0), (12, 1)] {
        let report = of_paste("analyze", &bursts(count), &[]);
        assert_eq!((rules(&report).len(), items(&report["unexplained"]).count()), (0, listed), "{count}");
    }
}

#[test]
fn errors_after_a_clean_stop_are_no_alarm() {
    let mut lines = every_two_seconds(602, 630, UNKNOWN);
    let report = of_paste("analyze", &server_log(630, lines.clone()), &[]);
    assert_eq!((rules(&report), &report["findings"][0]["confidence"]), (vec!["error-refused"], &"likely".into()));
    lines.push((600, "[INFO]  agent: requesting shutdown"));
    assert!(!is_alarm(&server_log(630, lines)));
}

#[test]
fn a_line_that_was_pasted_alone_is_answered() {
    assert_eq!(rules(&of_paste("analyze", &line(0, NO_LEADER), &[])), ["raft-no-leader"]);
    assert_eq!(rules(&of_paste("analyze", &line(0, UNKNOWN), &[])), ["error-refused"]);
    assert!(!is_alarm(&(line(0, NO_LEADER) + &line(2, "[INFO]  nomad: cluster leadership acquired"))));
}

#[test]
fn a_new_error_is_found_among_many_of_the_same_message() {
    let rpc = |error: &str| format!("[ERROR] client.rpc: error performing RPC to server: error=\"rpc error: {error}\"");
    let (flood, rare) = (rpc("EOF"), rpc("node secret ID does not match"));
    let log = String::from_iter((0..500).map(|at| line(at, if at == 400 { &rare } else { &flood })));
    assert!(rules(&of_paste("analyze", &log, &[])).contains(&"node-id-duplicate"));
}

#[test]
fn consul_is_out_of_reach_until_nomad_says_otherwise() {
    let lost = r#"[WARN]  consul.sync: failed to update services in Consul: error="dial tcp 127.0.0.1:8500: connect: connection refused""#;
    let back = "[INFO]  consul.sync: successfully updated services in Consul";
    assert!(!is_alarm(&server_log(3600, vec![(600, lost), (620, back)])));
    assert!(is_alarm(&server_log(3600, vec![(600, lost), (900, back)])));
    assert!(is_alarm(&server_log(3600, vec![(600, lost)])));
}

#[test]
fn a_whole_cluster_that_is_shut_down_raises_no_alarm() {
    let gone = r#"[ERROR] client.driver_mgr.docker: failed to inspect: error="Cannot connect to the Docker daemon""#;
    let stop = (600, "[INFO]  agent: requesting shutdown");
    for lines in [vec![(601, gone)], every_two_seconds(602, 624, NO_LEADER)] {
        assert!(is_alarm(&server_log(624, lines.clone())));
        assert!(!is_alarm(&server_log(624, [lines, vec![stop]].concat())));
    }
}
