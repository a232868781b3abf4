"""Incidents with a bad release, alone or beside another fault."""

import time

from recorder.estate import SERVICE, Estate
from recorder.estate_jobs import PERSIST, SPREAD, app, begin_routine, move_on, on, prefers, routine, within
from recorder.jobspec import group, job, task
from recorder.lab import Labels
from recorder.scenarios.incidents import ITSELF, await_recovery
from recorder.truth import CRASHES, labels, problem, why


def two_bad_versions(c: Estate) -> Labels:
    """Two jobs get bad releases at the same moment. Both exit 1 on every node, each for a reason of its own."""
    c.open("dc1", "dc1")
    names = ("orders", "search")

    def services(release: int) -> list[str]:
        return [app(c, name, SPREAD, move_on(), release=release, rollout=within(30, max_parallel=2)) for name in names]

    c.fault("orders.2", 1, "unknown flag --region")
    c.fault("search.2", 1, "index format 9 is not supported")
    begin_routine(c, *c.nodes)
    c.roll_out(*services(1))
    time.sleep(8)
    for spec in services(2):
        c.run_job(spec)
    routine(c, *c.nodes)
    time.sleep(45)
    return labels(c, [problem(f"{name} v1 is bad.", ITSELF, [name], True, job=name) for name in names], [], CRASHES)


def system_job_bad_version(c: Estate) -> Labels:
    """A release of the system job shipper crashes on all three nodes. The other jobs run well there."""
    c.open("dc1", "dc1", "dc1")

    def shipper(release: int) -> str:
        ship = task(c, "shipper", f"release={release}", command=str(SERVICE))
        return job("shipper", group(c, "main", PERSIST, ship), type="system")

    c.fault("shipper.2", 2, "unknown output plugin")
    begin_routine(c, *c.nodes)
    c.run_job(shipper(1))
    time.sleep(15)
    c.run_job(shipper(2))
    routine(c, *c.nodes)
    time.sleep(40)
    cause = problem("shipper v1 is bad.", ITSELF, ["shipper"], True, job="shipper")
    return labels(c, [cause], why(c.allocs("shipper", JobVersion=1), "task-failed"), CRASHES) | {"outages": []}


def bad_canary_and_dead_node(c: Estate) -> Labels:
    """The canaries of pricing v1 crash on two nodes. Meanwhile client-3 loses power, with queue and an old allocation
    of pricing on it."""
    c.open("dc1", "dc1", "dc1")
    rest = ("client-1", "client-2")

    def pricing(release: int) -> str:
        return app(c, "pricing", SPREAD, move_on(), count=3, release=release, rollout=within(45, canary=2))

    c.fault("pricing.2", 5, "no rate for currency XTS")
    begin_routine(c, *rest)
    c.roll_out(pricing(1), app(c, "queue", prefers("client-3"), count=1))
    time.sleep(5)
    c.run_job(pricing(2))
    time.sleep(8)
    c.power_off("client-3")
    routine(c, *rest)
    assert c.settled("pricing", 1)["Status"] == "failed"
    time.sleep(8)
    problems = [
        problem("pricing v1 is bad.", ITSELF, ["pricing"], None, job="pricing"),
        problem("client-3 died.", ["node"], ["queue"], None, ["pricing"], node_id=c.nodes["client-3"]),
    ]
    return labels(c, problems, [], CRASHES)


def consumer_bad_during_outage(c: Estate) -> Labels:
    """While database is down, billing, which reads it, gets a bad release. database recovers and so does reports, but
    billing goes on crashing with another exit code."""
    c.open("dc1", "dc1")

    def billing(release: int) -> str:
        rollout = within(60, max_parallel=2)
        return app(c, "billing", SPREAD, PERSIST, release=release, upstream="database", rollout=rollout)

    c.fault("billing.2", 64, "unknown option --ledger")
    begin_routine(c, *c.nodes)
    c.roll_out(app(c, "database", on("client-1"), PERSIST, count=1))
    c.roll_out(billing(1), app(c, "reports", SPREAD, PERSIST, upstream="database"))
    time.sleep(8)
    c.fault("database", 134, "page checksum does not match")
    time.sleep(18)
    c.run_job(billing(2))
    time.sleep(10)
    c.mend("database")
    await_recovery(c, database=1, reports=2)
    routine(c, *c.nodes)
    time.sleep(30)
    problems = [
        problem("database exited 134.", ITSELF, ["database", "reports"], False, ["billing"], job="database"),
        problem("billing v1 exits 64, also while database serves.", ITSELF, ["billing"], True, job="billing"),
    ]
    return labels(c, problems, [], CRASHES)
