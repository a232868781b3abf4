//! Nomad's errors are chains: wrappers that say which step failed, around an inner cause that says how.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use nforensics_parsers::gather::clip;

use crate::model::Component;

/// A longer quote loses wrappers from its start.
const SHORT_QUOTE: usize = 200;
/// Only a cause that is longer than this by itself loses its end.
const LONGEST_QUOTE: usize = 400;

#[derive(Debug)]
pub(crate) struct Step {
    pub component: Component,
    /// The start of a summary.
    pub failed: &'static str,
    /// It calls other components, so a wrapper that names one of those says more.
    pub(super) is_outer: bool,
    /// Parts of loggers' names, event types and wrappers, in lower case.
    words: &'static [&'static str],
}

const fn step(component: Component, failed: &'static str, words: &'static [&'static str]) -> Step {
    Step { component, failed, is_outer: false, words }
}

const fn outer(component: Component, failed: &'static str, words: &'static [&'static str]) -> Step {
    Step { component, failed, is_outer: true, words }
}

pub(super) static PROGRAM: Step = step(Component::App, "The task's program failed", &[]);
pub(super) static START: Step = step(Component::Node, "The agent cannot start", &[]);
pub(super) static COMMAND: Step = step(Component::Network, "The command failed", &[]);

#[rustfmt::skip]
static STEPS: [Step; 22] = [
    step(Component::Vault, "A call to Vault failed",
        &["vault.read(", "vault.write(", "vault.list(", "vault.pki(", "vault.token", "vault:", "\"vault\"", "vault token",
          "to vault", "from vault", "with vault", "vault api", "vault client", "vault server", ":8200"]),
    step(Component::Consul, "A call to Consul failed",
        &["consul:", "consul.sync", "consul.health", "consul_si_token", "\"consul\"", "consul_grpc", "consul_http",
          "in consul", "to consul", "from consul", "with consul", "query consul", "consul token", "consul service",
          "consul agent", "consul api", "envoy", "connect proxy", "kv.block(", "kv.get(", "kv.list(", "health.service(",
          "catalog.service", "script_checks", ":8500", ":8501", ":8502", ":8503"]),
    step(Component::Docker, "An image could not be pulled",
        &["failed to pull", "failed pulling", "pull image", "pulling image"]),
    step(Component::Docker, "The container runtime failed",
        &["driver_mgr.docker", "driver.docker", "driver=docker", "docker daemon", "docker.sock", "from daemon",
          "api error (", "create container", "start container", "oci runtime", "containerd", "podman", "runc "]),
    step(Component::Cni, "The allocation's network could not be set up",
        &["hook \"network\"", "configure network", "create network", "plugin type=", "cni plugin", "cni config",
          "cni network", "cni_plugins", "iptables", "netns", "network namespace"]),
    step(Component::Volume, "A volume could not be used",
        &["csi_hook", "csi_manager", "csi_plugin", "csi plugin", "csi volume", "csivolume", "csi_client", "volumes_watcher",
          "hook \"volumes\"", "host volume", "host_volume", "mounting volume", "claim volume", "node plugin",
          "controller plugin"]),
    step(Component::Artifact, "An artifact could not be downloaded",
        &["download artifact", "artifact download", "hook \"artifacts\"", "client.artifact", "getter subprocess"]),
    step(Component::Raft, "The servers could not share or store their state",
        &["nomad.raft", "raft:", "raft.db", "start raft", "raft log", "autopilot", "cluster leader",
          "leadership"]),
    step(Component::Gossip, "The servers could not reach each other by gossip",
        &["serf", "memberlist", "agent.joiner", "failed to join", "retry join", ":4648"]),
    step(Component::Acl, "Nomad could not check a token or an identity",
        &["acl token", "acl polic", "acl role", "acl.", "nomad.var.", "widmgr", "signed identit", "workload identit",
          "auth method", "rpc error: permission denied"]),
    step(Component::Limits, "A cgroup could not be used", &["cgroup", "cpuset"]),
    step(Component::Tls, "TLS could not be set up", &["tls handshake:", "tls config", "ca file", "cert/key", "keypair"]),
    step(Component::Disk, "The client could not use its data folder",
        &["state.db", "state database", "error persisting", "alloc_dir", "task_dir", "alloc dir"]),
    outer(Component::Template, "A template could not be rendered",
        &["template failed", "hook \"template\"", "task_hook.template", "(view)", "(runner)"]),
    outer(Component::Driver, "The task's log collector failed", &["logmon"]),
    outer(Component::Driver, "The task driver failed",
        &["driver failure", "driver failed", "driver_mgr", "with executor", "plugin_loader", "device_mgr"]),
    outer(Component::Job, "The job is not valid",
        &["failed validation", "validating job", "job validation", "parsing job", "getting job struct", "parse config"]),
    outer(Component::Network, "A call to a server failed",
        &["client.rpc", "nomad.rpc", "yamux", "error heartbeating", "error registering", "client.server_mgr",
          "stats_fetcher", "failed to get conn", ":4647"]),
    outer(Component::Network, "A call to Nomad's API failed", &[":4646"]),
    outer(Component::Scheduler, "The scheduler failed", &["worker:", "_sched", "submit plan", "nomad.planner"]),
    outer(Component::Node, "The client could not inspect its machine", &["fingerprint"]),
    outer(Component::Node, "The client could not prepare the task",
        &["setup failure", "task hook failed", "prestart hook", "pre-run hook", "prestart failed", "prerun failed"]),
];

/// The step that the wrappers name: the first that is not an outer one, or else the outer one that is listed first.
/// What follows a step is often a path or a name, which may hold any word.
pub(super) fn step_of(kind: &str, text: &str) -> Option<&'static Step> {
    static WORDS: LazyLock<(AhoCorasick, Vec<usize>)> = LazyLock::new(|| {
        let words = || STEPS.iter().enumerate().flat_map(|(at, step)| step.words.iter().map(move |word| (at, word)));
        let mut builder = AhoCorasick::builder();
        builder.ascii_case_insensitive(true).match_kind(MatchKind::LeftmostLongest);
        let automaton = builder.build(words().map(|(_, word)| word)).expect("a few short words");
        (automaton, words().map(|(at, _)| at).collect())
    });
    let named = WORDS.0.find_iter(kind).chain(WORDS.0.find_iter(text)).map(|found| WORDS.1[found.pattern().as_usize()]);
    named.min_by_key(|at| STEPS[*at].is_outer.then_some(*at)).map(|at| &STEPS[at])
}

pub(crate) fn on_one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// An error made short in its wrappers. `fragment` is known to be part of the cause.
pub(crate) fn decisive<'t>(error: &'t str, fragment: &str) -> &'t str {
    let of_fragment = error.to_ascii_lowercase().rfind(&fragment.to_ascii_lowercase()).unwrap_or(error.len());
    let links = error.match_indices(": ").map(|(at, colon)| at + colon.len()).take_while(|at| *at <= of_fragment);
    let mut start = 0;
    for link in links.filter(|link| *link < error.len()) {
        if error.len() - start <= SHORT_QUOTE {
            break;
        }
        start = link;
    }
    // One link can be long by itself, as when it holds a command line.
    if of_fragment - start > LONGEST_QUOTE - SHORT_QUOTE / 2 {
        let near = error.ceil_char_boundary(of_fragment - SHORT_QUOTE);
        start = error[near..of_fragment].find(' ').map_or(near, |space| near + space + 1);
    }
    clip(&error[start..], LONGEST_QUOTE).trim_end()
}
