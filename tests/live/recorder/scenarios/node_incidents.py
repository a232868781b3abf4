"""Incidents that begin with a node or a server."""

import time

from recorder.estate import Estate
from recorder.estate_jobs import PERSIST, SPREAD, app, begin_routine, move_on, on, prefers, routine, within
from recorder.jobspec import block
from recorder.lab import API, Labels
from recorder.scenarios.incidents import open_without_room
from recorder.truth import CRASHES, labels, problem, why

BLOCKED = [*CRASHES, "placement-blocked"]


def drain_onto_broken_node(c: Estate) -> Labels:
    """client-1 is drained. Its three jobs move to client-2, which was empty and is broken, and all crash there."""
    c.open("dc1", "dc1", "dc1")
    c.fault("client-2", 74, "read-only file system")
    names = ["orders", "payments", "search"]
    begin_routine(c, "client-3")
    c.roll_out(*(app(c, name, on("client-1", "client-2"), prefers("client-1"), move_on(), count=1) for name in names))
    time.sleep(8)
    moved = c.running("orders")
    c.drain("client-1", "new kernel")
    routine(c, "client-3")
    time.sleep(40)
    note = "client-2 is broken. The drain only sent the jobs there."
    cause = problem(note, ["node", "disk"], names, True, node_id=c.nodes["client-2"])
    return labels(c, [cause], why(moved, "node-drain", "new kernel"), BLOCKED)


def node_dies_without_room(c: Estate) -> Labels:
    """client-2 loses power, and client-1 has no CPU for warehouse. picking reads it, and goes down too."""
    open_without_room(c)
    c.power_off("client-2")
    routine(c, "client-1")
    time.sleep(50)
    note = "client-2 died, and no other node has room for warehouse."
    cause = problem(note, ["node"], ["warehouse", "picking"], True, ["portal"], node_id=c.nodes["client-2"])
    return labels(c, [cause], why("warehouse", "no-placement node-down"), BLOCKED)


def nodes_left_ineligible(c: Estate) -> Labels:
    """Both nodes of the datacenter west are made ineligible. Later two jobs there get sound releases, which cannot be
    placed."""
    c.open("east", "west", "west")
    west = ("client-2", "client-3")

    def services(release: int) -> list[str]:
        there = block("constraint", attribute="${node.datacenter}", value="west")
        return [app(c, name, there, release=release, rollout=within(25)) for name in ("orders", "search")]

    begin_routine(c, "client-1")
    c.roll_out(*services(1))
    for name in west:
        c.operate("node", "eligibility", "-disable", c.nodes[name])
    time.sleep(10)
    for spec in services(2):
        c.run_job(spec)
        time.sleep(5)
    routine(c, "client-1")
    time.sleep(35)
    note = "No node of west is eligible. The new versions are sound."
    return labels(c, [problem(note, ["scheduler", "node"], ["orders", "search"], True)], [], BLOCKED)


def agent_freezes(c: Estate) -> Labels:
    """The agent of client-2 stands still for 30 s while its tasks go on. Its allocations are lost and replaced, and
    then the node is back."""
    c.open("dc1", "dc1")
    begin_routine(c, "client-1")
    c.roll_out(app(c, "queue", prefers("client-2"), count=1, args="warm=6"), app(c, "portal", SPREAD))
    c.roll_out(app(c, "worker", on("client-1"), PERSIST, upstream="queue"))
    time.sleep(5)
    lost = c.running("queue", NodeName="client-2")
    c.freeze("client-2", 30)
    routine(c, "client-1")
    time.sleep(30)
    note = "client-2 missed its heartbeat, and came back."
    cause = problem(note, ["node", "network"], ["queue"], False, ["portal", "worker"], node_id=c.nodes["client-2"])
    # The witness saw queue serve all along, which Nomad could not see.
    return labels(c, [cause], why(lost, "node-down", "client-2"), [*CRASHES, "work-ran-twice"]) | {"outages": []}


def quick_reboot(c: Estate) -> Labels:
    """client-2 loses power and is back before its heartbeat is missed. Its tasks are gone, and start again."""
    c.open("dc1", "dc1")
    names = ["orders", "payments", "search"]
    begin_routine(c, "client-1")
    c.roll_out(*(app(c, name, SPREAD) for name in names))
    time.sleep(8)
    c.mark("reboot client-2")
    c.kill("client-2")
    c.start_agent("client-2")
    time.sleep(8)
    routine(c, "client-1")
    time.sleep(30)
    note = "client-2 restarted. No job is to blame, and no problem at all is defensible."
    cause = problem(note, ["node", "driver", None], [], False, names, optional=True)
    return labels(c, [cause], [], CRASHES) | {"outages": []}


def server_outage(c: Estate) -> Labels:
    """The only server is killed, and starts again after 30 s. The tasks go on. The event stream ends with the server."""
    c.open("dc1", "dc1")
    begin_routine(c, *c.nodes)
    c.roll_out(app(c, "sessions", SPREAD))
    c.roll_out(app(c, "login", SPREAD, PERSIST, upstream="sessions"))
    time.sleep(5)
    c.mark("kill the server")
    c.kill("server")
    time.sleep(30)
    c.mark("start the server")
    c.start_agent("server")
    c.wait(lambda: c.reachable(API + "/v1/nodes"))
    time.sleep(15)
    routine(c, *c.nodes)
    time.sleep(20)
    note = "The server was down. No job and no client is to blame."
    cause = problem(note, ["network", "raft", "server"], [], False, ["login"])
    return labels(c, [cause], why("sessions", "running"), CRASHES)


def upgrade_breaks_tasks(c: Estate) -> Labels:
    """Two of four clients are upgraded from the release given as `nomad-old` in --programs. From then on every task on
    those two crashes."""
    c.outdated = {f"client-{number}" for number in range(1, 5)}
    c.open("dc1", "dc1", "dc1", "dc1")
    names = ["orders", "payments", "search"]
    begin_routine(c, "client-1", "client-2")
    c.roll_out(*(app(c, name, SPREAD, PERSIST, count=4) for name in names))
    time.sleep(8)
    for client in ("client-3", "client-4"):
        c.upgrade(client)
        c.fault(client, 71, "cannot read the token of the task")
        time.sleep(15)
    routine(c, "client-1", "client-2")
    time.sleep(25)
    note = "The tasks fail only on the upgraded clients. No single node, job or job version is to blame."
    return labels(c, [problem(note, ["node", "nomad"], names, True)], [], CRASHES)


def no_init_process(c: Estate) -> Labels:
    """The agent of client-2 restarts on a host whose process 1 waits for no orphan, as in a container with no init. Later
    two tasks exit there, and the agent never restarts them."""
    c.open("dc1", "dc1")
    names = ["orders", "search"]
    begin_routine(c, "client-1")
    c.roll_out(*(app(c, name, SPREAD, PERSIST) for name in names))
    c.mark("restart the agent of client-2")
    c.stop_agent("client-2", reap=False)
    c.start_agent("client-2")
    time.sleep(10)
    c.fault("client-2", 75, "lost the connection to the queue")
    time.sleep(2)
    c.mend("client-2")
    time.sleep(45)
    routine(c, "client-1")
    time.sleep(15)
    note = "The agent of client-2 waits for executors that have ended. The tasks would run if it started them."
    cause = problem(note, ["node", "nomad", "driver"], names, True, node_id=c.nodes["client-2"])
    must = [{"rule": "task-exit-unhandled", "job": name, "views": ["all", "api", "events"]} for name in names]
    return labels(c, [cause], []) | {"must": must}
