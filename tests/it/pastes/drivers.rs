use super::*;

const RULE: &str = "node-driver-unhealthy";
const WHY: &str = "Failed to connect to docker daemon";

fn change(clock: &str, state: &str, description: &str) -> String {
    format!(
        "2026-12-27T{clock}.091Z [INFO]  client.driver_mgr: driver health state has changed: driver=docker \
         previous=other current={state} description=\"{description}\"\n"
    )
}

fn severities(text: &str) -> Vec<String> {
    let report = of_text(text);
    let of_rule = items(&report["findings"]).filter(|finding| finding["rule"] == RULE);
    of_rule.map(|finding| finding["severity"].as_str().unwrap().into()).collect()
}

#[test]
fn node_driver_unhealthy() {
    let status = paste("node-driver-unhealthy.txt");
    let (header, events) = (status.split("\nDrivers").next().unwrap(), status.find("Node Events").unwrap());
    for text in [status.clone(), status[..events].into(), format!("{header}\n{}", &status[events..])] {
        let report = of_text(&text);
        let finding = the_alarm(&report, RULE, &["the docker driver of worker-3 is unhealthy", WHY]);
        assert_eq!((&finding["time"], &finding["ongoing"]), (&"2025-02-04T08:30:11Z".into(), &true.into()));
        assert_eq!(all_alarms(&report).len(), 1);
    }
    assert_eq!(severities(&format!("{header}Driver Status   = docker (unhealthy),exec\n")), ["error"]);
    assert_eq!(severities(&edited(&status, "= eligible", "= ineligible")), ["warning"]);
}

#[test]
fn an_undetected_driver_and_a_dead_node_give_no_finding() {
    let status = paste("node-driver-unhealthy.txt");
    assert!(severities(&edited(&status, "docker    true ", "docker    false")).is_empty());
    assert!(severities(&edited(&status, "= ready", "= down")).is_empty());
    assert!(severities(&change("14:12:53", "undetected", WHY)).is_empty());
}

#[test]
fn the_api_and_the_log_show_one_fault() {
    let (node, log) = (paste("more/node.jsonl"), change("14:12:53", "unhealthy", WHY));
    the_alarm(&of_text(&node), RULE, &["docker driver of client-1", WHY]);
    the_alarm(&of_text(&log), RULE, &[WHY]);
    the_alarm(&of_text(&format!("{node}{log}")), RULE, &["client-1"]);
}

#[test]
fn a_short_fault_that_is_over_is_only_noted() {
    let fault = change("14:12:53", "unhealthy", WHY);
    assert_eq!(severities(&format!("{fault}{}", change("14:13:23", "healthy", "Healthy"))), ["info"]);
    assert_eq!(severities(&format!("{fault}{}", change("14:22:53", "healthy", "Healthy"))), ["warning"]);
    assert_eq!(severities(&format!("{fault}==> Caught signal: terminated\n")), ["info"]);
}
