"""The jobs of the scenarios on an `Estate`."""

from collections.abc import Sequence

from recorder.estate import SERVICE, Estate
from recorder.jobspec import block, group, job, service, task, update

NODE = "${node.unique.name}"
SPREAD = block("spread", attribute=NODE, weight=100)
# Restarts in place for as long as a scenario lasts.
PERSIST = block("restart", attempts=40, interval="10m", delay="4s", mode="delay")


def on(*nodes: str) -> str:
    return block("constraint", attribute=NODE, operator="set_contains_any", value=",".join(nodes))


def prefers(node: str) -> str:
    return block("affinity", attribute=NODE, value=node, weight=100)


def move_on(delay: str | None = "10s") -> str:
    """Restarts once, and is then rescheduled after `delay`, or never."""
    again = (
        block("reschedule", delay=delay, delay_function="constant", unlimited=True)
        if delay
        else block("reschedule", attempts=0, unlimited=False)
    )
    return block("restart", attempts=1, interval="10m", delay="2s", mode="fail") + "\n" + again


def template(data: str, name: str, **fields: object) -> str:
    return block("template", block("wait", min="1s", max="3s"), data=data, destination=f"local/{name}", **fields)


def reads_variable(path: str, splay: str = "2s") -> str:
    return template(f'{{{{ with nomadVar "{path}" }}}}{{{{ .value }}}}{{{{ end }}}}', "setting", splay=splay)


def reads_service(name: str, change_mode: str = "restart") -> str:
    data = f'{{{{ range nomadService "{name}" }}}}{{{{ .Address }}}}:{{{{ .Port }}}}\n{{{{ end }}}}'
    return template(data, "upstream", splay="1s", change_mode=change_mode)


def app(
    c: Estate,
    name: str,
    *parts: str,
    count: int = 2,
    release: int = 1,
    args: str = "",
    upstream: str | None = None,
    registers: str | None = None,
    inside: Sequence[str] = (),
    command: Sequence[str] = (str(SERVICE),),
    cpu: int = 50,
    priority: int | None = None,
    rollout: dict[str, object] | None = None,
) -> str:
    """A service that registers under its name. `parts` go into its group, and `inside` into its task."""
    if upstream:
        args, inside = f"{args} upstream={upstream}", [*inside, reads_service(upstream)]
    args = " ".join([*command[1:], f"release={release}", args])
    main = task(c, name, args, service(c, registers or name), *inside, command=command[0], cpu=cpu)
    policy = update(**{"min_healthy_time": "2s"} | (rollout or {}))
    migrate = block("migrate", min_healthy_time="2s")
    datacenters = sorted(set(c.datacenters.values()))
    return job(
        name, group(c, "main", policy, migrate, *parts, main, count=count), datacenters=datacenters, priority=priority
    )


def within(seconds: int, **fields: object) -> dict[str, object]:
    """A rollout that fails if it makes no progress for so long."""
    return {"healthy_deadline": f"{seconds - 5}s", "progress_deadline": f"{seconds}s", **fields}


def export(c: Estate, *parts: str) -> str:
    """A short batch job, to be dispatched."""
    work = task(c, "export", "life=1", command=str(SERVICE))
    return job("export", block("parameterized"), group(c, "main", *parts, work), type="batch", datacenters=["*"])


def begin_routine(c: Estate, *nodes: str) -> None:
    """Starts the sound jobs that every incident has around it."""
    c.run_job(app(c, "handbook", on(*nodes)))
    c.run_job(export(c, on(*nodes)))


def routine(c: Estate, *nodes: str) -> None:
    """A sound rolling update and a dispatch."""
    c.run_job(app(c, "handbook", on(*nodes), release=2))
    c.operate("job", "dispatch", "-detach", "export")
