"""Job files for the live tests."""

import json

SECRET = "planted-secret-7f3a91"
SERVE = "trap 'exit 0' INT TERM; while true; do sleep 0.2; done"


def _task(name: str, script: str, settings: str = "") -> str:
    return f"""
    task "{name}" {{
      driver = "raw_exec"
      config {{
        command = "/bin/sh"
        args    = {json.dumps(["-c", script, SECRET])}
      }}
      env {{ PASSWORD = "{SECRET}" }}
      resources {{
        cpu    = 50
        memory = 32
      }}
      logs {{
        max_files     = 1
        max_file_size = 1
      }}
      {settings}
    }}"""


def service(name: str, release: int = 0, namespace: str = "default", count: int = 1, delay: str = "2s") -> str:
    """A sound service whose one task, `web`, has a `shutdown_delay`. A new `release` replaces its allocations."""
    settings = f"""shutdown_delay = "{delay}"
      kill_timeout = "20s"
      service {{
        name     = "{name}"
        port     = "http"
        provider = "nomad"
      }}"""
    return f"""job "{name}" {{
  namespace   = "{namespace}"
  datacenters = ["dc1"]
  group "app" {{
    count = {count}
    network {{
      port "http" {{}}
    }}
    ephemeral_disk {{ size = 20 }}
    update {{ min_healthy_time = "1s" }}
    {_task("web", f"{SERVE} # release {release}", settings)}
  }}
}}
"""


def failing_batch(name: str, last_words: str, when: str = "true") -> str:
    """A batch job whose one task, `work`, waits until the command `when` succeeds, complains and exits 3, once."""
    return f"""job "{name}" {{
  type        = "batch"
  datacenters = ["dc1"]
  group "app" {{
    ephemeral_disk {{ size = 20 }}
    restart {{ attempts = 0 }}
    reschedule {{ attempts = 0 }}
    {_task("work", f"until {when}; do sleep 0.2; done; echo '{last_words}' >&2; exit 3")}
  }}
}}
"""
