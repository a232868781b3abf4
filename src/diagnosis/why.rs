//! Why an allocation stopped or restarted, and why a job is not running.

mod alloc;
mod job;
mod migration;
mod restart;
mod stop;
mod subject;

use nforensics_parsers::time::Time;

use super::{Explanation, diagnose};
use crate::catalog::Catalog;
use crate::error::Error;
use crate::history::{Alloc, Event, History, Job, Source, Task};
use crate::model::{Reason, Severity, Timestamp};
use crate::rules::{self, Finding, Need, Rule, Subject};

const RECORDING: Need<'static> = Need::Other("the servers' records: nforensics collect -o evidence");

/// `subject` is the id of a job, or the start of an allocation's.
pub(crate) fn answer<'h>(
    history: &'h History<'h>,
    subject: &str,
    namespace: Option<&str>,
) -> Result<Answer<'h>, Error> {
    Ok(match subject::find(history, subject, namespace).map_err(Error::UnknownSubject)? {
        subject::Asked::Alloc(alloc) => alloc::answer(history, alloc),
        subject::Asked::Job(job) => job::answer(history, job),
    })
}

pub(crate) struct Answer<'h> {
    pub reason: Reason,
    pub time: Option<Time>,
    /// One sentence, without a full stop.
    pub summary: String,
    pub is_proven: bool,
    pub alloc: Option<&'h Alloc<'h>>,
    pub job: Option<&'h Job<'h>>,
    pub lines: Vec<Line<'h>>,
    pub needs: Vec<Need<'h>>,
    /// A failure as a rule would report it, so that it gets the same causes.
    failure: Option<(&'static Rule, Finding<'h>)>,
}

pub(crate) struct Line<'h> {
    pub label: &'static str,
    pub text: String,
    pub source: Option<Source<'h>>,
}

impl<'h> Answer<'h> {
    fn new(reason: Reason, time: Option<Time>, summary: String) -> Self {
        let (lines, needs) = Default::default();
        Self { reason, time, summary, is_proven: true, alloc: None, job: None, lines, needs, failure: None }
    }

    /// `Stopped at 14:10:02 because ...`.
    fn because(reason: Reason, verb: &str, time: Option<Time>, cause: impl AsRef<str>) -> Self {
        Self::new(reason, time, format!("{verb}{} because {}", timed("at", time), cause.as_ref()))
    }

    fn likely_if(self, is_inferred: bool) -> Self {
        Self { is_proven: self.is_proven && !is_inferred, ..self }
    }

    fn line(mut self, label: &'static str, text: impl Into<String>, source: impl Into<Option<Source<'h>>>) -> Self {
        self.lines.push(Line { label, text: text.into(), source: source.into() });
        self
    }

    /// A line that starts with its time.
    fn step(self, label: &'static str, time: Option<Time>, text: impl AsRef<str>, source: Source<'h>) -> Self {
        let time = time.map_or_else(String::new, |time| clock(time) + " ");
        self.line(label, time + text.as_ref(), source)
    }

    fn events(self, task: &Task<'h>, events: impl IntoIterator<Item = &'h Event<'h>>) -> Self {
        events.into_iter().fold(self, |answer, event| {
            let name = task.name.map_or_else(String::new, |name| format!("task {name}: "));
            let joint = if event.message.is_empty() { "" } else { ", " };
            let text = format!("{name}{}{joint}{}", event.kind.word(), rules::shared::gist(event.message));
            answer.step("event", event.time, text, event.sources[0])
        })
    }

    fn need(mut self, need: Need<'h>) -> Self {
        self.needs.push(need);
        self
    }

    /// Cites the events of a task that failed in the way of that rule.
    fn failing(self, rule: &str, alloc: &'h Alloc<'h>, task: &Task<'h>, events: &[&'h Event<'h>]) -> Self {
        let finding = Finding::new(Severity::Error, Subject::task(alloc, task), "").at(self.time);
        let failure = rules::named(rule).map(|rule| (rule, finding.events(task, events.iter().copied())));
        Self { failure, ..self.events(task, events.iter().copied()) }
    }

    /// The most likely first.
    pub fn causes(&self, history: &'h History<'h>, catalog: &'h Catalog) -> Vec<Explanation<'h>> {
        let found = self.failure.clone().map(|failure| diagnose(history, catalog, vec![failure]).found);
        found.and_then(|found| found.into_iter().next()).map_or_else(Vec::new, |(of, _)| of.causes)
    }
}

fn clock(time: Time) -> String {
    Timestamp(time).time_of_day().chars().take("14:10:02".len()).collect()
}

/// ` at 14:10:02`, or nothing.
fn timed(preposition: &str, time: Option<Time>) -> String {
    time.map_or_else(String::new, |time| format!(" {preposition} {}", clock(time)))
}

/// `: "the message"`, or nothing.
fn quoting(message: Option<&str>) -> String {
    message.map_or_else(String::new, |message| format!(": \"{}\"", rules::shared::gist(message)))
}

fn node_of(alloc: &Alloc<'_>) -> String {
    let by_id = || alloc.node_id.map(|id| format!("node {}", crate::words::short_id(id)));
    alloc.node_name.map(Into::into).or_else(by_id).unwrap_or_else(|| "its node".into())
}

/// Whether `a` is known to be more than `slack` before `b`.
fn precedes(a: Option<Time>, slack: i64, b: Option<Time>) -> bool {
    a.zip(b).is_some_and(|(a, b)| a.plus(slack).surely_before(b))
}
