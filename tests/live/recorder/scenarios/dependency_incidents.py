"""Incidents in which a job loses something that it needs: a service, a variable, a volume or room."""

import time

from recorder.estate import Estate
from recorder.estate_jobs import PERSIST, SPREAD, app, begin_routine, move_on, on, reads_variable, routine, within
from recorder.jobspec import block
from recorder.lab import Labels
from recorder.scenarios.incidents import ITSELF, await_recovery
from recorder.truth import CRASHES, labels, problem, why

BLOCKED = [*CRASHES, "placement-blocked", "template-blocked"]


def volume_node_dies(c: Estate) -> Labels:
    """client-3 loses power. It alone has the host volume of ledger, so ledger cannot be placed again. payouts reads
    ledger, and goes down too."""
    c.volumes["client-3"] = "ledger-data"
    c.open("dc1", "dc1", "dc1")
    rest = ("client-1", "client-2")
    begin_routine(c, *rest)
    c.roll_out(app(c, "ledger", block('volume "data"', type="host", source="ledger-data"), count=1))
    c.roll_out(app(c, "payouts", on(*rest), PERSIST, upstream="ledger"))
    time.sleep(5)
    lost = c.running("ledger")
    c.power_off("client-3")
    routine(c, *rest)
    time.sleep(50)
    note = "client-3 died with the only volume that ledger can use."
    cause = problem(note, ["node"], ["ledger", "payouts"], True, node_id=c.nodes["client-3"])
    return labels(c, [cause], why(lost, "node-down", "client-3") + why("ledger", "no-placement node-down"), BLOCKED)


def service_renamed(c: Estate) -> Labels:
    """A release of catalog registers under another name, and deploys well. shop and feed still read the old name, and
    crash from then on."""
    c.open("dc1", "dc1")
    begin_routine(c, *c.nodes)
    c.roll_out(app(c, "catalog", SPREAD))
    c.roll_out(
        app(c, "shop", SPREAD, PERSIST, upstream="catalog"), app(c, "feed", SPREAD, move_on("15s"), upstream="catalog")
    )
    time.sleep(6)
    c.roll_out(app(c, "catalog", SPREAD, release=2, registers="catalog-api"))
    routine(c, *c.nodes)
    time.sleep(35)
    note = "catalog v1 no longer registers the service catalog. shop and feed did not change."
    cause = problem(note, [*ITSELF, "template"], ["shop", "feed"], True, ["catalog"], job="catalog")
    return labels(c, [cause], why("catalog", "running"), CRASHES)


def variable_deleted(c: Estate) -> Labels:
    """A variable that two jobs read is deleted. Their running tasks go on, but each new allocation waits for its
    template, and both deployments fail."""
    c.open("dc1", "dc1")
    c.set_variable("shared/database", "20")

    def readers(release: int) -> list[str]:
        inside = [reads_variable("shared/database")]
        return [
            app(c, name, SPREAD, PERSIST, release=release, args="pool=78", inside=inside, rollout=within(25))
            for name in ("orders", "payments")
        ]

    begin_routine(c, *c.nodes)
    c.roll_out(*readers(1))
    time.sleep(5)
    c.operate("var", "purge", "shared/database")
    time.sleep(6)
    for spec in readers(2):
        c.run_job(spec)
        time.sleep(5)
    routine(c, *c.nodes)
    assert all(c.settled(name, 1)["Status"] == "failed" for name in ("orders", "payments"))
    time.sleep(8)
    note = "The variable shared/database is gone. The new versions are sound."
    return labels(
        c, [problem(note, ["template"], ["orders", "payments"], True, variable="shared/database")], [], BLOCKED
    )


def provider_never_placed(c: Estate) -> Labels:
    """Three new jobs are submitted together. No node meets the constraint of broker. The other two read it, and crash."""
    c.open("dc1", "dc1")
    begin_routine(c, *c.nodes)
    time.sleep(6)
    c.run_job(app(c, "broker", block("constraint", attribute="${meta.disk}", value="ssd"), count=1))
    c.run_job(app(c, "ingest", SPREAD, PERSIST, upstream="broker", rollout=within(30)))
    c.run_job(app(c, "alerts", SPREAD, move_on(), upstream="broker", rollout=within(30)))
    routine(c, *c.nodes)
    time.sleep(45)
    note = "broker has a constraint that no node meets. ingest and alerts fail for want of it."
    cause = problem(note, ["scheduler", "job"], ["broker", "ingest", "alerts"], True)
    return labels(c, [cause], why("broker", "no-placement", "meta.disk"), BLOCKED)


def variable_breaks_provider(c: Estate) -> Labels:
    """A variable that only accounts reads is given a bad value. checkout reads accounts, and goes down too. The value
    is put back."""
    c.open("dc1", "dc1")
    c.set_variable("accounts/pool", "20")
    begin_routine(c, *c.nodes)
    c.roll_out(app(c, "accounts", SPREAD, move_on("20s"), args="pool=78", inside=[reads_variable("accounts/pool")]))
    c.roll_out(app(c, "checkout", SPREAD, PERSIST, upstream="accounts"))
    time.sleep(8)
    c.set_variable("accounts/pool", "2O")
    routine(c, *c.nodes)
    time.sleep(40)
    c.set_variable("accounts/pool", "20")
    await_recovery(c, accounts=2, checkout=2)
    note = "The variable accounts/pool had a bad value. checkout failed for want of accounts."
    cause = problem(note, ["template", *ITSELF], ["accounts", "checkout"], False, variable="accounts/pool")
    return labels(c, [cause], [], CRASHES)


def provider_flaps(c: Estate) -> Labels:
    """cache crashes twice for a while, and runs well between. Each time api, which reads it, goes down too."""
    c.open("dc1", "dc1")
    begin_routine(c, *c.nodes)
    c.roll_out(app(c, "cache", PERSIST, count=1))
    c.roll_out(app(c, "api", SPREAD, PERSIST, upstream="cache"))
    time.sleep(8)
    routine(c, *c.nodes)
    for _ in range(2):
        c.fault("cache", 134, "assertion failed in evict()")
        time.sleep(25)
        c.mend("cache")
        await_recovery(c, cache=1, api=2)
    note = "cache exits 134. api fails only while cache is down."
    return labels(c, [problem(note, ITSELF, ["cache", "api"], None, job="cache")], [], CRASHES)


def scale_up_fills_cluster(c: Estate) -> Labels:
    """render is scaled from 1 to 6, and only 4 fit. Later a new job finds no room either."""
    c.open("dc1", "dc1")
    begin_routine(c, *c.nodes)
    c.roll_out(app(c, "render", count=1, cpu=3500))
    time.sleep(5)
    c.scale("render", 6, "queue is long")
    time.sleep(12)
    c.run_job(app(c, "audit", count=1, cpu=2000))
    routine(c, *c.nodes)
    time.sleep(30)
    note = "The cluster has no CPU left since render was scaled up. One problem or two are both defensible."
    problems = [
        problem(note, ["scheduler"], ["render"], True, ["audit"]),
        problem(note, ["scheduler"], ["audit"], True, optional=True),
    ]
    return labels(c, problems, why("audit", "no-placement", "cpu"), BLOCKED)
