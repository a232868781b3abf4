use super::*;
use crate::common::coverage;

const RULE: &str = "placement-blocked";

#[test]
fn job_plan_output() {
    let plan = paste("job-plan-output.txt");
    let planned = of_text(&plan);
    let finding = the_alarm(&planned, RULE, &["job ledger", "group db", "dry run", "memory is exhausted on 4 nodes"]);
    assert_eq!((&finding["job"], &finding["group"]), (&"ledger".into(), &"db".into()));

    let fits = "+/- Job: \"ledger\"\n\nScheduler dry-run:\n- All tasks successfully allocated.\n";
    assert!(all_alarms(&of_text(fits)).is_empty());
    assert_eq!(coverage(&of_text(fits), RULE)["checked"], 1);
    let then_placed = "==> Monitoring evaluation \"7d20c3b9\"\n    Evaluation triggered by job \"ledger\"\n";
    assert!(all_alarms(&of_text(&format!("{plan}$ nomad job run ledger.nomad.hcl\n{then_placed}"))).is_empty());
    let of_system_job = "Scheduler dry-run:\n- WARNING: Failed to place allocations on all nodes.\n  \
        Task Group \"agent\" (failed to place 1 allocation):\n    * Constraint \"${meta.gpu} = a\": 2 nodes excluded by filter";
    assert!(all_alarms(&of_text(of_system_job)).is_empty());
    let creates_nothing = format!("+ Job: \"gpu\"\n+ Task Group: \"agent\"\n\n{of_system_job}");
    the_alarm(&of_text(&creates_nothing), RULE, &["job gpu", "${meta.gpu} = a"]);
}

#[test]
fn the_reasons_are_enough_however_little_is_around_them() {
    for text in [
        "Placement Failure\nTask Group \"db\":\n  * Constraint \"missing drivers\": 3 nodes excluded by filter",
        "Task Group \"db\" (failed to place 1 allocation):\n  * Constraint \"missing drivers\" filtered 3 nodes",
        "* Constraint \"missing drivers\": 3 nodes excluded by filter",
        "* Class \"web\": 3 nodes excluded by filter\n* Constraint \"missing drivers\": 3 nodes excluded by filter",
        "Placement Failures\ndb 1 unplaced\nConstraint missing drivers filtered 3 nodes",
    ] {
        let report = of_text(text);
        let finding = the_alarm(&report, RULE, &["\"missing drivers\" rules out 3 nodes"]);
        assert!(finding["advice"].as_str().unwrap().contains("driver"), "{finding}");
    }
}

#[test]
fn the_metrics_of_a_placement_that_worked_are_no_failure() {
    let status = "ID = 7c1e90aa\nClient Status = running\n\nPlacement Metrics\n  * Resources exhausted on 1 nodes\n  \
                  * Dimension \"memory\" exhausted on 1 nodes\n";
    assert!(all_alarms(&of_text(status)).is_empty());
}

#[test]
fn placement_masked_count() {
    let text = paste("placement-masked-count.txt");
    let masked = of_text(&text);
    let finding = the_alarm(&masked, RULE, &["group indexer", "disk is exhausted on some nodes"]);
    assert!(!finding["advice"].as_str().unwrap().contains("port"));
    assert_eq!(
        finding["fingerprint"],
        the_alarm(&of_text(&edited(&text, "NN", "7")), RULE, &["7 nodes"])["fingerprint"]
    );
    let unknown = edited(&text, "Dimension \"disk\" exhausted on NN nodes", "Power budget spent");
    the_alarm(&of_text(&unknown), RULE, &["Power budget spent"]);
}

#[test]
fn placement_without_monitor_header() {
    let words = ["2 allocations of group api", "a port is taken on 3 nodes", "http=8443"];
    the_alarm(&report("placement-without-monitor-header.txt"), RULE, &words);
}

#[test]
fn ui_evaluation_json() {
    the_alarm(
        &report("ui-evaluation-json.txt"),
        RULE,
        &["job search", "group indexer", "memory is exhausted on 2 nodes"],
    );
}

#[test]
fn every_constraint_is_named_and_none_is_blamed() {
    let report = report("more/two-constraints.txt");
    let finding = the_alarm(&report, RULE, &["${meta.gpu} = a100", "${node.unique.name} = client-1"]);
    assert!(finding["advice"].as_str().unwrap().starts_with("find the constraint that no node meets"));
}

#[test]
fn a_system_job_that_fits_no_node_is_an_error() {
    let objects = paste("more/system-job.jsonl");
    let words = ["job n-system", "runs on no node", "\"${attr.kernel.name} = Linux\" rules out 2 nodes"];
    assert_eq!(the_alarm(&of_text(&objects), RULE, &words)["severity"], "error");
    let submitted_again = edited(&objects, "{\"CreateIndex\":95,\"CreateTime\"", "{\"CreateIndex\":195,\"CreateTime\"");
    assert!(alarms(&of_text(&submitted_again), RULE).is_empty());
    // The status shows that nothing runs, and not why.
    assert_eq!(coverage(&report("more/system-job-status.txt"), RULE)["not_checked"], 1);
}

#[test]
fn a_preempted_job_is_told_which_job_evicted_it() {
    the_alarm(&report("more/preempted.jsonl"), RULE, &["job ledger", "job ml-train evicted it", "cpu is exhausted"]);
}
