"""Deployments, health and promotion."""

import json
import time
from collections.abc import Callable
from typing import Any

from recorder.jobspec import block, group, job, lifecycle, no_reschedule, service, task, update
from recorder.lab import LAB, Lab, Labels
from recorder.steps import STATE, healthy, must, stop


def check_restart_rollout(c: Lab) -> Labels:
    """A group of two tasks with services is updated to a version whose check never passes; check_restart
    restarts it with a delay above min_healthy_time."""

    def spec(args: str) -> str:
        check_restart = block("check_restart", limit=2, grace="5s")
        return job(
            "billing",
            group(
                c,
                "app",
                update(healthy_deadline="25s", progress_deadline="40s"),
                no_reschedule(),
                block("restart", attempts=10, interval="10m", delay="9s", mode="delay"),
                task(c, "server", args, service(c, "billing", check_restart)),
                task(c, "shipper", "", block("service", name="shipper", provider="nomad" if c.native_checks else None)),
                count=2,
            ),
        )

    healthy(c, "billing", spec("listen=1"))
    c.mark("update to a version that does not listen")
    c.submit("billing", spec("listen=0"))
    deployment = c.settled("billing", 1)
    passed = [a["ID"] for a in c.allocs("billing", JobVersion=1) if (a["DeploymentStatus"] or {}).get("Healthy")]
    found = [must("healthy-during-restart", STATE, alloc_id=alloc, task="server") for alloc in passed]
    if deployment["Status"] == "successful":
        found.append(must("deployment-false-success", STATE, deployment_id=deployment["ID"]))
    else:
        found.append(must("deployment-failed", STATE + ["cli"], deployment_id=deployment["ID"]))
    return {
        "must": found,
        "may": ["check-restart-loop"] + ["crash-loop"] * (c.version < (1, 5) and c.level == "INFO"),
        "still_restarting": True,
        "measured": {"deployment": deployment["Status"], "marked_healthy_with_dead_check": len(passed)},
    }


def hook_health(c: Lab, hook: str, args: str, rule: str) -> Labels:
    c.start()
    c.submit(
        "runner",
        job(
            "runner",
            group(
                c,
                "ci",
                update(min_healthy_time="6s", healthy_deadline="20s", progress_deadline="30s"),
                no_reschedule(),
                task(c, "register", "life=1", lifecycle("prestart")),
                task(c, "agent", "listen=1", service(c, "runner")),
                task(c, "hook", args, lifecycle(hook)),
            ),
        ),
    )
    deployment = c.settled("runner", 0)
    alloc = c.allocs("runner")[0]["ID"]
    assert len(c.witnessed(alloc, "agent", "start")) == 1 and not c.witnessed(alloc, "agent", "exit")
    if deployment["Status"] == "successful":
        return {"measured": {"deployment": "successful"}}
    return {
        "must": [must(rule, STATE + ["cli"] * (hook == "poststart"), alloc_id=alloc, task="hook")],
        "may": ["deployment-failed"],
        "measured": {"deployment": "failed"},
    }


def poststop_health(c: Lab) -> Labels:
    """A sound service in a group with a poststop task."""
    return hook_health(c, "poststop", "life=1", "poststop-blocks-health")


def poststart_health(c: Lab) -> Labels:
    """A sound service in a group with a poststart task that exits 0 after a second."""
    return hook_health(c, "poststart", "life=1", "poststart-fails-health")


def canary_job(c: Lab, count: int = 1, args: str = "listen=1", **policy: object) -> str:
    return job(
        "core-api",
        group(c, "api", update(canary=1, **policy), task(c, "api", args, service(c, "core-api")), count=count),
    )


def poll_and_promote(c: Lab, version: int, ready: Callable[[Any], bool]) -> Labels:
    """A deploy script: prints each poll of the deployment, promotes when `ready`, prints the reply."""

    def poll() -> Any:
        time.sleep(1)
        state = c.deployment("core-api", version)
        c.save("ci/deploy.log", f"polled:\n{json.dumps(state)}\n", "a")
        return ready(state) and state

    state = c.wait(poll)
    request = {"DeploymentID": state["ID"], "All": True}
    c.mark("promote " + state["ID"])
    reply = c.raw(f"deployment/promote/{state['ID']}", request)
    c.save("ci/deploy.log", f"promoting {state['ID']}\n{json.dumps(request)}\nreply: {reply}\n", "a")
    found = (
        [must("promote-terminal-deployment", ["ci", "logs"], deployment_id=state["ID"])] if "terminal" in reply else []
    )
    return {"must": found, "measured": {"reply": reply[:80]}}


def promote_in_place(c: Lab) -> Labels:
    """Only `count` changes, so no canary is placed; the script promotes once all are healthy."""
    healthy(c, "core-api", canary_job(c))
    c.submit("core-api", canary_job(c, count=2))
    return poll_and_promote(c, 1, lambda d: d["Status"] == "successful")


def promote_after_auto(c: Lab) -> Labels:
    """auto_promote finishes the deployment before the script promotes."""
    healthy(c, "core-api", canary_job(c, auto_promote=True))
    c.submit("core-api", canary_job(c, args="listen=1 release=2", auto_promote=True))
    return poll_and_promote(c, 1, lambda d: d["Status"] == "successful")


def promote_canary(c: Lab) -> Labels:
    """A healthy canary is promoted in time. Nothing is wrong."""
    healthy(c, "core-api", canary_job(c, count=2))
    c.submit("core-api", canary_job(c, count=2, args="listen=1 release=2"))
    labels = poll_and_promote(c, 1, lambda d: d["TaskGroups"]["api"]["HealthyAllocs"] >= 1)
    assert c.settled("core-api", 1)["Status"] == "successful"
    return labels


def levant(c: Lab, in_job: str = "", in_group: str = "") -> Labels:
    c.start()
    spec = job(
        "cache", in_job, group(c, "cache", in_group, no_reschedule(), task(c, "redis", "listen=0", service(c, "cache")))
    )
    c.save("jobs/cache.nomad", spec)
    (LAB / "cache.nomad").write_text(spec)
    said = c.cli("deploy", "-log-level=debug", "-address=http://127.0.0.1:4646", "cache.nomad", program="levant")
    c.save("ci/levant.log", said)
    then = c.deployment("cache", 0)
    c.save("ci/deployment-status.txt", c.cli("deployment", "status", then["ID"][:8]))
    early = "job deployment successful" in said and then["Status"] != "successful"
    failed = c.settled("cache", 0)["Status"] == "failed"
    return {
        "must": [must("deploy-reported-early", ["ci"], job="cache")] if early else [],
        "may": ["deployment-failed"] if failed else [],
        "measured": {"deployment_when_levant_ended": then["Status"]},
    }


def levant_group_update(c: Lab) -> Labels:
    """Levant deploys a job whose check never passes, with `update` in the group."""
    return levant(c, in_group=update(healthy_deadline="15s", progress_deadline="25s"))


def levant_job_update(c: Lab) -> Labels:
    """Levant deploys a job whose check never passes, with `update` at job level, where Levant sees it and waits for the verdict."""
    return levant(c, in_job=update(healthy_deadline="15s", progress_deadline="25s"))


def rolling_clean(c: Lab) -> Labels:
    """A rolling update, a node drain and a stop on two clients, with hooks and delays. Nothing is wrong."""

    def spec(release: int) -> str:
        hooks = [
            task(c, "init", "life=1", lifecycle("prestart")),
            task(c, "logs", "", lifecycle("prestart", sidecar=True)),
        ]
        return job(
            "store",
            group(
                c,
                "web",
                update(),
                block("migrate", min_healthy_time="2s"),
                *(hooks if c.version >= (0, 11) else []),
                task(c, "web", f"listen=1 release={release}", service(c, "store"), shutdown_delay="2s"),
                count=2,
            ),
        )

    healthy(c, "store", spec(1), clients=2)
    c.submit("store", spec(2))
    assert c.settled("store", 1)["Status"] == "successful"
    c.mark("drain")
    c.cli("node", "drain", "-enable", "-yes", c.allocs("store", ClientStatus="running")[0]["NodeID"])
    time.sleep(8)
    stop(c, "store")
    return (
        {"may": ["state-inconsistent"]} if c.version < (1, 3, 14) else {}
    )  # Upstream 14348: the drain ends before the task.


def auto_revert(c: Lab) -> Labels:
    """An update never gets healthy, fails and is reverted."""

    def spec(args: str) -> str:
        return job(
            "search",
            group(
                c,
                "index",
                update(healthy_deadline="12s", progress_deadline="20s", auto_revert=True),
                no_reschedule(),
                task(c, "index", args, service(c, "search")),
            ),
        )

    healthy(c, "search", spec("listen=1"))
    c.submit("search", spec("listen=0"))
    failed = c.settled("search", 1)
    assert failed["Status"] == "failed" and c.settled("search", 2)["Status"] == "successful"
    return {
        "must": [must("deployment-failed", STATE + ["cli"], deployment_id=failed["ID"])],
        "may": ["auto-revert-loop"],
    }
