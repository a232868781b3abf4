"""Builds the inputs of a large cluster's bad day, from the project's own recording of a small one."""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import count, product
from pathlib import Path
from string import ascii_lowercase
from typing import Any

from inputs import CAPTURES, read

Event = dict[str, Any]

RECORDING = CAPTURES.parent / "incidents" / "cascade@1.11.3" / "input"
ALLOCS_OF_A_JOB, ALLOCS_ON_A_NODE = 20, 100
NAMES = "postgres|orders-api|storefront|billing|thumbnailer|cache|docs|report|client-\\d"
OWN_TO_A_COPY = re.compile(rf"((?<!cluster_id=)\b[0-9a-f]{{8}}\b|\b(?:{NAMES})\b|(?<=Index\":)[1-9]\d*)")


def frames() -> list[str]:
    return [
        line
        for line in read(RECORDING / "events.ndjson.gz").splitlines()
        if line.startswith('{"') and line.endswith("}")
    ]


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def uuid(kind: int, number: int) -> str:
    return f"{(number * 0x9E3779B1 + kind * 0x3779B97F) % 2**32:08x}-0000-0000-0000-{kind:04x}{number:08x}"


class Fleet:
    """The writes that the recording shows for its job `cache`, made again for any number of jobs and nodes."""

    def __init__(self, allocations: int) -> None:
        self.allocations, self.nodes = allocations, allocations // ALLOCS_ON_A_NODE
        self.indexes = count(1)
        self.created: dict[str, int] = {}
        recorded = (event for frame in frames() for event in json.loads(frame)["Events"])
        self.models = {(event["Index"], event["Topic"], event["Key"][:8]): event for event in recorded}

    def frame(self, *writes: tuple[tuple[int, str, str], dict[str, Any]]) -> str:
        """Each write is a recorded event, and the fields of its object that differ."""
        index, events = next(self.indexes), []
        for key, fields in writes:
            model = self.models[key]
            created = self.created.setdefault(fields["ID"], index)
            fields = model["Payload"][key[1]] | fields | {"CreateIndex": created, "ModifyIndex": index}
            if key[1] == "Job":
                fields["JobModifyIndex"] = created
            elif key[1] == "Deployment":
                fields |= dict.fromkeys(["JobCreateIndex", "JobModifyIndex"], self.created[fields["JobID"]])
            elif key[1] == "Allocation":
                fields["AllocModifyIndex"] = index if fields["ClientStatus"] == "lost" else created
            events.append(
                model | {"Index": index, "Key": fields["ID"], "FilterKeys": None, "Payload": {key[1]: fields}}
            )
        return compact({"Events": events, "Index": index}) + "\n"

    def node(self, number: int) -> dict[str, Any]:
        return {"ID": uuid(1, number), "Name": f"client-{number}"}

    def is_dying(self, node: int) -> bool:
        return node % 10 == 0

    def alloc(self, number: int, *, is_replacement: bool = False) -> dict[str, Any]:
        job, place = divmod(number, ALLOCS_OF_A_JOB)
        node = self.node((number + is_replacement) % self.nodes)
        return {
            "ID": uuid(3 if is_replacement else 2, number),
            "JobID": f"shop-{job}",
            "Name": f"shop-{job}.redis[{place}]",
            "NodeID": node["ID"],
            "NodeName": node["Name"],
            "DeploymentID": uuid(4, job),
            "EvalID": uuid(6 if is_replacement else 5, job),
            "PreviousAllocation": uuid(2, number) if is_replacement else "",
        }

    def submitted(self, job: int) -> Iterator[str]:
        name, numbers = f"shop-{job}", range(job * ALLOCS_OF_A_JOB, (job + 1) * ALLOCS_OF_A_JOB)
        group = self.models[34, "Job", "cache"]["Payload"]["Job"]["TaskGroups"][0] | {"Count": ALLOCS_OF_A_JOB}
        state = self.models[79, "Deployment", "f03e736c"]["Payload"]["Deployment"]["TaskGroups"]["redis"]
        state = state | dict.fromkeys(["DesiredTotal", "PlacedAllocs", "HealthyAllocs"], ALLOCS_OF_A_JOB)
        evaluation = {"ID": uuid(5, job), "JobID": name, "DeploymentID": uuid(4, job)}
        yield self.frame(((34, "Job", "cache"), {"ID": name, "Name": name, "TaskGroups": [group]}))
        yield self.frame(((38, "Evaluation", "9ed0adba"), evaluation))
        yield self.frame(*(((36, "Allocation", "e19d84d8"), self.alloc(number)) for number in numbers))
        yield self.frame(*(((69, "Allocation", "e19d84d8"), self.alloc(number)) for number in numbers))
        deployment = {"ID": uuid(4, job), "JobID": name, "TaskGroups": {"redis": state}}
        yield self.frame(((79, "Deployment", "f03e736c"), deployment))

    def stream(self) -> Iterator[str]:
        yield from (self.frame(((9, "Node", "b37f70b6"), self.node(node))) for node in range(self.nodes))
        for job in range(self.allocations // ALLOCS_OF_A_JOB):
            yield from self.submitted(job)
        for node in filter(self.is_dying, range(self.nodes)):
            yield self.frame(((131, "Node", "b37f70b6"), self.node(node)))
        lost = [number for number in range(self.allocations) if self.is_dying(number % self.nodes)]
        for number in lost:
            new = self.alloc(number, is_replacement=True)
            old = self.alloc(number) | {"NextAllocation": new["ID"]}
            yield self.frame(((135, "Allocation", "26e1ade2"), new), ((135, "Allocation", "e19d84d8"), old))
        for model, number in product((142, 209), lost):
            yield self.frame(((model, "Allocation", "26e1ade2"), self.alloc(number, is_replacement=True)))


def dying_nodes(allocations: int, folder: Path) -> None:
    """A node for each 100 allocations and a job for each 20. Every tenth node dies, all in one moment."""
    folder.mkdir(parents=True)
    with (folder / "events.ndjson").open("w") as file:
        file.writelines(Fleet(allocations).stream())


def copies_of(text: str, copies: int) -> Iterator[str]:
    """Each has its own ids, jobs, nodes and Raft indexes."""

    def own(word: str, copy: int) -> str:
        if re.fullmatch("[0-9a-f]{8}", word):
            return f"{(int(word, 16) + copy * 0x9E3779B1) % 2**32:08x}"
        return str(int(word) * copies + copy) if word.isdigit() else f"{word}-{copy}"

    parts = OWN_TO_A_COPY.split(text)
    words = parts[1::2]
    for copy in range(copies):
        moved = {word: own(word, copy) for word in set(words)}
        parts[1::2] = [moved[word] for word in words]
        yield "".join(parts)


def many_incidents(copies: int, folder: Path) -> None:
    """Copies of the recording's two incidents, side by side in one cluster, in every kind of evidence."""
    folder.mkdir(parents=True)
    with (folder / "events.ndjson").open("w") as file:
        for frame in frames():
            file.writelines(copies_of(frame + "\n", copies))
    for source in filter(Path.is_file, RECORDING.glob("*/**/*")):
        kind, *rest = source.relative_to(RECORDING).parts
        names = copies_of("/".join(rest).removesuffix(".gz"), copies)
        for copy, (name, text) in enumerate(zip(names, copies_of(read(source), copies), strict=True)):
            path = folder / kind / str(copy) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)


def error_flood(lines: int, folder: Path) -> None:
    """ERROR lines of 240 bytes. A quarter as many texts as lines differ in their words, and not only in their ids."""
    folder.mkdir(parents=True)
    words = ["".join(letters) for letters in product(ascii_lowercase, repeat=3)]
    start = datetime(2026, 12, 25, tzinfo=UTC)
    with (folder / "client.log").open("w") as file:
        for number in range(lines):
            text = number % (lines // 4)
            time = (start + timedelta(milliseconds=10 * number)).isoformat(timespec="milliseconds")[:-6]
            name = "".join(words[part] for part in divmod(text, len(words)))
            file.write(
                f"{time}Z [ERROR] client.alloc_runner.task_runner: cannot read the state of plugin {name}: "
                f'alloc_id={uuid(2, text % 1000)} task=web error="the helper of the plugin gave an answer '
                f'that nobody expected for {name}"\n'
            )
