"""Installs Nomad and runs each scenario of a live test against it, cut off from the machine.

A Nomad agent looks for cloud metadata services and the Docker socket. Here it finds only loopback and an empty /run,
and whatever a scenario starts ends with the scenario's namespaces. This needs Linux, root, util-linux and iproute2.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cluster import NOMAD, SCRATCH

PROJECT = Path(__file__).resolve().parents[2]
NFORENSICS = NOMAD.with_name("nforensics")
RELEASES = ("1.6.3", "1.11.3")
UNSHARE = ("unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child")
SCENARIO_SECONDS = 420

Scenario = Callable[[], None]


def install(release: str) -> Path:
    """Nomad from conda-forge, kept in NFORENSICS_NOMAD_CACHE/nomad-RELEASE (by default under target/live)."""
    prefix = Path(os.environ.get("NFORENSICS_NOMAD_CACHE", PROJECT / "target" / "live")).resolve() / f"nomad-{release}"
    if not (prefix / "bin" / "nomad").exists():
        if not shutil.which("micromamba"):
            sys.exit(f"micromamba is needed to install Nomad {release} in {prefix}")
        create = ["micromamba", "create", "--quiet", "--yes", "--prefix", str(prefix)]
        subprocess.run([*create, "--channel", "conda-forge", f"nomad={release}"], check=True)
    return prefix / "bin" / "nomad"


def furnish(nomad: Path, binary: Path) -> None:
    """Sets up the fresh namespaces. The programs are opened first, since they may lie under a folder that is hidden."""
    with nomad.open("rb") as nomad_file, binary.open("rb") as binary_file:
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        for hidden in ("/run", SCRATCH.parent):
            subprocess.run(["mount", "-t", "tmpfs", "tmpfs", hidden], check=True)
        NOMAD.parent.mkdir(parents=True)
        for source, target in ((nomad_file, NOMAD), (binary_file, NFORENSICS)):
            with target.open("wb") as copy:
                shutil.copyfileobj(source, copy)
            target.chmod(0o755)
    os.chdir(SCRATCH)


def run_inside(scenario: Scenario, nomad: Path, binary: Path, keep: Path | None) -> None:
    os.umask(0o022)
    furnish(nomad, binary)
    try:
        scenario()
    finally:
        if keep:
            agent_state = shutil.ignore_patterns("bin", "server", "client-?")
            shutil.copytree(SCRATCH, keep, ignore=agent_state, dirs_exist_ok=True)


def main(scenarios: Sequence[Scenario], releases: Sequence[str] = RELEASES) -> None:
    """The command line of a live test. A scenario fails by raising."""
    by_name = {scenario.__name__: scenario for scenario in scenarios}
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("names", nargs="*", metavar="SCENARIO", help=f"of {', '.join(by_name)}; all by default")
    parser.add_argument("--binary", type=Path, default=PROJECT / "target" / "debug" / "nforensics")
    parser.add_argument("--release", action="append", help=f"of Nomad; by default {' and '.join(releases)}")
    parser.add_argument("--keep", type=Path, help="a folder to copy logs and evidence to")
    parser.add_argument("--jobs", type=int, default=2, help="how many scenarios run at once")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.names) - set(by_name):
        parser.error(f"no such scenario: {', '.join(sorted(unknown))}")
    if os.geteuid() != 0:
        parser.error("making namespaces needs root")
    if options.inside:
        if os.getpid() != 1:
            parser.error("--inside is for the harness itself")
        run_inside(by_name[options.names[0]], options.inside, options.binary, options.keep)
        return

    nomads = {release: install(release) for release in options.release or releases}

    def passes(name: str, release: str) -> bool:
        command = [*UNSHARE, sys.executable, "-B", sys.argv[0], name, f"--inside={nomads[release]}"]
        command.append(f"--binary={options.binary.resolve()}")
        if options.keep:
            command.append(f"--keep={options.keep.resolve()}/{name}@{release}")
        began = time.monotonic()
        try:
            done = subprocess.run(
                command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=SCENARIO_SECONDS, check=False
            )
            passed, output = done.returncode == 0, done.stdout
        except subprocess.TimeoutExpired as timeout:
            passed, output = False, (timeout.stdout or b"") + b"timed out\n"
        print(
            f"{'ok' if passed else 'FAILED'}: {name} on Nomad {release} ({time.monotonic() - began:.0f}s)", flush=True
        )
        if not passed:
            print(output.decode(errors="replace"), flush=True)
        return passed

    with ThreadPoolExecutor(options.jobs) as pool:
        runs = [pool.submit(passes, name, release) for name in options.names or by_name for release in nomads]
    sys.exit(0 if all(run.result() for run in runs) else 1)
