"""Writes job files that every Nomad release from 0.8 on accepts."""

import json
import textwrap

from recorder.lab import Lab


def block(head: str, *parts: str, **fields: object) -> str:
    lines = [f"{key} = {json.dumps(value)}" for key, value in fields.items() if value is not None]
    return f"{head} {{\n" + textwrap.indent("\n".join(lines + [p for p in parts if p]), "  ") + "\n}"


def lifecycle(hook: str, sidecar: bool = False) -> str:
    return block("lifecycle", hook=hook, sidecar=sidecar)


def update(**fields: object) -> str:
    defaults = {"max_parallel": 1, "min_healthy_time": "3s", "healthy_deadline": "60s", "progress_deadline": "90s"}
    return block("update", **defaults | fields)


def no_reschedule() -> str:
    return block("reschedule", attempts=0, unlimited=False)


def service(c: Lab, name: str, *check_parts: str) -> str:
    check = block("check", *check_parts, name="alive", type="http", path="/", interval="1s", timeout="1s")
    return block("service", check, name=name, port="http", provider="nomad" if c.native_checks else None)


def task(
    c: Lab, name: str, args: str = "", *parts: str, command: str = "/srv/lab/bin/app", cpu: int = 50, **fields: object
) -> str:
    has_port = not c.group_ports and any(p.startswith("service") for p in parts)
    network = block("network", 'port "http" {}', mbits=1) if has_port else ""
    return block(
        f'task "{name}"',
        block("config", command=command, args=args.split() or None),
        block("resources", network, cpu=cpu, memory=32),
        block("logs", max_files=1, max_file_size=1),
        *parts,
        driver="raw_exec",
        **fields,
    )


def group(c: Lab, name: str, *parts: str, **fields: object) -> str:
    network = block("network", 'port "http" {}') if c.group_ports else ""
    return block(f'group "{name}"', network, block("ephemeral_disk", size=20), *parts, **fields)


def job(name: str, *parts: str, type: str = "service", **fields: object) -> str:
    return block(f'job "{name}"', *parts, **{"datacenters": ["dc1"], "type": type} | fields) + "\n"
