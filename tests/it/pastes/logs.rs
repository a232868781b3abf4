use super::*;

#[test]
fn agent_errors_pass_gate() {
    let report = report("agent-errors-pass-gate.txt");
    let finding = the_only_alarm(&report);
    assert_cause(finding, "tls-certificate-expired", "certificate has expired", "Renew");
    assert_eq!(finding["severity"], "error");
}

#[test]
fn envoy_stderr_dropped() {
    the_alarm(
        &report("envoy-stderr-dropped.txt"),
        "task-start-failure",
        &["connect-proxy-cart", "403 (ACL not found)"],
    );
}

#[test]
fn hard_wrapped_log_line() {
    let words = ["exporter", "4c9d20e1", "failed to download artifact", "403"];
    the_alarm(&report("hard-wrapped-log-line.txt"), "task-start-failure", &words);
}

#[test]
fn template_view_warning() {
    let report = report("template-view-warning.txt");
    let finding = the_only_alarm(&report);
    assert_eq!(finding["causes"][0]["component"], "vault");
    let cause = finding["causes"][0].to_string();
    assert!(["kv/data/shop/db", "permission denied", "policy"].iter().all(|words| cause.contains(words)), "{cause}");
}

#[test]
fn unclosed_error_quote() {
    let words = ["connect-proxy-cart", "4c9d20e1", "consul_si_token", "403 (ACL not found)"];
    the_alarm(&report("unclosed-error-quote.txt"), "task-start-failure", &words);
}

#[test]
fn wrapped_panic_trace() {
    let wrapped = paste("wrapped-panic-trace.txt");
    let message =
        |text: &str| the_alarm(&of_text(text), "agent-panic", &["log not found", "setupRaft"])["message"].clone();
    assert_eq!(message(&wrapped), message(&edited(&wrapped, "0xc000b3c1\n80", "0xc000b3c180")));
}
