#!/usr/bin/env python3
"""Runs nforensics beside rg, jq and gzip on a large input, and prints the ratios and the peak memory.

The inputs take about 4 GB, or 15 GB with --tenfold, and are kept in the folder for the next run."""

import argparse
import os
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import inputs

Command = list[str | Path]

ROOT = Path(__file__).resolve().parent.parent
RG = ["rg", "-o", "--no-filename", r"alloc_id=[0-9a-f-]{36} task=\S+"]
JQ = ["jq", "-c", '.Events[]? | select(.Topic=="Allocation") | .Payload.Allocation | {ID,TaskStates}']
FORMS: dict[str, Callable[[str], str]] = {"journald": inputs.as_journal, "log_json": inputs.as_json}
SHAPES: dict[str, tuple[Callable[[int, Path], None], int]] = {
    "small API files": (inputs.small_files, 50_000),
    "restarts of one task": (inputs.one_restless_task, 100_000),
    "allocations of one job": (inputs.one_wide_job, 50_000),
}


@dataclass
class Cost:
    seconds: float
    megabytes: float
    busy_cores: float


def once(command: Command) -> Cost:
    began = time.perf_counter()
    # GNU time measures the command alone; a child of this process would start with this process's own peak.
    timed = ["/usr/bin/time", "--quiet", "--format=%M %U %S", *command]
    done = subprocess.run(timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=False)
    seconds = time.perf_counter() - began
    if done.returncode > 1:
        sys.exit(f"{command} exited {done.returncode}: {done.stderr}")
    kibibytes, user, system = map(float, done.stderr.split()[-3:])
    return Cost(seconds, kibibytes * 1024 / 1e6, (user + system) / seconds)


def at_once(one: Command, other: Command) -> Command:
    return ["sh", "-c", f"{shlex.join(map(str, one))} & {shlex.join(map(str, other))}; wait"]


def side_by_side(commands: list[Command], runs: int) -> list[Cost]:
    """The median time and the highest peak of each. They take turns, since a shared machine's speed drifts."""
    rounds = [[once(command) for command in commands] for _ in range(runs)]
    return [
        Cost(
            statistics.median(cost.seconds for cost in costs),
            max(cost.megabytes for cost in costs),
            statistics.median(cost.busy_cores for cost in costs),
        )
        for costs in zip(*rounds, strict=True)
    ]


def built(folder: Path, build: Callable[[Path], None]) -> Path:
    if not folder.exists():
        draft = folder.with_name(f"{folder.name}.{os.getpid()}")
        build(draft)
        draft.rename(folder)
        # Or the kernel writes it out during the runs.
        os.sync()
    return folder


def row(work: str, cost: Cost, result: str) -> None:
    print(f"| {work} | {cost.seconds:.3f} s | {cost.megabytes:.0f} MB | {result} |", flush=True)


def size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.iterdir())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=ROOT / "target" / "compare")
    parser.add_argument("--binary", type=Path, help="by default, a release build of this checkout")
    parser.add_argument("--days", type=int, default=160, help="160 is about 1 GB")
    parser.add_argument("--runs", type=int, default=11)
    parser.add_argument("--tenfold", action="store_true", help="also run ten times the size")
    args = parser.parse_args()
    if not args.binary:
        subprocess.run(["cargo", "build", "--release", "--locked"], cwd=ROOT, check=True)
    binary = args.binary or ROOT / "target" / "release" / "nforensics"

    def analyze(*arguments: str | Path, report: str = "report.json") -> Command:
        return [binary, "analyze", "--format", "json", "-o", args.folder / report, *arguments]

    def measure(*commands: Command, runs: int = args.runs) -> list[Cost]:
        once(commands[0])  # Warms the cache.
        return side_by_side(list(commands), runs)

    busy = built(args.folder / f"busy-{args.days}", partial(inputs.busy_cluster, days=args.days, forms=FORMS))
    logs, events, few = busy / "logs", busy / "events.ndjson", min(args.runs, 3)
    print("| Work | Time | Peak memory | Against |\n|---|---|---|---|")

    cost, rg = measure(analyze(logs), [*RG, logs])
    row(f"Logs, {size(logs) / 1e6:.0f} MB", cost, f"{cost.seconds / rg.seconds:.2f} of `rg`'s {rg.seconds:.2f} s")
    # During jq's long turn a virtual machine may give its free memory back, which the next run then waits for.
    cost, again, jq = measure(analyze(events), analyze(events), [*JQ, events])
    against = f"{jq.seconds / cost.seconds:.0f} times as fast as `jq`'s {jq.seconds:.0f} s"
    row(f"Event stream, {events.stat().st_size / 1e6:.0f} MB", cost, against)
    row("The same again at once", again, f"{jq.seconds / again.seconds:.0f} times as fast as `jq`")
    one, other = (analyze(events, "--threads", "1", report=report) for report in ("report.json", "other.json"))
    # Two runs that share nothing show the most that the machine's second core adds.
    cost, two, pair = measure(one, analyze(events, "--threads", "2"), at_once(one, other), runs=5 * args.runs)
    against = f"two threads are {cost.seconds / two.seconds:.2f} times as fast, with {two.busy_cores:.2f} cores busy"
    row("The same on one thread", cost, against)
    row("Two such runs at once", pair, f"the second core gives {2 * cost.seconds / pair.seconds:.2f} times the work")
    for name, files in (("Logs", sorted(logs.iterdir())), ("Event stream", [events])):
        packed = built(busy / f"{name} gzipped", partial(inputs.gzipped, files))
        cost, gunzip = measure(analyze(packed), ["gzip", "-dc", *packed.iterdir()], runs=few)
        row(f"{name}, gzipped", cost, f"{cost.seconds / gunzip.seconds:.2f} of `gzip -dc`'s {gunzip.seconds:.2f} s")
    for form in FORMS:
        cost, plain = measure(analyze(busy / form), analyze(logs))
        pace = size(busy / form) / cost.seconds / (size(logs) / plain.seconds)
        row(f"Logs as {form}", cost, f"{pace:.2f} of the plain logs' bytes per second")
    row("Logs and event stream", measure(analyze(logs, events))[0], "")
    if args.tenfold:
        days = 10 * args.days
        large = built(args.folder / f"busy-{days}", partial(inputs.busy_cluster, days=days, forms={}))
        cost, both = measure(analyze(large), analyze(logs, events), runs=min(args.runs, 5))
        against = f"{cost.seconds / both.seconds:.1f} times the time, {cost.megabytes / both.megabytes:.1f} the memory"
        row("Ten times that", cost, against)
    for name, (build, count) in SHAPES.items():
        folders = [built(args.folder / f"{part} {name}", partial(build, part)) for part in (count, count // 10)]
        cost, tenth = measure(*map(analyze, folders), runs=min(args.runs, 5))
        row(f"{count:,} {name}", cost, f"{cost.seconds / tenth.seconds:.1f} times a tenth of them")
    row("One small capture", measure(analyze(inputs.SMALL), runs=21)[0], "")


if __name__ == "__main__":
    main()
