"""Labels for whole incidents, from the scenario's script and the witness file."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

from recorder.estate import Estate
from recorder.lab import LAB, Labels

# Nomad sees a start before the task serves, and an end after it stopped serving.
SLACK_S = 6
CRASHES = ["crash-loop", "restarts-exhausted", "reschedule-storm", "alloc-not-replaced", "template-restart-storm"]


def problem(
    note: str,
    component: Sequence[str | None],
    jobs: Sequence[str],
    ongoing: bool | None,
    may_jobs: Sequence[str] = (),
    **blamed: object,
) -> Labels:
    """`component` lists the right answers, where `None` is "no cause shown". `ongoing=None` allows either answer."""
    hurt = {"jobs": sorted(jobs), "may_jobs": sorted(may_jobs)}
    return {"component": component, "node_id": None, "job": None, **blamed, **hurt, "ongoing": ongoing, "note": note}


def why(subjects: str | list[Any], reasons: str, *words: str) -> list[Labels]:
    """For a job's name, or for each of some allocations: any of `reasons` is right, with all of `words`."""
    names = [subjects] if isinstance(subjects, str) else [alloc["ID"][:8] for alloc in subjects]
    assert names, f"nothing happened for the reason {reasons}"
    return [{"subject": name, "reason": reasons.split(), "words": words} for name in names]


def serving_steps(c: Estate, job: str) -> Iterator[tuple[float, int]]:
    """+1 each time that an instance began to serve, and -1 each time that one ceased."""
    rows = [line.split() for line in (LAB / "witness.log").read_text().splitlines()]
    for alloc in c.allocs(job):
        serving = False
        for moment, _, _, what in (row for row in rows if row[1:3] == [alloc["ID"], job]):
            if what == ("exit" if serving else "ready"):
                serving = not serving
                yield float(moment), 1 if serving else -1
        if serving and alloc["NodeName"] in c.powered_off:
            yield c.powered_off[alloc["NodeName"]], -1


def outage(c: Estate, job: str) -> Labels:
    """A job was down for at least the time that nothing served, and at most until all its instances served again."""
    end = c.retired.get(job, time.time())
    steps = sorted(step for step in serving_steps(c, job) if step[0] < end)
    if not steps:
        return {"job": job, "down_s": [0, 0], "ongoing": True}
    desired = c.get(f"job/{job}")["TaskGroups"][0]["Count"]
    gaps: list[tuple[float, float]] = []
    serving, short, stretch, touched_zero = 0, 0.0, 0.0, False
    for (moment, step), (until, _) in zip(steps, [*steps[1:], (end, 0)]):
        serving += step
        if serving >= desired and serving:
            short, stretch, touched_zero = short + stretch * touched_zero, 0.0, False
        else:
            stretch += until - moment
        if serving == 0:
            gaps.append((moment, until))
            touched_zero = True
    if not gaps:
        return {"job": job, "down_s": [0, 0]}
    # Nomad learns of a power loss only when the heartbeat is missed.
    dead = [c.get(f"node/{c.nodes[name]}") for name, moment in c.powered_off.items() if moment == gaps[0][0]]
    unseen = max((node["StatusUpdatedAt"] - gaps[0][0] for node in dead), default=0)
    down = sum(until - moment for moment, until in gaps)
    return {
        "job": job,
        "down_s": [max(0, round(down - unseen - SLACK_S)), round(short + stretch * touched_zero + SLACK_S)],
        "ongoing": True if serving == 0 else None if touched_zero else False,
        "witnessed": [[round(moment, 1), round(until, 1)] for moment, until in gaps],
    }


def labels(c: Estate, problems: Sequence[Labels], reasons: Sequence[Labels], may: Sequence[str] = ()) -> Labels:
    """Fails if anything went wrong that the scenario did not intend, as may happen on a busy machine."""
    missed = [line for line in (c.input / "logs/server.log").read_text().splitlines() if "TTL expired" in line]
    assert len(missed) == c.silenced, missed
    hurt = {job for each in problems for job in (*each["jobs"], *each["may_jobs"])}
    for alloc in c.get("allocations"):
        events = [event for state in (alloc["TaskStates"] or {}).values() for event in state["Events"]]
        failed = alloc["ClientStatus"] in ("failed", "lost") or any(event["ExitCode"] for event in events)
        assert not failed or alloc["JobID"].split("/")[0] in hurt, alloc
    outages = [outage(c, job["ID"]) for job in c.get("jobs") if job["Type"] in ("service", "system")]
    assert all(each["job"] in hurt or each["down_s"] == [0, 0] for each in outages), outages

    views = ["all", "api", "events"]
    failures = [each for each in c.get("deployments") if each["Status"] == "failed"]
    assert all(each["JobID"] in hurt for each in failures), failures
    must = [{"rule": "deployment-failed", "deployment_id": each["ID"], "views": views} for each in failures]
    must += [{"rule": "node-heartbeat-missed", "node_id": c.nodes[name], "views": views} for name in c.powered_off]
    return {"must": must, "may": may, "problems": problems, "outages": outages, "why": reasons}
