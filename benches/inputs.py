"""Builds large inputs from the project's own captures."""

import copy
import gzip
import json
import re
import shutil
from collections.abc import Callable, Iterator
from datetime import date, datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any

CAPTURES = Path(__file__).resolve().parent.parent / "fixtures" / "captures"
BUSY = CAPTURES / "busy@1.11.3" / "input"
SMALL = CAPTURES / "delay-on-restart@1.11.3" / "input"
DAY_NANOS = 86_400 * 10**9

# What must differ from one day's copy to the next. An id is known by its first eight digits.
CHANGING = re.compile(r"(\b[0-9a-f]{8}(?=-[0-9a-f]{4}-|[ ),])|2026-12-25|qq0000|\b1798\d{15}\b|(?<=Index\":)[1-9]\d*)")
RECORD = re.compile(r"\s*(\S+) \[(\w+)\] +(\S+): (.*?)(?:: (\S+=.*))?$")
FIELD = re.compile(r'(\S+?)=("(?:[^"\\]|\\.)*"|\S*)')


def read(path: Path) -> str:
    return gzip.decompress(path.read_bytes()).decode() if path.suffix == ".gz" else path.read_text()


def on_day(word: str, day: int, kept: set[str]) -> str:
    if word == "2026-12-25":
        return str(date(2026, 12, 25) + timedelta(days=day))
    if word == "qq0000":
        return f"qq{day:04}"
    if len(word) == 8:
        return word if word in kept else f"{(int(word, 16) + day * 0x9E3779B1) % 2**32:08x}"
    return str(int(word) + day * (DAY_NANOS if len(word) == 19 else 10_000))


def days_of(text: str, days: int, kept: set[str]) -> Iterator[str]:
    """The text once for each day. The agents start only on the first."""
    lines = text.splitlines(keepends=True)
    lines = lines if lines[-1].endswith("\n") else lines[:-1]
    first_work = next(at for at, line in enumerate(lines) if "qq0000" in line or "alloc_id" in line)
    yield "".join(lines[:first_work])
    parts = CHANGING.split("".join(lines[first_work:]))
    words = parts[1::2]
    for day in range(days):
        moved = {word: on_day(word, day, kept) for word in set(words)}
        parts[1::2] = [moved[word] for word in words]
        yield "".join(parts)


@lru_cache
def journal_time(stamp: str) -> str:
    try:
        return f"{datetime.fromisoformat(stamp):%b %d %H:%M:%S}"
    except ValueError:
        return "Dec 25 11:52:42"


def as_journal(line: str) -> str:
    return f"{journal_time(line.lstrip()[:19])} node-7 nomad[812]: {line}"


def as_json(line: str) -> str:
    found = RECORD.match(line)
    if not found:
        return line
    time, level, module, message, fields = found.groups()
    record = {key: value.strip('"') for key, value in FIELD.findall(fields or "")}
    record |= {"@level": level.lower(), "@message": message, "@module": module, "@timestamp": time}
    return json.dumps(record, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def busy_cluster(folder: Path, days: int, forms: dict[str, Callable[[str], str]]) -> None:
    """`events.ndjson`, `logs/`, and the logs again in each form. A day is 6.5 MB, 40 allocations and one finding."""
    nodes = {node["ID"][:8] for node in json.loads(read(BUSY / "api" / "nodes.json"))}
    texts = {folder / "events.ndjson": read(BUSY / "events.ndjson.gz")}
    shapes: dict[Path, Callable[[str], str]] = {}
    for log in (BUSY / "logs").iterdir():
        name, text = log.name.removesuffix(".gz"), read(log)
        texts[folder / "logs" / name] = text
        for form, reshape in forms.items():
            texts[folder / form / name], shapes[folder / form / name] = text, reshape
    for path, text in texts.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w") as file:
            for day in days_of(text, days, nodes):
                file.write("".join(shapes[path](line) + "\n" for line in day.splitlines()) if path in shapes else day)


def gzipped(files: list[Path], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        with file.open("rb") as plain, gzip.open(folder / f"{file.name}.gz", "wb", compresslevel=6) as packed:
            shutil.copyfileobj(plain, packed)


def allocations(count: int) -> Iterator[dict[str, Any]]:
    """Allocations of one job, each restarted once."""
    model = json.loads(read(next((SMALL / "api").glob("alloc-*.json"))))
    for number in range(count):
        alloc = copy.copy(model)
        alloc["ID"] = f"{number:08x}{model['ID'][8:]}"
        alloc["Name"] = f"edge.lb[{number}]"
        yield alloc


def small_files(count: int, folder: Path) -> None:
    folder.mkdir(parents=True)
    for number, alloc in enumerate(allocations(count)):
        (folder / f"{number}.json").write_text(json.dumps(alloc | {"JobID": f"edge-{number}", "Job": None}))


def one_wide_job(count: int, folder: Path) -> None:
    folder.mkdir(parents=True)
    with (folder / "allocations.ndjson").open("w") as file:
        file.writelines(json.dumps(alloc, separators=(",", ":")) + "\n" for alloc in allocations(count))


def one_restless_task(count: int, folder: Path) -> None:
    folder.mkdir(parents=True)
    shutil.copy(SMALL / "jobs" / "edge.nomad", folder)
    lines = read(SMALL / "logs" / "client-1.log").splitlines(keepends=True)
    first = next(at for at, line in enumerate(lines) if "Restart Signaled" in line)
    restart = "".join(line for line in lines[first:] if "alloc_id=" in line)
    with (folder / "client.log").open("w") as file:
        file.writelines(lines[:first])
        for number in range(count):
            day, minute = divmod(number, 24 * 60)
            stamp = f"{date(2026, 12, 26) + timedelta(days=day)}T{minute // 60:02}:{minute % 60:02}"
            file.write(restart.replace("2026-12-25T11:39", stamp))
