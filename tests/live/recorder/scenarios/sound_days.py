"""Many jobs and much change, with nothing wrong."""

import time

from recorder.estate import SERVICE, Estate
from recorder.estate_jobs import SPREAD, app, export, reads_service, reads_variable
from recorder.jobspec import group, job, task
from recorder.lab import Labels
from recorder.truth import labels, why


def busy_day(c: Estate) -> Labels:
    """A rolling update, a promoted canary, scaling up and down, dispatches, a drain, a restart, a changed variable and a
    stop. Nothing is wrong."""
    c.open("dc1", "dc1", "dc1")
    c.set_variable("shared/limits", "20")

    def catalog(release: int) -> str:
        return app(c, "catalog", SPREAD, count=3, release=release)

    def portal(release: int) -> str:
        return app(
            c, "portal", SPREAD, release=release, inside=[reads_service("catalog", "noop")], rollout={"canary": 1}
        )

    c.run_job(export(c))
    c.run_job(job("metrics", group(c, "main", task(c, "metrics", command=str(SERVICE))), type="system"))
    gateway = app(c, "gateway", SPREAD, count=3, args="pool=78", inside=[reads_variable("shared/limits", "8s")])
    c.roll_out(catalog(1), portal(1), gateway, app(c, "worker"), app(c, "legacy", count=1))
    reasons = why(c.running("catalog")[:1] + c.running("portal")[:1], "job-update", "args")

    c.run_job(catalog(2))
    c.run_job(portal(2))
    c.scale("worker", 4, "queue is long")
    c.operate("job", "dispatch", "-detach", "export")
    c.wait(lambda: c.deployment("portal", 1)["TaskGroups"]["main"]["HealthyAllocs"])
    time.sleep(3)
    c.operate("deployment", "promote", "-detach", c.deployment("portal", 1)["ID"])
    assert all(c.settled(name, 1)["Status"] == "successful" for name in ("catalog", "portal", "worker"))
    c.scale("worker", 2, "queue is empty")
    reasons += why(c.wait(lambda: c.allocs("worker", DesiredStatus="stop")), "job-scale", "queue is empty")
    c.settled("worker", 2)
    reasons += why(c.running("legacy"), "job-stop") + why("legacy", "job-stop")
    c.stop("legacy")

    moved = c.running("catalog", NodeName="client-3") + c.running("gateway", NodeName="client-3")
    reasons += why(moved, "node-drain", "monthly patching")
    c.drain("client-3", "monthly patching")
    c.operate("job", "dispatch", "-detach", "export")
    time.sleep(6)
    c.operate("node", "eligibility", "-enable", c.nodes["client-3"])
    reasons += why(restarted := c.running("portal")[:1], "alloc-restart")
    c.operate("alloc", "restart", restarted[0]["ID"])
    c.set_variable("shared/limits", "40")
    reasons += why(c.running("gateway"), "template-change", "shared/limits")
    time.sleep(12)
    c.operate("job", "dispatch", "-detach", "export")
    time.sleep(10)
    assert all(len(c.witnessed(alloc["ID"], "gateway", "ready")) == 2 for alloc in c.running("gateway"))
    exports = [alloc for alloc in c.get("allocations") if alloc["JobID"].startswith("export/")]
    return labels(c, [], reasons + why(exports, "completed") + why("catalog", "running"))


def rehearse(c: Estate, slowness: int) -> Labels:
    c.open("dc1", "dc1")

    def services(release: int) -> list[str]:
        return [
            app(
                c,
                "ledger",
                SPREAD,
                release=release,
                args=f"warm={3 * slowness} linger={1.5 * slowness}",
                inside=['kill_timeout = "20s"'],
            ),
            app(c, "portal", SPREAD, release=release, args="warm=2 linger=1"),
        ]

    c.run_job(export(c))
    c.roll_out(*services(1), app(c, "handbook", SPREAD))
    c.operate("job", "dispatch", "-detach", "export")
    c.roll_out(*services(2))
    assert c.running("ledger", NodeName="client-2")
    c.drain("client-2", "rehearsal")
    c.wait(lambda: all((alloc.get("DeploymentStatus") or {}).get("Healthy") for alloc in c.allocs("ledger")))
    for name in ("ledger", "portal", "handbook"):
        c.stop(name)
    c.wait(lambda: all(alloc["ClientStatus"] == "complete" for alloc in c.get("allocations")))
    return labels(c, [], [])


def rehearsal_first(c: Estate) -> Labels:
    """Three services are deployed, two are updated, a node is drained, and all are stopped. Nothing is wrong."""
    return rehearse(c, 1)


def rehearsal_again(c: Estate) -> Labels:
    """The workload of rehearsal-first, unchanged."""
    return rehearse(c, 1) | {"baseline": f"rehearsal-first@{c.release}", "slower": [], "may_slower": []}


def rehearsal_slow(c: Estate) -> Labels:
    """The workload of rehearsal-first, but ledger takes four times as long to begin serving, and to exit."""
    # A replacement waits for the old allocation's exit, and a drain may be timed for the job or for the node.
    may = [{"job": "ledger", "measure": measure} for measure in ("time-to-start", "deployment", "drain")]
    return rehearse(c, 4) | {
        "baseline": f"rehearsal-first@{c.release}",
        "slower": [{"job": "ledger", "measure": measure} for measure in ("time-to-healthy", "time-to-stop")],
        "may_slower": [*may, {"job": None, "measure": "drain"}],
    }
