//! The data that the script draws; `script/data.js` describes it from the other side. It has a size budget: the
//! incidents' examples are packed first, and later subjects lose their source lines, then their locations.

use nforensics_parsers::time::{Anchor, MILLISECOND, format_duration};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::incident_cards::Sources;
use super::markup::WIDEST;
use super::phases;
use crate::model::{Allocation, Deployment, Evidence, Finding, Report, Task, Timestamp};
use crate::report::text::shortened;
use crate::report::wording::{self, Allocations};
use crate::words::short_id;

/// Up to these sizes: source lines, locations, and anything at all.
const EXCERPT_BYTES: usize = 6_000_000;
const LOCATION_BYTES: usize = 11_000_000;
const MOST_BYTES: usize = 18_000_000;

const STEPS_OF_A_FINDING: usize = 40;
const ALLOCS_OF_A_FINDING: usize = 200;

/// JSON that cannot end the element that holds it, nor open a comment there.
fn inert(value: &Value) -> String {
    value.to_string().replace('<', "\\u003c").replace("##", "#\\u0023")
}

struct Packer<'r> {
    report: &'r Report,
    allocations: Allocations<'r>,
    deployments: FxHashMap<&'r str, usize>,
    /// Times of another kind than this cannot share its axis.
    anchor: Anchor,
    base: i64,
    /// Each text once, as JSON.
    strings: Vec<String>,
    positions: FxHashMap<String, usize>,
    bytes: usize,
}

pub(super) fn data(report: &Report) -> String {
    let events = report.allocations.iter().flat_map(|alloc| &alloc.tasks).flat_map(|task| &task.events);
    let times = events.filter_map(|event| event.time).chain(report.findings.iter().filter_map(|finding| finding.time));
    let first = times.map(|time| (time.0.anchor, time.0.nanos / MILLISECOND)).min();
    let (anchor, base) = first.unwrap_or((Anchor::Utc, 0));
    let deployments = report.deployments.iter().enumerate().map(|(at, deployment)| (&*deployment.id, at)).collect();
    let (strings, positions) = Default::default();
    let mut packer = Packer {
        report,
        allocations: Allocations::of(report),
        deployments,
        anchor,
        base,
        strings,
        positions,
        bytes: 0,
    };

    let mut findings = vec![None; report.findings.len()];
    let mut allocs = vec![None; report.allocations.len()];
    let mut deployments = vec![None; report.deployments.len()];
    for at in report.incidents.iter().map(|incident| incident.findings[0]) {
        packer.pack(&mut findings[at], |packer| packer.finding(&report.findings[at]));
        for at in Vec::from_iter(packer.allocations.concerned(&report.findings[at]).take(3)) {
            packer.pack(&mut allocs[at], |packer| packer.allocation(&report.allocations[at]));
        }
    }
    for (slot, deployment) in deployments.iter_mut().zip(&report.deployments) {
        packer.pack(slot, |packer| packer.deployment(deployment));
    }
    for (slot, finding) in findings.iter_mut().zip(&report.findings) {
        packer.pack(slot, |packer| packer.finding(finding));
    }
    for (slot, alloc) in allocs.iter_mut().zip(&report.allocations) {
        packer.pack(slot, |packer| packer.allocation(alloc));
    }
    let list = |slots: &[Option<String>]| {
        slots.iter().map(|slot| slot.as_deref().unwrap_or("null")).collect::<Vec<_>>().join(",\n")
    };
    let axis = json!({
        "base": base,
        "hasZone": anchor == Anchor::Utc,
        "hasYear": anchor != Anchor::NoYear,
        // A time window hides later events, so nothing may be drawn as going on up to the end of the evidence.
        "end": packer.place(report.summary.to.filter(|_| !report.filtered)),
        "span": [packer.place(report.summary.from), packer.place(report.summary.to)],
        "allocations": report.summary.allocations,
        "examples": report.incidents.iter().map(|incident| incident.findings[0]).collect::<Vec<_>>(),
    });
    let (findings, allocs, deployments, strings) =
        (list(&findings), list(&allocs), list(&deployments), packer.strings.join(","));
    format!(
        r#"{{"head":{axis},"findings":[{findings}],"allocs":[{allocs}],"deployments":[{deployments}],"strings":[{strings}]}}"#
    )
}

impl<'r> Packer<'r> {
    /// Fills an empty slot, unless that would pass the budget.
    fn pack(&mut self, slot: &mut Option<String>, item: impl FnOnce(&mut Self) -> Value) {
        if slot.is_some() || self.bytes > MOST_BYTES {
            return;
        }
        let (strings, bytes) = (self.strings.len(), self.bytes);
        let packed = inert(&item(self));
        self.bytes += packed.len();
        if self.bytes <= MOST_BYTES {
            *slot = Some(packed);
        } else if self.bytes - bytes > MOST_BYTES - LOCATION_BYTES {
            // One huge subject does not use up the room of all that follow.
            self.strings.truncate(strings);
            self.positions.retain(|_, at| *at < strings);
            self.bytes = bytes;
        } else {
            self.strings.truncate(strings);
        }
    }

    fn text(&mut self, text: &str) -> usize {
        self.positions.get(text).copied().unwrap_or_else(|| {
            self.bytes += self.strings.push_mut(inert(&shortened(text, WIDEST).into())).len() + 1;
            self.positions.insert(text.into(), self.strings.len() - 1);
            self.strings.len() - 1
        })
    }

    fn optional(&mut self, text: Option<&str>) -> usize {
        self.text(text.unwrap_or(""))
    }

    fn job(&mut self, namespace: Option<&str>, job: Option<&str>) -> usize {
        self.optional(job.map(|job| wording::job_name(namespace, job)).as_deref())
    }

    fn node(&mut self, name: Option<&str>, id: Option<&str>) -> usize {
        self.optional(name.or(id.map(short_id)))
    }

    /// Milliseconds on the axis.
    fn place(&self, time: Option<Timestamp>) -> Option<i64> {
        time.filter(|time| time.0.anchor == self.anchor).map(|time| time.0.nanos / MILLISECOND - self.base)
    }

    /// One thing that happened: its time, title and message, how many sources are left out, and the others.
    fn moment(&mut self, time: Option<Timestamp>, title: &str, message: &str, evidence: &[Evidence]) -> Value {
        let mut moment = vec![self.place(time).into(), self.text(title).into(), self.text(message).into()];
        let (has_excerpts, has_location) = (self.bytes <= EXCERPT_BYTES, self.bytes <= LOCATION_BYTES);
        let mut sources = Sources::of(evidence).quoted;
        sources.truncate(if has_excerpts { usize::MAX } else { has_location.into() });
        moment.push((evidence.len() - sources.len()).into());
        for source in sources {
            let excerpt = has_excerpts.then(|| self.text(&source.excerpt));
            moment.push(json!([self.text(&source.path), source.line, excerpt]));
        }
        moment.into()
    }

    fn lane(&mut self, alloc: &Allocation, task: &Task, gone: Option<i64>) -> Value {
        let mut spans = phases::spans(task, |time| self.place(time));
        spans.last_mut().into_iter().for_each(|(_, _, to)| *to = to.or(gone));
        if let Some(lost) = alloc.lost.as_ref().and_then(|lost| self.place(lost.time)) {
            // Its client may come back and report an exit, but it has not counted since its loss.
            let at_loss = spans.iter_mut().filter(|(_, from, to)| *from <= lost && to.is_none_or(|to| to > lost));
            at_loss.for_each(|(_, _, to)| *to = Some(lost));
        }
        let delays = phases::delays(task, &spans, &alloc.delays, |time| self.place(time));
        let events =
            task.events.iter().map(|event| self.moment(event.time, &event.kind, &event.message, &event.evidence));
        let events: Vec<_> = events.collect();
        spans.extend(delays);
        let role = self.optional(task.lifecycle.as_deref().filter(|role| *role != "main"));
        json!([self.optional(task.name.as_deref()), role, spans, events])
    }

    fn allocation(&mut self, alloc: &Allocation) -> Value {
        let has_ended = matches!(alloc.status.as_deref(), Some("complete" | "failed" | "lost"));
        let events = alloc.tasks.iter().flat_map(|task| &task.events).chain(&alloc.lost);
        let gone = events.filter_map(|event| self.place(event.time)).max().filter(|_| has_ended);
        let mut marks = Vec::new();
        for verdict in &alloc.health {
            marks.push(self.moment(
                verdict.time,
                if verdict.healthy { "healthy" } else { "unhealthy" },
                "",
                &verdict.evidence,
            ));
        }
        marks.extend(alloc.lost.as_ref().map(|lost| self.moment(lost.time, "lost", &lost.message, &lost.evidence)));
        for restart in alloc.client_restarts.iter().flatten() {
            let release = restart.nomad_version.as_ref().map_or_else(String::new, |version| format!("Nomad {version}"));
            marks.push(self.moment(restart.time, "client restarted", &release, &restart.evidence));
        }
        let group = [alloc.group.clone(), alloc.job_version.map(|version| format!("v{version}"))];
        json!({
            "id": self.optional(alloc.id.as_deref()),
            "job": self.job(alloc.namespace.as_deref(), alloc.job.as_deref()),
            "node": self.node(alloc.node_name.as_deref(), alloc.node_id.as_deref()),
            "group": self.text(&group.into_iter().flatten().collect::<Vec<_>>().join(" ")),
            "about": self.text(&wording::about(alloc).join(" · ")),
            "client": self.text(&wording::client_restarted(alloc)),
            "marks": marks,
            "lanes": alloc.tasks.iter().map(|task| self.lane(alloc, task, gone)).collect::<Vec<_>>(),
        })
    }

    fn deployment(&mut self, deployment: &Deployment) -> Value {
        let states = deployment.states.iter();
        let states: Vec<_> = states
            .map(|state| self.moment(state.time, &state.status, &wording::progress(state), &state.evidence))
            .collect();
        json!({
            "id": self.text(&deployment.id),
            "job": self.job(deployment.namespace.as_deref(), deployment.job.as_deref()),
            "version": deployment.job_version,
            "began": self.place(deployment.first_placement),
            "states": states,
        })
    }

    fn finding(&mut self, finding: &'r Finding) -> Value {
        let step = |sources: &[Evidence]| {
            let first = &sources[0];
            let moment = self.moment(first.time, first.event.as_deref().unwrap_or(""), &first.note, sources);
            json!([self.optional(first.task.as_deref()), moment])
        };
        let steps: Vec<_> =
            finding.evidence.chunk_by(|a, b| a.step == b.step).take(STEPS_OF_A_FINDING).map(step).collect();
        let skipped = finding.skipped_delay.as_ref().and_then(|delay| {
            let (from, to) = (self.place(Some(delay.from))?, self.place(Some(delay.to))?);
            let label = format!("{} {}", format_duration(delay.to.0.nanos - delay.from.0.nanos), delay.setting);
            Some(json!([from, to, self.text(&label)]))
        });
        let allocs: Vec<_> = self.allocations.concerned(finding).take(ALLOCS_OF_A_FINDING).collect();
        let causes = Vec::from_iter(finding.causes.iter().flat_map(|cause| [&*cause.id, &cause.summary]));
        let is_of_alloc = |at: &usize| self.report.allocations[*at].id == finding.alloc_id;
        json!({
            "rule": self.text(&finding.rule),
            "severity": finding.severity,
            "incident": finding.incident,
            "headline": self.text(&finding.headline),
            "job": self.job(finding.namespace.as_deref(), finding.job.as_deref()),
            "node": self.node(finding.node_name.as_deref(), finding.node_id.as_deref()),
            "task": self.optional(finding.task.as_deref()),
            "subject": self.text(&wording::subject(finding)),
            "advice": self.text(&finding.advice),
            "causes": self.text(&causes.join(" ")),
            "alloc": allocs.first().copied().filter(is_of_alloc),
            "allocs": allocs,
            "deployment": finding.deployment_id.as_deref().and_then(|id| self.deployments.get(id)),
            "when": [self.place(finding.time), self.place(finding.until)],
            "ongoing": finding.ongoing,
            "skipped": skipped,
            "steps": steps,
        })
    }
}
