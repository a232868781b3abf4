//! What can be told by its shape, or by the words before it.

use std::net::IpAddr;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::Mode;
use super::stand_ins::Kind;
use crate::privacy::pattern;

/// The first group of each pattern is what gets replaced.
const OF_HOSTS: [(Kind, &str); 10] = [
    (Kind::Address, r"((?:[0-9]{1,3}\.){3}[0-9]{1,3})"),
    (Kind::Address, r"(?:^|[^0-9A-Za-z])((?:[0-9A-Fa-f]{0,4}:){2,7}[0-9A-Fa-f]{1,4})(?-u:\b)"),
    (Kind::User, r"([0-9A-Za-z._+-]+)@[0-9A-Za-z-]+\.[A-Za-z]"),
    (Kind::User, r"[/\\](?:home|Users)[/\\]+([0-9A-Za-z._-]+)"),
    (
        Kind::Host,
        r"(?:https?|tcp|grpcs?|wss?|ssh|git|amqps?|rediss?|mysql|postgres(?:ql)?|mongodb|s3)://(?:[^/\s@]*@)?([A-Za-z][0-9A-Za-z_.-]*[0-9A-Za-z])",
    ),
    (
        Kind::Host,
        r"(?:tcp:? lookup |: lookup |dial (?:tcp|udp)[46]? |EventMember[A-Za-z]+: |memberlist: (?:Suspect|Marking) |reconnect to )([A-Za-z][0-9A-Za-z_.-]*[0-9A-Za-z])",
    ),
    (Kind::Host, r"([A-Za-z][0-9A-Za-z_.-]*)(?:\.global(?-u:\b)| \(Addr: )"),
    (Kind::Host, r"(?-u:\b)(ip(?:-[0-9]{1,3}){4})(?-u:\b)"),
    (Kind::Host, r"((?:[0-9A-Za-z_-]+\.)+(?:service|node|query|virtual)(?:\.[0-9A-Za-z-]+)?\.consul)(?-u:\b)"),
    (
        Kind::Host,
        r"((?:[0-9A-Za-z][0-9A-Za-z-]*\.)+(?:com|net|org|io|dev|cloud|edu|gov|ai|co|eu|uk|de|fr|nl|ch|se|ru|cn|jp|br|au|ca|internal|intranet|local|localdomain|lan|corp|home|example|test))(?:$|[^0-9A-Za-z_\[-])",
    ),
];

const OF_NAMES: [(Kind, &str); 7] = [
    (Kind::Image, r#"(?:[Pp]ull(?:ing)?(?: image)?|[Ii]mage(?:_name)?)[ =:]+\\?["'`]([^\s"'`\\]+)"#),
    (Kind::Image, r#"(?:access denied for |manifest for |such image: |image(?:_name)?=)([0-9A-Za-z][^\s"'`\\,]*)"#),
    (Kind::Image, r"[Ii]mage ([0-9a-z][0-9a-z._-]*[/:][0-9A-Za-z._/:@-]*[0-9A-Za-z])"),
    (Kind::Path, r"(?:vault|kv|nomad|health|catalog)(?:\.[a-z]+)+\(([^()\s@|]+)"),
    (Kind::Path, r"(?:vault|kv|nomad|health|catalog)(?:\.[a-z]+)+\([^()\s@]*@([^()\s|]+)"),
    (Kind::Path, r#"(?-u:\b)((?:secrets?|kv2?|[0-9A-Za-z_-]+/(?:data|creds|issue))/[0-9A-Za-z_./-]*[0-9A-Za-z])"#),
    (Kind::Path, r"no secret exists at ([0-9A-Za-z_./-]*[0-9A-Za-z])"),
];

/// Nomad's own messages and stack traces name these, or our advice links to them.
const PUBLIC: [&str; 12] = [
    "docs.docker.com",
    "kernel.org",
    "man7.org",
    "cni.dev",
    "github.com",
    "golang.org",
    "hashicorp.com",
    "nomadproject.io",
    "vaultproject.io",
    "consul.io",
    "docker.io",
    "localhost",
];

fn compiled(patterns: &[(Kind, &str)]) -> Vec<(Kind, Regex)> {
    patterns.iter().map(|(kind, source)| (*kind, pattern(source))).collect()
}

pub(super) fn find(text: &str, mode: Mode) -> impl Iterator<Item = (Range<usize>, Kind)> {
    static HOSTS: LazyLock<Vec<(Kind, Regex)>> = LazyLock::new(|| compiled(&OF_HOSTS));
    static NAMES: LazyLock<Vec<(Kind, Regex)>> = LazyLock::new(|| compiled(&OF_NAMES));
    // Every shape has one of these, and most fields of a record have none.
    let may_fit = text.contains(['.', ':', '/', '\\', '-', '=', '`', '"', '\'']);
    let hosts = if may_fit && mode != Mode::Off { &HOSTS[..] } else { &[] };
    let names = if may_fit && mode == Mode::Names { &NAMES[..] } else { &[] };
    hosts.iter().chain(names).filter(|(_, pattern)| pattern.is_match(text)).flat_map(move |(kind, pattern)| {
        let found = pattern.captures_iter(text).filter_map(|found| found.get(1));
        let found =
            found.filter(|found| is_private(*kind, found.as_str()) && !only_looks_so(*kind, text, found.range()));
        found.map(|found| (found.range(), *kind))
    })
}

/// Other things that are written like a mail address or like the name of a server.
fn only_looks_so(kind: Kind, text: &str, span: Range<usize>) -> bool {
    let is_boundary = |c: char| c.is_whitespace() || "\"',".contains(c);
    let (before, after) = (&text[..span.start], &text[span.end..]);
    let before = before.rsplit(is_boundary).next().unwrap_or("");
    let after = after.split(is_boundary).next().unwrap_or("");
    // What a template waits for: `nomad.var.block(nomad/jobs/web@default.global)`, `kv.block(key@dc1.eu)`.
    let in_dependency = before.rsplit_once('(').is_some_and(|(call, argument)| {
        ["nomad.", "vault.", "kv.", "health.", "catalog."].iter().any(|source| call.contains(source))
            && !argument.contains(')')
    });
    let is_unit = [".service", ".slice", ".scope", ".socket"]
        .iter()
        .any(|unit| after.trim_end_matches([':', '.']).ends_with(unit));
    match kind {
        Kind::User => after.starts_with('@') && (in_dependency || is_unit),
        // `server.global.nomad` is the name in every server's certificate.
        Kind::Host => in_dependency && before.ends_with('@') || after.starts_with(".global.nomad"),
        _ => false,
    }
}

fn is_private(kind: Kind, found: &str) -> bool {
    match kind {
        Kind::Address => {
            let is_hardware = found.len() == 17 && found.split(':').all(|part| part.len() == 2);
            is_hardware || found.parse::<IpAddr>().is_ok_and(|address| !address.is_unspecified())
        }
        Kind::Host => {
            let is_under =
                |domain: &&str| found.strip_suffix(domain).is_some_and(|sub| sub.is_empty() || sub.ends_with('.'));
            !PUBLIC.iter().any(is_under)
        }
        _ => true,
    }
}
