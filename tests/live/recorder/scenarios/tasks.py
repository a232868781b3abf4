"""Tasks and clients that fail or restart."""

import signal
import time

from recorder.jobspec import block, group, job, lifecycle, no_reschedule, service, task, update
from recorder.lab import Lab, Labels
from recorder.steps import STATE, delay_labels, draining_job, healthy, must, ordered_job, stop, task_views


def agent_restart(c: Lab) -> Labels:
    """The client agent is restarted and reattaches to its running tasks. Nothing is wrong."""
    alloc = healthy(c, "shop", ordered_job(c))
    c.mark("restart client agent")
    c.agents["client-1"].send_signal(signal.SIGINT)
    c.agents["client-1"].wait()
    c.start_agent("client-1")
    time.sleep(12)
    assert len(c.witnessed(alloc, "api", "start")) == 1
    return {}


def crash_loop(c: Lab) -> Labels:
    """A task that was healthy keeps exiting 1 under `mode = "delay"`, so its allocation never fails."""
    alloc = healthy(
        c,
        "feed",
        job(
            "feed",
            group(
                c,
                "pollers",
                update(min_healthy_time="1s"),
                block("restart", attempts=20, interval="10m", delay="1s", mode="delay"),
                task(c, "poller", "life=4 code=1"),
            ),
        ),
    )
    c.wait(lambda: len(c.witnessed(alloc, "poller", "start")) == 6)
    return {
        "must": [must("crash-loop", task_views(c) + ["cli"], alloc_id=alloc, task="poller")],
        "still_restarting": True,
    }


def restarts_exhausted(c: Lab) -> Labels:
    """A task exits 3 until its restart attempts run out; more than ten events, so the API forgets the first."""
    c.start()
    c.submit(
        "mailer",
        job(
            "mailer",
            group(
                c,
                "smtp",
                no_reschedule(),
                block("restart", attempts=5, interval="5m", delay="1s", mode="fail"),
                task(c, "smtp", "life=1 code=3"),
            ),
        ),
    )
    alloc = c.wait(lambda: c.allocs("mailer", ClientStatus="failed"))[0]["ID"]
    return {
        "must": [must("restarts-exhausted", STATE + ["logs", "cli"], alloc_id=alloc, task="smtp")],
        "may": ["deployment-failed", "crash-loop", "alloc-not-replaced"],
        "measured": {"starts": len(c.witnessed(alloc, "smtp", "start"))},
    }


def kill_timeout(c: Lab) -> Labels:
    """One task outlasts kill_timeout = 3s and is force-killed; its neighbour exits in time."""
    alloc = healthy(
        c,
        "queue",
        job(
            "queue",
            group(
                c,
                "consumers",
                update(),
                task(c, "slow", "linger=60", kill_timeout="3s"),
                task(c, "quick", "linger=1", kill_timeout="8s"),
            ),
        ),
    )
    stop(c, "queue")
    assert not c.witnessed(alloc, "slow", "exit") and c.witnessed(alloc, "quick", "exit")
    return {"must": [must("kill-timeout-exceeded", task_views(c), alloc_id=alloc, task="slow")]}


def node_lost(c: Lab) -> Labels:
    """A client freezes past its heartbeat; its allocation is lost and replaced, then the client returns."""
    alloc = healthy(c, "edge", draining_job(c), clients=2)
    node = c.get("node/" + c.allocs("edge")[0]["NodeID"])
    c.mark("freeze " + node["Name"])
    c.agents[node["Name"]].send_signal(signal.SIGSTOP)
    c.wait(lambda: c.allocs("edge", ClientStatus="lost") and c.allocs("edge", ClientStatus="running"))
    c.mark("thaw " + node["Name"])
    c.agents[node["Name"]].send_signal(signal.SIGCONT)
    c.wait(lambda: c.witnessed(alloc, "router", "exit"))
    time.sleep(3)
    return {"must": [must("node-heartbeat-missed", STATE + ["logs"], node_id=node["ID"])]}


def start_failures(c: Lab) -> Labels:
    """Three jobs that never run: a missing binary, a failing prestart task, no node with enough memory."""
    c.start()
    once = block("restart", attempts=0, mode="fail")
    c.submit(
        "typo", job("typo", group(c, "g", once, no_reschedule(), task(c, "main", command="/usr/bin/no-such-program")))
    )
    c.submit(
        "schema",
        job(
            "schema",
            group(
                c,
                "g",
                once,
                no_reschedule(),
                task(c, "migrate", "life=1 code=2", lifecycle("prestart")),
                task(c, "app"),
            ),
        ),
    )
    c.submit("huge", job("huge", group(c, "g", task(c, "model").replace("memory = 32", "memory = 900000"))))
    typo = c.wait(lambda: c.allocs("typo", ClientStatus="failed"))[0]["ID"]
    schema = c.wait(lambda: c.allocs("schema", ClientStatus="failed"))[0]["ID"]
    time.sleep(8)
    return {
        "must": [
            must("task-start-failure", task_views(c) + ["cli"], alloc_id=typo, task="main"),
            must("prestart-failed", task_views(c) + ["cli"], alloc_id=schema, task="migrate"),
            must("placement-blocked", STATE + ["cli"], job="huge"),
        ],
        "may": ["deployment-failed", "restarts-exhausted", "alloc-not-replaced"],
    }


def template_storm(c: Lab) -> Labels:
    """A variable changes six times, and each change restarts a task that has shutdown_delay = 6s."""
    c.start()

    def put(value: int) -> None:
        c.raw("var/nomad/jobs/edge", {"Items": {"route": str(value)}}, "PUT")

    put(0)
    template = block(
        "template",
        data='{{ with nomadVar "nomad/jobs/edge" }}{{ .route }}{{ end }}',
        destination="local/routes",
        splay="0s",
    )
    c.submit(
        "edge",
        job(
            "edge",
            group(
                c, "lb", update(), task(c, "router", "listen=1", service(c, "router"), template, shutdown_delay="6s")
            ),
        ),
    )
    assert c.settled("edge", 0)["Status"] == "successful"
    alloc = c.allocs("edge")[0]["ID"]
    c.mark("change the variable")

    def change(value: int) -> None:
        put(value)
        c.wait(lambda: len(c.witnessed(alloc, "router", "start")) > value)
        time.sleep(2)

    for value in range(1, 7):
        change(value)
    events = c.get("allocation/" + alloc)["TaskStates"]["router"]["Events"]
    labels = delay_labels(c, alloc, max(e["Time"] for e in events if e["Type"] == "Restart Signaled") / 1e9)
    labels["must"].append(
        must("template-restart-storm", [v for v in task_views(c) if v != "api"], alloc_id=alloc, task="router")
    )
    return labels
