"""Incidents that span several jobs or nodes, among sound jobs."""

import shutil
import time
from collections.abc import Callable

from recorder.estate import HOSTS, Estate
from recorder.estate_jobs import NODE, PERSIST, SPREAD, app, begin_routine, move_on, on, reads_variable, routine, within
from recorder.jobspec import block, lifecycle, task
from recorder.lab import LAB, Labels
from recorder.truth import CRASHES, labels, problem, why

ITSELF = ["app", "job"]
# A template may restart a task between two of its crashes.
CRASH_OR_TEMPLATE = "task-failed template-change"


def await_recovery(c: Estate, **counts: int) -> None:
    """Waits until each job has so many allocations whose task has served for a while."""

    def steady(job: str) -> int:
        last = [[max(c.witnessed(a["ID"], job, what), default=0) for what in ("exit", "ready")] for a in c.running(job)]
        return sum(ended < ready < time.time() - 12 for ended, ready in last)

    c.wait(lambda: all(steady(job) == count for job, count in counts.items()))


def bad_variable(c: Estate) -> Labels:
    """A variable that three jobs read is given a bad value. They restart and crash on all nodes, until it is put back."""
    c.open("dc1", "dc1", "dc1", keep_output=True)
    c.set_variable("shared/database", "20")
    c.set_variable("shared/theme", "7")
    begin_routine(c, *c.nodes)
    shared = [reads_variable("shared/database")]
    c.roll_out(
        app(c, "orders", SPREAD, PERSIST, count=3, args="pool=78", inside=shared),
        app(c, "payments", SPREAD, PERSIST, args="pool=1", inside=shared),
        app(c, "shipping", SPREAD, move_on(), args="pool=2", inside=shared),
        app(c, "portal", SPREAD, args="pool=1", inside=[reads_variable("shared/theme")]),
    )
    time.sleep(8)
    routine(c, *c.nodes)
    time.sleep(3)
    first = c.running("shipping")
    c.set_variable("shared/database", "twenty")
    time.sleep(35)
    c.set_variable("shared/database", "20")
    await_recovery(c, orders=3, payments=2, shipping=2)
    note = "The variable shared/database had a bad value. No job and no node is to blame."
    return labels(
        c,
        [problem(note, ["template", *ITSELF], ["orders", "payments", "shipping"], False, variable="shared/database")],
        why(first, "task-failed") + why(c.running("orders"), CRASH_OR_TEMPLATE) + why(c.running("portal"), "running"),
        CRASHES,
    )


def two_faults_one_node(c: Estate) -> Labels:
    """On client-2, a release of reports names an artifact that does not exist, and at that moment mailer begins to crash
    for a reason of its own. Other jobs start and run well there."""
    c.open("dc1", "dc1", keep_output=True)
    (files := LAB / "files").mkdir()
    (files / "fonts-1.txt").write_text("fonts\n")
    c.spawn("files", LAB / "files.log", "python3", "-m", "http.server", "-b", "127.0.0.1", "-d", str(files), "8080")
    c.wait(lambda: c.reachable("http://127.0.0.1:8080"))
    here = on("client-2")

    def reports(release: int) -> str:
        fonts = block("artifact", source=f"http://127.0.0.1:8080/fonts-{release}.txt")
        return app(c, "reports", here, move_on(), count=1, inside=[fonts], rollout=within(30))

    begin_routine(c, "client-2")
    c.roll_out(reports(1), app(c, "mailer", here, PERSIST, count=1), app(c, "portal", SPREAD))
    time.sleep(12)
    c.run_job(reports(2))
    c.fault("mailer", 70, "message 4411 has no recipient")
    time.sleep(6)
    routine(c, "client-2")
    c.settled("reports", 1)
    time.sleep(12)
    return labels(
        c,
        [
            problem("The artifact of reports v1 does not exist.", ["artifact"], ["reports"], True),
            problem("mailer exits 70 on a message that it cannot handle.", ITSELF, ["mailer"], True, job="mailer"),
        ],
        why(c.allocs("mailer"), "task-failed", "70")
        + why(c.allocs("reports", JobVersion=0), "job-update", "artifact")
        + why(c.allocs("reports", JobVersion=1)[:1], "task-failed", "artifact")
        + why("portal", "running"),
        [*CRASHES, "task-start-failure"],
    )


def bad_upstream_version(c: Estate) -> Labels:
    """A release of accounts crashes, and takes down checkout and invoices, whose templates read it. A sound release of
    checkout goes out at the same moment. accounts reverts by itself."""
    c.open("dc1", "dc1", "dc1")

    def accounts(release: int) -> str:
        rollout = within(30, max_parallel=2, auto_revert=True)
        return app(c, "accounts", SPREAD, move_on("15s"), release=release, rollout=rollout)

    def checkout(release: int) -> str:
        rollout = within(25, min_healthy_time="8s")
        return app(c, "checkout", SPREAD, PERSIST, release=release, upstream="accounts", rollout=rollout)

    c.fault("accounts.2", 3, "migration 0042 refers to a column that does not exist")
    begin_routine(c, *c.nodes)
    c.roll_out(accounts(1))
    c.roll_out(checkout(1), app(c, "invoices", SPREAD, move_on(), upstream="accounts"))
    time.sleep(5)
    old, invoices = c.running("accounts"), c.running("invoices")
    c.run_job(checkout(2))
    c.run_job(accounts(2))
    time.sleep(8)
    routine(c, *c.nodes)
    assert c.settled("accounts", 1)["Status"] == "failed"
    await_recovery(c, accounts=2, checkout=2, invoices=2)
    note = "accounts v1 exits 3 on every node, until it reverts. checkout v1 is sound, and serves at the end."
    return labels(
        c,
        [problem(note, ITSELF, ["accounts", "checkout", "invoices"], False, job="accounts")],
        why(old, "job-update", "args") + why(c.allocs("accounts", JobVersion=1)[:2] + invoices, "task-failed"),
        CRASHES,
    )


def open_without_room(c: Estate) -> None:
    # Only client-2 has the CPU for warehouse, which picking reads.
    c.open("dc1", "dc1")
    begin_routine(c, "client-1")
    c.roll_out(app(c, "analytics", on("client-1"), count=1, cpu=5000))
    c.roll_out(app(c, "warehouse", count=1, cpu=5000), app(c, "portal", SPREAD))
    c.roll_out(app(c, "picking", on("client-1"), PERSIST, upstream="warehouse"))
    time.sleep(5)


def drain_without_room(c: Estate) -> Labels:
    """client-2 is drained, and no other node has the CPU for warehouse. picking, which reads it, goes down too. Both
    recover when the node is made eligible again."""
    open_without_room(c)
    moved = c.running("warehouse") + c.running("portal", NodeName="client-2")
    c.drain("client-2", "replace a fan")
    routine(c, "client-1")
    time.sleep(30)
    c.operate("node", "eligibility", "-enable", c.nodes["client-2"])
    await_recovery(c, warehouse=1, picking=2)
    note = "The drain of client-2 stopped warehouse, and client-1 had no CPU for it."
    return labels(
        c,
        [problem(note, ["scheduler", "node"], ["warehouse", "picking"], False)],
        why(moved, "node-drain", "replace a fan") + why(c.running("picking"), CRASH_OR_TEMPLATE),
        [*CRASHES, "placement-blocked"],
    )


def node_or_version(c: Estate) -> Labels:
    """The canary of pricing v1 is the only allocation that client-2 ever gets, and it fails. The node is at fault, but
    the evidence cannot tell the node from the version."""
    c.open("dc1", "dc1", keep_output=True)
    c.fault("client-2", 4, "self-test failed")
    begin_routine(c, "client-1")
    c.roll_out(app(c, "analytics", on("client-1"), count=1, cpu=3000))

    def pricing(release: int) -> str:
        return app(c, "pricing", PERSIST, count=1, release=release, rollout=within(35, canary=1))

    c.roll_out(pricing(1))
    time.sleep(8)
    c.run_job(pricing(2))
    routine(c, "client-1")
    assert c.settled("pricing", 1)["Status"] == "failed"
    time.sleep(8)
    assert [alloc["NodeName"] for alloc in c.allocs("pricing")] == ["client-1", "client-2"]
    note = "client-2 is broken and pricing v1 is sound. The right answer names both, and the test that separates them."
    return labels(
        c,
        [problem(note, [None, "node", *ITSELF], ["pricing"], None, undecided=True)],
        why(c.allocs("pricing", JobVersion=0), "running")
        + why(c.allocs("pricing", JobVersion=1), "task-failed deployment-failed"),
        CRASHES,
    )


def two_nodes_die(c: Estate) -> Labels:
    """client-3 and client-4 lose power together, with both allocations of queue. Later mailer begins to crash on
    client-1, for a reason of its own."""
    c.open("dc1", "dc1", "dc1", "dc1")
    rack = block("affinity", attribute=NODE, operator="regexp", value="client-[34]", weight=100)
    replay = task(c, "replay", "life=12", lifecycle("prestart"))
    begin_routine(c, "client-1", "client-2")
    c.roll_out(
        app(c, "queue", rack, block("constraint", distinct_hosts=True), replay),
        app(c, "portal", SPREAD, count=4),
        app(c, "mailer", on("client-1"), PERSIST, count=1),
    )
    assert {alloc["NodeName"] for alloc in c.running("queue")} == {"client-3", "client-4"}
    lost = c.running("queue", NodeName="client-3"), c.running("queue", NodeName="client-4")
    time.sleep(3)
    c.power_off("client-3", "client-4")
    time.sleep(15)
    routine(c, "client-1", "client-2")
    c.wait(lambda: sum(bool(c.witnessed(alloc["ID"], "queue", "ready")) for alloc in c.running("queue")) == 2)
    time.sleep(8)
    c.fault("mailer", 70, "message 4411 has no recipient")
    time.sleep(28)
    note = "One power loss took client-3 and client-4. The jobs recovered, and the nodes did not."
    return labels(
        c,
        [
            problem(note, ["node", "network"], ["queue"], None, ["portal"]),
            problem("mailer exits 70, since after queue recovered.", ITSELF, ["mailer"], True, job="mailer"),
        ],
        why(lost[0], "node-down", "client-3")
        + why(lost[1], "node-down", "client-4")
        + why(c.allocs("mailer"), "task-failed", "70"),
        CRASHES,
    )


def withdraw_upstream(c: Estate, withdraw: Callable[[], None], reason: str, *words: str) -> Labels:
    begin_routine(c, *c.nodes)
    c.roll_out(app(c, "sessions", SPREAD), app(c, "legacy", count=1))
    c.roll_out(
        app(c, "login", SPREAD, PERSIST, upstream="sessions"),
        app(c, "profile", SPREAD, move_on("15s"), upstream="sessions"),
    )
    time.sleep(6)
    reasons = why(c.running("sessions"), reason, *words) + why("sessions", reason) + why("legacy", "job-stop")
    reasons += why(c.running("profile"), "task-failed")
    c.stop("legacy")
    time.sleep(4)
    withdraw()
    routine(c, *c.nodes)
    time.sleep(40)
    note = "The operator took sessions away, which login and profile read. The stop of legacy hurt nothing."
    cause = problem(note, [*ITSELF, "scheduler", "template"], ["login", "profile"], True, ["sessions"], job="sessions")
    return labels(c, [cause], reasons, CRASHES)


def upstream_stopped(c: Estate) -> Labels:
    """An operator stops two jobs. Nothing reads legacy, but login and profile read sessions, and crash from then on."""
    c.open("dc1", "dc1", keep_output=True)
    return withdraw_upstream(c, lambda: c.stop("sessions"), "job-stop")


def upstream_scaled_to_zero(c: Estate) -> Labels:
    """An operator scales sessions to 0. login and profile read it, and crash from then on."""
    c.open("dc1", "dc1")
    return withdraw_upstream(c, lambda: c.scale("sessions", 0, "looks unused"), "job-scale", "looks unused")


def node_lost_its_programs(c: Estate) -> Labels:
    """A folder of programs and data is deleted on client-3, with no restart or drain. Every task that starts there from
    then on fails, each job in another way. The same versions run well on the other nodes."""
    c.open("dc1", "dc1", "dc1", keep_output=True)

    def services(release: int) -> list[str]:
        parts = (SPREAD, move_on("20s"))
        return [
            app(c, "search", *parts, count=3, release=release, command=["launcher"]),
            app(c, "basket", *parts, count=3, release=release, command=["/usr/bin/env", "launcher"]),
            app(c, "reviews", *parts, count=3, release=release, args="data=66"),
        ]

    begin_routine(c, "client-1", "client-2")
    c.roll_out(*services(1))
    time.sleep(5)
    c.mark("delete the programs and data of client-3")
    shutil.rmtree(HOSTS / "client-3")
    time.sleep(3)
    c.operate("alloc", "restart", c.running("reviews", NodeName="client-3")[0]["ID"])
    for spec in services(2)[:2]:
        time.sleep(4)
        c.run_job(spec)
    routine(c, "client-1", "client-2")
    time.sleep(50)
    failed = {name: c.allocs(name, ClientStatus="failed") for name in ("search", "basket", "reviews")}
    assert all(alloc["NodeName"] == "client-3" for allocs in failed.values() for alloc in allocs)
    assert all(c.allocs(name)[-1]["NodeName"] == "client-3" for name in failed)  # The spread sends them back.
    note = "client-3 lost a folder: search gets a driver error, basket exits 127 and reviews 66. The new versions are sound."
    return labels(
        c,
        [problem(note, ["node", "disk"], list(failed), True, node_id=c.nodes["client-3"])],
        why(failed["search"][:1], "task-failed")
        + why(failed["basket"][:1], "task-failed", "127")
        + why(failed["reviews"][:1], "task-failed", "66"),
        [*CRASHES, "task-start-failure"],
    )


def datacenter_fault(c: Estate) -> Labels:
    """Every task in the datacenter west begins to crash in the same way, on both its nodes. The same jobs run well in
    east."""
    c.open("east", "east", "west", "west")
    names = ["orders", "payments", "search"]
    begin_routine(c, "client-1", "client-2")
    c.roll_out(*(app(c, name, SPREAD, PERSIST, count=4) for name in names))
    time.sleep(12)
    c.fault("west", 69, "the licence server does not answer")
    time.sleep(5)
    routine(c, "client-1", "client-2")
    time.sleep(35)
    note = "Something that only west uses is down. No single node, job or version is to blame."
    return labels(
        c,
        [problem(note, ["node", "network"], names, True, datacenter="west")],
        why(c.allocs("orders", NodeName="client-3") + c.allocs("search", NodeName="client-4"), "task-failed", "69")
        + why(c.allocs("orders", NodeName="client-1"), "running"),
        CRASHES,
    )


def preemption_cascade(c: Estate) -> Labels:
    """trainer, of priority 90, preempts indexer and geocoder, which find no other room. routing reads geocoder, and goes
    down too."""
    c.open("dc1", "dc1", keep_output=True)
    c.operate("operator", "scheduler", "set-config", "-preempt-service-scheduler=true")
    begin_routine(c, "client-1")
    c.roll_out(app(c, "analytics", on("client-1"), count=1, cpu=6000, priority=90))
    c.roll_out(app(c, "indexer", count=1, cpu=3500, priority=20), app(c, "geocoder", count=1, cpu=3500, priority=25))
    c.roll_out(app(c, "routing", on("client-1"), PERSIST, upstream="geocoder"))
    time.sleep(8)
    c.roll_out(app(c, "trainer", count=1, cpu=7000, priority=90))
    routine(c, "client-1")
    time.sleep(35)
    evicted = c.allocs("indexer", DesiredStatus="evict") + c.allocs("geocoder", DesiredStatus="evict")
    assert len(evicted) == 2
    note = "trainer took the CPU of indexer and geocoder. routing fails for want of geocoder."
    return labels(
        c,
        [problem(note, ["scheduler"], ["indexer", "geocoder", "routing"], True, may_blame=["trainer"])],
        why(evicted, "preempted", "trainer")
        + why("geocoder", "no-placement preempted", "cpu")
        + why("trainer", "running"),
        [*CRASHES, "placement-blocked"],
    )
