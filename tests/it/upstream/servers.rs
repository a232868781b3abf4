//! Traces of bugs in the scheduler and the servers' state. Those that change a capture or write a log are synthetic.

use serde_json::{Value, json};

use super::evidence::*;
use super::firing::Trace;

const OTHER_ID: &str = "0badc0de-0000-4000-8000-000000000000";

fn groups(deployment: &mut Value) -> impl Iterator<Item = &mut Value> {
    deployment["TaskGroups"].as_object_mut().unwrap().values_mut()
}

fn add_group_without_canaries(deployment: &mut Value) {
    deployment["TaskGroups"]["other"] = json!({"DesiredCanaries": 0, "DesiredTotal": 0});
}

/// Turns the service jobs of a stream into another type.
fn retyped(stream: Stream, kind: &str) -> String {
    replaced(&stream.text(), "\"Type\":\"service\"", &format!("\"Type\":\"{kind}\""))
}

/// A node's client log or the server's, with a refusal just after the node's heartbeat was missed.
fn node_lost_with(log: &str, refusal: &str) -> String {
    let capture = "node-lost@1.6.3";
    recorded(capture, "events.ndjson") + &recorded(capture, log) + &line("05:42", "ERROR", refusal)
}

pub const TRACES: &[Trace] = &[
    (25850, "1.9.7", || recorded("gh25850-constrained-system-rerun@1.9.7", "events.ndjson")),
    (27175, "1.11.0", || {
        let spared = Stream::of("outlives-alloc@1.11.3").with_twins("Allocation", |twin| {
            (twin["DesiredStatus"] == "run")
                .then(|| (twin["ID"], twin["Name"]) = (json!(OTHER_ID), json!("writer.h[0]")))?;
            twin["TaskGroup"] = json!("h");
            Some(())
        });
        let two_groups = spared.change("Job", |job, _| {
            let mut group = job["TaskGroups"][0].clone();
            group["Name"] = json!("h");
            job["TaskGroups"].as_array_mut().unwrap().push(group);
        });
        two_groups.text()
    }),
    (10042, "1.0.3", || {
        let late = Stream::of("promote-after-auto@1.11.3").change("Deployment", |deployment, index| {
            add_group_without_canaries(deployment);
            groups(deployment).for_each(|group| group["RequireProgressBy"] = json!("2026-12-25T00:00:00Z"));
            if index >= 28 {
                deployment["Status"] = json!("running");
            }
        });
        let mut stream = late.silent_after(28);
        let mut failure = stream.0.iter().rfind(|frame| frame["Index"] == 28).unwrap().clone();
        failure["Events"].as_array_mut().unwrap().retain(|event| event["Topic"] == "Deployment");
        (failure["Index"], failure["Events"][0]["Index"]) = (json!(29), json!(29));
        let deployment = &mut failure["Events"][0]["Payload"]["Deployment"];
        (deployment["Status"], deployment["ModifyIndex"]) = (json!("failed"), json!(29));
        deployment["StatusDescription"] = json!("Failed due to progress deadline");
        stream.0.retain(|frame| frame["Index"].is_number());
        stream.0.push(failure);
        stream.text()
    }),
    (26710, "1.10.4", || {
        let dispatches = Stream::of("gh27353-dispatch-race@1.11.2").silent_after(27);
        let mut events = dispatches.0.iter().filter_map(|frame| frame["Events"].as_array()).flatten();
        let first = events.find(|event| event["Topic"] == "Job" && event["Index"] == 11).unwrap()["Key"].clone();
        let is_scheduling = |event: &Value| {
            ["Evaluation", "Allocation"].iter().any(|topic| event["Payload"][topic]["JobID"] == first)
                || event["Key"] == first && event["Index"] != 11
        };
        dispatches.without(is_scheduling).text()
    }),
    (13205, "1.3.1", || {
        let evicted =
            Stream::of("not-replaced@1.11.3").without(|event| event["Topic"] == "Job" && event["Index"] == 35);
        let evicted = evicted.change("Allocation", |alloc, index| {
            if index == 35 {
                (alloc["DesiredStatus"], alloc["ClientStatus"]) = (json!("evict"), json!("complete"));
            }
        });
        retyped(evicted, "batch")
    }),
    (11054, "1.1.3", || Stream::of("gh27499-system-after-drain@1.11.2").with_namesake("shipper").text()),
    (14001, "1.3.2", || {
        let replaced = Stream::of("auto-promote-missed@1.11.3").change("Deployment", |deployment, _| {
            for group in groups(deployment).filter(|group| group["PlacedCanaries"].is_array()) {
                group["PlacedCanaries"].as_array_mut().unwrap().push(json!(OTHER_ID));
                group["UnhealthyAllocs"] = json!(1);
            }
        });
        replaced.text()
    }),
    (11878, "1.2.6", || {
        Stream::of("auto-promote-missed@1.11.3")
            .change("Deployment", |deployment, _| add_group_without_canaries(deployment))
            .text()
    }),
    (27497, "1.11.2", || {
        let rolled_out = Stream::of("gh27499-system-after-drain@1.11.2").silent_after(15);
        replaced(&rolled_out.text(), "\"HealthyAllocs\":1", "\"HealthyAllocs\":0")
    }),
    (19609, "1.7.2", || {
        // The job is stored anew as version 0, and the deployment of the purged one is all that there is.
        let is_second_deployment = |event: &Value| event["Topic"] == "Deployment" && event["Index"].as_u64() > Some(18);
        let stream = Stream::of("gh27804-paused-deadline@1.11.3").silent_after(23).without(is_second_deployment);
        let stream = stream.change("Job", |job, index| {
            if index >= 18 {
                (job["Version"], job["CreateIndex"]) = (json!(0), json!(18));
            }
        });
        let unwatched = stream.change("Allocation", |alloc, _| {
            if alloc["CreateIndex"] == 19 {
                (alloc["DeploymentID"], alloc["DeploymentStatus"]) = (json!(""), Value::Null);
            }
        });
        unwatched.text()
    }),
    (27284, "1.11.1", || {
        // A second plan replaces another allocation while the first replacement has no verdict.
        let mut stream = Stream::of("gh27804-paused-deadline@1.11.3").silent_after(20);
        let frame = |index| stream.0.iter().find(|frame| frame["Index"] == index).unwrap();
        let allocs = |index| {
            let events = frame(index)["Events"].as_array().unwrap().iter();
            events.filter(|event| event["Topic"] == "Allocation").map(|event| &event["Payload"]["Allocation"])
        };
        let new = allocs(19).find(|alloc| alloc["DesiredStatus"] == "run").unwrap();
        let old = allocs(19).find(|alloc| alloc["DesiredStatus"] == "stop").unwrap();
        let other = allocs(13).find(|alloc| alloc["ID"] != old["ID"]).unwrap();
        let mut plan = replaced(&frame(19).to_string(), "Index\":19", "Index\":21");
        for (from, to) in [(&new["ID"], &json!(OTHER_ID)), (&old["ID"], &other["ID"]), (&old["Name"], &other["Name"])] {
            plan = plan.replace(from.as_str().unwrap(), to.as_str().unwrap());
        }
        stream.0.retain(|frame| frame["Index"].is_number());
        stream.0.push(serde_json::from_str(&plan).unwrap());
        retyped(stream.without(|event| event["Topic"] == "Deployment" && event["Index"] == 21), "system")
    }),
    (24241, "1.9.0", || {
        node_lost_with("logs/server.log", "nomad.heartbeat: update node status failed: error=\"Permission denied\"")
    }),
    (27115, "1.11.0", || {
        let refusal =
            "client.rpc: error performing RPC to server: error=\"rpc error: Permission denied\" rpc=Node.UpdateDrain";
        node_lost_with("logs/client-1.log", refusal)
    }),
    (10411, "1.0.5", || {
        let told_to_move = Stream::of("drain-no-room@1.11.3").with_namesake("db").change("Allocation", |alloc, _| {
            alloc["DesiredTransition"]["Migrate"] = json!(true);
        });
        told_to_move.text()
    }),
    (16609, "1.5.0", || {
        let both = Stream::of("reconnect-one-survives@1.5.0").change("Allocation", |alloc, _| {
            if alloc["DesiredStatus"] == "stop" {
                (alloc["DesiredStatus"], alloc["ClientStatus"]) = (json!("run"), json!("running"));
                alloc["DesiredDescription"] = json!("");
            }
        });
        both.text()
    }),
    (27367, "1.11.1", || {
        let follow_up = |index: i64| {
            json!({
                "ID": format!("{index:08}-0000-4000-8000-000000000000"), "Namespace": "default", "JobID": "gone",
                "Type": "service", "TriggeredBy": "failed-follow-up", "Status": "failed", "Priority": 50,
                "StatusDescription": "evaluation reached delivery limit (3)", "CreateIndex": index, "ModifyIndex": index,
                "CreateTime": (1_798_200_000 + index) * SECOND, "ModifyTime": (1_798_200_000 + index) * SECOND,
            })
        };
        format!("{}\n{}\n", recorded("node-lost@1.6.3", "api/jobs.json"), json!([100, 200, 300].map(follow_up)))
    }),
    (27852, "2.0.0", || {
        let waiting = Stream::of("not-replaced@1.11.3").change("Job", |job, index| {
            if job["ID"] == "later" && index >= 28 {
                job["Status"] = json!("dead");
            }
        });
        let dead_after_eval = waiting.change("Evaluation", |eval, index| {
            if index == 29 {
                eval["CreateIndex"] = json!(28);
            }
        });
        dead_after_eval.text()
    }),
    (27470, "1.11.1", || {
        let sticky = super::causes::unplaced("missing compatible host volumes").change("Job", |job, _| {
            job["TaskGroups"][0]["Volumes"] =
                json!({"data": {"Name": "data", "Type": "host", "Source": "data", "Sticky": true}});
        });
        sticky.text()
    }),
];
