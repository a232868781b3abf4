"""Docker, Consul, Vault and three servers, with nothing wrong."""

import time

from recorder.lab import Labels
from recorder.production import Production
from recorder.shop import NEW, OLD, boot, consul_service, container, deploy, secret, shop, sound


def full_job(image: str = OLD) -> str:
    return shop(container(secret(), image=image), consul_service(), patient=True)


def full_stack(c: Production, acl: bool = False) -> None:
    boot(c, servers=3, consul=True, vault=True, acl=acl)
    deploy(c, full_job())


def sound_deploy(c: Production) -> Labels:
    """A release and an update. Nothing is wrong."""
    full_stack(c)
    deploy(c, full_job(NEW), 1)
    return sound(c)


def sound_stop(c: Production) -> Labels:
    """A release and a stop, with TLS and ACLs on. Nothing is wrong."""
    c.use_tls()
    full_stack(c, acl=True)
    c.mark("stop shop")
    c.cli("job", "stop", "-detach", "shop")
    c.wait(lambda: c.allocs("shop", ClientStatus="complete"))
    return sound(c)


def sound_server_restart(c: Production) -> Labels:
    """The leader is restarted gracefully under a running service, then an update goes out. Nothing is wrong."""
    full_stack(c)
    c.end(old := c.wait(c.leader))
    c.start_agent(old)
    c.wait(lambda: c.nomad("operator/autopilot/health")[0] == 200)
    time.sleep(8)
    deploy(c, full_job(NEW), 1)
    return sound(c)
