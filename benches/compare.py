#!/usr/bin/env python3
"""Runs nforensics beside rg, jq and gzip on a large input, and prints the ratios and the peak memory.

The inputs take about 4 GB, or 15 GB with --tenfold, and are kept in the folder for the next run."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import inputs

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


def once(command: list[str | Path]) -> Cost:
    began = time.perf_counter()
    # GNU time measures the command alone; a child of this process would start with this process's own peak.
    timed = ["/usr/bin/time", "--quiet", "--format=%M", *command]
    done = subprocess.run(timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=False)
    seconds = time.perf_counter() - began
    if done.returncode > 1:
        sys.exit(f"{command} exited {done.returncode}: {done.stderr}")
    return Cost(seconds, int(done.stderr.split()[-1]) * 1024 / 1e6)


def best(command: list[str | Path], runs: int) -> Cost:
    """The fastest run, which is the one with a warm cache and the least disturbed."""
    return min((once(command) for _ in range(runs)), key=lambda cost: cost.seconds)


def built(folder: Path, build: Callable[[Path], None]) -> Path:
    if not folder.exists():
        draft = folder.with_name(f"{folder.name}.{os.getpid()}")
        build(draft)
        draft.rename(folder)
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
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--tenfold", action="store_true", help="also run ten times the size")
    args = parser.parse_args()
    if not args.binary:
        subprocess.run(["cargo", "build", "--release", "--locked"], cwd=ROOT, check=True)
    binary = args.binary or ROOT / "target" / "release" / "nforensics"

    def analyze(*arguments: str | Path, runs: int = args.runs) -> Cost:
        return best([binary, "analyze", "--format", "json", "-o", args.folder / "report.json", *arguments], runs)

    busy = built(args.folder / f"busy-{args.days}", partial(inputs.busy_cluster, days=args.days, forms=FORMS))
    logs, events = busy / "logs", busy / "events.ndjson"
    print("| Work | Time | Peak memory | Against |\n|---|---|---|---|")

    plain, rg = analyze(logs), best([*RG, logs], args.runs)
    row(f"Logs, {size(logs) / 1e6:.0f} MB", plain, f"{plain.seconds / rg.seconds:.2f} of `rg`'s {rg.seconds:.2f} s")
    stream, jq = analyze(events), once([*JQ, events])
    against = f"{jq.seconds / stream.seconds:.0f} times as fast as `jq`'s {jq.seconds:.0f} s"
    row(f"Event stream, {events.stat().st_size / 1e6:.0f} MB", stream, against)
    alone = analyze(events, "--threads", "1")
    row("The same on one thread", alone, f"all threads are {alone.seconds / stream.seconds:.2f} times as fast")
    for name, files in (("Logs", sorted(logs.iterdir())), ("Event stream", [events])):
        packed = built(busy / f"{name} gzipped", partial(inputs.gzipped, files))
        cost, gunzip = analyze(packed), best(["gzip", "-dc", *packed.iterdir()], 2)
        row(f"{name}, gzipped", cost, f"{cost.seconds / gunzip.seconds:.2f} of `gzip -dc`'s {gunzip.seconds:.2f} s")
    for form in FORMS:
        cost = analyze(busy / form)
        pace = size(busy / form) / cost.seconds / (size(logs) / plain.seconds)
        row(f"Logs as {form}", cost, f"{pace:.2f} of the plain logs' bytes per second")
    both = analyze(logs, events)
    row("Logs and event stream", both, "")
    if args.tenfold:
        days = 10 * args.days
        cost = analyze(built(args.folder / f"busy-{days}", partial(inputs.busy_cluster, days=days, forms={})), runs=2)
        against = f"{cost.seconds / both.seconds:.1f} times the time, {cost.megabytes / both.megabytes:.1f} the memory"
        row("Ten times that", cost, against)
    for name, (build, count) in SHAPES.items():
        folders = [built(args.folder / f"{part} {name}", partial(build, part)) for part in (count // 10, count)]
        tenth, cost = (analyze(folder, runs=3) for folder in folders)
        row(f"{count:,} {name}", cost, f"{cost.seconds / tenth.seconds:.1f} times a tenth of them")
    row("One small capture", analyze(inputs.SMALL, runs=20), "")


if __name__ == "__main__":
    main()
