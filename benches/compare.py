#!/usr/bin/env python3
"""Runs nforensics beside rg, jq and gzip on a large input, and prints the ratios and the peak memory.

The inputs take about 8 GB, or 19 GB with --tenfold, and are kept in the folder for the next run."""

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

import bad_days
import inputs

Command = list[str | Path]

ROOT = Path(__file__).resolve().parent.parent
VERDICTS = (0, 1, 3)
RG_COUNT = ["rg", "-c", "alloc_id="]
RG_PRINT = ["rg", "-o", "--no-filename", r"alloc_id=[0-9a-f-]{36} task=\S+"]
JQ = ["jq", "-c", '.Events[]? | select(.Topic=="Allocation") | .Payload.Allocation | {ID,TaskStates}']
FORMS: dict[str, Callable[[str], str]] = {"journald": inputs.as_journal, "log_json": inputs.as_json}
PASTE = (
    "2025-02-04T08:30:11.204Z [ERROR] client.alloc_runner.task_runner: running driver failed: "
    "alloc_id=4c9d20e1-77aa-3b10-52fe-0d6a91c3e8b2 task=web "
    'error="Failed to pull `shop:4.2`: API error (404): manifest for shop:4.2 not found"\n'
)
SHAPES: dict[str, tuple[Callable[[int, Path], None], int]] = {
    "small API files": (inputs.small_files, 50_000),
    "restarts of one task": (inputs.one_restless_task, 100_000),
    "allocations of one job": (inputs.one_wide_job, 50_000),
    "different ERROR lines": (bad_days.error_flood, 100_000),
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
    if done.returncode not in VERDICTS:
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


@dataclass
class Bench:
    binary: Path
    folder: Path
    days: int
    runs: int
    tenfold: bool

    def analyze(self, *arguments: str | Path) -> Command:
        return [self.binary, "analyze", *arguments]

    def measure(self, *commands: Command, most: int = sys.maxsize) -> list[Cost]:
        once(commands[0])  # Warms the cache.
        return side_by_side(list(commands), min(self.runs, most))

    def input(self, name: str, build: Callable[[int, Path], None], count: int) -> Path:
        return built(self.folder / f"{count} {name}", partial(build, count))

    def busy(self) -> Path:
        return built(self.folder / f"busy-{self.days}", partial(inputs.busy_cluster, days=self.days, forms=FORMS))


def main_loads(bench: Bench) -> None:
    logs, events = bench.busy() / "logs", bench.busy() / "events.ndjson"
    cost, rg = bench.measure(bench.analyze(logs), [*RG_COUNT, logs])
    row(f"Logs, {size(logs) / 1e6:.0f} MB", cost, f"{cost.seconds / rg.seconds:.1f} times `rg -c`'s {rg.seconds:.2f} s")
    # During jq's long turn a virtual machine may give its free memory back, which the next run then waits for.
    _, cost, jq = bench.measure(bench.analyze(events), bench.analyze(events), [*JQ, events], most=3)
    against = f"{jq.seconds / cost.seconds:.0f} times as fast as `jq`'s {jq.seconds:.0f} s"
    row(f"Event stream, {events.stat().st_size / 1e6:.0f} MB", cost, against)
    row("Logs and event stream", bench.measure(bench.analyze(logs, events))[0], "")
    if bench.tenfold:
        days = 10 * bench.days
        large = built(bench.folder / f"busy-{days}", partial(inputs.busy_cluster, days=days, forms={}))
        cost, both = bench.measure(bench.analyze(large), bench.analyze(logs, events), most=3)
        row("Ten times that", cost, f"{cost.seconds / both.seconds:.1f} times the time")
    dying = bench.input("on dying nodes", bad_days.dying_nodes, 100_000)
    row("100,000 allocations, and 100 of 1,000 nodes die", bench.measure(bench.analyze(dying), most=3)[0], "")
    flood = bench.input("errors", bad_days.error_flood, 4_000_000)
    cost, rg = bench.measure(bench.analyze(flood), [*RG_PRINT, flood], most=3)
    against = f"{cost.seconds / rg.seconds:.1f} times `rg -o`'s {rg.seconds:.1f} s"
    row(f"ERROR lines, {size(flood) / 1e6:.0f} MB", cost, against)
    paste = bench.folder / "paste.txt"
    paste.write_text(PASTE)
    row("One pasted line", side_by_side([bench.analyze(paste)], 51)[0], "")


def forms(bench: Bench) -> None:
    logs, events = bench.busy() / "logs", bench.busy() / "events.ndjson"
    one, two = (bench.analyze(events, "--threads", count) for count in "12")
    # Two runs that share nothing show the most that the machine's second core adds.
    cost, both, pair = bench.measure(one, two, at_once(one, one))
    against = f"two threads are {cost.seconds / both.seconds:.2f} times as fast, with {both.busy_cores:.2f} cores busy"
    row("Event stream on one thread", cost, against)
    row("Two such runs at once", pair, f"the second core gives {2 * cost.seconds / pair.seconds:.2f} times the work")
    for name, files in (("Logs", sorted(logs.iterdir())), ("Event stream", [events])):
        packed = built(bench.busy() / f"{name} gzipped", partial(inputs.gzipped, files))
        cost, gunzip = bench.measure(bench.analyze(packed), ["gzip", "-dc", *packed.iterdir()], most=3)
        row(f"{name}, gzipped", cost, f"{cost.seconds / gunzip.seconds:.2f} of `gzip -dc`'s {gunzip.seconds:.2f} s")
    for form in FORMS:
        cost, plain = bench.measure(bench.analyze(bench.busy() / form), bench.analyze(logs))
        pace = size(bench.busy() / form) / cost.seconds / (size(logs) / plain.seconds)
        row(f"Logs as {form}", cost, f"{pace:.2f} of the plain logs' bytes per second")


def growth(bench: Bench) -> None:
    def compare(work: str, commands: list[Command]) -> None:
        cost, tenth = bench.measure(*commands, most=3)
        row(work, cost, f"{cost.seconds / tenth.seconds:.1f} times a tenth of them")

    for name, (build, count) in SHAPES.items():
        compare(f"{count:,} {name}", [bench.analyze(bench.input(name, build, part)) for part in (count, count // 10)])
    incidents = [bench.input("incidents", bad_days.many_incidents, count) for count in (150, 15)]
    for kinds in (["events.ndjson"], ["api", "alloc"], ["logs", "jobs"], ["cli", "jobs"]):
        work = f"150 incidents in {' and '.join(kinds)}"
        compare(work, [bench.analyze(*(folder / kind for kind in kinds)) for folder in incidents])
    commands: dict[str, Callable[[Path], Command]] = {
        "JSON": lambda evidence: ["analyze", evidence, "--format=json"],
        "HTML": lambda evidence: ["analyze", evidence, "--format=html"],
        "`why`": lambda evidence: ["why", "shop-1", evidence],
        "`diff`": lambda evidence: ["diff", evidence, evidence],
        "`bundle`": lambda evidence: ["bundle", evidence, "--job=shop-1", "-o", bench.folder / "bundle.zip"],
    }
    fleets = [bench.input("on dying nodes", bad_days.dying_nodes, count) for count in (30_000, 3_000)]
    for name, command in commands.items():
        compare(f"{name} of 30,000 allocations", [[bench.binary, *command(fleet)] for fleet in fleets])


PARTS: dict[str, Callable[[Bench], None]] = {"main": main_loads, "forms": forms, "growth": growth}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=ROOT / "target" / "compare")
    parser.add_argument("--binary", type=Path, help="by default, a release build of this checkout")
    parser.add_argument("--days", type=int, default=160, help="160 is about 1 GB")
    parser.add_argument("--runs", type=int, default=11)
    parser.add_argument("--tenfold", action="store_true", help="also run ten times the size")
    parser.add_argument("--only", choices=PARTS, help="run one part")
    args = parser.parse_args()
    if not args.binary:
        subprocess.run(["cargo", "build", "--release", "--locked"], cwd=ROOT, check=True)
    binary = args.binary or ROOT / "target" / "release" / "nforensics"
    print("| Work | Time | Peak memory | Against |\n|---|---|---|---|")
    for part in [args.only] if args.only else PARTS:
        PARTS[part](Bench(binary, args.folder, args.days, args.runs, args.tenfold))


if __name__ == "__main__":
    main()
