#!/usr/bin/env python3
"""Tests the shipped extract job and `gather` against a real cluster of three clients."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

import harness
import jobs
from cluster import NOMAD, SCRATCH, Cluster, wait_for
from product import analyze, rules_of, run

JOB = "nforensics-extract"
# Read before the harness hides any folder.
JOB_FILE = (harness.PROJECT / "docs" / "fleet" / "extract.nomad.hcl").read_text()
POLICY = 'node { policy = "read" }\nnamespace "default" { capabilities = ["read-job", "read-fs"] }'
LOGS = SCRATCH / "logs"


def gather(cluster: Cluster, env: dict[str, str], folder: str, *variables: str, expect: int) -> str:
    """Follows the steps of docs/fleet.md, and gives what `gather` said."""
    options = [f"-var={variable}" for variable in (f"binary={harness.NFORENSICS}", *variables)]
    cluster.cli("job", "run", "-detach", *options, "-", stdin=JOB_FILE)
    said = run("gather", "-o", folder, "--timeout=100s", expect=expect, env=env).stderr
    # A client may delete a finished allocation, so those that delivered must still have been running.
    delivered = [path for path in Path(folder).iterdir() if path.name != "undelivered.facts"]
    assert len(cluster.allocations(JOB, ClientStatus="running")) == len(delivered), said
    cluster.cli("job", "stop", "-purge", "-detach", JOB)
    return said


def results(*paths: str | Path) -> Any:
    """Findings and timelines, with the hosts taken out of their citations."""
    timeline = json.loads(run("timeline", "--format=json", *paths, expect=0).stdout)
    report = analyze(*paths, expect=1)
    found = json.dumps([report["findings"], report["coverage"], timeline["allocations"]])
    return json.loads(re.sub(r"client-\d-[0-9a-f]{8}:", "", found))


def three_clients() -> None:
    spec = SCRATCH / "edge.nomad"
    spec.write_text(
        jobs.service("edge", count=3).replace("count = 3", "count = 3\n constraint { distinct_hosts = true }")
    )
    with Cluster(clients=3, secure=True, level="DEBUG") as cluster:
        cluster.submit(spec.read_text())
        assert cluster.await_deployment("edge", 0) == "successful"
        cluster.cli("alloc", "restart", cluster.allocations("edge")[0]["ID"])
        live_logs = [cluster.folder / "logs" / f"{client}.log" for client in cluster.clients]
        wait_for("the restart", lambda: sum(log.read_text().count("type=Started") for log in live_logs) == 4)
        # The job adds to the logs that it reads, so both sides get a copy that stands still.
        LOGS.mkdir()
        for log in live_logs:
            shutil.copy(log, LOGS)
        reader = cluster.env | {"NOMAD_TOKEN": cluster.token("gatherer", POLICY)}

        said = gather(cluster, reader, "whole", f"logs={LOGS}/${{node.unique.name}}.log", expect=0)
        assert "3 of 3 clients delivered" in said, said
        assert results("whole", spec) == results(LOGS, spec)
        report = analyze("whole", spec, expect=1)
        assert rules_of(report) == ["shutdown-delay-skipped"]
        assert re.fullmatch(rf"(client-\d)-[0-9a-f]{{8}}:{LOGS}/\1\.log", report["findings"][0]["evidence"][0]["path"])

        # This time from the journal. One client has none, and one takes no work.
        journalctl = NOMAD.with_name("journalctl")
        journalctl.write_text(f"#!/bin/sh\nexec cat {LOGS}/$NODE_NAME.log\n")
        journalctl.chmod(0o755)
        (LOGS / "client-2.log").unlink()
        node_ids = {node["Name"]: node["ID"] for node in cluster.api("nodes")}
        cluster.cli("node", "eligibility", "-disable", node_ids["client-3"])
        said = gather(cluster, reader, "partial", expect=3)
        assert "1 of 3 clients delivered" in said, said

    report = analyze("partial", expect=3)
    assert [found["path"] for found in report["inputs"]] == [f"client-1-{node_ids['client-1'][:8]}:-"]
    failed, ineligible = sorted(
        f"{client}: {note['message']}" for note in report["notes"] if note["incomplete"] for client in note["inputs"]
    )
    assert re.match(r"client-2-\w+: did not deliver.*No such file", failed), failed
    assert re.match(r"client-3-\w+: did not deliver.*ineligible", ineligible), ineligible


if __name__ == "__main__":
    harness.main([three_clients])
