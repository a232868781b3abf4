"""Runs `nforensics` as a CI job would."""

import json
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cluster import PATIENCE, SCRATCH
from harness import NFORENSICS


def run(*arguments: str | Path, expect: int, env: Mapping[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    """Runs a subcommand, and fails unless it exits with `expect`."""
    command = [str(part) for part in (NFORENSICS, *arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=env, timeout=PATIENCE, check=False)
    assert done.returncode == expect, f"{command} exited {done.returncode}, not {expect}\n{done.stdout}{done.stderr}"
    return done


def analyze(*arguments: str | Path, expect: int) -> Any:
    """The JSON report."""
    return json.loads(run("analyze", "--format=json", *arguments, expect=expect).stdout)


def rules_of(report: Any) -> list[str]:
    """The rules of the findings that could fail a gate."""
    return sorted(finding["rule"] for finding in report["findings"] if finding["severity"] != "info")


@dataclass
class Recording:
    folder: Path
    process: subprocess.Popen[str]

    @property
    def said(self) -> str:
        """What `collect` wrote to standard error."""
        return self.folder.with_suffix(".stderr").read_text()

    def lines(self, file: str) -> list[Any]:
        return [json.loads(line) for line in (self.folder / file).read_text().splitlines()]

    def entries(self, *kinds: str) -> list[Any]:
        return [entry for entry in self.lines("recording.ndjson") if entry["kind"] in kinds]

    def files_with(self, text: str) -> list[Path]:
        return [path for path in self.folder.rglob("*") if path.is_file() and text in path.read_text()]


@contextmanager
def collecting(name: str, env: Mapping[str, str], *options: str, expect: int = 0) -> Iterator[Recording]:
    """Records to the folder `name`. The body of the `with` block takes the place of the command under test."""
    folder = SCRATCH / name
    stand_in = ["sh", "-c", "echo started; cat"]
    with (
        folder.with_suffix(".stderr").open("w") as stderr,
        subprocess.Popen(
            [NFORENSICS, "collect", "-o", folder, *options, "--", *stand_in],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            env=env,
            text=True,
        ) as process,
    ):
        recording = Recording(folder, process)
        assert process.stdout and process.stdout.readline() == "started\n", recording.said
        yield recording
    assert process.returncode == expect, f"collect exited {process.returncode}\n{recording.said}"
