//! The names that the evidence shows, and the places in a text where one stands.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, BuildError};
use nforensics_parsers::facts::{Action, AgentFact, DeployStep, Fact, Request, Text};
use regex::Regex;
use rustc_hash::FxHashSet;

use super::stand_ins::{Kind, StandIns};
use super::{Mode, chosen_part, shapes};
use crate::evidence::{self, Failure, Input};
use crate::privacy::pattern;

/// Where a name that is also one of Nomad's words is taken for the name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    /// Only where the text marks it as one, as `task=main` does.
    WhereNamed,
    /// Also where the words around it do not make it a common noun or an adjective.
    Sentence,
    /// Anywhere but in the folders and endings by which logs are known.
    Path,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Likeness {
    Distinct,
    /// Nomad's own keys, statuses or messages have this word.
    Word,
    /// It could be a number or a part of an id.
    Token,
}

#[derive(Clone, Default)]
pub(super) struct Known {
    /// Finds each way to spell each name.
    spellings: Option<AhoCorasick>,
    /// For each spelling.
    names: Vec<(String, Likeness)>,
    all: FxHashSet<String>,
}

impl Known {
    pub fn learn(
        inputs: &[Input],
        failures: &[Failure],
        mode: Mode,
        stand_ins: &mut StandIns,
    ) -> Result<Self, BuildError> {
        if mode == Mode::Off {
            return Ok(Self::default());
        }
        let mut said = Said::default();
        said.hosts.extend(evidence::hosts(inputs, failures));
        for observation in inputs.iter().flat_map(|input| &input.observations) {
            said.hosts.extend(observation.host.as_deref());
            said.note(&observation.fact);
        }
        let short = said.hosts.iter().filter_map(|host| Some(host.split_once('.')?.0));
        let short = short.filter(|label| label.contains(char::is_alphabetic));
        let mut found: BTreeSet<_> = said.hosts.iter().copied().chain(short).map(|host| (Kind::Host, host)).collect();
        if mode == Mode::Names {
            found.extend(said.names.iter().filter_map(|name| Some((Kind::Name, chosen_part(name)?))));
            found.extend(said.paths.iter().map(|path| (Kind::Path, *path)));
        }
        // A message that gives a host or an image away by its wording may repeat it in other words.
        for text in said.messages {
            for (span, kind) in shapes::find(text, mode).filter(|(_, kind)| matches!(kind, Kind::Host | Kind::Image)) {
                let untagged = text[span.clone()].rsplit_once(':').map(|(name, _)| name);
                // A guess must not rename one of Nomad's own words everywhere.
                let names = [&text[span]].into_iter().chain(untagged).filter(|name| chosen_part(name).is_some());
                found.extend(names.filter(|name| likeness(name) != Likeness::Word).map(|name| (kind, name)));
            }
        }
        Self::of(found.into_iter().map(|(kind, name)| (kind, name.to_owned())).collect(), stand_ins)
    }

    /// Numbers the names in their own order, so that whatever is sorted by name keeps its place. A name that
    /// starts with another still does, since Nomad has had faults that hang on it.
    pub fn of(found: BTreeSet<(Kind, String)>, stand_ins: &mut StandIns) -> Result<Self, BuildError> {
        let (mut known, mut spellings) = (Self::default(), Vec::new());
        for alike in Vec::from_iter(found).chunk_by(|a, b| a.0 == b.0) {
            let mut stems: Vec<&str> = Vec::new();
            for (kind, name) in alike.iter().filter(|(_, name)| !name.is_empty() && known.all.insert(name.clone())) {
                stems.retain(|stem| *kind == Kind::Name && name.starts_with(stem));
                stand_ins.padded(*kind, name, alike.len().to_string().len(), stems.last().copied());
                stems.push(name);
                for spelling in spellings_of(name) {
                    spellings.push(spelling);
                    known.names.push((name.clone(), likeness(name)));
                }
            }
        }
        Ok(Self { spellings: Some(AhoCorasick::new(spellings)?), ..known })
    }

    pub fn has(&self, name: &str) -> bool {
        self.all.contains(name)
    }

    pub fn find<'k>(&'k self, text: &'k str, reach: Reach) -> impl Iterator<Item = (Range<usize>, &'k str)> {
        let all = self.spellings.iter().flat_map(move |spellings| spellings.find_overlapping_iter(text));
        all.filter_map(move |found| {
            let (name, likeness) = &self.names[found.pattern().as_usize()];
            let (before, after) = (&text[..found.start()], &text[found.end()..]);
            let is_name = match (likeness, reach) {
                _ if !stands_alone(before, name, after) => false,
                (Likeness::Distinct, _) => true,
                (Likeness::Word, Reach::Sentence) if !is_common_noun(before, after) => true,
                (Likeness::Word, Reach::Path) if !is_landmark(before, name, after) => true,
                _ => is_marked(before, after),
            };
            is_name.then_some((found.range(), &**name))
        })
    }
}

#[derive(Default)]
struct Said<'a> {
    hosts: FxHashSet<&'a str>,
    names: FxHashSet<&'a str>,
    paths: FxHashSet<&'a str>,
    messages: FxHashSet<&'a str>,
}

impl<'a> Said<'a> {
    fn name(&mut self, names: impl IntoIterator<Item = &'a Text>) {
        self.names.extend(names.into_iter().map(|name| &**name));
    }

    fn note(&mut self, fact: &'a Fact) {
        match fact {
            Fact::TaskEvent(event) => {
                self.name(&event.task);
                self.messages.insert(&event.message);
            }
            Fact::Mark(mark) => self.name(&mark.task),
            Fact::Alloc(alloc) => {
                self.name([&alloc.namespace, &alloc.job, &alloc.group].into_iter().flatten());
                self.name(alloc.tasks.iter().map(|task| &task.name));
                self.hosts.extend(alloc.node_name.as_deref());
            }
            Fact::JobSpec(job) => {
                self.name([&job.id].into_iter().chain(&job.namespace));
                for group in &job.groups {
                    self.name([&group.name].into_iter().chain(group.tasks.iter().map(|task| &task.name)));
                    let services = group.services.iter().chain(group.tasks.iter().flat_map(|task| &task.services));
                    self.name(services.map(|service| &service.name));
                    for need in group.needs.iter().chain(group.tasks.iter().flat_map(|task| &task.reads)) {
                        if need.kind.is_path() { &mut self.paths } else { &mut self.names }.insert(&need.name);
                    }
                }
            }
            Fact::JobState(job) => {
                self.name([&job.id].into_iter().chain(&job.namespace).chain(job.queued.iter().map(|(group, _)| group)));
                self.name(job.placement_failures.iter().map(|failure| &failure.group));
            }
            Fact::Deployment(deployment) => {
                let groups = deployment.groups.iter().map(|group| &group.name);
                self.name(groups.chain(&deployment.job).chain(&deployment.namespace));
            }
            Fact::Eval(eval) if eval.scheduler.as_deref() != Some("_core") => {
                let groups = eval.placement_failures.iter().map(|failure| &failure.group);
                self.name(groups.chain(&eval.job).chain(&eval.namespace));
            }
            Fact::Node(node) => {
                self.hosts.extend(node.state.name.as_deref());
                // People write their own names and their tickets there.
                self.name(node.state.last_drain.iter().filter_map(|drain| drain.message.as_ref()));
            }
            Fact::Action(action) => match &**action {
                Action::Scaled(it) => {
                    self.name([&it.job, &it.group].into_iter().chain(&it.namespace).chain(&it.message))
                }
                Action::VariableWritten { namespace, path, .. }
                | Action::Requested { request: Request::WriteVariable { namespace, path, .. }, .. } => {
                    self.name([path].into_iter().chain(namespace));
                }
                Action::Requested { .. } => {}
            },
            Fact::Service(service) => self.name([&service.name]),
            Fact::Agent(fact) if let AgentFact::ServerVersion { name, .. } = &**fact => {
                self.hosts.insert(name.rsplit_once('.').map_or(&**name, |(name, _region)| name));
            }
            Fact::Deploy(step) if let DeployStep::Levant { job, .. } = &**step => self.name(job),
            Fact::Notice(notice) => {
                self.messages.insert(&notice.message);
                for (key, value) in &notice.fields {
                    match &**key {
                        "task" | "task_name" | "task_group" | "group" | "job_id" | "namespace" => self.name([value]),
                        _ => _ = self.messages.insert(value),
                    }
                }
            }
            Fact::Neighbour(line) => {
                self.messages.insert(&line.notice.message);
                for (key, value) in &line.notice.fields {
                    match &**key {
                        "node" => _ = self.hosts.insert(value),
                        _ => _ = self.messages.insert(value),
                    }
                }
            }
            _ => {}
        }
    }
}

/// As it is, and as JSON, a quoted log field and a URL escape it.
fn spellings_of(name: &str) -> BTreeSet<String> {
    let quoted = name.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace('\t', "\\t");
    let by_go = quoted.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026");
    [name.into(), name.replace('"', "\\\""), quoted, by_go, name.replace('/', "%2F").replace(' ', "%20")].into()
}

fn likeness(name: &str) -> Likeness {
    static WORDS: LazyLock<FxHashSet<&str>> =
        LazyLock::new(|| include_str!("vocabulary.txt").split_whitespace().collect());
    let is_part_of_id = matches!(name.len(), 4 | 8 | 12) && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    let unit = name.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    if name.to_lowercase().split(['_', '.', ' ']).all(|word| WORDS.contains(word)) && !is_part_of_id {
        Likeness::Word
    } else if is_part_of_id || unit.len() <= 1 || unit == "ms" {
        Likeness::Token
    } else {
        Likeness::Distinct
    }
}

/// It is not a part of a longer word. An escape such as `\n` or `%2F` ends a word too.
fn stands_alone(before: &str, name: &str, after: &str) -> bool {
    let is_escape = matches!(
        before.as_bytes(),
        [.., b'\\', b'n' | b't'] | [.., b'%', b'2' | b'3', _] | [.., b'\\', b'u', _, _, _, _]
    );
    let in_word = |c: char| c.is_alphanumeric();
    (is_escape || !before.ends_with(in_word) || !name.starts_with(in_word))
        && (!after.starts_with(in_word) || !name.ends_with(in_word))
}

fn is_common_noun(before: &str, after: &str) -> bool {
    let word = before.strip_suffix(' ').and_then(|before| before.rsplit(' ').next()).unwrap_or("").to_lowercase();
    ["the", "a", "an", "no", "its", "each", "nomad", "is", "was", "were", "still", "not"].contains(&&*word)
        || after.starts_with(" task")
        || before.ends_with(['_', '-'])
        || after.starts_with(['_', '-', '='])
}

fn is_landmark(before: &str, name: &str, after: &str) -> bool {
    let is_ending = before.ends_with('.') && !after.contains('/');
    is_ending || matches!(name, "alloc" | "logs" | "client") && after.starts_with(['/', '\\'])
}

/// Whether what stands around a word says that it is a name.
fn is_marked(before: &str, after: &str) -> bool {
    const KEY: &str = r"(?i:^|[^a-z]|nomad|parent|service|node|job|task)(?i:tasks?|jobs?|group|namespace|ns|id|name|node|host|service|sibling)";
    static LEAD: LazyLock<Regex> = LazyLock::new(|| {
        pattern(&format!(
            r#"(?:{KEY}(?:\\?" ?: ?\\?"| *= *\\?"?|:? \\?["'`])(?:group-)?|/v1/job/|nomad/jobs/|prefix=|context for ')$"#
        ))
    });
    static ALLOC_NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^(?:/(?:periodic|dispatch)-|\.[^\s".]+\[[0-9])"#));
    let is_whole =
        !after.starts_with(['_', '-', '.']) && (!before.ends_with(['"', '\'', '`']) || !after.starts_with(' '));
    is_whole && LEAD.is_match(&before[before.floor_char_boundary(before.len().saturating_sub(48))..])
        || before.ends_with('.') && after.starts_with('[')
        || ALLOC_NAME.is_match(after)
        || [" for alloc", " in allocation ", ".stderr.", ".stdout.", ".global"]
            .iter()
            .any(|next| after.starts_with(next))
}
