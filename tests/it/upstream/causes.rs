//! Synthetic traces of bugs that show as a cause of the catalogue.

use super::evidence::*;
use super::firing::Trace;

const RENEWAL: &str = "client.vault: error during renewal of lease or token failed due to a non-fatal error; retrying";

/// An error that an agent logs each minute, for ten minutes.
fn lasting(text: &str) -> String {
    (0..=10).map(|minute| line(&format!("{minute:02}:00"), "ERROR", text)).collect()
}

fn failing(kind: &str, message: &str) -> String {
    event("00:00", "Received", "Task received by client") + &event("00:01", kind, message)
}

/// A real blocked evaluation, with another reason.
pub fn unplaced(constraint: &str) -> Stream {
    Stream::of("drain-no-room@1.11.3").change("Evaluation", |eval, _| {
        let failures = eval.get_mut("FailedTGAllocs").and_then(|failures| failures.as_object_mut());
        for failure in failures.into_iter().flat_map(|failures| failures.values_mut()) {
            (failure["NodesEvaluated"], failure["NodesFiltered"]) = (1.into(), 1.into());
            failure["ConstraintFiltered"] = serde_json::json!({constraint: 1});
        }
    })
}

pub const TRACES: &[Trace] = &[
    (25040, "1.9.5", || lasting(&format!("{RENEWAL}: error=<nil>"))),
    (24409, "1.9.3", || {
        lasting(&format!("{RENEWAL}: error=\"failed to renew the vault token: Code: 400. Errors: * lease expired\""))
    }),
    (19439, "1.7.1", || {
        let refused =
            "Get \"https://127.0.0.1:8200/v1/secret/db\": dial tcp 127.0.0.1:8200: connect: connection refused";
        failing("Killing", &format!("Template failed: vault.read(secret/db): {refused}"))
    }),
    (25102, "1.9.6", || unplaced("${attr.consul.version} semver >= 1.8.0").text()),
    (25102, "1.9.6", || unplaced("${attr.vault.version} semver >= 0.6.1").text()),
    (28275, "2.0.4", || unplaced("missing CSI Volume shop-data").text()),
    (27453, "1.11.1", || {
        let hook = "client.alloc_runner.task_runner.task_hook.script_checks";
        lasting(&format!("{hook}: updating check failed: error=\"Unexpected response code: 404 (Unknown check ID)\""))
    }),
    (27574, "1.11.2", || {
        let url = format!("/v1/agent/service/_nomad-task-{ALLOC}-group-api-api-80-sidecar-proxy");
        let consul = lasting(&format!("agent.http: Request error: method=GET url={url} error=\"ACL not found\""));
        let in_journal = |line: &str| format!("Dec 25 {} client-1 consul[7]: {line}\n", &line[11..19]);
        consul.lines().map(in_journal).collect::<String>()
            + &in_journal(&quiet_until("11:00")).replace("consul[7]", "nomad[8]")
    }),
    (23381, "1.8.1", || {
        failing(
            "Task hook failed",
            "envoy_bootstrap: error creating bootstrap configuration for Connect proxy sidecar: exit status 1",
        )
    }),
    (19787, "1.7.4", || {
        let run = |minute| {
            let events = [("Started", ""), ("Terminated", "Exit Code: 1"), ("Restarting", "Task restarting in 15s")];
            events
                .iter()
                .zip(0..)
                .map(|((kind, text), at)| event(&format!("0{minute}:0{at}"), kind, text))
                .collect::<String>()
        };
        let said =
            "error initializing config ' /secrets/envoy_bootstrap.json': Invalid path: /secrets/envoy_bootstrap.json";
        format!("{}{NEXT_FILE}alloc/{ALLOC}/alloc/logs/web.stderr.0\n{said}\n", [0, 1, 2, 3].map(run).concat())
    }),
    (24237, "1.9.0", || {
        failing(
            "Driver Failure",
            "Error response from daemon: client version 1.46 is too new. Maximum supported API version is 1.41",
        )
    }),
    (24215, "1.9.0", || {
        failing("Driver Failure", "Failed to pull `registry.example/shop:1`: no basic auth credentials")
    }),
    (27885, "2.0.0", || {
        lasting("client.alloc_runner: prerun failed: error=\"open /var/lib/nomad/alloc: too many open files\"")
    }),
    (23466, "1.8.1", || {
        failing(
            "Driver Failure",
            "rpc error: code = Unknown desc = unable to configure cgroups: no such file or directory",
        )
    }),
    (27552, "1.11.2", || {
        failing(
            "Failed Artifact Download",
            "failed to download artifact \"https://files.example/a\": readdirent artifact: not a directory",
        )
    }),
    (26910, "1.10.5", || {
        failing(
            "Setup Failure",
            "failed to setup alloc: pre-run hook \"network\" failed: failed to configure network: no interface with an address",
        )
    }),
    (25307, "1.9.6", || {
        let kill = failing("Killing", "CSI plugin did not become healthy before configured 30s health timeout");
        kill.replace("timeout\" failed=false", "timeout\" failed=true")
    }),
    (25428, "1.9.7", || {
        lasting(
            "nomad.volumes_watcher: error releasing volume claims: error=\"missing external node ID: Unknown node\"",
        )
    }),
    (28110, "2.0.4", || lasting("client: error querying updated allocations: error=\"rpc error: Permission denied\"")),
    (27773, "1.11.3", || lasting("client: error heartbeating. retrying: error=\"rpc error: Permission denied\"")),
    (27667, "1.11.3", || {
        let error =
            "failed to parse TLS certificate file: failed to parse certificate: x509: malformed tbs certificate";
        line(
            "00:00",
            "ERROR",
            &format!("agent: error starting agent: error=\"failed to set up TLS expiration metrics: {error}\""),
        )
    }),
    (25636, "1.10.0", || {
        format!("Dec 25 12:00:00 client-1 nomad[8]: {}", quiet_until("00:00"))
            + "Dec 25 12:01:30 client-1 systemd[1]: nomad.service: Reload operation timed out. Killing reload process.\n"
    }),
    (24561, "1.9.3", || {
        lasting("agent.joiner: discovering join addresses failed: error=\"lookup nomad.example: no such host\"")
    }),
];
