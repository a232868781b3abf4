"""Incidents in which the jobs that crash are not the ones at fault."""

import time

from recorder.estate import Estate
from recorder.estate_jobs import PERSIST, SPREAD, app, begin_routine, move_on, on, prefers, routine, within
from recorder.jobspec import block
from recorder.lab import Labels
from recorder.scenarios.incidents import ITSELF, await_recovery
from recorder.truth import CRASHES, labels, problem


def outside_service_down(c: Estate) -> Labels:
    """Three jobs begin to crash together on every node. All need a database outside Nomad, which no job file names."""
    c.open("dc1", "dc1")
    names = ["orders", "payments", "search"]
    begin_routine(c, *c.nodes)
    c.roll_out(*(app(c, name, SPREAD, PERSIST) for name in names))
    time.sleep(15)
    for name in names:
        c.fault(name, 1, "cannot reach the database")
        time.sleep(1)
    routine(c, *c.nodes)
    time.sleep(35)
    note = "No job, node or version is to blame. The evidence does not show the database."
    return labels(c, [problem(note, [None], names, True)], [], CRASHES)


def slow_provider_updated(c: Estate) -> Labels:
    """database has one allocation, and needs 20 s to come up. billing, which reads it, crashes during its sound update."""
    c.open("dc1", "dc1")

    def database(release: int) -> str:
        return app(c, "database", count=1, release=release, args="warm=20", rollout=within(60))

    begin_routine(c, *c.nodes)
    c.roll_out(database(1))
    c.roll_out(app(c, "billing", SPREAD, PERSIST, upstream="database"))
    time.sleep(8)
    c.roll_out(database(2))
    await_recovery(c, database=1, billing=2)
    routine(c, *c.nodes)
    time.sleep(15)
    note = "The update of database left it with nothing that served. billing is sound."
    cause = problem(note, [*ITSELF, "template"], ["billing"], False, ["database"], job="database")
    # Nomad counts a task as running while it warms up.
    return labels(c, [cause], [], CRASHES) | {"outages": []}


def slow_provider_drained(c: Estate) -> Labels:
    """client-2 is drained with the only allocation of database, which needs 20 s to come up. billing crashes meanwhile."""
    c.open("dc1", "dc1", "dc1")
    rest = ("client-1", "client-3")
    begin_routine(c, *rest)
    c.roll_out(app(c, "database", prefers("client-2"), count=1, args="warm=20", rollout=within(60)))
    c.roll_out(app(c, "billing", on(*rest), SPREAD, PERSIST, upstream="database"))
    time.sleep(8)
    c.drain("client-2", "new kernel")
    time.sleep(20)
    await_recovery(c, database=1, billing=2)
    routine(c, *rest)
    time.sleep(15)
    note = "The drain moved database. billing is sound."
    cause = problem(note, ["scheduler", "node"], ["billing"], False, ["database"], node_id=c.nodes["client-2"])
    return labels(c, [cause], [], CRASHES) | {"outages": []}


def provider_purged(c: Estate) -> Labels:
    """sessions is stopped and purged, so the API no longer knows it. login and profile read it, and crash."""
    c.open("dc1", "dc1")
    names = ["login", "profile"]
    begin_routine(c, *c.nodes)
    c.roll_out(app(c, "sessions", SPREAD))
    c.roll_out(*(app(c, name, SPREAD, PERSIST, upstream="sessions") for name in names))
    time.sleep(8)
    c.operate("job", "stop", "-detach", "-purge", "sessions")
    routine(c, *c.nodes)
    time.sleep(40)
    cause = problem("sessions was purged.", [*ITSELF, "template"], names, True, ["sessions"], job="sessions")
    return labels(c, [cause], [], CRASHES)


def middle_of_chain_cannot_start(c: Estate) -> Labels:
    """web reads api, and api reads database. A release of api names a program that does not exist."""
    c.open("dc1", "dc1")
    begin_routine(c, *c.nodes)
    c.roll_out(app(c, "database", count=1))
    rollout = within(30, max_parallel=2)
    c.roll_out(app(c, "api", SPREAD, move_on(), upstream="database", rollout=rollout))
    c.roll_out(app(c, "web", SPREAD, PERSIST, upstream="api"))
    time.sleep(8)
    c.run_job(app(c, "api", SPREAD, move_on(), upstream="database", command=["/srv/lab/bin/api-2"], rollout=rollout))
    routine(c, *c.nodes)
    time.sleep(45)
    cause = problem("api v1 cannot start.", [*ITSELF, "driver"], ["api", "web"], True, job="api")
    return labels(c, [cause], [], [*CRASHES, "task-start-failure"])


def crash_as_node_dies(c: Estate) -> Labels:
    """client-3 loses power with queue on it. Two seconds later mailer, which needs nothing, begins to crash."""
    c.open("dc1", "dc1", "dc1")
    rest = ("client-1", "client-2")
    begin_routine(c, *rest)
    c.roll_out(app(c, "queue", prefers("client-3"), count=1), app(c, "mailer", on(*rest), SPREAD, PERSIST))
    time.sleep(8)
    c.power_off("client-3")
    time.sleep(2)
    c.fault("mailer", 70, "template not found")
    routine(c, *rest)
    time.sleep(45)
    dead = problem("client-3 died.", ["node"], ["queue"], False, node_id=c.nodes["client-3"])
    return labels(c, [dead, problem("mailer exits 70.", ITSELF, ["mailer"], True, job="mailer")], [], CRASHES)


def release_asks_for_too_much(c: Estate) -> Labels:
    """A release of search has a constraint that no node meets. Later its old node dies, and shop loses search."""
    c.open("dc1", "dc1")
    begin_routine(c, "client-1")
    c.roll_out(app(c, "search", prefers("client-2"), count=1))
    c.roll_out(app(c, "shop", on("client-1"), PERSIST, upstream="search"))
    time.sleep(5)
    c.run_job(app(c, "search", block("constraint", attribute="${meta.disk}", value="ssd"), count=1, rollout=within(60)))
    time.sleep(15)
    c.power_off("client-2")
    routine(c, "client-1")
    time.sleep(40)
    both = ["search", "shop"]
    dead = problem("client-2 died.", ["node"], both, None, node_id=c.nodes["client-2"])
    unfit = problem("search v1 fits no node.", ["scheduler", "job"], ["search"], True, both)
    return labels(c, [dead, unfit], [], [*CRASHES, "placement-blocked"])
