//! The sentences that Nomad logged before 0.9.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::Record;
use super::fields::Fields;
use super::messages::{Said, implied, notice, observe, refused_promote};
use crate::facts::{AgentFact, KnownEvent, Level, MarkKind};
use crate::gather::Gather;
use crate::line::Line;
use crate::time::parse_duration;
use crate::version::Version;

type Reading = fn(&Captures<'_>) -> Option<Said>;

/// Each sentence about an allocation. `<A>` stands for its id and `<T>` for a task, in any kind of quotes or none.
const SENTENCES: [(&str, Reading); 9] = [
    (r"task <T> for alloc <A> failed: (?:.*exit code (?<code>-?[0-9]+), signal (?<signal>[0-9]+))?", failed),
    ("task <T> for alloc <A> completed successfully", |_| implied(KnownEvent::Terminated, "Exit Code: 0")),
    ("Restarting task <T> for alloc <A> in (?<delay>[^ ]+)", |found| {
        implied(KnownEvent::Restarting, &format!("Task restarting in {}", &found["delay"]))
    }),
    ("Not restarting task: <T> for alloc: <A>", |_| implied(KnownEvent::NotRestarting, "")),
    ("restarting task <T> for alloc <A>: (?<reason>.*)", |found| {
        implied(KnownEvent::RestartSignaled, &found["reason"])
    }),
    ("delaying shutdown of alloc <A> task <T> for \"?(?<delay>[^ \"]+)", |found| {
        Some(Said::Mark(MarkKind::TaskDelay(parse_duration(&found["delay"])?)))
    }),
    (r"starting task context for <T> \(alloc <A>\)", |_| Some(Said::Mark(MarkKind::GateOpened))),
    ("alloc <A> waiting for (?:remote )?previous alloc \"(?<previous>[^\"]+)\"", |found| {
        Some(Said::Mark(MarkKind::WaitsFor(found["previous"].into())))
    }),
    ("marking allocation <A> for GC", |_| Some(Said::Mark(MarkKind::Ended))),
];

/// Compiling costs more than reading a small log, so a pattern is compiled when a line first starts like it.
static PATTERNS: [std::sync::OnceLock<Regex>; SENTENCES.len()] =
    [const { std::sync::OnceLock::new() }; SENTENCES.len()];

fn compile(sentence: &str) -> Regex {
    let pattern = sentence
        .replace("<A>", r#"["']?(?<alloc>[0-9A-Za-z*-]+)["']?"#)
        .replace("<T>", r#"["']?(?<task>[^"']+?)["']?"#);
    Regex::new(&format!("^{pattern}")).expect("the pattern is a valid constant")
}

fn failed(found: &Captures<'_>) -> Option<Said> {
    let message = match (found.name("code"), found.name("signal").filter(|signal| signal.as_str() != "0")) {
        (Some(code), Some(signal)) => format!("Exit Code: {}, Signal: {}", code.as_str(), signal.as_str()),
        (Some(code), None) => format!("Exit Code: {}", code.as_str()),
        (None, _) => String::new(),
    };
    implied(KnownEvent::Terminated, &message)
}

pub(super) fn read(record: &Record<'_>, text: &str, line: &Line<'_>, out: &mut Gather) {
    for ((sentence, reading), pattern) in SENTENCES.iter().zip(&PATTERNS) {
        if !sentence.split('<').next().is_some_and(|start| text.starts_with(start)) {
            continue;
        }
        let found = pattern.get_or_init(|| compile(sentence)).captures(text);
        if let Some((found, said)) = found.and_then(|found| reading(&found).map(|said| (found, said))) {
            out.observe(line, record.time, AgentFact::NoLaterThan(Version::new(0, 8, 7)).into());
            return observe(
                &found["alloc"],
                found.name("task").map(|task| task.as_str()),
                said,
                record.time,
                line,
                out,
            );
        }
    }
    if let Some(node) = text.strip_prefix("Node ID ").filter(|_| record.logger == "client") {
        return out.observe(
            line,
            record.time,
            AgentFact::ClientStarted { node_id: node.trim().trim_matches('"').into() }.into(),
        );
    }
    if let Some(fact) = text
        .strip_prefix("Request ")
        .and_then(|request| request.split_once(", error: "))
        .and_then(|(path, error)| refused_promote(path, error))
    {
        out.observe(line, record.time, fact);
    }
    if let Some(fields) = in_later_words(text) {
        notice(record, &fields, line, out);
    } else if record.level >= Some(Level::Warn) {
        notice(record, &Fields::only_message(text), line, out);
    }
}

/// The notices that later releases log too, as those word them.
fn in_later_words(text: &str) -> Option<Fields<'_>> {
    static EXPIRED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^node '([^']+)' TTL expired").expect("the pattern is a valid constant"));
    if text.starts_with("node '") {
        let mut fields = Fields::only_message("node TTL expired");
        fields.pairs.push(("node_id".into(), EXPIRED.captures(text)?.get(1)?.as_str().into()));
        return Some(fields);
    }
    ["cluster leadership acquired", "cluster leadership lost", "using alloc directory"]
        .into_iter()
        .find(|message| text.starts_with(message))
        .map(Fields::only_message)
}
