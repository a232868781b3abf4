"""Faults of a job, or of Docker, Vault, Consul, a volume or an artifact that it needs. Each has one known cause."""

import shutil
import signal
import time
from pathlib import Path

from recorder.jobspec import block
from recorder.lab import LAB, Labels
from recorder.production import ARTIFACTS, REGISTRY, Production
from recorder.shop import (
    NEW,
    OLD,
    SETTINGS,
    artifact,
    boot,
    cause,
    consul_service,
    container,
    deploy,
    secret,
    settings,
    shop,
    unplaced,
    volume,
)


def docker_image_missing(c: Production) -> Labels:
    """A sound service is updated to a tag that was never pushed."""
    boot(c)
    deploy(c, shop(container(), patient=True))
    deploy(c, shop(container(image="shop/web:1.5.1")), 1, "failed")
    return cause(
        c, "docker", "The registry has no image shop/web:1.5.1.", "manifest unknown", "shop/web:1.5.1 not found"
    )


def docker_daemon_stops(c: Production) -> Labels:
    """dockerd is stopped under a running service, and stays down."""
    boot(c)
    deploy(c, shop(container(), patient=True))
    c.end("docker", signal.SIGTERM)
    c.wait(lambda: not c.node()["Drivers"]["docker"]["Healthy"])
    time.sleep(20)
    return cause(
        c,
        "docker",
        "The Docker daemon on client-1 was stopped, and took the container with it.",
        "cannot connect to the docker daemon",
        "failed to connect to docker daemon",
        "is the docker daemon running",
    )


def docker_command_missing(c: Production) -> Labels:
    """The job names a command that the image does not have."""
    boot(c)
    deploy(c, shop(container(command="serve-shop")), outcome="failed")
    return cause(c, "job", "The image has no program serve-shop.", "executable file not found")


def docker_user_missing(c: Production) -> Labels:
    """The task runs as a user that the image does not have."""
    boot(c)
    deploy(c, shop(container('user = "shop"')), outcome="failed")
    return cause(c, "job", "The image has no user shop.", "unable to find user", "no matching entries in passwd file")


def docker_pull_denied_masked(c: Production) -> Labels:
    """The registry wants a login. dockerd retries over HTTP and gives Nomad that error; only its own log has the cause."""
    boot(c)
    c.end("registry", signal.SIGTERM)
    c.start_registry(login=True)
    deploy(c, shop(container()), outcome="failed")
    return cause(
        c,
        "docker",
        "The registry wants a login, and neither the job nor the client has one.",
        "no basic auth credentials",
        "basic auth",
    )


def registry_ca_unknown(c: Production) -> Labels:
    """Docker no longer trusts the authority that signed the registry's certificate."""
    boot(c)
    c.end("registry", signal.SIGTERM)
    c.name_hosts(registry="10.0.0.5")
    c.start_registry()
    shutil.rmtree(Path("/etc/docker/certs.d", REGISTRY))
    time.sleep(6)
    deploy(c, shop(container()), outcome="failed")
    return cause(c, "docker", "Docker does not trust the registry's certificate.", "signed by unknown authority")


def app_bad_config(c: Production) -> Labels:
    """An update misspells a key of the application's settings. Only the task's stderr says so."""
    boot(c)
    deploy(c, shop(container(settings(SETTINGS)), patient=True))
    deploy(c, shop(container(settings(SETTINGS.replace("pool_size", "pool_sise")))), 1, "failed")
    return cause(
        c,
        "app",
        "The application exits 1 on a misspelt key in local/app.conf.",
        "unknown key",
        "cannot load /local/app.conf",
    )


def app_port_taken(c: Production) -> Labels:
    """A program outside Nomad listens on the port that the task wants. Only the task's stderr says so."""
    boot(c)
    c.serve_artifact("index.html", "other")
    deploy(c, shop(container(command="httpd", args=["-f", "-p", "127.0.0.1:8080"])), outcome="failed")
    return cause(c, "app", "Port 8080 is in use by a program outside Nomad.", "address already in use")


def vault_sealed(c: Production) -> Labels:
    """Vault is sealed between two releases of a service that reads a secret."""
    boot(c, vault=True)
    deploy(c, shop(container(secret()), patient=True))
    c.mark("seal vault")
    c.vault("sys/seal", {})
    deploy(c, shop(container(secret(), image=NEW)), 1, "failed")
    return cause(c, "vault", "Vault is sealed, so the new allocation gets no token.", "vault is sealed", "is sealed")


def vault_policy_denied(c: Production) -> Labels:
    """A template reads a secret that exists, outside the role's policy."""
    boot(c, vault=True)
    c.vault("secret/data/billing/db", {"data": {"user": "billing"}})
    deploy(c, shop(container(secret("billing/db"))), outcome="failed")
    return cause(
        c,
        "vault",
        "The task's Vault policy does not allow reading secret/data/billing/db.",
        "permission denied",
        "code: 403",
    )


def vault_role_missing(c: Production) -> Labels:
    """The job asks for a Vault role that nobody made."""
    boot(c, vault=True)
    deploy(c, shop(container(secret(role="shop-prod"))), outcome="failed")
    return cause(c, "vault", "Vault has no role shop-prod.", "could not be found")


def vault_audience_wrong(c: Production) -> Labels:
    """The Vault role expects another audience than the one in Nomad's workload identities."""
    boot(c, vault=True)
    c.vault("auth/jwt-nomad/role/nomad-workloads", {"role_type": "jwt", "bound_audiences": ["vault.example"]})
    deploy(c, shop(container(secret())), outcome="failed")
    return cause(
        c,
        "vault",
        "The role's bound_audiences does not have vault.io.",
        "invalid audience",
        "audience claim does not match",
    )


def vault_secret_missing(c: Production) -> Labels:
    """A template reads a secret that was never written."""
    boot(c, vault=True)
    deploy(c, shop(container(secret("shop/cache"))), outcome="failed")
    return cause(
        c,
        "vault",
        "Vault has no secret at secret/data/shop/cache.",
        "no secret exists",
        "vault.read(secret/data/shop/cache)",
    )


def consul_agent_down(c: Production) -> Labels:
    """The client's Consul agent is killed just before a release."""
    boot(c, consul=True)
    deploy(c, shop(container(), consul_service(), patient=True))
    c.end("consul", signal.SIGKILL)
    deploy(c, shop(container(image=NEW), consul_service()), 1, "failed")
    return cause(
        c,
        "consul",
        "The Consul agent is down, so the service cannot be registered or checked.",
        "8500: connect: connection refused",
        "failed to update services in consul",
    )


def consul_check_failing(c: Production) -> Labels:
    """An update points the Consul check at a path that answers 404."""
    boot(c, consul=True)
    deploy(c, shop(container(), consul_service(), patient=True))
    deploy(c, shop(container(image=NEW), consul_service("/healthz")), 1, "failed")
    return cause(
        c,
        "consul",
        "The Consul check asks for /healthz, which the application does not serve.",
        "check is now critical",
        "/healthz",
    )


def consul_token_denied(c: Production) -> Labels:
    """Nomad's Consul token may read services but not register them."""
    c.publish(OLD)
    c.start_consul(
        'agent_prefix "" { policy = "read" } node_prefix "" { policy = "read" } service_prefix "" { policy = "read" }'
    )
    c.start_servers()
    c.start_client()
    deploy(c, shop(container(), consul_service()), outcome="failed")
    return cause(c, "consul", "Nomad's Consul token lacks service:write.", "permission denied", "response code: 403")


def template_function_unknown(c: Production) -> Labels:
    """A template calls a function that does not exist."""
    boot(c)
    deploy(c, shop(container(settings('pool_size {{ envOr "POOL" "8" }}\n'))), outcome="failed")
    return cause(c, "template", "The template calls envOr, which is not a function.", "not defined")


def cni_missing(c: Production) -> Labels:
    """A group asks for bridge mode on a client with no CNI plugins. Newer releases refuse to place it."""
    boot(c)
    task = container(bridge=True)
    network = 'mode = "bridge"\nport "http" { to = 8080 }'
    if c.version >= (1, 8):
        unplaced(c, shop(task, network=network, patient=True))
        words = ("plugins.cni.version.bridge", "/opt/cni/bin")
    else:
        deploy(c, shop(task, network=network), outcome="failed")
        words = ("failed to find plugin", "/opt/cni/bin")
    return cause(c, "cni", "The CNI plugins are not installed in /opt/cni/bin.", *words)


def host_volume_missing(c: Production) -> Labels:
    """The job claims host volume shop-data; the client calls it shop_data."""
    c.publish(OLD)
    c.start_servers()
    (LAB / "data").mkdir()
    c.start_client("client-1", block('host_volume "shop_data"', path=f"{LAB}/data"))
    claim, mount = volume("host", "shop-data")
    unplaced(c, shop(container(mount), claim, patient=True))
    return cause(
        c,
        "volume",
        "No client has host volume shop-data; client-1 has shop_data.",
        "missing compatible host volumes",
        "shop-data",
    )


def csi_volume_missing(c: Production) -> Labels:
    """The job claims a CSI volume that was never registered."""
    boot(c)
    claim, mount = volume("csi", "shop-data")
    unplaced(c, shop(container(mount), claim, patient=True))
    return cause(c, "volume", "No CSI volume shop-data is registered.", "missing csi volume")


def artifact_checksum(c: Production) -> Labels:
    """The artifact was replaced after the job's checksum was taken."""
    boot(c)
    c.serve_artifact("catalog-1.4.0.json", '{"rebuilt": true}')
    deploy(c, shop(container(artifact("catalog-1.4.0.json", "{}"))), outcome="failed")
    return cause(
        c,
        "artifact",
        "catalog-1.4.0.json does not match the job's checksum.",
        "checksums did not match",
        "did not match",
    )


def artifact_not_found(c: Production) -> Labels:
    """The job asks for an artifact that was never uploaded."""
    boot(c)
    c.serve_artifact("catalog-1.4.0.json", "{}")
    deploy(c, shop(container(block("artifact", source=f"{ARTIFACTS}/catalog-1.5.0.json"))), outcome="failed")
    return cause(c, "artifact", "The server has no catalog-1.5.0.json.", "bad response code: 404")


def memory_exhausted(c: Production) -> Labels:
    """The job asks for more memory than the client has."""
    c.start_docker()
    c.start_servers()
    c.start_client("client-1", "memory_total_mb = 16")
    unplaced(c, shop(container(), patient=True))
    return cause(c, "scheduler", "The task needs 32 MB, and client-1 has 16 MB.", "memory")
