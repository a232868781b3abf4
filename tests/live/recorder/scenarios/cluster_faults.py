"""Faults of servers, clients and their machines. Each has one known cause."""

import json
import os
import resource
import signal
import time
from pathlib import Path

from recorder.jobspec import block
from recorder.lab import LAB, Labels
from recorder.production import Production, gossip_key
from recorder.shop import (
    NEW,
    OLD,
    SETTINGS,
    boot,
    cause,
    container,
    deploy,
    settings,
    shop,
    unplaced,
)


def disk_full(c: Production) -> Labels:
    """Something else fills the disk of the client's data folder; then a release is deployed."""
    (data := LAB / "client-1").mkdir()
    c.run("mount", "-t", "tmpfs", "-o", "size=64m,mode=755", "tmpfs", data)
    boot(c)
    deploy(c, shop(container(settings(SETTINGS)), patient=True))
    c.mark("fill the disk")
    free = os.statvfs(data)
    c.run("fallocate", "-l", str(free.f_bavail * free.f_frsize), data / "core.dump")
    deploy(c, shop(container(settings(SETTINGS), image=NEW)), 1, "failed")
    return cause(c, "disk", "The disk of client-1's data_dir is full.", "no space left on device", "no space left")


def quorum_lost(c: Production) -> Labels:
    """Two of three servers are killed. The service runs on, but its next release cannot be submitted."""
    boot(c, servers=3)
    deploy(c, shop(container(), patient=True))
    for name in c.servers:
        if name != c.contact:
            c.end(name, signal.SIGKILL)
    time.sleep(20)
    assert "Evaluation ID" not in c.attempt("shop", shop(container(image=NEW), patient=True))
    return cause(
        c,
        "raft",
        "Two of three servers are dead, so no leader can be elected.",
        "no cluster leader",
        "election timeout reached",
        "failed to make requestvote rpc",
    )


def leader_killed(c: Production) -> Labels:
    """The leader of three servers is killed and stays down. Another is elected, and a release goes out as usual."""
    boot(c, servers=3)
    deploy(c, shop(container(), patient=True))
    c.end(old := c.wait(c.leader), signal.SIGKILL)
    c.wait(lambda: c.leader() not in (None, old))
    time.sleep(5)
    deploy(c, shop(container(image=NEW), patient=True), 1)
    return cause(
        c,
        "raft",
        f"The leader, {old}, was killed; another was elected and no job was hurt.",
        "heartbeat timeout reached",
        "cluster leadership acquired",
        "failed to heartbeat to",
        jobs=(),
    )


def reissue_certificate(c: Production, ca: str = "ca", days: int = 30) -> None:
    c.use_tls()
    boot(c)
    deploy(c, shop(container(), patient=True))
    c.end("client-1")
    c.certify_agent("client-1", ca, days)
    c.start_agent("client-1")
    c.wait(lambda: c.node()["Status"] == "down")
    time.sleep(3)


def tls_expired(c: Production) -> Labels:
    """A client is restarted after its certificate has expired."""
    reissue_certificate(c, days=-1)
    return cause(
        c,
        "tls",
        "client-1's certificate has expired, so it cannot talk to the server and its allocation is lost.",
        "certificate has expired",
        "expired certificate",
    )


def node_id_duplicate(c: Production) -> Labels:
    """A second client comes up with the first one's node ID, and a job needs the second."""
    boot(c)
    (state := LAB / "client-2" / "client").mkdir(parents=True)
    (state / "client-id").write_text(c.node()["ID"])
    c.mark("start client-2 with the ID of client-1")
    c.launch_client("client-2", 'node_class = "web"')
    c.wait(lambda: c.logged("client-2", "error registering"))
    unplaced(c, shop(container(), block("constraint", attribute="${node.class}", value="web"), patient=True))
    return cause(
        c,
        "node",
        "client-2 has client-1's node ID, so the server refuses to register it.",
        "node secret id does not match",
        "not registering node",
    )


def acl_token_denied(c: Production) -> Labels:
    """The pipeline's token may read jobs but not submit them."""
    boot(c, acl=True)
    deploy(c, shop(container(), patient=True))
    c.raw("acl/policy/ci", {"Name": "ci", "Rules": 'namespace "default" { policy = "read" }'})
    operator = c.env["NOMAD_TOKEN"]
    c.env["NOMAD_TOKEN"] = json.loads(c.raw("acl/token", {"Name": "ci", "Type": "client", "Policies": ["ci"]}))[
        "SecretID"
    ]
    for _ in range(3):
        assert "Permission denied" in c.attempt("shop", shop(container(image=NEW), patient=True))
        time.sleep(2)
    c.env["NOMAD_TOKEN"] = operator
    return cause(
        c,
        "acl",
        "The pipeline's ACL token lacks submit-job, so the release never went out.",
        "permission denied",
        "response code: 403",
    )


def gossip_key_wrong(c: Production) -> Labels:
    """One of three new servers has another gossip key, so the cluster never forms."""
    key = gossip_key()
    c.launch_servers(3, [key, key, gossip_key()])
    time.sleep(40)
    return cause(c, "gossip", "server-3 has another gossip key.", "no installed keys could decrypt", jobs=())


def tls_wrong_authority(c: Production) -> Labels:
    """A client is restarted with a certificate of another authority."""
    reissue_certificate(c, ca="other")
    return cause(
        c, "tls", "client-1 and the server trust different authorities.", "unknown authority", "bad certificate"
    )


def tls_key_in_certificate_file(c: Production) -> Labels:
    """A client is restarted with its key and its certificate in one file. Nomad 1.11.3 cannot read that."""
    c.use_tls()
    c.start_docker()
    c.start_servers()
    c.start_client()
    c.end("client-1")
    certificate, key = (LAB / "pki" / f"client-1.{kind}" for kind in ("pem", "key"))
    certificate.write_text(key.read_text() + certificate.read_text())
    c.start_agent("client-1")
    time.sleep(25)
    return cause(c, "tls", "client-1's certificate file begins with its key.", "failed to parse", jobs=())


def client_region_wrong(c: Production) -> Labels:
    """A new client is set up for a region that has no servers."""
    c.start_docker()
    c.start_servers()
    c.launch_client(top='region = "eu"')
    time.sleep(45)
    return cause(c, "node", "client-1 is in region eu, and the servers are in global.", "no path to region", jobs=())


def agent_port_taken(c: Production) -> Labels:
    """Another program listens on the client's HTTP port, so its agent does not start."""
    c.start_docker()
    c.start_servers()
    c.spawn("other", LAB / "other.log", "busybox", "httpd", "-f", "-p", "10.0.0.21:4646")
    time.sleep(1)
    c.launch_client()
    c.agents["client-1"].wait(90)
    return cause(c, "node", "Port 4646 of client-1 is in use.", "address already in use", jobs=())


def open_files_exhausted(c: Production) -> Labels:
    """The client's agent reaches its limit of open files; then a release is deployed."""
    boot(c)
    deploy(c, shop(container(), patient=True))
    c.mark("lower the limit of open files")
    agent = c.agents["client-1"].pid
    limit = len(list(Path(f"/proc/{agent}/fd").iterdir())) - 8
    resource.prlimit(agent, resource.RLIMIT_NOFILE, (limit, limit))
    deploy(c, shop(container(image=NEW)), 1, "failed")
    return cause(c, "limits", "client-1's agent may open no more files.", "too many open files")


def disk_read_only(c: Production) -> Labels:
    """The disk of the client's allocations turns read-only; then a job is deployed."""
    (data := LAB / "allocs").mkdir()
    c.run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", data)
    c.publish(OLD)
    c.start_servers()
    c.start_client("client-1", f"alloc_dir = {json.dumps(str(data))}")
    c.mark("make the disk read-only")
    c.run("mount", "-o", "remount,ro", data)
    deploy(c, shop(container(settings(SETTINGS))), outcome="failed")
    return cause(c, "disk", "The disk of client-1's alloc_dir is read-only.", "read-only file system")


def raft_store_damaged(c: Production) -> Labels:
    """The only server is stopped, its raft.db is damaged, and it does not start again."""
    c.start_servers()
    c.end("server-1")
    with (LAB / "server-1/server/raft/raft.db").open("r+b") as store:
        store.write(bytes(16384))
    c.start_agent("server-1")
    c.agents["server-1"].wait(90)
    return cause(c, "raft", "server-1's raft.db is damaged.", "invalid database", jobs=())
