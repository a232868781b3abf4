//! Single errors and short tables, as people paste them.

use std::path::Path;

use super::*;
use crate::common::{of_paste, run_with_input};

const FORCED_KILL: &str = include_str!("../../../fixtures/pastes/forced-kill-called-oom.txt");
const LONG_ERROR: &str = include_str!("../../../fixtures/pastes/cause-cut-from-long-error.txt");
const ENVOY: &str = include_str!("../../../fixtures/pastes/envoy-stderr-dropped.txt");

#[test]
fn a_drivers_guess_from_exit_code_137_proves_no_oom_kill() {
    let report = of_paste("analyze", FORCED_KILL, &[]);
    assert_eq!(found(&report, "kill-timeout-exceeded"), ["- warning proven"]);
    assert_clear(&report, "oom-killed");

    let unasked = Vec::from_iter(FORCED_KILL.lines().filter(|row| !row.contains("  Kill"))).join("\n");
    assert_eq!(found(&of_paste("analyze", &unasked, &[]), "oom-killed"), ["- warning likely"]);
    let reported = of_paste("analyze", &FORCED_KILL.replace(" (137)", ""), &[]);
    assert_eq!(found(&reported, "oom-killed"), ["- error proven"]);
    assert_clear(&reported, "kill-timeout-exceeded");
}

#[test]
fn a_long_error_shows_its_cause_in_the_headline_and_in_the_proof() {
    let cause = "wrong fs type, bad option, bad superblock";
    let report = of_paste("analyze", LONG_ERROR, &[]);
    assert!(alarms(&report, "task-start-failure")[0]["headline"].as_str().unwrap().ends_with(cause));
    let text = run_with_input(Path::new("."), &["analyze", "-"], LONG_ERROR.as_bytes()).stdout;
    let words = Vec::from_iter(text.split_whitespace()).join(" ");
    assert!(words.split_once(" Setup Failure ").unwrap().1.contains(&format!("{cause} -:1")), "{text}");
}

#[test]
fn a_start_failure_quotes_the_program_that_its_hook_ran() {
    let quotes_consul = |paste: &str| {
        let report = of_paste("analyze", paste, &[]);
        alarms(&report, "task-start-failure")[0]["headline"].as_str().unwrap().ends_with("403 (ACL not found)")
    };
    let event = "2025-02-04T08:30:11.206Z [INFO]  client.alloc_runner.task_runner: Task event: \
        alloc_id=4c9d20e1-77aa-3b10-52fe-0d6a91c3e8b2 task=connect-proxy-cart type=\"Task hook failed\" \
        msg=\"envoy_bootstrap: exit status 1\" failed=false\n";
    assert!(quotes_consul(ENVOY) && quotes_consul(&format!("{ENVOY}{event}")));
    assert!(!quotes_consul(&ENVOY.replacen("task=connect-proxy-cart", "task=other", 1)));
    assert!(!quotes_consul(&ENVOY.replacen("08:30:11", "07:30:11", 1)));
}
