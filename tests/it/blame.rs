//! What a problem blames and advises. The made-up clusters have what no recording has, or would take too long to.

use serde_json::{Value, json};

use crate::common::{analyze_incident, fixtures, items, of_paste, run_with_input};

#[test]
fn each_kind_of_root_cause_is_told_with_its_own_advice() {
    for name in [
        "bad-variable-meets-sound-releases",
        "consumer-bad-during-outage",
        "drain-onto-broken-node",
        "node-dies-without-room",
        "nodes-left-ineligible",
        "outside-service-down",
        "provider-flaps",
        "release-asks-for-too-much",
        "scale-up-fills-cluster",
        "server-outage",
        "service-renamed",
        "slow-provider-drained",
        "slow-provider-updated",
        "two-broken-nodes",
        "two-chains",
        "upgrade-breaks-tasks",
        "variable-deleted",
    ] {
        let report = analyze_incident(name, &["."]).stdout;
        insta::assert_snapshot!(name, report.split("\nProofs:").next().unwrap());
    }
}

#[test]
fn a_version_that_fails_after_its_provider_is_back_is_blamed_from_the_api_alone() {
    let report = analyze_incident("consumer-bad-during-outage", &["api", "--format=json"]).json();
    let first = &report["problems"][0];
    assert_eq!([&first["cause"]["id"], &first["cause"]["job"]], ["bad-version", "billing"]);
    assert!(first["effects"][0]["remarks"].to_string().contains("may have begun sooner"), "{first:#}");
    assert_eq!(items(&report["problems"]).filter(|problem| problem["ongoing"] == true).count(), 1);
}

#[test]
fn a_known_write_decides_between_a_variable_and_new_versions() {
    // The old versions started at second 7, and the first new one at 30.
    let with_write = |second: i64, paths: &[&str]| {
        let input = fixtures("incidents/bad-variable-meets-sound-releases@1.11.3/input");
        let time = (1_798_712_400 + second) * 1_000_000_000;
        let list = json!([{"Namespace": "default", "Path": "shared/pool", "CreateIndex": 5, "ModifyIndex": 6,
                           "CreateTime": 1, "ModifyTime": time}]);
        let arguments = [&["analyze", "--format=json", "-"], paths].concat();
        run_with_input(&input, &arguments, list.to_string().as_bytes()).json()["problems"].take()
    };
    let causes = |problems: Value| Vec::from_iter(items(&problems).map(|problem| problem["cause"]["id"].clone()));
    assert_eq!(causes(with_write(18, &["api"])), ["bad-template-data"]);
    assert_eq!(causes(with_write(6, &["api"])), ["bad-version", "bad-version"]);
    let of_one_job = with_write(18, &["api/alloc-7ca75255.json", "api/job-orders-versions.json"]);
    assert!(of_one_job[0]["undecided"].to_string().contains("shared/pool changed too"), "{of_one_job:#}");
}

#[test]
fn a_job_is_not_blamed_if_no_known_job_registers_the_service_that_it_reads() {
    let report = analyze_incident("provider-purged", &["api", "--format=json"]).json();
    let is_open = |problem: &Value| {
        problem["cause"].is_null() && problem["undecided"].to_string().contains("nomad service info sessions")
    };
    assert_eq!(Vec::from_iter(items(&report["problems"]).map(is_open)), [true, true], "{:#}", report["problems"]);
}

type Step = (&'static str, i64, &'static str);

const END: i64 = 1100;

fn time(second: i64) -> i64 {
    (1_798_380_000 + second) * 1_000_000_000
}

/// A version of a job with one task. `task` and `group` hold further fields.
fn job(id: &str, version: i64, submitted: i64, mut task: Value, mut group: Value) -> Value {
    (task["Name"], task["Driver"]) = (json!(id), json!("exec"));
    (group["Name"], group["Count"], group["Tasks"]) = (json!("main"), json!(1), json!([task]));
    json!({"ID": id, "Namespace": "default", "Type": "service", "Version": version, "CreateIndex": 1,
           "JobModifyIndex": 1 + version, "SubmitTime": time(submitted), "TaskGroups": [group]})
}

fn started(at: i64) -> Vec<Step> {
    vec![("Received", at - 1, ""), ("Started", at, "")]
}

fn stopped(from: i64, to: i64) -> Vec<Step> {
    [started(from), vec![("Killing", to, ""), ("Terminated", to, "Exit Code: 0"), ("Killed", to, "")]].concat()
}

fn crashed(from: i64, to: i64) -> Vec<Step> {
    let end = [("Terminated", to, "Exit Code: 1"), ("Not Restarting", to, "Policy allows no restarts")];
    [started(from), end.into()].concat()
}

/// The problems of allocations on one node, on which another job runs well.
fn problems(allocs: &[(&Value, Vec<Step>)]) -> Vec<Value> {
    let bystander = (&job("docs", 0, 0, json!({}), json!({})), started(1));
    let alloc = |(number, (job, steps)): (usize, &(&Value, Vec<Step>))| {
        let event = |(kind, at, said): &Step| json!({"Type": kind, "Time": time(*at), "DisplayMessage": said, "ExitCode": u8::from(said.ends_with(": 1"))});
        let (id, last) = (job["ID"].as_str().unwrap(), steps[steps.len() - 1]);
        let (desired, status, state) = match last.0 {
            "Not Restarting" => ("run", "failed", "dead"),
            "Killed" => ("stop", "complete", "dead"),
            _ => ("run", "running", "running"),
        };
        let task =
            json!({"State": state, "Failed": status == "failed", "Events": Vec::from_iter(steps.iter().map(event))});
        let alloc = json!({
            "ID": format!("{number:08x}-0000-0000-0000-000000000000"), "Name": format!("{id}.main[0]"),
            "NodeID": "aaaaaaaa-1111-1111-1111-111111111111", "Namespace": "default", "JobID": id, "Job": job,
            "TaskGroup": "main", "DesiredStatus": desired, "ClientStatus": status, "TaskStates": {id: task},
            "CreateIndex": 10 + number, "ModifyIndex": 30 + number, "AllocModifyIndex": 10 + number,
            "CreateTime": time(steps[0].1), "ModifyTime": time(if state == "dead" { last.1 } else { END }),
        });
        format!("{alloc}\n")
    };
    let paste = String::from_iter(allocs.iter().chain([&bystander]).enumerate().map(alloc));
    items(&of_paste("analyze", &paste, &[])["problems"]).cloned().collect()
}

/// The blamed job of each problem, and the jobs that it hurt.
fn blames(problems: &[Value]) -> Vec<String> {
    let mut blames = Vec::from_iter(problems.iter().map(|it| format!("{} {}", it["cause"]["job"], it["jobs"])));
    blames.sort();
    blames.iter().map(|blame| blame.replace('"', "")).collect()
}

fn database() -> Value {
    job("db", 0, 0, json!({}), json!({"Services": [{"Name": "db"}]}))
}

fn web(version: i64, submitted: i64, upstream: &str) -> Value {
    let connect = json!({"SidecarService": {"Proxy": {"Upstreams": [{"DestinationName": upstream}]}}});
    job("web", version, submitted, json!({}), json!({"Services": [{"Name": "web", "Connect": connect}]}))
}

#[test]
fn a_job_follows_its_connect_upstream_and_no_other_job() {
    let of = |upstream| problems(&[(&database(), crashed(1, 600)), (&web(0, 0, upstream), crashed(1, 610))]);
    let linked = of("db");
    assert_eq!(blames(&linked), ["db [db,web]"]);
    assert_eq!(linked[0]["effects"][1]["how"], "its upstream is db");
    assert_eq!(blames(&of("other")), ["db [db]", "web [web]"]);
}

#[test]
fn a_job_does_not_follow_what_only_its_old_version_needed() {
    let (old, new) = (web(0, 0, "db"), web(1, 100, "other"));
    let found = problems(&[(&database(), crashed(1, 600)), (&old, stopped(1, 101)), (&new, crashed(103, 610))]);
    assert_eq!(blames(&found), ["db [db]", "web [web]"]);
}

#[test]
fn a_task_that_ran_long_without_its_upstream_does_not_fail_for_want_of_it() {
    let of = |end| blames(&problems(&[(&database(), crashed(1, 300)), (&web(0, 400, "db"), crashed(402, end))]));
    assert_eq!(of(410), ["db [db,web]"]);
    assert_eq!(of(1000), ["db [db]", "null [web]"]);
}

#[test]
fn a_version_is_blamed_for_a_download_only_if_it_changed_the_download() {
    let version = |number, source: &str, memory: i64| {
        let task = json!({"Artifacts": [{"GetterSource": source}], "Resources": {"MemoryMB": memory}});
        job("web", number, 500 * number, task, json!({}))
    };
    let refused = "failed to download artifact \"https://files.example/a.zip\": bad response code: 404";
    let failed = vec![("Received", 502, ""), ("Failed Artifact Download", 503, refused), ("Not Restarting", 503, "")];
    let blamed_version = |new: Value| {
        let found = problems(&[(&version(0, "a.zip", 64), stopped(1, 501)), (&new, failed.clone())]);
        assert_eq!(found.len(), 1, "{found:#?}");
        (found[0]["cause"]["job_version"].as_u64(), found[0]["compared"].to_string().contains("probably fine"))
    };
    assert_eq!(blamed_version(version(1, "b.zip", 64)), (Some(1), false));
    assert_eq!(blamed_version(version(1, "a.zip", 128)), (None, true));
}

#[test]
fn tasks_that_begin_to_fail_together_in_logs_are_not_blamed() {
    let report = analyze_incident("provider-never-placed", &["logs", "--format=json"]).json();
    let is_open =
        |problem: &Value| problem["cause"].is_null() && problem["undecided"].to_string().contains("fail together");
    assert_eq!(Vec::from_iter(items(&report["problems"]).map(is_open)), [true, true], "{:#}", report["problems"]);
}

#[test]
fn exits_that_a_client_does_not_handle_are_one_problem_of_its_node_with_their_outages() {
    let report = crate::common::Capture::named("no-init-process@1.11.3").report("all");
    let [problem] = Vec::from_iter(items(&report["problems"]))[..] else { panic!("{:#}", report["problems"]) };
    assert_eq!([&problem["cause"]["node_name"], &problem["jobs"]], [&json!("client-2"), &json!(["orders", "search"])]);
    assert!(items(&problem["effects"]).all(|effect| effect["outages"][0].is_number()), "{problem:#}");
}
