#!/usr/bin/env python3
"""Plays one scenario against a real Nomad, and saves the capture with its labels.

It needs Linux, root, util-linux, iproute2, curl and perl. Scenarios with a known cause also need Debian's docker.io,
docker-registry, busybox-static, openssl and jq, and `vault` and `consul` in the folder given as --programs.
"""

import argparse
import inspect
import json
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from harness import UNSHARE, install
from recorder.lab import Labels, isolate
from recorder.scenarios import (
    cluster_faults,
    controls,
    dependency_incidents,
    deployments,
    incidents,
    indirect_incidents,
    job_faults,
    lifecycle,
    mixed_incidents,
    node_incidents,
    release_incidents,
    sound_days,
    tasks,
)


def scenarios() -> dict[str, Callable[..., Labels]]:
    """The functions with a docstring that take only a cluster, by their names with dashes."""
    faults = (lifecycle, deployments, tasks, job_faults, cluster_faults, controls)
    days = (
        incidents,
        dependency_incidents,
        indirect_incidents,
        mixed_incidents,
        node_incidents,
        release_incidents,
        sound_days,
    )
    return {
        name.replace("_", "-"): function
        for module in faults + days
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if function.__module__ == module.__name__
        and function.__doc__
        and list(inspect.signature(function).parameters) == ["c"]
    }


def main() -> None:
    known = scenarios()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", choices=sorted(known), metavar="SCENARIO", help=f"one of {', '.join(known)}")
    parser.add_argument("out", type=Path, help="the folder of the capture; its input/ is replaced")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--release", help="a version of Nomad, to be installed from conda-forge")
    source.add_argument("--nomad", type=Path, help="a Nomad binary")
    parser.add_argument("--programs", type=Path, help="a folder with consul (needed before Nomad 1.4), vault or levant")
    parser.add_argument("--level", default="INFO", help="the agents' log level")
    parser.add_argument("--log-json", action="store_true")
    parser.add_argument("--zone", default="UTC", help="the agents' time zone")
    options = parser.parse_args()
    nomad = options.nomad or install(options.release)
    if os.getpid() != 1:  # Everything that is started inside ends with the namespaces.
        os.execvp(UNSHARE[0], [*UNSHARE, sys.executable, "-B", *sys.argv])

    programs = {path.name: path for path in options.programs.iterdir()} if options.programs else {}
    isolate(programs | {"nomad": nomad})
    shutil.rmtree(options.out / "input", ignore_errors=True)
    options.out.mkdir(parents=True, exist_ok=True)
    scenario = known[options.scenario]
    kind_of_cluster = inspect.get_annotations(scenario)["c"]
    cluster = kind_of_cluster(options.out.resolve(), options.level, options.log_json, options.zone)
    labels = scenario(cluster)
    cluster.snapshot()
    facts = {
        "scenario": options.scenario,
        "about": " ".join(str(scenario.__doc__).split()),
        "nomad": cluster.release,
        "log_level": options.level,
        "log_json": options.log_json,
        "zone": options.zone,
        "must": [],
        "may": [],
    }
    (options.out / "expect.json").write_text(json.dumps(facts | labels, indent=1) + "\n")


if __name__ == "__main__":
    main()
