"""A real Nomad cluster on loopback, for use inside the namespaces that `harness.py` makes."""

import json
import os
import re
import signal
import ssl
import subprocess
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar

T = TypeVar("T")

SCRATCH = Path("/srv/live")
NOMAD = SCRATCH / "bin" / "nomad"
NOBODY = 65534
SERVER = "server"
PATIENCE = 120.0


def wait_for(what: str, probe: Callable[[], T | None], seconds: float = PATIENCE) -> T:
    """Polls until `probe` gives something true. An agent that does not answer yet counts as not yet."""
    deadline = time.monotonic() + seconds
    last_error: OSError | None = None
    while time.monotonic() < deadline:
        try:
            if found := probe():
                return found
        except OSError as error:
            last_error = error
        time.sleep(0.2)
    raise TimeoutError(f"gave up waiting for {what}") from last_error


class Cluster:
    """One server and some clients, run as `nobody`. With `secure`, ACLs and mutual TLS are on.

    Use it in a `with` block. `env` holds what the Nomad CLI needs to reach it, as its administrator.
    Agent logs are in `folder / "logs"`.
    """

    def __init__(self, name: str = "cluster", clients: int = 1, secure: bool = False, level: str = "INFO") -> None:
        if os.getpid() != 1 or not NOMAD.exists():
            raise RuntimeError("a cluster may only start inside the namespaces of harness.py")
        self.folder = SCRATCH / name
        self.clients = [f"client-{number}" for number in range(1, clients + 1)]
        self.secure = secure
        self.level = level
        self.agents: dict[str, subprocess.Popen[bytes]] = {}
        self.env = {
            "PATH": f"{NOMAD.parent}:/usr/bin:/bin:/usr/sbin",
            "HOME": str(self.folder),
            "CHECKPOINT_DISABLE": "1",
            "NOMAD_CLI_SHOW_HINTS": "0",
            "NOMAD_ADDR": f"{'https' if secure else 'http'}://127.0.0.1:4646",
        }
        (self.folder / "logs").mkdir(parents=True)
        self.version = tuple(int(part) for part in re.findall(r"\d+", self.cli("version"))[:3])

    def __enter__(self) -> Self:
        if self.secure:
            self._make_certificates()
        for number, name in enumerate([SERVER, *self.clients]):
            (self.folder / f"{name}.json").write_text(json.dumps(self._configuration(name, number)))
        for path in [self.folder, *self.folder.iterdir()]:
            os.chown(path, NOBODY, NOBODY)
        self.start_agent(SERVER)
        wait_for("a leader", lambda: self.api("status/leader"))
        if self.secure:
            self.env["NOMAD_TOKEN"] = wait_for("the ACL system", lambda: self.api("acl/bootstrap", {}))["SecretID"]
        for name in self.clients:
            self.start_agent(name)
        self.wait_until_ready()
        return self

    def __exit__(self, *_: object) -> None:
        for agent in self.agents.values():
            agent.kill()
            agent.wait()

    def _make_certificates(self) -> None:
        self.cli("tls", "ca", "create")
        for role in ("server", "client", "cli"):
            self.cli("tls", "cert", "create", f"-{role}")
        self.env |= {
            "NOMAD_CACERT": f"{self.folder}/nomad-agent-ca.pem",
            "NOMAD_CLIENT_CERT": f"{self.folder}/global-cli-nomad.pem",
            "NOMAD_CLIENT_KEY": f"{self.folder}/global-cli-nomad-key.pem",
        }

    def _configuration(self, name: str, number: int) -> dict[str, Any]:
        port = 4646 + 1000 * number
        role = "server" if name == SERVER else "client"
        settings: dict[str, Any] = {
            "name": name,
            "data_dir": f"{self.folder}/{name}",
            "bind_addr": "127.0.0.1",
            "log_level": self.level,
            "disable_update_check": True,
            "ports": {"http": port, "rpc": port + 1, "serf": port + 2},
            "advertise": dict.fromkeys(("http", "rpc", "serf"), "127.0.0.1"),
            "consul": dict.fromkeys(("auto_advertise", "server_auto_join", "client_auto_join"), False),
            "acl": {"enabled": self.secure},
        }
        if self.secure:
            settings["tls"] = {
                **dict.fromkeys(("http", "rpc", "verify_server_hostname", "verify_https_client"), True),
                "ca_file": self.env["NOMAD_CACERT"],
                "cert_file": f"{self.folder}/global-{role}-nomad.pem",
                "key_file": f"{self.folder}/global-{role}-nomad-key.pem",
            }
        if role == "server":
            # The long grace keeps a busy machine from losing a node.
            return settings | {"server": {"enabled": True, "bootstrap_expect": 1, "heartbeat_grace": "60s"}}
        driver = {"enabled": True} | ({"no_cgroups": True} if self.version < (1, 7) else {})
        return settings | {
            "plugin": [{"raw_exec": [{"config": [driver]}]}],
            "client": {
                "enabled": True,
                "servers": ["127.0.0.1:4647"],
                "network_interface": "lo",
                "network_speed": 1000,
                "cpu_total_compute": 8000,
                "gc_disk_usage_threshold": 99,
                "options": {
                    "driver.allowlist": "raw_exec",
                    "fingerprint.denylist": "env_aws,env_gce,env_azure,env_digitalocean,vault",
                },
            },
        }

    def start_agent(self, name: str) -> None:
        with (self.folder / "logs" / f"{name}.log").open("ab") as log:
            self.agents[name] = subprocess.Popen(
                [NOMAD, "agent", f"-config={name}.json"],
                stdout=log,
                stderr=subprocess.STDOUT,
                env={key: value for key, value in self.env.items() if not key.startswith("NOMAD_")},
                cwd=self.folder,
                user=NOBODY,
                group=NOBODY,
                extra_groups=[],
            )

    def stop_agent(self, name: str, how: signal.Signals = signal.SIGINT) -> None:
        agent = self.agents.pop(name)
        agent.send_signal(how)
        agent.wait(PATIENCE)

    def wait_until_ready(self) -> None:
        ready = ["ready"] * len(self.clients)
        wait_for("the clients", lambda: [node["Status"] for node in self.api("nodes")] == ready)

    def api(self, path: str, body: object = None) -> Any:
        """A GET, or with a body a PUT, of `/v1/PATH`."""
        handlers: list[urllib.request.BaseHandler] = [urllib.request.ProxyHandler({})]
        if self.secure:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.load_verify_locations(self.env["NOMAD_CACERT"])
            context.load_cert_chain(self.env["NOMAD_CLIENT_CERT"], self.env["NOMAD_CLIENT_KEY"])
            handlers.append(urllib.request.HTTPSHandler(context=context))
        request = urllib.request.Request(
            f"{self.env['NOMAD_ADDR']}/v1/{path}",
            data=None if body is None else json.dumps(body).encode(),
            headers={"X-Nomad-Token": self.env.get("NOMAD_TOKEN", "")},
            method="GET" if body is None else "PUT",
        )
        with urllib.request.build_opener(*handlers).open(request, timeout=PATIENCE) as reply:
            return json.loads(reply.read() or "null")

    def cli(self, *arguments: str, stdin: str = "") -> str:
        done = subprocess.run(
            [str(NOMAD), *arguments],
            input=stdin,
            capture_output=True,
            text=True,
            env=self.env,
            cwd=self.folder,
            timeout=PATIENCE,
            check=False,
        )
        if done.returncode != 0:
            raise RuntimeError(f"nomad {' '.join(arguments)}: {done.stdout}{done.stderr}")
        return done.stdout

    def token(self, name: str, policy: str) -> str:
        """The secret of a new token that has just this policy."""
        self.api(f"acl/policy/{name}", {"Name": name, "Rules": policy})
        return str(self.api("acl/token", {"Type": "client", "Policies": [name]})["SecretID"])

    def submit(self, spec: str) -> None:
        self.cli("job", "run", "-detach", "-", stdin=spec)

    def allocations(self, job: str, namespace: str = "default", **fields: object) -> list[Any]:
        """The job's allocations that have these fields, oldest first."""
        found = self.api(f"job/{job}/allocations?namespace={namespace}")
        wanted = [alloc for alloc in found if all(alloc[key] == value for key, value in fields.items())]
        return sorted(wanted, key=lambda alloc: alloc["CreateIndex"])

    def await_deployment(self, job: str, version: int, namespace: str = "default") -> str:
        """The status that the deployment of this job version ends with."""

        def final_status() -> str | None:
            deployments = self.api(f"job/{job}/deployments?namespace={namespace}")
            statuses = (found["Status"] for found in deployments if found["JobVersion"] == version)
            return next((status for status in statuses if status in ("successful", "failed", "cancelled")), None)

        return wait_for(f"the deployment of {job} v{version}", final_status)
