//! Nomad's JSON: frames of the event stream, API objects, and the dumps that hold them. Each is read into narrow
//! structs that name only what the facts need, so secrets are skipped and no tree is built.

mod actions;
mod agreement;
mod alloc;
mod cluster;
mod document;
mod field_hashes;
mod gaps;
mod job;
mod lenient;
mod quick;
mod recording;
mod repair;
mod seen;
mod skim;
mod splitter;

use serde::Deserialize;

pub(crate) use agreement::assert_agrees_with_serde_json;
pub use document::{Document, Stretch};
pub use lenient::Members;
pub use repair::repair;
pub use seen::SeenByAll;
pub use splitter::{Split, Splitter};

use crate::facts::{DeployStep, Fact, Text};
use crate::gather::{Flaw, Format, Gather};
use lenient::{Int, Raw, Str, or_default};
use seen::Seen;

/// What a JSON record turned out to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Read,
    /// Sound JSON, but none of Nomad's objects.
    Foreign,
    /// Not JSON, or a Nomad object with a value of the wrong type. Nothing was observed.
    Damaged,
}

/// Leaves out the task events and job versions that it has read before.
#[derive(Default)]
pub struct ApiReader {
    seen: Seen,
}

/// A record being read.
struct Reading<'r, 'a> {
    document: Document<'a>,
    seen: &'r mut Seen,
    out: &'r mut Gather,
}

impl Reading<'_, '_> {
    fn first_line(&self) -> u64 {
        self.document.stretches.first().map_or(0, |first| first.line)
    }

    fn text(&mut self, text: &Str<'_>) -> Option<Text> {
        text.set().map(|text| self.out.text(text))
    }

    fn cite(&mut self, value: &str) -> crate::facts::Cite {
        self.document.cite(value, self.out)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Frame<'a> {
    #[serde(borrow, deserialize_with = "or_default")]
    events: Vec<StreamEvent<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct StreamEvent<'a> {
    #[serde(rename = "Type", borrow, default)]
    write: Str<'a>,
    #[serde(default)]
    index: Int,
    #[serde(borrow, deserialize_with = "or_default")]
    payload: Payload<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
struct Payload<'a> {
    /// The betas of Nomad 1.0 shorten two of the keys.
    #[serde(alias = "Alloc")]
    allocation: Option<Box<alloc::Allocation<'a>>>,
    deployment: Option<Box<cluster::Deployment<'a>>>,
    #[serde(alias = "Eval")]
    evaluation: Option<Box<cluster::Evaluation<'a>>>,
    job: Option<Raw<'a>>,
    node: Option<Box<cluster::Node<'a>>>,
    service: Option<Box<cluster::Service<'a>>>,
    /// Of a variable.
    metadata: Option<Box<actions::Variable<'a>>>,
    deleted: Option<bool>,
}

impl ApiReader {
    pub fn beside(others: SeenByAll) -> Self {
        Self { seen: Seen::beside(others) }
    }

    pub fn read(&mut self, document: Document<'_>, out: &mut Gather) -> Outcome {
        let mut reading = Reading { document, seen: &mut self.seen, out };
        match reading.record() {
            Ok(Some(format)) => {
                out.tally.count(format, u64::from(!document.truncated));
                Outcome::Read
            }
            Ok(None) if document.text == "{}" => {
                let cite = document.cite("", out);
                out.observe_at(cite, None, Fact::Heartbeat);
                Outcome::Read
            }
            Ok(None) => Outcome::Foreign,
            Err(_) => Outcome::Damaged,
        }
    }
}

impl<'a> Reading<'_, 'a> {
    fn record(&mut self) -> serde_json::Result<Option<Format>> {
        let text = self.document.text;
        // The bulk of a large input; everything else is told by its keys first, which takes a second pass.
        if (text.starts_with("{\"Events\"") || text.starts_with("{\"Index\""))
            && let Ok(frame) = quick::from_str::<Frame<'a>>(text)
            && !frame.events.is_empty()
        {
            frame.events.into_iter().for_each(|event| self.stream_event(event));
            return Ok(Some(Format::EventStream));
        }
        // This checks all of the record, so that one that was edited by hand is repaired.
        let members: Members<'a, Raw<'a>> = serde_json::from_str(text)?;
        let has = |key: &str| members.get(key).is_some();
        let opens = |key: &str, bracket: char| {
            members.get(key).map(|value| value.get()).filter(|value| value.starts_with(bracket))
        };
        if has("Events") && has("Index") {
            quick::from_str::<Frame<'a>>(text)?.events.into_iter().for_each(|event| self.stream_event(event));
            return Ok(Some(Format::EventStream));
        } else if has("Topic") && has("Payload") {
            self.stream_event(quick::from_str(text)?);
            return Ok(Some(Format::EventStream));
        } else if has("TaskStates") || has("TaskGroup") && has("ClientStatus") {
            self.allocation(quick::from_str(text)?);
        } else if self.document.truncated {
            return Ok(None);
        } else if has(recording::MARKER) {
            self.recording_entry(serde_json::from_str(text)?);
        } else if has("Alloc") && has("Tasks") {
            self.client_state(quick::from_str(text)?);
        } else if has("TriggeredBy") && (has("ID") || has("FailedTGAllocs")) {
            self.evaluation(quick::from_str(text)?);
        } else if has("triggeredBy") && has("failedTGAllocs") {
            self.ui_evaluation(quick::from_str(text)?);
        } else if opens("TaskGroups", '[').is_some() && !has("Objects") || has("JobSummary") && has("ID") {
            self.job(text)?;
        } else if let Some(job) = opens("Job", '{').filter(|job| job.contains("\"TaskGroups\"")) {
            self.job(job)?;
        } else if has("ID") && has("JobID") && has("Status") && !has("Type") {
            self.deployment(quick::from_str(text)?);
        } else if has("ID") && (has("SchedulingEligibility") || has("NodeClass") && has("Drain")) {
            self.node(quick::from_str(text)?);
        } else if has("JobStopped") && has("JobID") {
            self.scale_status(quick::from_str(text)?);
        } else if has("Path") && has("Namespace") && has("ModifyIndex") && has("ModifyTime") {
            self.variable(quick::from_str(text)?, None);
        } else if has("AllocID") && has("ServiceName") {
            self.service(quick::from_str(text)?, true, None);
        } else if opens("Events", '[').is_some_and(|events| events.contains("\"Time\"") && events.contains("\"Type\""))
        {
            self.unnamed_task(quick::from_str(text)?);
        } else if has("Time") && has("Type") && (has("DisplayMessage") || has("FailsTask")) {
            self.unnamed_event(quick::from_str(text)?);
        } else if let Some(list) = opens("Members", '[').filter(|_| has("ServerName")) {
            quick::from_str::<Vec<cluster::Member<'a>>>(list)?.into_iter().for_each(|member| self.member(member));
        } else if let Some(member) = opens("member", '{').filter(|_| has("config")) {
            self.member(quick::from_str(member)?);
        } else if let Some(id) = opens("DeploymentID", '"').filter(|_| has("All") || has("Groups")) {
            let (cite, deployment) = (self.cite(id), id.trim_matches('"').into());
            self.out.observe_at(cite, None, DeployStep::PromoteRequested { deployment }.into());
            return Ok(Some(Format::DeployLog));
        } else if !(has("EvalID") && has("EvalCreateIndex")) {
            return Ok(None);
        }
        Ok(Some(Format::Api))
    }

    /// Reads a part of the record that has not been checked, repairing it if need be.
    fn read_skimmed<T>(
        &mut self,
        part: Raw<'a>,
        read: impl for<'t> Fn(&mut Reading<'_, 't>, &'t str) -> serde_json::Result<T>,
    ) -> Option<T> {
        let read = read(self, part.get()).ok().or_else(|| {
            let (text, stretches) = (&repair(part.get()), &self.document.stretches_of(part.get())?);
            let document = Document { text, stretches, ..self.document };
            read(&mut Reading { document, seen: self.seen, out: self.out }, text).ok()
        });
        if read.is_none() {
            let line = self.cite(part.get()).line;
            self.out.tally.flaw(Flaw::Damaged, line);
        }
        read
    }

    /// The event's type names the Raft write and not the object, so the payload says what it holds.
    fn stream_event(&mut self, event: StreamEvent<'a>) {
        let Payload { allocation, deployment, evaluation, job, node, service, metadata, deleted } = event.payload;
        allocation.into_iter().for_each(|allocation| self.allocation(*allocation));
        // Of a record that was cut off, only task events are sure to be whole.
        if self.document.truncated {
            return;
        }
        deployment.into_iter().for_each(|deployment| self.deployment(*deployment));
        evaluation.into_iter().for_each(|evaluation| self.evaluation(*evaluation));
        job.into_iter().for_each(|job| self.inner_job(job));
        node.into_iter().for_each(|node| self.node(*node));
        if let Some(variable) = metadata {
            self.variable(*variable, event.index.index().filter(|_| deleted == Some(true)));
        }
        if let Some(service) = service {
            // Any other write that touches a service, such as a node going down, deletes it.
            self.service(*service, &*event.write == "ServiceRegistration", event.index.index());
        }
    }
}
