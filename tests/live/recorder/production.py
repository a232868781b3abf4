"""A cluster as operators run it: up to three servers, root clients, Docker, Consul, Vault, TLS and ACLs.
All of it stays inside the namespaces of `record.py`, on loopback."""

import base64
import json
import os
import shutil
import signal
import ssl
import subprocess
import time
import urllib.error
import urllib.request
import uuid
from pathlib import Path
from typing import Any

from recorder.jobspec import block
from recorder.lab import LAB, WORKLOADS, Lab

REGISTRY = "registry.lab.internal:5000"
PAUSE = "pause:3.3"
ARTIFACTS = "http://artifacts.lab.internal:8080"
CONSUL = "http://127.0.0.1:8500"
VAULT = "http://vault.lab.internal:8200"
PKI = LAB / "pki"
# Without a cgroup mount in sight, a root client makes no cgroups.
WITHOUT_CGROUPS = (
    "unshare",
    "-m",
    "--propagation",
    "unchanged",
    "sh",
    "-c",
    'umount -R /sys/fs/cgroup && exec "$@"',
    "-",
)
OWN_NETWORK = ("unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "-")


def address(name: str) -> str:
    role, number = name.split("-")
    first = {"server": 10, "client": 20}[role]
    return f"10.0.0.{first + int(number)}"


def gossip_key() -> str:
    return base64.b64encode(os.urandom(32)).decode()


class Production(Lab):
    def __init__(self, out: Path, level: str, log_json: bool, zone: str) -> None:
        super().__init__(out, level, log_json, zone)
        self.env["TMPDIR"] = "/var/tmp"
        self.servers: list[str] = []
        self.shared: list[str] = []  # Configuration that every Nomad agent gets.
        self.consul = block("consul", auto_advertise=False, server_auto_join=False, client_auto_join=False)
        self.vault_token = ""
        self.tls: ssl.SSLContext | None = None
        self.has_docker = False
        self.shield_machine()

    def run(self, *argv: str | Path) -> str:
        done = subprocess.run(argv, env=self.env, cwd=LAB, text=True, timeout=120, capture_output=True, check=False)
        assert done.returncode == 0, f"{argv}: {done.stdout}{done.stderr}"
        return done.stdout

    def shield_machine(self) -> None:
        """Root daemons get read-only cgroups and kernel settings, and scratch copies of what they write to."""
        for mount in Path("/proc/self/mounts").read_text().splitlines():
            if (point := mount.split()[1]).startswith("/sys/fs/cgroup"):
                self.run("mount", "-o", "remount,bind,ro", point)
        for folder in ("etc", "etc.work"):
            Path("/srv", folder).mkdir()
        for command in (
            "mount --bind /proc/sys /proc/sys",
            "mount --bind /proc/sys/net /proc/sys/net",
            "mount -o remount,bind,ro /proc/sys",
            "mount -t overlay overlay -o lowerdir=/etc,upperdir=/srv/etc,workdir=/srv/etc.work /etc",
            "mount -t tmpfs tmpfs /opt",
            "mount -t tmpfs tmpfs /var/tmp",
            "mount -t tmpfs tmpfs /var/lib",
            "mount --make-rshared /srv",
            "mount --make-rshared /run",
            "ip route add local 10.0.0.0/24 dev lo",
        ):
            self.run(*command.split())
        self.name_hosts()
        Path("/etc/resolv.conf").unlink(missing_ok=True)
        Path("/etc/resolv.conf").write_text("nameserver 127.0.0.1\n")

    def name_hosts(self, registry: str = "127.0.0.1") -> None:
        """dockerd falls back to plain HTTP for a registry at 127.0.0.1, and for no other."""
        Path("/etc/hosts").write_text(
            f"127.0.0.1 localhost lab artifacts.lab.internal vault.lab.internal\n{registry} registry.lab.internal\n"
        )

    # Processes

    def log(self, name: str) -> Path:
        return self.input / "logs" / f"{name}.log"

    def spawn_root(self, name: str, log: Path, *argv: str) -> None:
        log.parent.mkdir(parents=True, exist_ok=True)
        self.agents[name] = subprocess.Popen(
            argv, stdout=log.open("ab"), stderr=subprocess.STDOUT, env=self.env, cwd=LAB
        )

    def start_agent(self, name: str) -> None:
        if name.startswith("server"):
            return super().start_agent(name)
        self.spawn_root(name, self.log(name), *WITHOUT_CGROUPS, "nomad", "agent", f"-config={LAB}/{name}.hcl")

    def end(self, name: str, how: signal.Signals = signal.SIGINT) -> None:
        self.mark(f"{how.name} to {name}")
        self.agents[name].send_signal(how)
        self.agents[name].wait(60)

    def logged(self, name: str, text: str) -> bool:
        return text in self.log(name).read_text(errors="replace")

    # HTTP

    def call(
        self, url: str, body: object = None, method: str | None = None, headers: dict[str, str] | None = None
    ) -> tuple[int, str]:
        """The status and the text of a reply; status 0 when there was none."""
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=self.tls)
        )
        data = None if body is None else json.dumps(body).encode()
        try:
            with opener.open(urllib.request.Request(url, data, headers or {}, method=method), timeout=60) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError as error:
            return 0, str(error)

    def nomad(self, path: str, body: object = None, method: str | None = None) -> tuple[int, str]:
        return self.call(
            f"{self.env['NOMAD_ADDR']}/v1/{path}", body, method, {"X-Nomad-Token": self.env.get("NOMAD_TOKEN", "")}
        )

    def raw(self, path: str, body: object = None, method: str | None = None) -> str:
        return self.nomad(path, body, method)[1]

    def vault(self, path: str, body: object) -> Any:
        status, text = self.call(f"{VAULT}/v1/{path}", body, "PUT", {"X-Vault-Token": self.vault_token})
        assert status in (200, 204), text
        return json.loads(text or "{}")

    # Certificates

    def certify(self, name: str, hosts: str, ca: str = "ca", days: int = 30) -> None:
        """Writes PKI/NAME.pem and its key. The CA is made on first use."""
        PKI.mkdir(exist_ok=True)
        new_key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout")
        if not (PKI / f"{ca}.pem").exists():
            self.run(
                "openssl",
                "req",
                "-x509",
                *new_key,
                PKI / f"{ca}.key",
                "-out",
                PKI / f"{ca}.pem",
                "-subj",
                f"/CN=Lab {ca}",
            )
        self.run(
            "openssl",
            "req",
            *new_key,
            PKI / f"{name}.key",
            "-out",
            PKI / "request",
            "-subj",
            f"/CN={name}",
            "-addext",
            f"subjectAltName={hosts}",
        )
        self.run(
            "openssl",
            "x509",
            "-req",
            "-in",
            PKI / "request",
            "-CA",
            PKI / f"{ca}.pem",
            "-CAkey",
            PKI / f"{ca}.key",
            "-copy_extensions",
            "copy",
            "-days",
            str(days),
            "-out",
            PKI / f"{name}.pem",
        )
        (PKI / f"{name}.key").chmod(0o644)

    def certify_agent(self, name: str, ca: str = "ca", days: int = 30) -> None:
        self.certify(name, f"DNS:{name.split('-')[0]}.global.nomad,IP:{address(name)}", ca, days)
        shutil.copy(PKI / f"{ca}.pem", PKI / f"{name}-ca.pem")

    def use_tls(self) -> None:
        self.certify("cli", "DNS:cli.global.nomad")
        self.tls = ssl.create_default_context(cafile=PKI / "ca.pem")
        self.env["NOMAD_CACERT"] = str(PKI / "ca.pem")

    # Neighbours

    def start_docker(self, bridge: bool = False) -> None:
        """Starts dockerd. For a bridge it gets a network namespace of its own, from which nothing can be reached."""
        self.has_docker = True
        shutil.copy(WORKLOADS / "runc-without-cgroups", LAB / "bin" / "runc")
        (LAB / "containerd.toml").write_text('version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n')
        self.spawn_root("containerd", LAB / "containerd.log", "containerd", f"--config={LAB}/containerd.toml")
        self.wait(Path("/run/containerd/containerd.sock").exists)
        self.spawn_root(
            "docker",
            self.log("docker"),
            *(OWN_NETWORK if bridge else ()),
            "dockerd",
            "--containerd=/run/containerd/containerd.sock",
            "--storage-driver=vfs",
            "--iptables=false",
            "--ip-forward=false",
            "--oom-score-adjust=0",
            "--group=root",
            *(() if bridge else ("--bridge=none",)),
        )
        self.wait(lambda: self.logged("docker", "API listen on"))

    def build_images(self, *tags: str) -> None:
        root = LAB / "image"
        for folder in ("bin", "www"):
            (root / folder).mkdir(parents=True, exist_ok=True)
        shutil.copy("/bin/busybox", root / "bin")
        for applet in ("sh", "awk", "date", "httpd", "sleep"):
            (root / "bin" / applet).symlink_to("busybox")
        shutil.copy(WORKLOADS / "app.sh", root / "bin" / "app")
        (root / "www" / "health").write_text("ok\n")
        self.run("tar", "-cf", "image.tar", "-C", root, ".")
        for tag in tags:
            self.run("docker", "import", "-c", 'CMD ["/bin/app"]', "-m", tag, "image.tar", f"{REGISTRY}/{tag}")

    def start_registry(self, login: bool = False) -> None:
        """With `login`, nobody can pull: the password file is empty."""
        if not (trusted := Path("/etc/docker/certs.d", REGISTRY)).exists():
            self.certify("registry", "DNS:registry.lab.internal")
            trusted.mkdir(parents=True)
            shutil.copy(PKI / "ca.pem", trusted / "ca.crt")
        (LAB / "htpasswd").touch()
        (LAB / "registry.yml").write_text(
            json.dumps(
                {
                    "version": "0.1",
                    "storage": {"filesystem": {"rootdirectory": f"{LAB}/registry"}},
                    "http": {
                        "addr": REGISTRY,
                        "tls": {"certificate": f"{PKI}/registry.pem", "key": f"{PKI}/registry.key"},
                    },
                    **({"auth": {"htpasswd": {"realm": "lab", "path": f"{LAB}/htpasswd"}}} if login else {}),
                }
            )
        )
        (log := LAB / "registry.log").unlink(missing_ok=True)
        self.spawn("registry", log, "docker-registry", "serve", "registry.yml")
        self.wait(lambda: "listening on" in log.read_text())

    def publish(self, *tags: str) -> None:
        """Starts Docker and a registry, and leaves the images in the registry alone."""
        self.start_docker()
        self.start_registry()
        self.build_images(*tags)
        for tag in tags:
            self.run("docker", "push", f"{REGISTRY}/{tag}")
        self.run("docker", "rmi", *(f"{REGISTRY}/{tag}" for tag in tags))

    def serve_artifact(self, name: str, text: str) -> None:
        (LAB / "www").mkdir(exist_ok=True)
        (LAB / "www" / name).write_text(text)
        self.spawn(
            "artifacts", LAB / "artifacts.log", "busybox", "httpd", "-f", "-p", "127.0.0.1:8080", "-h", f"{LAB}/www"
        )
        self.wait(lambda: self.reachable(f"{ARTIFACTS}/{name}"))

    def start_consul(self, rules: str | None = None) -> None:
        """With `rules`, ACLs are on and Nomad's token has those rules."""
        master = str(uuid.uuid4())
        acl = {"enabled": True, "default_policy": "deny", "tokens": {"master": master, "agent": master}}
        (LAB / "consul.json").write_text(
            json.dumps(
                {
                    "server": True,
                    "bootstrap_expect": 1,
                    "node_name": "consul-1",
                    "bind_addr": "127.0.0.1",
                    "data_dir": f"{LAB}/consul",
                    "disable_update_check": True,
                    "performance": {"raft_multiplier": 1},
                    **({"acl": acl} if rules else {}),
                }
            )
        )
        self.spawn("consul", self.log("consul"), "consul", "agent", f"-config-file={LAB}/consul.json")
        self.wait(lambda: self.logged("consul", "Synced node info"))
        token = None
        if rules:
            headers = {"X-Consul-Token": master}
            self.wait(
                lambda: (
                    self.call(f"{CONSUL}/v1/acl/policy", {"Name": "nomad", "Rules": rules}, "PUT", headers)[0] == 200
                )
            )
            token = json.loads(
                self.call(f"{CONSUL}/v1/acl/token", {"Policies": [{"Name": "nomad"}]}, "PUT", headers)[1]
            )["SecretID"]
        self.consul = block("consul", token=token, server_auto_join=False, client_auto_join=False)

    def start_vault(self) -> None:
        """Starts and unseals Vault, with one secret. Call `trust_nomad` once the servers are up."""
        (LAB / "vault.hcl").write_text(
            "\n".join(
                [
                    block('storage "file"', path=f"{LAB}/vault"),
                    block('listener "tcp"', address="127.0.0.1:8200", tls_disable=True),
                    f'api_addr = "{VAULT}"',
                    "disable_mlock = true",
                ]
            )
        )
        self.spawn("vault", self.log("vault"), "vault", "server", f"-config={LAB}/vault.hcl")
        self.wait(lambda: self.reachable(f"{VAULT}/v1/sys/seal-status"))
        keys = self.vault("sys/init", {"secret_shares": 1, "secret_threshold": 1})
        self.vault_token = keys["root_token"]
        self.vault("sys/unseal", {"key": keys["keys"][0]})
        self.vault("sys/mounts/secret", {"type": "kv", "options": {"version": "2"}})
        self.wait(
            lambda: (
                self.call(
                    f"{VAULT}/v1/secret/data/shop/db",
                    {"data": {"user": "shop"}},
                    "PUT",
                    {"X-Vault-Token": self.vault_token},
                )[0]
                == 200
            )
        )
        identity = block("default_identity", aud=["vault.io"], ttl="1h")
        self.shared.append(block("vault", identity, enabled=True, address=VAULT))

    def trust_nomad(self) -> None:
        """Lets workload identities log in to Vault and read secret/shop/*."""
        keys = f"{self.env['NOMAD_ADDR']}/.well-known/jwks.json"
        self.vault("sys/auth/jwt-nomad", {"type": "jwt"})
        ca = {"jwks_ca_pem": (PKI / "ca.pem").read_text()} if self.tls else {}
        self.vault("auth/jwt-nomad/config", {"jwks_url": keys, "default_role": "nomad-workloads", **ca})
        self.vault("sys/policies/acl/shop", {"policy": 'path "secret/data/shop/*" { capabilities = ["read"] }'})
        self.vault(
            "auth/jwt-nomad/role/nomad-workloads",
            {
                "role_type": "jwt",
                "bound_audiences": ["vault.io"],
                "user_claim": "nomad_job_id",
                "token_policies": ["shop"],
                "token_period": "30m",
            },
        )

    # Nomad

    def configure_agent(self, name: str, *parts: str) -> None:
        tls = ""
        if self.tls:
            self.certify_agent(name)
            tls = block(
                "tls",
                http=True,
                rpc=True,
                verify_server_hostname=True,
                ca_file=f"{PKI}/{name}-ca.pem",
                cert_file=f"{PKI}/{name}.pem",
                key_file=f"{PKI}/{name}.key",
            )
        fields = {
            "name": name,
            "data_dir": f"{LAB}/{name}",
            "bind_addr": address(name),
            "log_level": self.level,
            "log_json": self.log_json,
            "disable_update_check": True,
        }
        lines = [f"{key} = {json.dumps(value)}" for key, value in fields.items()]
        (LAB / f"{name}.hcl").write_text("\n".join([*lines, tls, self.consul, *self.shared, *parts]) + "\n")

    def launch_servers(self, count: int, keys: list[str] | None = None) -> None:
        self.servers = [f"server-{number}" for number in range(1, count + 1)]
        for name, key in zip(self.servers, keys or [gossip_key()] * count):
            peers = [address(peer) for peer in self.servers if peer != name]
            join = block("server_join", retry_join=peers, retry_interval="3s") if peers else ""
            # Slower Raft timers, so that a busy machine causes no elections of its own.
            self.configure_agent(
                name,
                block(
                    "server",
                    join,
                    enabled=True,
                    bootstrap_expect=count,
                    encrypt=key,
                    num_schedulers=1,
                    raft_multiplier=2 if count > 1 else None,
                ),
            )
            self.start_agent(name)
        self.talk_to("server-1")

    def start_servers(self, count: int = 1, acl: bool = False) -> None:
        """Starts the servers, then talks to and records the events of one that is not the leader."""
        if acl:
            self.shared.append(block("acl", enabled=True))
        self.launch_servers(count)
        leader = self.wait(self.leader)
        self.talk_to(next((name for name in self.servers if name != leader), leader))
        if acl:
            self.wait(self.leader)
            self.env["NOMAD_TOKEN"] = json.loads(self.raw("acl/bootstrap", method="POST"))["SecretID"]
        self.wait(lambda: self.nomad("nodes")[0] == 200)
        if self.version >= (1, 7):  # A client that comes before the keyring is turned away.
            self.wait(lambda: '"kid"' in self.call(f"{self.env['NOMAD_ADDR']}/.well-known/jwks.json")[1])
        topics = "&".join(
            f"topic={topic}" for topic in ("Job", "Allocation", "Deployment", "Evaluation", "Node", "Service")
        )
        self.spawn(
            "events",
            self.input / "events.ndjson",
            "curl",
            "-sN",
            "-H",
            f"X-Nomad-Token: {self.env.get('NOMAD_TOKEN', '')}",
            *(("--cacert", f"{PKI}/ca.pem") if self.tls else ()),
            f"{self.env['NOMAD_ADDR']}/v1/event/stream?{topics}",
        )
        if self.vault_token:
            self.trust_nomad()

    def talk_to(self, server: str) -> None:
        self.contact = server
        self.env["NOMAD_ADDR"] = f"{'https' if self.tls else 'http'}://{address(server)}:4646"

    def leader(self) -> str | None:
        said = self.raw("status/leader")
        return next((name for name in self.servers if f'"{address(name)}:' in said), None)

    def launch_client(self, name: str = "client-1", *parts: str, top: str = "") -> None:
        """`parts` go into the client block, `top` beside it."""
        denied = "env_aws,env_gce,env_azure,env_digitalocean" + ("" if self.vault_token else ",vault")
        options = f'options {{\n  "driver.allowlist" = "docker"\n  "fingerprint.denylist" = "{denied}"\n}}'
        client = block(
            "client",
            options,
            *parts,
            enabled=True,
            servers=[address(server) for server in self.servers],
            network_interface="lo",
            network_speed=1000,
            cpu_total_compute=8000,
        )
        # By default, bridge mode pulls its pause image from a public registry.
        docker = block("config", block("volumes", enabled=True), infra_image=f"{REGISTRY}/{PAUSE}")
        self.configure_agent(name, top, client, block('plugin "docker"', docker))
        self.start_agent(name)

    def start_client(self, name: str = "client-1", *parts: str) -> None:
        self.launch_client(name, *parts)
        self.wait(lambda: self.node(name).get("Status") == "ready")

    def node(self, name: str = "client-1") -> dict[str, Any]:
        return next((node for node in self.get("nodes") if node["Name"] == name), {})

    def attempt(self, job: str, spec: str) -> str:
        """Submits a job as a pipeline would, and saves what the pipeline printed."""
        self.save(f"jobs/{job}.nomad", spec)
        (LAB / f"{job}.nomad").write_text(spec)
        self.mark(f"run {job}")
        said = self.cli("job", "run", "-detach", f"{job}.nomad")
        self.save("ci/deploy.log", f"$ nomad job run -detach {job}.nomad\n{said}", "a")
        return said

    def snapshot(self) -> None:
        """Adds what an operator would fetch about servers, nodes and failed tasks. With no leader, the API has only errors."""
        self.save("cli/server-members.txt", self.cli("server", "members"))
        self.save("cli/node-status.txt", self.cli("node", "status"))
        if not self.leader():
            self.save("cli/raft-list-peers.txt", self.cli("operator", "raft", "list-peers", "-stale"))
            shutil.copy(LAB / "witness.log", self.out)
            return
        for node in self.get("nodes"):
            self.save(f"cli/node-status-{node['ID'][:8]}.txt", self.cli("node", "status", "-verbose", node["ID"]))
        for alloc in self.get("allocations"):
            for task, state in (alloc["TaskStates"] or {}).items():
                crashed = any(event["Type"] == "Terminated" and event["ExitCode"] for event in state["Events"])
                if crashed and (said := self.cli("alloc", "logs", "-stderr", alloc["ID"], task)):
                    self.save(f"cli/alloc-logs-{alloc['ID'][:8]}-{task}.stderr.txt", said)
        super().snapshot()
        time.sleep(0.5)
