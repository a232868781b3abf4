"""Incidents in which one fault leads to another, or hides behind a change that is sound."""

import time

from recorder.estate import Estate
from recorder.estate_jobs import PERSIST, SPREAD, app, begin_routine, move_on, on, prefers, routine, template, within
from recorder.lab import Labels
from recorder.scenarios.incidents import ITSELF, await_recovery
from recorder.truth import CRASHES, labels, problem


def fixed_forward(c: Estate) -> Labels:
    """v1 of accounts crashes and takes checkout down. v2 is sound, and both recover."""
    c.open("dc1", "dc1")

    def accounts(release: int) -> str:
        return app(c, "accounts", SPREAD, move_on(), release=release, rollout=within(60, max_parallel=2))

    c.fault("accounts.2", 70, "migration 41 is missing")
    begin_routine(c, *c.nodes)
    c.roll_out(accounts(1))
    c.roll_out(app(c, "checkout", SPREAD, PERSIST, upstream="accounts"))
    time.sleep(8)
    c.run_job(accounts(2))
    routine(c, *c.nodes)
    time.sleep(30)
    c.roll_out(accounts(3))
    await_recovery(c, accounts=2, checkout=2)
    cause = problem("accounts v1 is bad, and v2 is sound.", ITSELF, ["accounts", "checkout"], False, job="accounts")
    return labels(c, [cause], [], CRASHES)


def rolling_maintenance(c: Estate) -> Labels:
    """Each of three clients is drained, restarted and made eligible again. Nothing goes wrong."""
    c.open("dc1", "dc1", "dc1")
    begin_routine(c, *c.nodes)
    c.roll_out(app(c, "sessions", SPREAD, count=3), app(c, "portal", SPREAD))
    for name in c.nodes:
        c.drain(name, "new kernel")
        c.stop_agent(name)
        c.start_agent(name)
        time.sleep(6)
        c.operate("node", "eligibility", "-enable", c.nodes[name])
        time.sleep(4)
    routine(c, *c.nodes)
    time.sleep(20)
    return labels(c, [], [])


def two_broken_nodes(c: Estate) -> Labels:
    """Every task on client-2 begins to crash. Half a minute later, so does every task on client-3, in another way."""
    c.open("dc1", "dc1", "dc1")
    names = ["orders", "payments", "search"]
    begin_routine(c, "client-1")
    c.roll_out(*(app(c, name, SPREAD, PERSIST, count=3) for name in names))
    time.sleep(8)
    c.fault("client-2", 74, "read-only file system")
    time.sleep(30)
    c.fault("client-3", 68, "cannot resolve any name")
    routine(c, "client-1")
    time.sleep(30)
    broken = [
        problem(f"{it} is broken.", ["node"], names, True, node_id=c.nodes[it]) for it in ("client-2", "client-3")
    ]
    return labels(c, broken, [], CRASHES)


def replacement_lands_on_broken_node(c: Estate) -> Labels:
    """client-1 loses power. Its three jobs move to client-2, which was empty and is broken, and all crash there."""
    c.open("dc1", "dc1", "dc1")
    c.fault("client-2", 74, "read-only file system")
    names = ["orders", "payments", "search"]
    begin_routine(c, "client-3")
    c.roll_out(*(app(c, name, on("client-1", "client-2"), prefers("client-1"), PERSIST, count=1) for name in names))
    time.sleep(8)
    c.power_off("client-1")
    routine(c, "client-3")
    time.sleep(55)
    dead = problem("client-1 died.", ["node"], names, None, node_id=c.nodes["client-1"])
    broken = problem("client-2 is broken.", ["node", "disk"], names, True, node_id=c.nodes["client-2"])
    return labels(c, [dead, broken], [], CRASHES)


def broken_node_under_provider(c: Estate) -> Labels:
    """Every task on client-3 crashes for a while. database runs only there, and billing, which reads it, goes down on
    the other nodes."""
    c.open("dc1", "dc1", "dc1")
    rest = ("client-1", "client-2")
    begin_routine(c, *rest)
    c.roll_out(app(c, "database", on("client-3"), PERSIST, count=1))
    c.roll_out(*(app(c, name, SPREAD, PERSIST, count=3) for name in ("portal", "search")))
    c.roll_out(app(c, "billing", on(*rest), SPREAD, PERSIST, upstream="database"))
    time.sleep(8)
    c.fault("client-3", 74, "read-only file system")
    routine(c, *rest)
    time.sleep(35)
    c.mend("client-3")
    await_recovery(c, database=1, billing=2, portal=3, search=3)
    hurt = ["database", "billing", "portal", "search"]
    return labels(c, [problem("client-3 was broken.", ["node"], hurt, False, node_id=c.nodes["client-3"])], [], CRASHES)


def two_chains(c: Estate) -> Labels:
    """cache and queue begin to crash within seconds, each for a reason of its own. api reads cache, and worker reads
    queue. cache recovers."""
    c.open("dc1", "dc1")
    begin_routine(c, *c.nodes)
    c.roll_out(app(c, "cache", SPREAD, PERSIST), app(c, "queue", SPREAD, PERSIST))
    c.roll_out(app(c, "api", SPREAD, PERSIST, upstream="cache"), app(c, "worker", SPREAD, PERSIST, upstream="queue"))
    time.sleep(8)
    c.fault("cache", 134, "assertion failed in evict()")
    time.sleep(4)
    c.fault("queue", 3, "journal is corrupt")
    routine(c, *c.nodes)
    time.sleep(25)
    c.mend("cache")
    await_recovery(c, cache=2, api=2)
    time.sleep(10)
    of_cache = problem("cache exits 134.", ITSELF, ["cache", "api"], False, job="cache")
    of_queue = problem("queue exits 3.", ITSELF, ["queue", "worker"], True, job="queue")
    return labels(c, [of_cache, of_queue], [], CRASHES)


def bad_variable_meets_sound_releases(c: Estate) -> Labels:
    """A variable gets a bad value, and its readers do not restart. Later both get sound releases, which crash."""
    c.open("dc1", "dc1")
    c.set_variable("shared/pool", "20")
    names = ["orders", "payments"]
    inside = [template('{{ with nomadVar "shared/pool" }}{{ .value }}{{ end }}', "setting", change_mode="noop")]

    def readers(release: int) -> list[str]:
        return [
            app(c, name, SPREAD, move_on(), release=release, args="pool=78", inside=inside, rollout=within(25))
            for name in names
        ]

    begin_routine(c, *c.nodes)
    c.roll_out(*readers(1))
    time.sleep(5)
    c.set_variable("shared/pool", "2O")
    time.sleep(12)
    for spec in readers(2):
        c.run_job(spec)
        time.sleep(8)
    routine(c, *c.nodes)
    time.sleep(30)
    note = "The variable shared/pool has a bad value. The new versions are sound."
    return labels(c, [problem(note, ["template", None], names, True, variable="shared/pool")], [], CRASHES)


def sound_release_on_broken_node(c: Estate) -> Labels:
    """client-3 breaks, with two jobs on it. Then a sound release of a third job goes out to all three nodes, and fails
    on client-3."""
    c.open("dc1", "dc1", "dc1")
    rest = ("client-1", "client-2")
    begin_routine(c, *rest)
    c.roll_out(*(app(c, name, SPREAD, PERSIST, count=3) for name in ("portal", "search")))
    c.roll_out(app(c, "pricing", on(*rest), SPREAD, PERSIST))
    time.sleep(8)
    c.fault("client-3", 74, "read-only file system")
    time.sleep(10)
    c.run_job(app(c, "pricing", SPREAD, PERSIST, count=3, release=2, rollout=within(30, max_parallel=3)))
    routine(c, *rest)
    time.sleep(45)
    hurt = ["portal", "search", "pricing"]
    return labels(c, [problem("client-3 is broken.", ["node"], hurt, True, node_id=c.nodes["client-3"])], [], CRASHES)
