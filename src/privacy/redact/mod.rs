//! Replaces addresses, host names and, on request, the names of jobs and tasks with stand-ins. One original has one
//! stand-in throughout a run, so that records can still be matched. Stand-ins are numbered, not derived, so a guess
//! cannot be tested against them.

mod json;
mod known;
mod model;
mod shapes;
mod stand_ins;
mod table;

use std::collections::BTreeSet;
use std::ops::Range;

use regex::Regex;

pub(crate) use model::Redact;
pub(crate) use table::Columns;

use crate::error::Error;
use crate::evidence::{Failure, Input};
use known::{Known, Reach};
use nforensics_parsers::facts::launcher_id;
use stand_ins::{Kind, StandIns};

/// How much is replaced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mode {
    /// Addresses, and host and node names
    Hosts,
    /// Also job, group, task, service, namespace and image names, and Vault paths
    Names,
    /// No names. Secrets of a known shape are still masked
    #[default]
    Off,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Redaction {
    pub mode: Mode,
    pub patterns: Vec<Regex>,
    /// A task's own output can hold secrets of any shape.
    pub hides_task_logs: bool,
}

impl Redaction {
    pub fn is_on(&self) -> bool {
        self.mode != Mode::Off || !self.patterns.is_empty()
    }
}

#[derive(Clone)]
pub(crate) struct Redactor {
    redaction: Redaction,
    known: Known,
    /// The names that only the text of copied lines gives.
    known_from_text: Known,
    stand_ins: StandIns,
}

/// Nomad derives these tasks' names from a service's, and rules tell them by it.
const DERIVED_PREFIXES: [&str; 4] = ["connect-proxy-", "connect-ingress-", "connect-terminating-", "connect-mesh-"];

/// The part of a name that its author chose; `None` if that says nothing.
fn chosen_part(name: &str) -> Option<&str> {
    let name = launcher_id(DERIVED_PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name));
    Some(name).filter(|name| !matches!(*name, "" | "default" | "<none>" | "*") && !name.contains("${"))
}

fn too_many_names(error: aho_corasick::BuildError) -> Error {
    Error::InvalidOption(format!("--redact: the input has too many names to replace ({error})"))
}

impl Redactor {
    /// Learns what to look for from all the evidence, and not only from what will be shown.
    pub fn new(inputs: &[Input], failures: &[Failure], redaction: &Redaction) -> Result<Self, Error> {
        let mut stand_ins = StandIns::default();
        let known = Known::learn(inputs, failures, redaction.mode, &mut stand_ins).map_err(too_many_names)?;
        Ok(Self { redaction: redaction.clone(), known, known_from_text: Known::default(), stand_ins })
    }

    /// Adds names that no fact holds. The others keep their stand-ins.
    pub fn with(mut self, hosts: &BTreeSet<String>, names: &BTreeSet<String>) -> Result<Self, Error> {
        let mode = self.redaction.mode;
        let hosts = hosts.iter().map(|host| (Kind::Host, &**host)).filter(|_| mode != Mode::Off);
        let names =
            names.iter().filter_map(|name| Some((Kind::Name, chosen_part(name)?))).filter(|_| mode == Mode::Names);
        let new =
            hosts.chain(names).filter(|(_, name)| !self.known.has(name)).map(|(kind, name)| (kind, name.to_owned()));
        self.known_from_text = Known::of(new.collect(), &mut self.stand_ins).map_err(too_many_names)?;
        Ok(self)
    }

    /// Text of Nomad's or of an error message, in which a name that is also a word of Nomad's may be that word.
    pub fn text(&mut self, text: &str) -> String {
        self.replace(text, Reach::WhereNamed)
    }

    /// A sentence of our own, which names its subjects without marking them.
    pub fn sentence(&mut self, text: &str) -> String {
        self.replace(text, Reach::Sentence)
    }

    /// Our own advice, which quotes nothing from the input but names.
    pub fn advice(&mut self, text: &str) -> String {
        self.sentence(text)
    }

    /// A record as it is written, up to its first secret.
    pub fn excerpt(&mut self, text: &str) -> String {
        self.text(text)
    }

    pub fn path(&mut self, path: &str) -> String {
        self.replace(path, Reach::Path)
    }

    /// A field that holds the name of a job, group, task, service or namespace and nothing else.
    pub fn name(&mut self, name: &str) -> String {
        let is_hidden = |part: &&str| self.redaction.mode == Mode::Names || self.known.has(part);
        match chosen_part(name).filter(is_hidden) {
            Some(part) => {
                let at = part.as_ptr().addr() - name.as_ptr().addr();
                let rest = self.text(&name[at + part.len()..]);
                format!("{}{}{rest}", &name[..at], self.stand_ins.of(Kind::Name, part))
            }
            None => self.text(name),
        }
    }

    /// A field that holds the name of a host or node and nothing else.
    pub fn host(&mut self, host: &str) -> String {
        if self.redaction.mode == Mode::Off || matches!(host, "" | "<none>") {
            return self.text(host);
        }
        self.stand_ins.of(Kind::Host, host).into()
    }

    /// The name of a node, or else the path of the log that is all that is known of an agent.
    pub fn agent(&mut self, name: &str) -> String {
        if self.known.has(name) { self.host(name) } else { self.path(name) }
    }

    /// What a carrier put before a line, given the host that it names.
    pub fn prefix(&mut self, prefix: &str, host: Option<&str>) -> String {
        let around = host.and_then(|host| {
            let parts = prefix.split_once(&format!(" {host} ")).map(|(before, _)| before.len() + 1);
            let at = parts.or_else(|| prefix.find(host))?;
            Some((&prefix[..at], host, &prefix[at + host.len()..]))
        });
        match around {
            Some((before, host, after)) => self.text(before) + &self.host(host) + &self.text(after),
            None => self.text(prefix),
        }
    }

    fn replace(&mut self, text: &str, reach: Reach) -> String {
        if !self.redaction.is_on() {
            return text.into();
        }
        // Each span with the original that it stands for, which an escaped name is not spelt as.
        let mut spans: Vec<(Range<usize>, Kind, &str)> = Vec::new();
        let names = self.known.find(text, reach).chain(self.known_from_text.find(text, reach));
        spans.extend(names.map(|(span, name)| (span, Kind::Name, name)));
        let of_patterns = self.redaction.patterns.iter().flat_map(|pattern| pattern.find_iter(text));
        let of_patterns = of_patterns.filter(|found| !found.is_empty()).map(|found| (found.range(), Kind::Pattern));
        let others = shapes::find(text, self.redaction.mode).chain(of_patterns);
        spans.extend(others.map(|(span, kind)| (span.clone(), kind, &text[span])));
        spans.sort_by_key(|(span, ..)| (span.start, std::cmp::Reverse(span.end)));
        let (mut redacted, mut shown) = (String::with_capacity(text.len()), 0);
        for (span, kind, original) in spans {
            if span.end > shown {
                redacted.extend([text.get(shown..span.start).unwrap_or(""), self.stand_ins.of(kind, original)]);
                shown = span.end;
            }
        }
        redacted + &text[shown..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redactor(mode: Mode, names: &[&str], patterns: &[&str]) -> Redactor {
        let mut stand_ins = StandIns::default();
        let known =
            Known::of(names.iter().map(|name| (Kind::Name, (*name).to_owned())).collect(), &mut stand_ins).unwrap();
        let patterns = patterns.iter().map(|pattern| Regex::new(pattern).unwrap()).collect();
        Redactor {
            redaction: Redaction { mode, patterns, ..Redaction::default() },
            known,
            known_from_text: Known::default(),
            stand_ins,
        }
    }

    #[test]
    fn addresses_and_hosts_keep_their_stand_ins_and_look_alikes_stay() {
        let mut redactor = redactor(Mode::Hosts, &[], &[]);
        for (text, expected) in [
            ("dial tcp 10.1.2.3:4647, 10.1.2.30, \\n10.1.2.3.", "dial tcp addr-x1:4647, addr-x2, \\naddr-x1."),
            ("[fe80::1ff:fe23]:80 at 11:39:02.952 by 1.11.3", "[addr-x3]:80 at 11:39:02.952 by 1.11.3"),
            ("GET https://vault:8200/v1: lookup db.corp.example", "GET https://host-x1:8200/v1: lookup host-x2"),
            ("no route to pg.service.consul or a.acme.com", "no route to host-x3 or host-x4"),
            ("client.fingerprint_mgr.consul: api.dev[0] x.go:12", "client.fingerprint_mgr.consul: api.dev[0] x.go:12"),
            ("https://github.com/hashicorp/nomad/issues/1", "https://github.com/hashicorp/nomad/issues/1"),
            ("/home/alice/nomad.log", "/home/user-x1/nomad.log"),
        ] {
            assert_eq!(redactor.text(text), expected);
        }
    }

    #[test]
    fn only_a_mail_address_is_taken_for_one() {
        let mut redactor = redactor(Mode::Hosts, &[], &[]);
        for text in [
            "Missing: nomad.var.block(nomad/jobs/web@default.global), kv.block(shop/db@dc1.eu)",
            "nomad@client.service: Failed with result 'exit-code'.",
            "certificate is valid for client.global.nomad, not server.global.nomad",
        ] {
            assert_eq!(redactor.text(text), text);
        }
        assert_eq!(redactor.text("drained (ask bob@acme.com)"), "drained (ask user-x1@host-x1)");
    }

    #[test]
    fn a_name_that_is_a_word_of_nomads_is_replaced_only_where_it_is_a_name() {
        let mut redactor = redactor(Mode::Names, &["main", "running", "web", "cafe"], &[]);
        for (text, expected) in [
            ("task=running state=running to=main", "task=name-3 state=running to=main"),
            (r#"Task "main" is "running""#, r#"Task "name-2" is "running""#),
            (r#"msg="Task's sibling \"main\" failed""#, r#"msg="Task's sibling \"name-2\" failed""#),
            ("main tasks dead; web.main[0] webhook", "main tasks dead; name-4.name-2[0] webhook"),
            ("alloc_id=7c1e90aa-cafe-0b6f task=cafe", "alloc_id=7c1e90aa-cafe-0b6f task=name-1"),
        ] {
            assert_eq!(redactor.text(text), expected);
        }
        assert_eq!(redactor.sentence("main left before the main tasks"), "name-2 left before the main tasks");
        assert_eq!(redactor.name("web/periodic-1718090042"), "name-4/periodic-1718090042");
        assert_eq!(redactor.path("jobs/main.nomad"), "jobs/name-2.nomad");
    }

    #[test]
    fn a_name_that_starts_with_another_still_does() {
        let names = ["cart", "cart-db", "cartel", "shop"];
        let mut redactor = redactor(Mode::Names, &names, &[]);
        assert_eq!(names.map(|name| redactor.name(name)), ["name-1", "name-1-2", "name-1-3", "name-4"]);
    }

    #[test]
    fn images_and_vault_paths_go_with_the_names() {
        let text = "Failed to pull `acme/shop:1.2`; Missing: vault.read(secret/data/shop), kv.block(shop/db)";
        assert_eq!(redactor(Mode::Hosts, &[], &[]).text(text), text);
        assert_eq!(
            redactor(Mode::Names, &[], &[]).text(text),
            "Failed to pull `image-x1`; Missing: vault.read(path-x1), kv.block(path-x2)"
        );
    }

    #[test]
    fn a_pattern_that_overlaps_a_name_leaves_nothing_of_either() {
        let mut redactor = redactor(Mode::Names, &["acme-shop"], &[r"shop-\d+", "x*"]);
        assert_eq!(redactor.text("in acme-shop-77."), "in name-1hidden-x1.");
    }
}
