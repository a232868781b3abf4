#!/usr/bin/env python3
"""Tests `collect` and the gate against real Nomad clusters."""

import json
import re
import signal
from collections import Counter
from pathlib import Path

import harness
import jobs
from cluster import SCRATCH, SERVER, Cluster, wait_for
from product import Recording, analyze, collecting, rules_of, run

SKIPPED_DELAY = ["shutdown-delay-skipped"]
POLICY = {
    "jobs": 'namespace "*" { capabilities = ["list-jobs", "read-job", "read-logs"] }',
    "nodes": 'node { policy = "read" }',
    "agents": 'agent { policy = "read" }',
}


def deploy(cluster: Cluster, job: str, release: int = 0, namespace: str = "default") -> None:
    cluster.submit(jobs.service(job, release, namespace))
    assert cluster.await_deployment(job, release, namespace) == "successful"


def restart_task(cluster: Cluster, job: str, namespace: str = "default") -> None:
    """Nomad restarts a task without waiting for its `shutdown_delay`."""
    alloc = cluster.allocations(job, namespace, DesiredStatus="run")[-1]["ID"]
    cluster.cli("alloc", "restart", f"-namespace={namespace}", alloc)

    def is_back() -> bool:
        task = cluster.api(f"allocation/{alloc}?namespace={namespace}")["TaskStates"]["web"]
        return bool(task["Restarts"] > 0 and task["State"] == "running")

    wait_for("the restart", is_back)


def assert_complete(recording: Recording) -> None:
    assert recording.entries("gap", "denial") == [] and recording.entries("end"), recording.said


def rollouts_and_baseline() -> None:
    baseline = SCRATCH / "baseline.json"
    with Cluster("first") as cluster:
        with collecting("sound", cluster.env) as sound:
            deploy(cluster, "edge")
            deploy(cluster, "edge", release=1)
        assert_complete(sound)
        assert rules_of(analyze(sound.folder, "--require=all", expect=0)) == []

        with collecting("restarted", cluster.env) as restarted:
            restart_task(cluster, "edge")
        report = analyze(restarted.folder, "--require=all", expect=1)
        assert rules_of(report) == SKIPPED_DELAY
        baseline.write_text(json.dumps(report))

        with collecting("afterwards", cluster.env) as afterwards:
            pass
        assert rules_of(analyze(afterwards.folder, "--require=all", expect=0)) == SKIPPED_DELAY

        run("collect", "-o", "snapshot", expect=0, env=cluster.env)
        assert rules_of(analyze("snapshot", expect=1)) == SKIPPED_DELAY

        with collecting("killed", cluster.env, expect=-signal.SIGKILL) as killed:
            killed.process.kill()
        analyze(killed.folder, expect=3)

    with Cluster("second") as cluster, collecting("rerun", cluster.env) as rerun:
        deploy(cluster, "edge")
        restart_task(cluster, "edge")
    assert rules_of(analyze(rerun.folder, expect=1)) == SKIPPED_DELAY
    analyze(rerun.folder, "--require=all", f"--baseline={baseline}", expect=0)


def acls_and_mutual_tls() -> None:
    with Cluster(secure=True) as cluster:
        reader = cluster.env | {"NOMAD_TOKEN": cluster.token("reader", "\n".join(POLICY.values()))}
        with collecting("allowed", reader, "--task-logs", "--log-level=trace") as allowed:
            cluster.cli("namespace", "apply", "late")
            cluster.submit(jobs.failing_batch("report", "no such table"))
            deploy(cluster, "edge", namespace="late")
            failed = wait_for("the failure", lambda: cluster.allocations("report", ClientStatus="failed"))[0]
        assert_complete(allowed)
        assert {agent["name"] for agent in allowed.entries("agent")} == {"server.global", "client-1"}
        streamed = {
            (event["Topic"], event["Namespace"]) for f in allowed.lines("events.ndjson") for event in f["Events"]
        }
        assert streamed >= {(topic, "late") for topic in ("Job", "Allocation", "Deployment", "Evaluation", "Service")}
        assert (allowed.folder / f"alloc/{failed['ID']}/alloc/logs/work.stderr.0").read_text() == "no such table\n"
        assert allowed.files_with(jobs.SECRET) == allowed.files_with(reader["NOMAD_TOKEN"]) == []
        assert rules_of(analyze(allowed.folder, "--job=edge", "--require=all", expect=0)) == []

        for lacking, capability in (("agents", "agent:read"), ("nodes", "node:read"), ("jobs", "read-job")):
            narrower = POLICY | {lacking: 'namespace "late" { policy = "read" }' if lacking == "jobs" else ""}
            env = cluster.env | {"NOMAD_TOKEN": cluster.token(f"no-{lacking}", "\n".join(narrower.values()))}
            with collecting(f"no-{lacking}", env) as partial:
                pass
            [denial] = [entry for entry in partial.entries("denial") if entry["capability"] == capability]
            assert f"lacks {capability}" in partial.said and denial["policy"] in partial.said
            assert partial.entries("gap") == [], partial.said
            assert partial.files_with('"Topic":"Allocation"') and partial.files_with('"Versions":')
            assert capability in run("analyze", partial.folder, "--fail-on=never", expect=3).stderr

        tls_settings(reader)
        anonymous = cluster.env | {"NOMAD_TOKEN": ""}
        refused = run("collect", "-o", "anonymous", "--", "echo", "ran", expect=2, env=anonymous)
        assert "nothing could be recorded" in refused.stderr and refused.stdout == ""


def tls_settings(env: dict[str, str]) -> None:
    authorities = SCRATCH / "authorities"
    authorities.mkdir()
    (authorities / "ca.pem").write_text(Path(env["NOMAD_CACERT"]).read_text())
    cases = [
        ({"NOMAD_TLS_SERVER_NAME": "server.global.nomad", "NOMAD_REGION": "global"}, 0, "is complete"),
        ({"NOMAD_CACERT": "", "NOMAD_CAPATH": str(authorities)}, 0, "is complete"),
        ({"NOMAD_CACERT": "", "NOMAD_SKIP_VERIFY": "true"}, 0, "is complete"),
        ({"NOMAD_CACERT": "", "NOMAD_SKIP_VERIFY": "yes"}, 2, "NOMAD_CACERT"),
        ({"NOMAD_TLS_SERVER_NAME": "other.example"}, 2, "NOMAD_TLS_SERVER_NAME"),
        ({"NOMAD_CACERT": ""}, 2, "NOMAD_CACERT"),
        ({"NOMAD_CLIENT_CERT": "", "NOMAD_CLIENT_KEY": ""}, 2, "NOMAD_CLIENT_CERT"),
    ]
    for number, (changes, code, words) in enumerate(cases):
        said = run("collect", "-o", f"tls-{number}", expect=code, env=env | changes).stderr
        assert words in said, said


def server_restart() -> None:
    with Cluster() as cluster:
        client_log = cluster.folder / "logs" / "client-1.log"
        with collecting("evidence", cluster.env) as recording:
            cluster.submit(jobs.failing_batch("report", "no such table", when="[ -e ../alloc/go ]"))
            alloc = wait_for("the start", lambda: cluster.allocations("report", ClientStatus="running"))[0]["ID"]
            cluster.stop_agent(SERVER, signal.SIGKILL)
            (cluster.folder / "client-1" / "alloc" / alloc / "alloc" / "go").touch()
            wait_for("the task to fail unseen", lambda: 'type="Not Restarting"' in client_log.read_text())
            cluster.start_agent(SERVER)
            wait_for("the client to report it", lambda: cluster.allocations("report", ClientStatus="failed"))
        happened = Counter(re.findall(r'Task event: .* type="?([\w ]+?)"? msg=', client_log.read_text()))

    gaps = {gap["source"] for gap in recording.entries("gap")}
    assert "logs" in gaps, recording.said
    assert "broke off" in run("analyze", recording.folder, "--fail-on=never", expect=3).stderr
    timeline = json.loads(run("timeline", recording.folder / "events.ndjson", "--format=json", expect=0).stdout)
    recorded = Counter(event["type"] for event in timeline["allocations"][0]["tasks"][0]["events"])
    assert happened["Terminated"] == 1 and (recorded == happened or "events" in gaps), (recorded, happened)


if __name__ == "__main__":
    harness.main([rollouts_and_baseline, acls_and_mutual_tls, server_restart])
