"""A cluster of several clients and jobs, on which an operator works and whole incidents happen."""

import contextlib
import gzip
import os
import shutil
import signal
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from recorder.lab import LAB, WORKLOADS, Lab

SERVICE = LAB / "bin" / "service"
HOSTS = LAB / "hosts"
FAULTS = LAB / "faults"
LARGE_BYTES = 64_000
OLD_OPTION = " no_cgroups = true"


def descendants(pid: int) -> Iterator[int]:
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in map(int, listing.read_text().split()):
            yield child
            yield from descendants(child)


def wait_if_child(pid: int) -> None:
    with contextlib.suppress(ChildProcessError):
        os.waitpid(pid, 0)


class Estate(Lab):
    """Each client has a folder in `HOSTS`, on its PATH, with its own copy of the workload as `launcher`."""

    def __init__(self, out: Path, level: str, log_json: bool, zone: str) -> None:
        super().__init__(out, level, log_json, zone)
        self.datacenters: dict[str, str] = {}
        self.nodes: dict[str, str] = {}
        self.powered_off: dict[str, float] = {}
        self.retired: dict[str, float] = {}  # When the operator stopped a job, or scaled it to 0.
        self.volumes: dict[str, str] = {}  # The host volume of a client.
        self.outdated: set[str] = set()  # Clients that run `nomad-old`, a release before 1.7 from --programs.
        self.silenced = 0  # How often a client was made to miss its heartbeat.
        self.keeps_output = False

    def open(self, *datacenters: str, keep_output: bool = False) -> None:
        """Starts one client for each datacenter named."""
        self.datacenters = {f"client-{number}": name for number, name in enumerate(datacenters, 1)}
        self.keeps_output = keep_output
        FAULTS.mkdir()
        shutil.copy(WORKLOADS / "service.pl", SERVICE)
        for name in self.datacenters:
            (HOSTS / name).mkdir(parents=True)
            shutil.copy(SERVICE, HOSTS / name / "launcher")
        for name in self.outdated:
            (HOSTS / name / "nomad").symlink_to(LAB / "bin" / "nomad-old")
        self.start(len(datacenters))
        self.nodes = {node["Name"]: node["ID"] for node in self.get("nodes")}

    def configure(self, name: str, number: int, role: str) -> None:
        if name in self.datacenters:
            # The clients share one loopback, so each needs ports of its own.
            first = 20000 + 1000 * number
            ports = f"client {{\n  min_dynamic_port = {first}\n  max_dynamic_port = {first + 999}"
            if name in self.volumes:
                ports += f'\n  host_volume "{self.volumes[name]}" {{ path = "{HOSTS / name}" }}'
            if name in self.outdated:
                role = role.replace("config { enabled = true", f"config {{ enabled = true{OLD_OPTION}")
            role = f'datacenter = "{self.datacenters[name]}"\n' + role.replace("client {", ports)
        super().configure(name, number, role)

    def start_agent(self, name: str) -> None:
        host = ("env", f"LAB_HOST={name}", f"PATH={HOSTS / name}:{self.env['PATH']}")
        self.spawn(name, self.input / "logs" / f"{name}.log", *host, "nomad", "agent", f"-config={LAB}/{name}.hcl")

    # What the operator does

    def operate(self, *argv: str) -> None:
        self.mark(" ".join(argv))
        said = self.cli(*argv)
        assert "error" not in said.lower(), said

    def run_job(self, spec: str) -> tuple[str, int]:
        """Submits a job, and gives its name and its new version."""
        name = spec.split('"')[1]
        self.mark(f"job run {name}")
        self.submit(name, spec)
        return name, self.get(f"job/{name}")["Version"]

    def roll_out(self, *specs: str) -> None:
        """Submits services, and waits until all are deployed."""
        for name, version in [self.run_job(spec) for spec in specs]:
            assert self.settled(name, version)["Status"] == "successful", self.cli("job", "status", name)

    def scale(self, job: str, count: int, message: str) -> None:
        asked = self.mark(f"job scale {job} {count} ({message})")
        said = self.raw(f"job/{job}/scale", {"Count": count, "Target": {"Group": "main"}, "Message": message}, "POST")
        assert "EvalID" in said, said
        self.save(f"api/job-{job}-scale.json", self.raw(f"job/{job}/scale"))
        if count == 0:
            self.retired[job] = asked

    def stop(self, job: str) -> None:
        self.retired[job] = time.time()
        self.operate("job", "stop", "-detach", job)

    def drain(self, node: str, message: str) -> None:
        self.operate("node", "drain", "-enable", "-yes", "-detach", "-m", message, self.nodes[node])
        self.wait(lambda: self.get(f"node/{self.nodes[node]}")["LastDrain"]["Status"] == "complete")

    def set_variable(self, path: str, value: str) -> None:
        self.operate("var", "put", "-force", path, f"value={value}")

    def stop_agent(self, client: str, reap: bool = True) -> None:
        """Its executors go on as children of this process. With `reap`, they are waited for, as an init system does."""
        orphans = list(descendants(self.agents[client].pid))
        self.agents[client].send_signal(signal.SIGINT)
        self.agents[client].wait()
        for pid in orphans if reap else []:
            threading.Thread(target=wait_if_child, args=[pid], daemon=True).start()

    def upgrade(self, client: str) -> None:
        self.mark(f"upgrade {client}")
        self.stop_agent(client)
        (HOSTS / client / "nomad").unlink()
        config = LAB / f"{client}.hcl"
        config.write_text(config.read_text().replace(OLD_OPTION, ""))
        self.start_agent(client)
        self.wait(lambda: self.get(f"node/{self.nodes[client]}")["Attributes"]["nomad.version"] == self.release)

    # What goes wrong

    def fault(self, scope: str, code: int, complaint: str) -> None:
        """From now on the workload exits like this in `scope`: a job, JOB.RELEASE, a client or a datacenter."""
        self.mark(f"fault in {scope}: exit {code}, {complaint}")
        (FAULTS / scope).write_text(f"{code} {complaint}\n")

    def mend(self, scope: str) -> None:
        self.mark(f"no more fault in {scope}")
        (FAULTS / scope).unlink()

    def kill(self, *names: str) -> None:
        """Kills these agents with all their tasks."""
        agents = [self.agents[name].pid for name in names]
        for pid in agents:
            os.kill(pid, signal.SIGSTOP)
        for pid in [*agents, *(child for agent in agents for child in descendants(agent))]:
            os.kill(pid, signal.SIGKILL)

    def power_off(self, *clients: str) -> None:
        self.kill(*clients)
        self.powered_off |= dict.fromkeys(clients, self.mark(f"power off {' '.join(clients)}"))
        self.silenced += len(clients)

    def freeze(self, client: str, seconds: int) -> None:
        """Stops the agent for a while. Its tasks go on."""
        self.mark(f"freeze {client}")
        self.agents[client].send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        self.agents[client].send_signal(signal.SIGCONT)
        self.mark(f"thaw {client}")
        self.silenced += 1

    # What it leaves behind

    def running(self, job: str, **fields: object) -> list[Any]:
        return self.allocs(job, ClientStatus="running", DesiredStatus="run", **fields)

    def save_cli(self) -> None:
        """These captures have no CLI output, to stay small."""

    def snapshot(self) -> None:
        super().snapshot()
        for log in LAB.glob("client-*/alloc/*/alloc/logs/*.stderr.0"):
            if self.keeps_output and log.parents[4].name not in self.powered_off and log.stat().st_size:
                self.save(f"alloc/{log.parents[2].name}/alloc/logs/{log.name}", log.read_text())
        for path in [path for path in self.input.rglob("*") if path.stat().st_size > LARGE_BYTES]:
            path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))
            path.unlink()
