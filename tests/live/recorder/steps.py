"""The jobs, steps and labels that the scenarios on a small cluster share."""

from collections.abc import Sequence

from recorder.jobspec import group, job, lifecycle, service, task, update
from recorder.lab import Lab, Labels

STATE = ["api", "events"]
UPSTREAM = {
    "healthy-during-restart": "7320",
    "poststop-blocks-health": "9361",
    "poststart-fails-health": "10058",
    "restart-out-of-order": "10578",
}


def must(rule: str, views: list[str], **subject: str) -> Labels:
    known = {"upstream": UPSTREAM[rule]} if rule in UPSTREAM else {}
    return {"rule": rule, **known, **subject, "views": ["all", *views]}


def task_views(c: Lab) -> list[str]:
    """Where task events show: in logs at TRACE, and at INFO since Nomad logs 'Task event'."""
    return STATE + (["logs"] if c.version >= (1, 5) or c.level == "TRACE" and c.version >= (0, 9) else [])


def healthy(c: Lab, name: str, spec: str, clients: int = 1) -> str:
    c.start(clients)
    c.submit(name, spec)
    assert c.settled(name, 0)["Status"] == "successful"
    return str(c.allocs(name)[0]["ID"])


def restart(c: Lab, alloc: str, *argv: str, names: Sequence[str] = ()) -> float:
    before = {name: len(c.witnessed(alloc, name, "start")) for name in names}
    asked = c.mark("restart " + " ".join(argv))
    c.cli("alloc", "restart", *argv)
    c.wait(lambda: all(len(c.witnessed(alloc, name, "start")) > n for name, n in before.items()))
    return asked


def stop(c: Lab, name: str, *flags: str) -> float:
    asked = c.mark("stop " + " ".join(flags))
    c.cli("job", "stop", "-detach", *flags, name)
    c.wait(lambda: all(a["ClientStatus"] not in ("running", "pending") for a in c.allocs(name)))
    return asked


def ordered_job(c: Lab) -> str:
    return job(
        "shop",
        group(
            c,
            "web",
            update(),
            task(c, "migrate", "life=1", lifecycle("prestart")),
            task(c, "proxy", "linger=3", lifecycle("prestart", sidecar=True)),
            task(c, "api", "", leader=True),
            task(c, "worker"),
            task(c, "cron"),
        ),
    )


def draining_job(c: Lab) -> str:
    return job(
        "edge", group(c, "lb", update(), task(c, "router", "listen=1", service(c, "router"), shutdown_delay="6s"))
    )


def delay_labels(c: Lab, alloc: str, asked: float, excused: bool = False) -> Labels:
    waited = c.witnessed(alloc, "router", "signal")[-1] - asked
    found = [must("shutdown-delay-skipped", task_views(c) + ["cli"], alloc_id=alloc, task="router")]
    return {
        "must": found if waited < 6 and not excused else [],
        "measured": {"delay_s": 6, "waited_s": round(waited, 2)},
    }
