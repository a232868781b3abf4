//! How an error failed, whatever it was doing: the innermost part of its chain. These stand in where no row knows an
//! error whole.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use nforensics_parsers::time::MINUTE;

use super::{Row, Scope};
use crate::model::{Component, Severity};

/// When lines of a kind are a finding by themselves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Alarm {
    /// Healthy clusters log it whenever something stops. It does not say why anything failed.
    Never,
    /// Healthy clusters log it now and then, so only if someone picked the line out.
    IfPasted,
    IfLasting,
    Always,
}

#[derive(Debug)]
pub(crate) struct Kind {
    id: &'static str,
    /// To follow the step that failed.
    pub clause: &'static str,
    pub action: &'static str,
    pub alarm: Alarm,
    /// What has to change if no wrapper says.
    pub component: Component,
    /// That is also so if one does: a full disk is no fault of Docker's.
    pub outweighs_step: bool,
    /// In lower case.
    words: &'static [&'static str],
}

const fn kind(
    id: &'static str,
    (alarm, component): (Alarm, Component),
    clause: &'static str,
    action: &'static str,
    words: &'static [&'static str],
) -> Kind {
    let outweighs_step = matches!(component, Component::Disk | Component::Limits | Component::Tls);
    Kind { id, clause, action, alarm, component, outweighs_step, words }
}

/// For an error whose words name no kind.
pub(super) static UNKNOWN: Kind = kind(
    "error-unknown",
    (Alarm::Never, Component::Node),
    "the error is not a known one",
    "Read the quoted error from its end: the last part is the cause.",
    &[],
);

pub(crate) const EXIT_ID: &str = "error-exit";

/// For a process that ended by itself, when nothing says more.
pub(super) static EXIT: Kind = kind(
    EXIT_ID,
    (Alarm::Never, Component::App),
    "it ended with an error",
    "Read the task's own output: nomad alloc logs -stderr ALLOC TASK",
    &[],
);

#[rustfmt::skip]
static KINDS: [Kind; 19] = [
    kind("error-no-space", (Alarm::Always, Component::Disk), "a disk is full",
        "Run `df -h` and `df -i` on the node. Free space on the disk of the quoted path.",
        &["no space left", "disk quota exceeded", "not enough space", "disk full", "disk is full", "enospc"]),
    kind("error-disk-fault", (Alarm::IfLasting, Component::Disk), "a disk cannot be read or written",
        "Read `dmesg` on the node for disk errors. Check that the quoted path is mounted for writing.",
        &["read-only file system", "input/output error", "structure needs cleaning", "stale file handle",
          "stale nfs file handle"]),
    kind("error-limit-reached", (Alarm::Always, Component::Limits), "the machine ran out of memory, processes or open files",
        "Check the node's free memory, and `LimitNOFILE` and `TasksMax` in the agent's unit.",
        &["too many open files", "cannot allocate memory", "out of memory", "no buffer space available",
          "failed to create new os thread", "pthread_create failed"]),
    kind("error-bad-certificate", (Alarm::IfLasting, Component::Tls), "a certificate was not accepted",
        "Check the certificate's dates, names and CA on both sides: openssl x509 -noout -text -in FILE",
        &["x509:", "bad certificate", "expired certificate", "unknown certificate", "certificate required",
          "failed to verify certificate", "certificate verify failed", "provide a certificate", "handshake failure",
          "ssl certificate problem", "private key does not match", "failed to find any pem data"]),
    kind("error-tls-mismatch", (Alarm::IfLasting, Component::Tls), "one side uses TLS and the other does not",
        "Use `https://` for an address that has TLS, and `http://` for one that has not.",
        &["http response to https client", "http request to an https server", "does not look like a tls handshake",
          "malformed http response", "wrong version number"]),
    kind("error-refused", (Alarm::IfLasting, Component::Network), "the connection was refused",
        "Check that the service at the quoted address runs, and that it listens on that address and port.",
        &["connection refused", "actively refused", "econnrefused"]),
    kind("error-unknown-name", (Alarm::IfLasting, Component::Network), "a host name could not be resolved",
        "Check the spelling of the name. Then look it up on the node: getent hosts NAME",
        &["no such host", "server misbehaving", "name resolution", "name or service not known", "could not resolve",
          "nxdomain", "unknownhostexception", "enotfound", "could not translate host name"]),
    kind("error-unreachable", (Alarm::IfLasting, Component::Network), "the address cannot be reached",
        "Check that the machine at the quoted address is up. Then check routes and firewalls on the way.",
        &["no route to host", "network is unreachable", "host is unreachable", "host is down", "network is down"]),
    kind("error-timed-out", (Alarm::IfLasting, Component::Network), "no answer came in time",
        "Check that the other side runs and is not overloaded. Then look for a firewall that drops the packets.",
        &["i/o timeout", "deadline exceeded", "deadlineexceeded", "deadline reached", "timed out", "timeout exceeded",
          "handshake timeout", "timeout waiting", "timeout while", "write timeout", "gateway timeout", "etimedout"]),
    kind("error-denied", (Alarm::IfLasting, Component::Node), "access was denied",
        "Check the token, login or file mode that the quoted step uses. Give it the missing permission.",
        &["permission denied", "permissiondenied", "access denied", "accessdenied", "access is denied", "unauthorized",
          "unauthenticated", "forbidden", "not permitted", "not authorized", "authentication required",
          "authentication failed", "invalid credentials", "invalid token", "acl not found", "token not found",
          "token expired", "token is expired", "code: 401", "code: 403", "code 401", "code 403", "(401)", "(403)",
          "eacces"]),
    kind("error-rate-limited", (Alarm::IfLasting, Component::Network), "too many requests were made",
        "Make fewer requests, or raise the limit of the service that answered.",
        &["too many requests", "toomanyrequests", "rate limit", "code: 429", "code 429", "(429)", "throttl"]),
    kind("error-unavailable", (Alarm::IfLasting, Component::Network), "the other side is not ready",
        "Read the status and the log of the service that answered.",
        &["service unavailable", "bad gateway", "internal server error", "code: 502", "code: 503", "code: 504",
          "code 502", "code 503", "(502)", "(503)"]),
    kind("error-in-use", (Alarm::IfPasted, Component::Node), "something else already uses it",
        "Find what holds the quoted port, name or device (`ss -ltnp`, `lsof`). Stop that, or choose another.",
        &["already in use", "already allocated", "resource busy", "text file busy", "already exists", "file exists",
          "already mounted", "already attached", "eaddrinuse", "only one usage of each socket"]),
    kind("error-not-found", (Alarm::IfPasted, Component::Node), "something was not found",
        "Check the spelling of the quoted name or path. Create it where it is missing.",
        &["not found", "notfound", "no such file or directory", "no such device", "no such ", "does not exist", "doesn't exist", "could not be found", "could not find",
          "cannot find", "unable to find", "failed to find", "not a directory", "code: 404", "code 404", "(404)",
          "enoent", "no module named"]),
    kind("error-corrupt", (Alarm::IfLasting, Component::Node), "data is damaged",
        "Replace the quoted file with a good copy. Check the disk that holds it.",
        &["corrupt", "checksum mismatch", "checksum error", "did not match", "bad superblock", "invalid database",
          "bad magic", "not a valid zip", "gzip: invalid"]),
    kind("error-unsupported", (Alarm::IfPasted, Component::Node), "this machine or release does not support it",
        "Compare the quoted feature with what the release, the kernel and the driver support.",
        &["not supported", "unsupported", "not implemented", "unimplemented", "exec format error", "incompatible"]),
    kind("error-invalid", (Alarm::IfPasted, Component::Node), "a setting or a value is not valid",
        "Correct the setting that the quoted error names.",
        &["invalid", "malformed", "syntax error", "parse error", "failed to parse", "error parsing", "cannot parse",
          "cannot unmarshal", "unknown key", "unknown flag", "unknown field", "unknown option", "unrecognized",
          "is required", "must be ", "missing required", "not allowed", "not valid"]),
    kind("error-connection-lost", (Alarm::Never, Component::Network), "the other side closed the connection",
        "Read the log of the other side at the same time. It says why it closed the connection.",
        &["connection reset", "broken pipe", ": eof", "=eof", "unexpected eof", "stream closed", "session shutdown",
          "is closing", "closed network connection", "already closed", "connection is shut down"]),
    kind("error-canceled", (Alarm::Never, Component::Node), "it was canceled",
        "Look for a stop of the task or the agent just before.",
        &["context canceled", "context cancelled", "operation was canceled"]),
];

fn all() -> impl Iterator<Item = &'static Kind> {
    KINDS.iter().chain([&EXIT, &UNKNOWN])
}

/// The kinds as rows, so that they have ids and pages as other causes do.
pub(super) fn rows() -> std::slice::Iter<'static, Row> {
    static ROWS: LazyLock<Vec<Row>> = LazyLock::new(|| {
        let row = |kind: &Kind| Row {
            id: kind.id.into(),
            summary: format!("A step failed: {}", kind.clause),
            severity: Some(Severity::Warning),
            component: Some(kind.component),
            scope: Scope::Task,
            why: "The catalogue does not know this error. Its words tell which step failed, and how.".into(),
            action: kind.action.into(),
            links: Vec::new(),
            caused_by: Vec::new(),
            within: 10 * MINUTE,
            lasting: if kind.alarm == Alarm::Always { 0 } else { 2 * MINUTE },
            fallback: true,
            entries: Vec::new(),
            samples: Vec::new(),
            near_misses: Vec::new(),
            offset: 0,
        };
        all().map(row).collect()
    });
    ROWS.iter()
}

impl Kind {
    pub(super) fn row(&self) -> &'static Row {
        rows().find(|row| row.id == self.id).expect("every kind has a row")
    }
}

/// The kind that a text names last, with its words there. Words as common as "invalid" yield to any that say more.
pub(super) fn innermost(text: &str) -> Option<(&'static Kind, &'static str)> {
    static WORDS: LazyLock<(AhoCorasick, Vec<(&Kind, &str)>)> = LazyLock::new(|| {
        let words: Vec<_> = all().flat_map(|kind| kind.words.iter().map(move |word| (kind, *word))).collect();
        let mut builder = AhoCorasick::builder();
        builder.ascii_case_insensitive(true).match_kind(MatchKind::LeftmostLongest);
        (builder.build(words.iter().map(|(_, word)| word)).expect("a few short words"), words)
    });
    let found = WORDS.0.find_iter(text).map(|found| WORDS.1[found.pattern().as_usize()]);
    found.max_by_key(|(kind, _)| (kind.outweighs_step, kind.alarm.min(Alarm::IfLasting)))
}
