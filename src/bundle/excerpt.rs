//! The chosen passages of one input, written out again without secrets.

use std::io::{self, Write};

use nforensics_parsers::facts::Fact;
use nforensics_parsers::passages::{Passage, Wrapper, read_json};
use rustc_hash::FxHashSet;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::mentions::without_other_jobs;
use super::selection::Selection;
use super::slice::Wanted;
use crate::evidence::{Input, Part};
use crate::privacy::redact::{Columns, Redactor};
use crate::privacy::scrub::{LogScrubber, Salt, scrub, scrub_json_log};
use crate::privacy::secrets;

pub(super) struct Excerpt<'a> {
    input: &'a Input,
    path: &'a str,
    /// The writes that changed a node. Most repeat it, and those would outweigh all the rest of a long stream.
    node_changes: FxHashSet<Option<u64>>,
    selection: &'a Selection<'a>,
    wanted: &'a Wanted<'a>,
    redactor: &'a mut Redactor,
    salt: &'a Salt,
    out: &'a mut dyn Write,
    in_list: bool,
    /// The input's replies of which something was written, in order.
    replies: Vec<Part>,
    shows_whose_log: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Frame<'a> {
    #[serde(borrow)]
    events: Vec<&'a RawValue>,
    index: u64,
}

/// Just enough of an event to tell its subject. Other topics, such as ACL tokens and variables, are never kept.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Event {
    payload: Payload,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Payload {
    #[serde(alias = "Alloc")]
    allocation: Option<Object>,
    deployment: Option<Object>,
    #[serde(alias = "Eval")]
    evaluation: Option<Object>,
    job: Option<Object>,
    node: Option<Object>,
    service: Option<Object>,
}

#[derive(Deserialize)]
struct Object {
    #[serde(rename = "ID", default)]
    id: String,
    /// The job of a deployment or an evaluation.
    #[serde(rename = "JobID", default)]
    job: String,
    #[serde(rename = "AllocID", default)]
    alloc: String,
    #[serde(rename = "Namespace")]
    namespace: Option<String>,
    #[serde(rename = "ModifyIndex")]
    index: Option<u64>,
}

impl<'a> Excerpt<'a> {
    pub fn new(
        input: &'a Input,
        wanted: &'a Wanted<'a>,
        redactor: &'a mut Redactor,
        salt: &'a Salt,
        out: &'a mut dyn Write,
    ) -> Self {
        let changes = input.observations.iter().filter_map(|observation| match &observation.fact {
            Fact::Node(node) => Some(node.index),
            _ => None,
        });
        Self {
            input,
            path: &input.path,
            node_changes: changes.collect(),
            selection: wanted.selection,
            wanted,
            redactor,
            salt,
            out,
            in_list: false,
            replies: Vec::new(),
            shows_whose_log: false,
        }
    }

    pub fn take(&mut self, passage: Passage<'_>) -> io::Result<()> {
        let selection = self.selection;
        match passage {
            Passage::Log { wrapper, text, facts, is_nomads } => {
                // Lines that Consul could have written are read only beside one that is plainly Nomad's.
                let vouches = is_nomads && !self.shows_whose_log && facts.is_empty() && !text.contains("alloc");
                if selection.wants(facts, self.path) {
                    self.log_record(wrapper, text)?;
                } else if vouches || self.wanted.has_line(&wrapper.prefix, text) {
                    self.log_record(wrapper, &without_other_jobs(text, selection))?;
                } else {
                    return Ok(());
                }
                self.shows_whose_log |= is_nomads;
            }
            Passage::Unstamped { wrapper, text } => {
                let line = self.redactor.text(&secrets::mask(text));
                self.line(wrapper, &line)?;
            }
            Passage::Json { text, start: (line, column), in_list, truncated } => {
                if let Some(record) = self.chosen_json(text, truncated) {
                    let part = self.input.part_at(line, column as u64);
                    let goes_on = in_list && self.in_list && self.replies.last() == Some(&part);
                    if part != Part::Rest && !truncated && !goes_on {
                        self.end_list()?;
                        self.replies.push(part);
                    }
                    self.json(record, in_list, truncated)?;
                }
            }
            Passage::JobFile { outline, facts } if selection.wants(facts, self.path) => {
                for line in outline.lines() {
                    let line = self.redactor.text(&secrets::mask(line));
                    self.line(&Wrapper::default(), &line)?;
                }
            }
            Passage::Prose { lines, facts } if selection.wants(facts, self.path) => {
                let mut columns = Columns::default();
                for (wrapper, text) in lines {
                    let line = match serde_json::from_str(text) {
                        Ok(record @ Value::Object(_)) => self.cleaned(record),
                        _ => self.redactor.cli_line(&secrets::mask(text), &mut columns),
                    };
                    self.line(wrapper, &line)?;
                }
            }
            Passage::JobFile { .. } | Passage::Prose { .. } => {}
        }
        Ok(())
    }

    /// For each reply that was written, the part of the input that it is from.
    pub fn finish(mut self) -> io::Result<Vec<Part>> {
        self.end_list().map(|()| self.replies)
    }

    fn end_list(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.in_list) { self.out.write_all(b"\n]\n") } else { Ok(()) }
    }

    fn line(&mut self, wrapper: &Wrapper, text: &str) -> io::Result<()> {
        self.end_list()?;
        writeln!(self.out, "{}{text}", self.redactor.prefix(&secrets::mask(&wrapper.prefix), wrapper.host.as_deref()))
    }

    fn log_record(&mut self, wrapper: &Wrapper, text: &str) -> io::Result<()> {
        let start = text.find("{\"").filter(|start| text[*start..].contains("\"@message\""));
        if let Some((start, Ok(mut record))) = start.map(|start| (start, serde_json::from_str(&text[start..]))) {
            scrub_json_log(&mut record);
            let line = self.redactor.text(&secrets::mask(&text[..start])) + &self.cleaned(record);
            return self.line(wrapper, &line);
        }
        let mut scrubber = LogScrubber::default();
        for line in text.split('\n') {
            let line = self.redactor.text(&scrubber.line(line));
            self.line(wrapper, &line)?;
        }
        Ok(())
    }

    fn cleaned(&mut self, mut record: Value) -> String {
        scrub(&mut record, self.salt);
        self.redactor.json(&mut record);
        record.to_string()
    }

    fn json(&mut self, record: Value, in_list: bool, truncated: bool) -> io::Result<()> {
        let text = self.cleaned(record);
        if in_list && !truncated {
            let lead = if std::mem::replace(&mut self.in_list, true) { "," } else { "[" };
            return write!(self.out, "{lead}\n  {text}");
        }
        self.end_list()?;
        // What a torn record lacks proves nothing, so it stays torn.
        writeln!(self.out, "{}", text.strip_suffix('}').filter(|_| truncated).unwrap_or(&text))
    }

    fn chosen_json(&self, text: &str, truncated: bool) -> Option<Value> {
        let of_frame = |Frame { events, index }| {
            let chosen = events.into_iter().map(RawValue::get).filter(|event| self.wants_event(event));
            let events: Vec<Value> = chosen.filter_map(|event| serde_json::from_str(event).ok()).collect();
            (!events.is_empty()).then(|| json!({"Events": events, "Index": index}))
        };
        if let Ok(frame) = serde_json::from_str(text) {
            return of_frame(frame);
        }
        let (facts, mended) = read_json(text, truncated)?;
        if let Ok(frame) = serde_json::from_str(&mended) {
            return of_frame(frame);
        }
        let mut record: Value = self.selection.wants(&facts, self.path).then(|| serde_json::from_str(&mended))?.ok()?;
        // An agent's account of itself has its whole configuration.
        if let Some(member) = record.get_mut("member").map(Value::take) {
            record = json!({"config": {}, "member": member});
        }
        Some(record)
    }

    fn wants_event(&self, text: &str) -> bool {
        let Ok(Event { payload }) = serde_json::from_str(text) else { return false };
        let selection = self.selection;
        let mut of_jobs = [payload.deployment, payload.evaluation].into_iter().flatten();
        payload.allocation.is_some_and(|alloc| selection.has_alloc(&alloc.id))
            || payload.service.is_some_and(|service| selection.has_alloc(&service.alloc))
            || payload.job.is_some_and(|job| selection.has_job(&job.id, job.namespace.as_deref()))
            || payload.node.is_some_and(|node| {
                selection.has_node(&node.id) && self.node_changes.contains(&node.index.filter(|index| *index > 0))
            })
            || of_jobs.any(|object| selection.has_job(&object.job, object.namespace.as_deref()))
    }
}
