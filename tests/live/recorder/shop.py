"""The service that the production scenarios deploy, and the steps and labels that they share."""

import hashlib
import time

from recorder.jobspec import block, job, no_reschedule, update
from recorder.lab import LAB, Labels
from recorder.production import ARTIFACTS, PAUSE, REGISTRY, Production

OLD, NEW = "shop/web:1.4.0", "shop/web:1.5.0"
SETTINGS = "listen 0.0.0.0\npool_size 8\n"
# The rules that describe a true effect of a fault in each component.
CANNOT_START = ["task-start-failure", "restarts-exhausted", "alloc-not-replaced"]
SYMPTOMS = {
    "docker": [*CANNOT_START, "placement-blocked"],
    "app": ["crash-loop", "restarts-exhausted", "alloc-not-replaced"],
    "vault": [*CANNOT_START, "vault-failure", "template-blocked", "template-killed-task", "alloc-stuck-pending"],
    "consul": ["placement-blocked"],
    "cni": [*CANNOT_START, "placement-blocked"],
    "volume": ["placement-blocked"],
    "artifact": CANNOT_START,
    "disk": [*CANNOT_START, "template-killed-task"],
    "limits": CANNOT_START,
    "raft": ["leadership-churn"],
    "tls": ["node-heartbeat-missed", "placement-blocked", "alloc-not-replaced"],
    "gossip": ["leadership-churn"],
    "node": ["placement-blocked"],
    "acl": [],
    "job": [*CANNOT_START, "placement-blocked"],
    "template": [*CANNOT_START, "template-blocked", "template-killed-task", "alloc-stuck-pending"],
    "scheduler": ["placement-blocked"],
}


# Jobs


def container(*parts: str, image: str = OLD, bridge: bool = False, **config: object) -> str:
    network: dict[str, object] = {"ports": ["http"]} if bridge else {"network_mode": "host"}
    return block(
        'task "web"',
        block("config", image=f"{REGISTRY}/{image}", volumes=[f"{LAB}/witness.log:/witness.log"], **network | config),
        block("resources", cpu=50, memory=32),
        block("logs", max_files=1, max_file_size=1),
        *parts,
        driver="docker",
    )


def shop(
    task: str, *parts: str, name: str = "shop", count: int = 1, network: str = 'port "http" {}', patient: bool = False
) -> str:
    """A service that gives up soon, or with `patient` one that outlasts a slow machine."""
    policy = (
        [update()]
        if patient
        else [
            update(healthy_deadline="20s", progress_deadline="25s"),
            no_reschedule(),
            block("restart", attempts=2, interval="10m", delay="2s", mode="fail"),
        ]
    )
    return job(
        name,
        block(
            'group "web"',
            block("network", network),
            block("ephemeral_disk", size=10),
            *policy,
            *parts,
            task,
            count=count,
        ),
    )


def consul_service(path: str = "/health", pinned: bool = True) -> str:
    """Nomad asks for Consul 1.8 unless the job says otherwise, and the lab has 1.7.3."""
    pin = block("constraint", attribute="${attr.consul.version}", operator="semver", value=">= 1.7.0") if pinned else ""
    check = block("check", name="alive", type="http", path=path, interval="2s", timeout="2s")
    return pin + "\n" + block("service", check, name="shop-web", port="http")


def secret(path: str = "shop/db", role: str | None = None) -> str:
    data = f'{{{{ with secret "secret/data/{path}" }}}}DB_USER={{{{ .Data.data.user }}}}{{{{ end }}}}'
    return block("vault", role=role) + "\n" + block("template", data=data, destination="secrets/db.env", env=True)


def settings(text: str) -> str:
    return block("template", data=text, destination="local/app.conf") + "\n" + block("env", CONFIG="/local/app.conf")


def artifact(name: str, text: str) -> str:
    checksum = block("options", checksum=f"sha256:{hashlib.sha256(text.encode()).hexdigest()}")
    return block("artifact", checksum, source=f"{ARTIFACTS}/{name}")


def volume(kind: str, source: str) -> tuple[str, str]:
    """The group's claim and the task's mount."""
    modes = {"access_mode": "single-node-writer", "attachment_mode": "file-system"} if kind == "csi" else {}
    return block('volume "data"', type=kind, source=source, **modes), block(
        "volume_mount", volume="data", destination="/data"
    )


# Steps


def boot(c: Production, servers: int = 1, consul: bool = False, vault: bool = False, acl: bool = False) -> None:
    c.publish(OLD, NEW, PAUSE)
    if consul:
        c.start_consul()
    if vault:
        c.start_vault()
    c.start_servers(servers, acl)
    c.start_client()


def deploy(c: Production, spec: str, version: int = 0, outcome: str = "successful", name: str = "shop") -> None:
    c.mark(f"run {name} version {version}")
    c.submit(name, spec)
    assert c.settled(name, version)["Status"] == outcome, c.cli("job", "status", name)


def unplaced(c: Production, spec: str) -> None:
    c.mark("run shop")
    c.submit("shop", spec)
    c.wait(lambda: any(e["FailedTGAllocs"] for e in c.get("job/shop/evaluations")))
    time.sleep(8)
    assert not c.allocs("shop")


def sound(c: Production) -> Labels:
    assert all(a["ClientStatus"] in ("running", "complete") for a in c.get("allocations"))
    return {"cause": None, "docker": "dockerd"}


def cause(c: Production, component: str, summary: str, *words: str, jobs: tuple[str, ...] = ("shop",)) -> Labels:
    failed = [d["ID"] for d in c.get("deployments") if d["Status"] == "failed"] if c.leader() else []
    must = [{"rule": "deployment-failed", "deployment_id": each, "views": ["all", "api", "events"]} for each in failed]
    return {
        "must": must,
        "may": SYMPTOMS[component],
        "cause": {"summary": summary, "component": component, "words": list(words), "jobs": list(jobs)},
        "docker": "dockerd" if c.has_docker else None,
    }
