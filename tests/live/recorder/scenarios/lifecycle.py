"""Restarts, stops and shutdown delays."""

import time

from recorder.jobspec import group, job, lifecycle, service, task, update
from recorder.lab import LAB, Lab, Labels
from recorder.steps import delay_labels, draining_job, healthy, must, ordered_job, restart, stop, task_views


def restart_lifecycle(c: Lab) -> Labels:
    """`alloc restart` of a group whose prestart sidecar is slow to exit."""
    alloc = healthy(c, "shop", ordered_job(c))
    restart(c, alloc, alloc, names=["proxy", "api", "worker", "cron"])
    back = {name: c.witnessed(alloc, name, "start")[-1] for name in ("proxy", "api", "worker", "cron")}
    lead = back["proxy"] - min(back.values())
    found = [must("restart-out-of-order", task_views(c) + ["cli"], alloc_id=alloc)] if lead > 1.5 else []
    may = ["stop-out-of-order"] + ["restart-out-of-order"] * (not found)
    gone = {name: c.witnessed(alloc, name, "exit")[0] for name in ("api", "worker", "cron")}
    if gone["api"] - min(gone.values()) > 1.5:
        found.append(must("stop-out-of-order", task_views(c), alloc_id=alloc))
    return {"must": found, "may": may, "measured": {"main_back_before_sidecar_s": round(lead, 2)}}


def restart_all_tasks(c: Lab) -> Labels:
    """`alloc restart -all-tasks`, which runs the prestart tasks again, in order."""
    alloc = healthy(c, "shop", ordered_job(c))
    restart(c, alloc, "-all-tasks", alloc, names=["migrate", "proxy", "api", "worker", "cron"])
    first_main = min(c.witnessed(alloc, name, "start")[-1] for name in ("api", "worker", "cron"))
    lead = c.witnessed(alloc, "proxy", "start")[-1] - first_main
    found = [must("restart-out-of-order", task_views(c), alloc_id=alloc)] if lead > 1.5 else []
    return {"must": found, "may": ["stop-out-of-order"], "measured": {"main_back_before_sidecar_s": round(lead, 2)}}


def restart_one_task(c: Lab) -> Labels:
    """A main task, then the sidecar, each restarted by name; then a clean stop. Nothing is wrong."""
    alloc = healthy(c, "shop", ordered_job(c))
    restart(c, alloc, alloc, "worker", names=["worker"])
    time.sleep(12)
    restart(c, alloc, alloc, "proxy", names=["proxy"])
    time.sleep(3)
    stop(c, "shop")
    return {}


def delay_on_restart(c: Lab) -> Labels:
    """`alloc restart` of a task with a service and shutdown_delay = 6s."""
    alloc = healthy(c, "edge", draining_job(c))
    return delay_labels(c, alloc, restart(c, alloc, alloc, names=["router"]))


def delay_on_stop(c: Lab) -> Labels:
    """`job stop` of a task with a service and shutdown_delay = 6s."""
    alloc = healthy(c, "edge", draining_job(c))
    return delay_labels(c, alloc, stop(c, "edge"))


def delay_waived(c: Lab) -> Labels:
    """`job stop -no-shutdown-delay`: the operator asked to skip the delay."""
    alloc = healthy(c, "edge", draining_job(c))
    labels = delay_labels(c, alloc, stop(c, "edge", "-no-shutdown-delay"), excused=True)
    return (
        labels if c.version >= (1, 5, 1) else labels | {"views": ["all", "api", "events", "logs"]}
    )  # Older CLI text hides the waiver.


def delay_without_service(c: Lab) -> Labels:
    """`job stop` of a task with shutdown_delay = 6s whose neighbour holds the service."""
    alloc = healthy(
        c,
        "edge",
        job(
            "edge",
            group(
                c,
                "lb",
                update(),
                task(c, "site", "listen=1", service(c, "site")),
                task(c, "router", shutdown_delay="6s"),
            ),
        ),
    )
    return delay_labels(c, alloc, stop(c, "edge"))


def debug_bundle(c: Lab) -> Labels:
    """`nomad operator debug` runs while a task with shutdown_delay = 6s is restarted."""
    alloc = healthy(c, "edge", draining_job(c))
    interval = ["-pprof-interval=12s"] if c.version >= (1, 3) else []
    c.spawn(
        "debug",
        LAB / "debug.log",
        "nomad",
        "operator",
        "debug",
        "-duration=12s",
        "-interval=6s",
        "-node-id=all",
        "-server-id=all",
        "-log-level=TRACE",
        *interval,
        *(["-event-topic=all"] if c.version >= (1, 3) else []),
    )
    time.sleep(5)
    labels = delay_labels(c, alloc, restart(c, alloc, alloc, names=["router"]))
    c.agents["debug"].wait()
    labels["must"][0]["views"].append("bundle")
    (c.input / "bundle").mkdir()
    for archive in LAB.glob("nomad-debug-*.tar.gz"):
        (c.input / "bundle" / archive.name).write_bytes(archive.read_bytes())
    return labels


def busy(c: Lab) -> Labels:
    """Five jobs on two clients go through three rollouts and a stop; one allocation is restarted.
    The source of `amplify`, which renames everything that holds 'qq0000'."""

    def spec(name: str, release: int) -> str:
        return job(
            name,
            group(
                c,
                "app",
                update(max_parallel=2, min_healthy_time="2s"),
                task(c, "init", "life=0.3", lifecycle("prestart")),
                task(c, "router", f"listen=1 release={release}", service(c, name), shutdown_delay="6s"),
                count=2,
            ),
        )

    names = [f"{team}-qq0000" for team in ("cart", "auth", "feed", "mail", "maps")]
    c.start(clients=2)
    for release in range(4):
        for name in names:
            c.submit(name, spec(name, release))
        for name in names:
            assert c.settled(name, release)["Status"] == "successful"
    alloc = c.allocs(names[0], ClientStatus="running")[0]["ID"]
    labels = delay_labels(c, alloc, restart(c, alloc, alloc, names=["router"]))
    for name in names:
        stop(c, name)
    return labels
