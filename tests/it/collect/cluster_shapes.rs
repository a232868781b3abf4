//! Clusters that are old, or set up in less common ways.

use super::*;

#[test]
fn a_server_with_no_event_broker_is_not_blamed_on_the_token() {
    let silent = refusing(&["event/stream"], 200, "");
    let older = refusing(&["event/stream"], 500, "EventBroker not configured");
    for (mock, namespace, token) in
        [(&silent, "*", TOKEN), (&silent, "default", TOKEN), (&silent, "*", ""), (&older, "*", TOKEN)]
    {
        let recording = Recording::with(mock, &["--duration=1ms", "--namespace", namespace], &[("NOMAD_TOKEN", token)]);
        recording.assert_one_gap("enable_event_broker = false");
        assert!(recording.entries("denial").is_empty());
    }
}

#[test]
fn a_release_with_no_event_stream_is_named() {
    Recording::of(&refusing(&["event/stream"], 404, ""), &BRIEFLY).assert_one_gap("needs Nomad 1.0");
}

#[test]
fn a_release_that_takes_the_wildcard_for_a_name_is_asked_for_each_namespace() {
    for (status, exit) in [(200, 0), (403, 3)] {
        let mock = Mock::start(move |request| match request.path.as_str() {
            "namespaces" => Some(Reply::json(json!([{"Name": "default"}, {"Name": "empty"}, {"Name": "shop"}]))),
            "deployments" | "evaluations" if request.has("namespace=*") => Some(Reply::status(status, "[]")),
            "deployments" | "evaluations" => {
                let name = ["default", "shop"].into_iter().find(|name| request.has(&format!("namespace={name}")));
                name.map(|name| Reply::json(json!([{"ID": name}])))
            }
            _ => None,
        });
        let recording = Recording::of(&mock, &[]);
        recording.assert_exit(exit, "the snapshot is");
        for file in ["api/start/deployments.json", "api/start/evaluations.json"] {
            assert_eq!(recording.lines(file), [json!([{"ID": "default"}]), json!([{"ID": "shop"}])]);
        }
    }
    assert_eq!(Recording::of(&Mock::start(|_| None), &[]).lines("api/start/deployments.json"), [json!([])]);
}

#[test]
fn a_server_and_a_client_share_a_log_only_if_they_are_one_process() {
    // Each host has a server on its default ports, and a client of the same name at this address.
    let hosts =
        [("a", "10.0.0.1", "10.0.0.1:4646"), ("b", "10.0.0.2", "10.0.0.2:5656"), ("c", "10.0.0.3", "10.0.0.9:4646")];
    let nodes = hosts.map(|(name, _, http)| json!({"ID": name, "Name": name, "Status": "ready", "HTTPAddr": http}));
    let members = hosts.map(|(name, address, _)| {
        let tags = json!({"region": "global", "port": "4647"});
        json!({"Name": format!("{name}.global"), "Addr": address, "Status": "alive", "Tags": tags})
    });
    let mock = Mock::start(move |request| match request.path.as_str() {
        "agent/members" => Some(Reply::json(json!({"ServerRegion": "global", "Members": members}))),
        "nodes" => Some(Reply::json(json!(nodes))),
        path => nodes.iter().find(|node| path.strip_prefix("node/") == node["ID"].as_str()).cloned().map(Reply::json),
    });
    // Long enough for a second look at the list of agents.
    let recording = Recording::of(&mock, &["--duration=4s"]);
    recording.assert_exit(0, "is complete");
    let mut agents: Vec<_> =
        recording.entries("agent").iter().map(|agent| format!("{} {}", agent["name"], agent["node_id"])).collect();
    agents.sort();
    assert_eq!(agents, [r#""a.global" "a""#, r#""b" "b""#, r#""b.global" null"#, r#""c" "c""#, r#""c.global" null"#]);
}
