//! Traces of bugs in clients and deploy tools. Those that change a capture or write a log are synthetic.

use serde_json::json;

use super::evidence::*;
use super::firing::Trace;

const PREVIOUS: &str = "7c1e90aa-52d4-0b6f-e813-a94f20c6d7b1";

fn stream(capture: &str) -> String {
    recorded(capture, "events.ndjson")
}

/// An allocation that waits for the one that it replaces, and gets this error when it asks about it.
fn asking_for_previous(error: &str) -> String {
    let ids = format!("alloc_id={ALLOC} previous_alloc={PREVIOUS}");
    [
        event("00:00", "Received", "Task received by client"),
        line(
            "00:00",
            "DEBUG",
            &format!("client.alloc_migrator: waiting for remote previous alloc to terminate: {ids}"),
        ),
        line("00:01", "ERROR", &format!("client.alloc_migrator: error querying previous alloc: {ids} error={error:?}")),
        quiet_until("20:00"),
    ]
    .concat()
}

fn failing_to_restore(error: &str) -> String {
    let error = format!("failed to setup alloc: pre-run hook {error}");
    [event("00:00", "Started", ""), event("05:00", "Received", ""), event("05:00", "Setup Failure", &error)].concat()
}

/// A job with a main task and a second one, whose events are logged as `web` and `aid`.
fn with_aid(log: &str, hook: &str) -> String {
    format!(
        "{log}job \"j\" {{\n group \"g\" {{\n task \"web\" {{}}\n task \"aid\" {{\n lifecycle {{\n {hook}\n }}\n }}\n }}\n}}\n"
    )
}

fn aid(time: &str, kind: &str, message: &str) -> String {
    event(time, kind, message).replace("task=web", "task=aid")
}

/// A task that is restarted for a new Vault token every three minutes, each time after this error, if there is one.
fn new_tokens(error: &str) -> String {
    let round = |minute: u32| {
        let time = &format!("{minute:02}:00");
        let hook = "client.alloc_runner.task_runner.task_hook.vault";
        let failure = format!("{hook}: failed to renew Vault token: alloc_id={ALLOC} task=web error={error:?}");
        let restart = [
            ("Restart Signaled", "Vault: new Vault token acquired"),
            ("Terminated", "Exit Code: 0"),
            ("Restarting", ""),
            ("Started", ""),
        ];
        let failure = if error.is_empty() { String::new() } else { line(time, "ERROR", &failure) };
        failure + &restart.map(|(kind, message)| event(time, kind, message)).concat()
    };
    event("00:00", "Received", "") + &event("00:01", "Started", "") + &[3, 6, 9, 12].map(round).concat()
}

pub const TRACES: &[Trace] = &[
    (19403, "1.0.2", || stream("restart-lifecycle@1.0.2")),
    (25289, "1.11.3", || stream("delay-on-restart@1.11.3")),
    (7251, "0.10.4", || {
        let capture = "delay-without-service@0.10.4";
        let list = recorded(capture, "api/allocations.json");
        let id = &list[list.find("\"ID\":\"").unwrap() + 6..][..8];
        recorded(capture, &format!("api/alloc-{id}.json"))
    }),
    (5305, "1.11.3", || stream("promote-in-place@1.11.3") + &recorded("promote-in-place@1.11.3", "logs/server.log")),
    (227, "0.8.4", || {
        ["ci/levant.log", "ci/deployment-status.txt", "jobs/cache.nomad"]
            .map(|path| recorded("levant-group-update@0.8.4-levant-0.2.9", path))
            .concat()
    }),
    (16281, "1.5.0", || {
        stream("gh16281-waived-delay-event@1.5.0") + &recorded("gh16281-waived-delay-event@1.5.0", "logs/server.log")
    }),
    (9869, "1.0.3", || {
        replaced(&stream("group-delay-restart@1.11.3"), "\"ShutdownDelay\":5000000000", "\"ShutdownDelay\":50000000000")
    }),
    (13055, "1.3.1", || {
        let of_both = |time, kind, message| event(time, kind, message) + &aid(time, kind, message);
        let ends = |task: fn(&str, &str, &str) -> String, time| {
            task(time, "Terminated", "Exit Code: 0") + &task(time, "Killed", "")
        };
        let log = of_both("00:00", "Received", "")
            + &of_both("00:01", "Started", "")
            + &of_both("01:00", "Killing", "Sent interrupt. Waiting 5s before force killing")
            + &ends(aid, "01:00")
            + &ends(event, "01:04");
        with_aid(&log, "hook = \"prestart\"\n sidecar = true")
    }),
    (15215, "1.4.2", || {
        replaced(&recorded("crash-loop@1.11.3", "logs/client-1.log"), "Task restarting in 1.", "Task restarting in 15.")
    }),
    (16266, "1.4.4", || {
        let refused = "Template failed: nomad.var.block(app@default.global): Unexpected response code: 403";
        let updated = Stream::of("delay-added-in-place@1.11.3").change("Allocation", |alloc, _| {
            for kill in task_events(alloc).flatten().filter(|event| event["Type"] == "Killing") {
                (kill["DisplayMessage"], kill["FailsTask"]) = (json!(refused), json!(true));
            }
        });
        updated.text()
    }),
    (28191, "2.0.4", || asking_for_previous("rpc error: Permission denied")),
    (12779, "1.2.6", || asking_for_previous("rpc error: alloc lookup failed: index error: UUID must be 36 characters")),
    (24981, "1.9.5", || {
        [
            event("00:00", "Received", "Task received by client"),
            event("00:01", "Driver", "Downloading image"),
            line(
                "00:09",
                "ERROR",
                "client.driver_mgr.docker: error reading image pull progress: error=\"unexpected EOF\"",
            ),
            quiet_until("20:00"),
        ]
        .concat()
    }),
    (24650, "1.9.3", || {
        failing_to_restore(
            "\"network\" failed: failed to configure networking for alloc: failed to configure network: eth0 already exists",
        )
    }),
    (15140, "1.4.2", || failing_to_restore("\"group_services\" failed: no servers")),
    (17104, "1.5.5", || {
        let unrestored = Stream::of("template-killed@1.11.3").change("Allocation", |alloc, _| {
            for events in task_events(alloc) {
                let Some(kill) = events.iter().position(|event| event["Type"] == "Killing") else { continue };
                let message = "failed to setup alloc: pre-run hook \"alloc_dir\" failed: device or resource busy";
                let failure = json!({"Type": "Setup Failure", "Time": events[kill]["Time"], "DisplayMessage": message});
                events.splice(kill.., [failure]);
            }
        });
        unrestored.text()
    }),
    (16638, "1.6.4", || {
        let warning = format!("client: found an alloc without any local state, skipping restore: alloc_id={ALLOC}");
        line("00:00", "WARN", &warning) + &line("30:00", "WARN", &warning)
    }),
    (19268, "1.6.3", || {
        let refused = "Vault: server failed to derive vault token: Can't request Vault token for terminal allocation";
        let log = event("00:00", "Received", "") + &aid("00:00", "Received", "") + &aid("05:00", "Killing", refused);
        with_aid(&log, "hook = \"poststop\"")
    }),
    (20500, "1.7.7", || {
        replaced(&stream("gh25453-executor-killed@1.11.3"), "\"Driver\":\"raw_exec\"", "\"Driver\":\"exec\"")
    }),
    (10907, "1.1.2", || {
        let restored = Stream::of("gh17175-restart-terminal@1.5.6").change("Allocation", |alloc, _| {
            let is_done = alloc["JobID"] == "tick" && alloc["ClientStatus"] == "complete";
            for events in task_events(alloc).filter(|_| is_done) {
                let end = events.last().unwrap()["Time"].as_i64().unwrap();
                events.extend(
                    [("Received", 1), ("Started", 2)]
                        .map(|(kind, at)| json!({"Type": kind, "Time": end + at * SECOND})),
                );
            }
        });
        restored.text()
    }),
    (16905, "1.5.3", || {
        let restarted = Stream::of("delay-added-in-place@1.11.3");
        restarted.without(|event| event["Topic"] == "Service" && event["Index"] == 34).silent_after(36).text()
    }),
    (15862, "1.4.9", || {
        let restarted = Stream::of("delay-added-in-place@1.11.3");
        restarted.without(|event| event["Topic"] == "Service" && event["Index"] == 21).silent_after(30).text()
    }),
    (20590, "1.6.3", || {
        let lost = Stream::of("node-lost@1.6.3");
        lost.without(|event| event["Topic"] == "Service" && event["Index"] == 24).silent_after(29).text()
    }),
    (28407, "2.0.5", || new_tokens("")),
    (26041, "1.10.2", || new_tokens("failed to renew the vault token: Code: 403. Errors: * permission denied")),
    (24991, "1.9.5", || {
        event("00:00", "Received", "") + &event("00:01", "Driver", "Downloading image") + &quiet_until("20:00")
    }),
    (27825, "1.11.3", || {
        let lost = "Exit Code: 0, Exit Message: \"executor: error waiting on process: rpc error: code = Unavailable desc = EOF\"";
        [
            event("00:00", "Received", ""),
            event("00:01", "Started", ""),
            line("10:00", "INFO", &format!("client: started client: node_id={PREVIOUS}")),
            event("10:09", "Terminated", lost),
            "job \"j\" {\n group \"g\" {\n task \"web\" {\n driver = \"exec\"\n }\n }\n}\n".into(),
        ]
        .concat()
    }),
];
