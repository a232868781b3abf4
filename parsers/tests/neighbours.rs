//! Each line is read as that of the program which wrote it.

// Helpers of tests may give up as tests do.
#![allow(clippy::unwrap_used)]

use nforensics_parsers::facts::Fact;
use nforensics_parsers::passages::{Passage, Passages};
use nforensics_parsers::read::read_all;
use nforensics_parsers::{Limits, exercise};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

const NOMAD: &str = "2024-06-11T09:00:00.000Z [INFO]  client: node registration complete";
const CONSUL: &str = "2024-06-11T09:00:01.000Z [INFO]  agent.server.raft: entering follower state";
const VAULT: &str = "2024-06-11T09:00:02.000Z [INFO]  core: vault is unsealed";
const SHARED: &str = "2024-06-11T09:00:03.000Z [ERROR] agent: it went wrong: error=EOF";
const VIEW: &str = "2024-06-11T09:00:04.000Z [WARN]  agent: (view) kv.block(a): EOF";
const OOM: &str = "Memory cgroup out of memory: Killed process 4410 (cart) total-vm:9kB";
const DOCKER: &str =
    r#"time="2024-06-11T09:00:05.123456789Z" level=error msg="Handler for POST /images/create returned error: denied""#;

/// `program: message` for each warning or error.
fn writers(text: &str) -> Vec<String> {
    exercise::whole_input(text.as_bytes());
    let read = read_all(text.as_bytes(), Limits::default());
    let describe = |fact: &Fact| match fact {
        Fact::Notice(notice) => Some(format!("nomad: {}", notice.message)),
        Fact::Neighbour(line) => Some(format!("{}: {}", line.program, line.notice.message)),
        _ => None,
    };
    read.observations.iter().filter_map(|seen| describe(&seen.fact)).collect()
}

fn in_journal(program: &str, text: &str) -> String {
    text.lines().map(|line| format!("Jun 11 09:00:00 node-7 {program}: {line}\n")).collect()
}

#[test]
fn a_shared_logger_is_that_of_the_last_line_that_tells_or_else_of_the_first() {
    let lines =
        [SHARED, CONSUL, SHARED, NOMAD, NOMAD, SHARED, SHARED, VAULT, SHARED, "==> Starting Consul agent...", SHARED];
    let programs = ["consul", "consul", "nomad", "nomad", "vault", "consul"];
    assert_eq!(writers(&lines.join("\n")), programs.map(|program| format!("{program}: it went wrong")));
    assert_eq!(writers(&[SHARED, NOMAD].join("\n")), ["nomad: it went wrong"]);
    assert_eq!(writers(SHARED), [""; 0]);
}

#[test]
fn some_messages_tell_by_themselves() {
    let of_consul = SHARED.replace("it went wrong", "Coordinate update error");
    assert_eq!(writers(&[NOMAD, &of_consul].join("\n")), ["consul: Coordinate update error"]);
    assert_eq!(writers(&SHARED.replace("it went wrong", "error starting agent")), ["nomad: error starting agent"]);
    assert_eq!(writers(VIEW), ["nomad: (view) kv.block(a): EOF"]);
    assert_eq!(writers(&[CONSUL, VIEW].join("\n")), ["nomad: (view) kv.block(a): EOF"]);
    assert_eq!(writers(&[VAULT, VIEW].join("\n")), ["vault: (view) kv.block(a): EOF"]);
    assert_eq!(writers(&[VAULT, &SHARED.replace("agent", "core.sched")].join("\n")), ["nomad: it went wrong"]);
}

#[test]
fn a_wrapper_names_the_writer_in_every_form_of_journal() {
    for prefix in [
        "Jun 11 09:00:00 node-7 consul[7]: ",
        "Jun 11 09:00:00 consul[7]: ",
        "Tue 2024-06-11 09:00:00 UTC node-7 consul[7]: ",
        "[ 1234.567890] node-7 consul[7]: ",
        "consul-1  | ",
    ] {
        assert_eq!(writers(&format!("{NOMAD}\n{prefix}{SHARED}\n")), ["consul: it went wrong"], "{prefix}");
    }
    let as_json = serde_json::json!({"SYSLOG_IDENTIFIER": "vault", "MESSAGE": SHARED});
    for record in [as_json.to_string(), format!("{as_json:#}")] {
        assert_eq!(writers(&format!("{NOMAD}\n{record}\n")), ["vault: it went wrong"]);
    }
    assert_eq!(writers(&format!("{CONSUL}\n{}", in_journal("nomad[9]", SHARED))), ["nomad: it went wrong"]);
    assert_eq!(writers(&format!("{NOMAD}\n{}", in_journal("sshd[9]", SHARED))), [""; 0]);
}

#[test]
fn only_trouble_is_kept_of_docker_systemd_and_the_kernel() {
    let failed = "nomad.service: Main process exited, code=killed, status=9/KILL";
    let journal = [
        in_journal("dockerd[1]", &format!("{DOCKER}\n{}", DOCKER.replace("=error", "=info"))),
        in_journal("containerd[2]", r#"time="2024-06-11T09:00:05Z" level=warning msg="cleanup warnings" id=3"#),
        in_journal("kernel", &format!("eth0: link up\n[ 12.000001] {OOM}\nblk_update_request: I/O error, dev fd0")),
        in_journal("systemd[1]", &format!("Started Nomad.\n{failed}\n{}", failed.replace("nomad", "apt-daily"))),
    ];
    let expected = [
        "dockerd: Handler for POST /images/create returned error: denied".to_owned(),
        "containerd: cleanup warnings".into(),
        format!("kernel: {OOM}"),
        format!("systemd: {failed}"),
    ];
    assert_eq!(writers(&journal.concat()), expected);
    let of_containerd =
        r#"time="2024-06-11T09:00:05.123456789Z" level=warning msg="cleanup warnings" runtime=io.containerd.runc.v2"#;
    for kernels in [format!("[ 12.000001] {OOM}"), format!("[Tue Jun 11 09:00:06 2024] {OOM}"), OOM.into()] {
        assert_eq!(writers(&[DOCKER, of_containerd, &kernels, failed].join("\n")), expected);
    }
    let of_another_program = r#"time="2024-06-11T09:00:05Z" level=error msg="no route""#;
    assert_eq!(writers(&[NOMAD, of_another_program].join("\n")), ["nomad"; 0]);
}

#[test]
fn an_error_of_several_lines_and_a_failure_to_start_are_the_neighbours() {
    let block = in_journal("vault[3]", "2024-06-11T09:00:03.000Z [ERROR] core: no seal:\n  error=\n  | a\n  | b");
    let read = read_all(block.as_bytes(), Limits::default());
    let Fact::Neighbour(line) = &read.observations[0].fact else { panic!("{read:?}") };
    assert_eq!(line.notice.field("error"), Some("a\nb"));
    assert_eq!(
        writers("==> Starting Consul agent...\n==> Error starting agent: Failed to start Consul server\n"),
        ["consul: Error starting agent: Failed to start Consul server"]
    );
}

#[test]
fn a_failed_request_to_vault_is_one_record_with_or_without_a_journal() {
    let message = "(view) vault.read(kv/db): Error making API request.\n\nURL: GET https://vault:8200/v1/kv/db\n\
        Code: 403. Errors:\n\n* permission denied (retry attempt 7 after \"16s\")";
    let record = |message: &str| format!("2025-02-04T08:30:11.204Z [WARN]  agent: {message}\n");
    assert_eq!(writers(&record(message)), [format!("nomad: {message}")]);
    let message = message.replace("\n\n", "\n");
    assert_eq!(writers(&in_journal("nomad[912]", &record(&message))), [format!("nomad: {message}")]);
}

fn mixed_log() -> impl Strategy<Value = String> {
    let quiet = "2024-06-11T09:00:03.000Z [INFO]  agent: shutdown complete: after=1s";
    let lines =
        vec![NOMAD, NOMAD, CONSUL, VAULT, SHARED, SHARED, VIEW, OOM, DOCKER, quiet, quiet, "{}", "  error=", ""];
    let prefixes = vec!["", "", "", "Jun 11 09:00:00 n consul[7]: ", "Jun 11 09:00:00 n nomad[8]: ", "kernel: "];
    let runs = prop::collection::vec((select(prefixes), select(lines), 1..4_usize), 1..25);
    runs.prop_map(|runs| runs.iter().map(|(prefix, line, times)| format!("{prefix}{line}\n").repeat(*times)).collect())
}

proptest! {
    #![proptest_config(Config { cases: 400, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn neither_chunks_nor_copying_only_the_warnings_change_a_writer(log in mixed_log()) {
        let mut copy = format!("{NOMAD}\n");
        let mut emit = |passage: Passage<'_>| {
            if let Passage::Log { wrapper, text, facts: [_, ..], .. } = passage {
                copy.extend(text.lines().map(|line| format!("{}{line}\n", wrapper.prefix)));
            }
        };
        let log = format!("{log}{NOMAD}\n");
        let mut passages = Passages::new(Limits::default(), &mut emit);
        log.lines().for_each(|line| passages.line(line));
        passages.finish();
        let sorted = |mut lines: Vec<String>| {
            lines.sort();
            lines
        };
        prop_assert_eq!(sorted(writers(&copy)), sorted(writers(&log)));
    }
}
