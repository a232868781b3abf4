//! Rules that need the evidence to cover a wait.

use super::*;

const LONGER: &str = "goes on for longer";

#[test]
fn a_blocked_template_is_an_error_only_if_the_evidence_covers_the_wait() {
    // The other job's variable appears after 8s.
    let (capture, rule) = ("template-blocked@1.11.3", "template-blocked");
    assert_found(capture, &["all", "api", "events", "logs"], rule, &["app error proven"]);
    assert_found(capture, &["cli"], rule, &["app warning proven"]);
    assert_eq!(alarms(&report(capture, "all"), rule)[0]["job"], "payroll");
    assert_clear(&report(capture, "all"), "alloc-stuck-pending");
}

#[test]
fn a_download_that_hangs_leaves_its_allocation_stuck() {
    let (capture, rule) = ("stuck-download@1.11.3", "alloc-stuck-pending");
    assert_found(capture, &["all", "api", "events"], rule, &["- error proven"]);
    assert_found(capture, &["logs"], rule, &["- error likely"]);
    assert_eq!(bug(&report(capture, "all"), 24981), None);
    assert_cannot_tell(&edited(capture, &["api/alloc-2ed23ecf.json"], |reply| reply), rule, LONGER);
}

#[test]
fn heartbeats_of_the_stream_show_that_time_went_on() {
    let idle_for = |heartbeats: usize| {
        edited("stuck-download@1.11.3", &["events.ndjson"], |stream| {
            until(stream, "\"tick\"").replace("\n{}", "") + &"{}\n".repeat(heartbeats)
        })
    };
    assert_cannot_tell(&idle_for(5), "alloc-stuck-pending", LONGER);
    assert_eq!(found(&idle_for(12), "alloc-stuck-pending"), ["- error proven"]);
}

#[test]
fn a_task_that_runs_on_after_its_stop_is_critical() {
    let (capture, rule) = ("outlives-alloc@1.11.3", "task-outlives-alloc");
    assert_found(capture, &["all", "events"], rule, &["writer critical proven"]);
    // Only the list of evaluations is newer than the stop.
    assert_found(capture, &["api"], rule, &["writer critical likely"]);
    assert_cannot_tell(&edited(capture, &["api/alloc-4a02de7a.json"], |reply| reply), rule, LONGER);
    assert_eq!(bug(&report(capture, "all"), 25946), None);
    assert_clear(&report("stop-slow-leader@1.11.3", "all"), rule);
}

#[test]
fn a_client_without_servers_must_keep_to_stop_on_client_after() {
    for view in ["all", "logs"] {
        let affected = report("gh25946-stop-on-client-after@1.9.7", view);
        assert_eq!(alarms(&affected, "task-outlives-alloc").len(), 4);
        assert_eq!(bug(&affected, 25946), Some("affected"));
        assert_clear(&report("gh25946-stop-on-client-after@1.11.3", view), "task-outlives-alloc");
    }
}

#[test]
fn an_exit_that_nothing_follows_is_unhandled_once_the_evidence_covers_the_wait() {
    let (capture, rule) = ("no-init-process@1.11.3", "task-exit-unhandled");
    assert_found(capture, &["all", "api", "events"], rule, &["orders error proven", "search error proven"]);
    assert_cannot_tell(&edited(capture, &["api/alloc-28eca9a8.json"], |reply| reply), rule, LONGER);
    assert_cannot_tell(&report(capture, "logs"), rule, "nomad alloc status");
    assert_eq!(coverage(&report(capture, "logs"), rule)["unjudged"], 2);
    assert_clear(&report("outlives-alloc@1.11.3", "all"), rule);
}
