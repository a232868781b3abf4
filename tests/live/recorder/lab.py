"""A real Nomad cluster on loopback, inside namespaces of its own, and what it leaves behind."""

import json
import os
import re
import shutil
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from cluster import NOBODY, wait_for

T = TypeVar("T")
# What a scenario knows to be true: `must` lists findings, and `may` the rules that are defensible.
Labels = dict[str, Any]

LAB = Path("/srv/lab")
API = "http://127.0.0.1:4646"
WORKLOADS = Path(__file__).with_name("workloads")
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))

# Nomad's defaults probe cloud metadata addresses; these options turn that off.
CLIENT_OPTIONS = """
  options {
    "driver.raw_exec.enable" = "1"
    "driver.raw_exec.no_cgroups" = "true"
    "driver.%(allow)s" = "raw_exec"
    "fingerprint.%(deny)s" = "env_aws,env_gce,env_azure,env_digitalocean,vault"
  }"""


class Lab:
    def __init__(self, out: Path, level: str, log_json: bool, zone: str) -> None:
        if os.getpid() != 1:
            raise RuntimeError("a cluster may only start inside the namespaces of record.py")
        self.out, self.input, self.level, self.log_json = out, out / "input", level, log_json
        self.env = {
            "PATH": f"{LAB}/bin:/usr/bin:/bin:/usr/sbin",
            "TZ": zone,
            "HOME": str(LAB),
            "CHECKPOINT_DISABLE": "1",
            "NOMAD_CLI_SHOW_HINTS": "0",
        }
        self.release = re.findall(r"v(\S+)", self.cli("version"))[0]
        self.version = tuple(int(n) for n in re.findall(r"\d+", self.release)[:3])
        self.agents: dict[str, subprocess.Popen[bytes]] = {}
        self.native_checks = self.version >= (1, 4)
        self.group_ports = self.version >= (0, 12) and self.release != "1.0.0-beta3"

    def spawn(self, name: str, log: Path, *argv: str) -> None:
        log.parent.mkdir(parents=True, exist_ok=True)
        self.agents[name] = subprocess.Popen(
            argv,
            stdout=log.open("ab"),
            stderr=subprocess.STDOUT,
            env=self.env,
            cwd=LAB,
            user=NOBODY,
            group=NOBODY,
            extra_groups=[],
        )

    def start_agent(self, name: str) -> None:
        self.spawn(name, self.input / "logs" / f"{name}.log", "nomad", "agent", f"-config={LAB}/{name}.hcl")

    def configure(self, name: str, number: int, role: str) -> None:
        port = 4646 + 1000 * number
        (LAB / f"{name}.hcl").write_text(f"""
name = "{name}"
data_dir = "{LAB}/{name}"
bind_addr = "127.0.0.1"
log_level = "{self.level}"
{"log_json = true" if self.log_json else ""}
disable_update_check = true
ports {{ http = {port} rpc = {port + 1} serf = {port + 2} }}
advertise {{ http = "127.0.0.1" rpc = "127.0.0.1" serf = "127.0.0.1" }}
consul {{ auto_advertise = false server_auto_join = false client_auto_join = false }}
{role}
""")

    def start(self, clients: int = 1) -> None:
        if not self.native_checks:
            self.spawn(
                "consul",
                LAB / "consul.log",
                "consul",
                "agent",
                "-dev",
                "-bind=127.0.0.1",
                "-hcl=disable_update_check=true",
            )
            self.wait(lambda: self.reachable("http://127.0.0.1:8500/v1/agent/self"))
        self.configure(
            "server",
            0,
            'server { enabled = true bootstrap_expect = 1 min_heartbeat_ttl = "4s" heartbeat_grace = "6s" }',
        )
        self.start_agent("server")
        self.wait(lambda: self.reachable(API + "/v1/nodes"))
        if self.version >= (1, 0):
            self.spawn("events", self.input / "events.ndjson", "curl", "-sN", API + "/v1/event/stream")
        words = (
            {"allow": "allowlist", "deny": "denylist"}
            if self.version >= (1, 0)
            else {"allow": "whitelist", "deny": "blacklist"}
        )
        options, plugin = CLIENT_OPTIONS % words, ""
        if self.version >= (0, 9):
            options = re.sub(r'.*"driver\.raw_exec.*\n', "", options)
            no_cgroups = "no_cgroups = true" if self.version < (1, 7) else ""
            plugin = f'plugin "raw_exec" {{ config {{ enabled = true {no_cgroups} }} }}'
        for number in range(1, clients + 1):
            self.configure(
                f"client-{number}",
                number,
                f"""client {{
  enabled = true
  servers = ["127.0.0.1:4647"]
  network_interface = "lo"
  network_speed = 1000
  cpu_total_compute = 8000
  gc_disk_usage_threshold = 99{options}
}}
{plugin}""",
            )
            self.start_agent(f"client-{number}")
        self.wait(lambda: sum(n["Status"] == "ready" for n in self.get("nodes")) == clients)

    def reachable(self, url: str) -> bool:
        try:
            return bool(HTTP.open(url, timeout=10).status == 200)
        except OSError:
            return False

    def raw(self, path: str, body: object = None, method: str | None = None) -> str:
        data = None if body is None else json.dumps(body).encode()
        try:
            return str(
                HTTP.open(urllib.request.Request(f"{API}/v1/{path}", data, method=method), timeout=60).read(), "utf-8"
            )
        except urllib.error.HTTPError as error:
            return error.read().decode()

    def get(self, path: str) -> Any:
        return json.loads(self.raw(path))

    def cli(self, *argv: str, program: str = "nomad") -> str:
        done = subprocess.run(
            [program, *argv],
            env=self.env,
            cwd=LAB,
            text=True,
            timeout=180,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
        return done.stdout

    def wait(self, condition: Callable[[], T | None], seconds: float = 120) -> T:
        return wait_for(condition.__qualname__, condition, seconds)

    def save(self, path: str, text: str, mode: str = "w") -> None:
        file = self.input / path
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open(mode) as stream:
            stream.write(text)

    def submit(self, job: str, spec: str) -> None:
        self.save(f"jobs/{job}.nomad", spec)
        (LAB / f"{job}.nomad").write_text(spec)
        said = self.cli("job", "run", "-detach", f"{job}.nomad")
        assert "Evaluation ID" in said or "registration successful" in said, said

    def allocs(self, job: str, **fields: object) -> list[Any]:
        found = sorted(self.get(f"job/{job}/allocations"), key=lambda a: a["CreateIndex"])
        return [a for a in found if all(a[key] == value for key, value in fields.items())]

    def deployment(self, job: str, version: int) -> Any:
        return self.wait(lambda: [d for d in self.get(f"job/{job}/deployments") if d["JobVersion"] == version])[0]

    def settled(self, job: str, version: int, seconds: float = 180) -> Any:
        ended = ("successful", "failed", "cancelled")
        return self.wait(lambda: (d := self.deployment(job, version))["Status"] in ended and d, seconds)

    def witnessed(self, alloc: str, task: str, what: str) -> list[float]:
        rows = (line.split() for line in (LAB / "witness.log").read_text().splitlines())
        return [float(row[0]) for row in rows if row[1:] == [alloc, task, what]]

    def mark(self, action: str) -> float:
        now = time.time()
        with (LAB / "witness.log").open("a") as stream:
            stream.write(f"{now:.3f} operator {action}\n")
        return now

    def snapshot(self) -> None:
        """Saves what an operator would fetch from the API and the CLI."""
        time.sleep(1.5)
        self.save_api()
        self.save_cli()
        shutil.copy(LAB / "witness.log", self.out)

    def save_api(self) -> None:
        for listing in ("allocations", "deployments", "evaluations", "jobs", "nodes"):
            self.save(f"api/{listing}.json", self.raw(listing))
        for node in self.get("nodes"):
            self.save(f"api/node-{node['ID'][:8]}.json", self.raw(f"node/{node['ID']}"))
        for job in self.get("jobs"):
            self.save(f"api/job-{job['ID']}-versions.json", self.raw(f"job/{job['ID']}/versions"))
        for alloc in self.get("allocations"):
            self.save(f"api/alloc-{alloc['ID'][:8]}.json", self.raw(f"allocation/{alloc['ID']}"))

    def save_cli(self) -> None:
        for job in self.get("jobs"):
            self.save(f"cli/job-status-{job['ID']}.txt", self.cli("job", "status", job["ID"]))
        for kind, listing in (("alloc", "allocations"), ("deployment", "deployments")):
            for short in (each["ID"][:8] for each in self.get(listing)):
                self.save(f"cli/{kind}-status-{short}.txt", self.cli(kind, "status", short))


def isolate(programs: dict[str, Path]) -> None:
    """Furnishes the fresh namespaces: loopback only, and a scratch folder with the programs.
    /run is hidden because the Docker plugin opens its socket even when the driver is not allowed."""
    for command in ("ip link set lo up", "hostname lab", "mount -t tmpfs tmpfs /run", "mount -t tmpfs tmpfs /srv"):
        subprocess.run(command.split(), check=True)
    (LAB / "bin").mkdir(parents=True)
    for name, path in {**programs, "app": WORKLOADS / "app.pl"}.items():
        (LAB / "bin" / name).touch()
        subprocess.run(["mount", "--bind", path.resolve(), LAB / "bin" / name], check=True)
    (LAB / "witness.log").touch()
    for path in (LAB, LAB / "witness.log"):
        os.chown(path, NOBODY, NOBODY)
