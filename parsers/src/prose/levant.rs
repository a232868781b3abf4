//! The log of Levant, a deploy tool, as text or JSON lines.

use serde::Deserialize;

use super::words::is_id;
use crate::facts::{AllocSnapshot, Cite, DeployStep, Fact, LevantStep, Notice, Placement, Refusal, Scrap, Text};
use crate::gather::{Format, Gather};
use crate::line::Line;
use crate::time::{Anchor, Time, TimeReader, parse_epoch, parse_time};

#[derive(Default)]
pub struct LevantReader {
    /// The job of the run under way. Not every line names it.
    job: Option<Text>,
}

#[derive(Deserialize)]
struct JsonRecord {
    message: String,
    #[serde(default)]
    time: serde_json::Value,
    job_id: Option<String>,
    #[serde(default)]
    error: String,
}

struct Record<'a> {
    time: Option<Time>,
    /// What follows the module's name.
    message: &'a str,
    job: Option<&'a str>,
    error: &'a str,
}

impl LevantReader {
    pub fn line(&mut self, line: &Line<'_>, out: &mut Gather) -> bool {
        let text = line.text.trim();
        if !MODULES.iter().any(|module| text.contains(module)) {
            return false;
        }
        let json = if text.starts_with('{') { serde_json::from_str::<JsonRecord>(text).ok() } else { None };
        let Some(record) = json.as_ref().map_or_else(|| Record::of_text(text), Record::of_json) else { return false };
        out.tally.count(Format::Levant, 1);
        self.observe(line, &record, out);
        true
    }

    fn observe(&mut self, line: &Line<'_>, record: &Record<'_>, out: &mut Gather) {
        let step = levant_step(record.message, out);
        let named = record.job.or_else(|| job_in_old_wording(record.message)).map(|job| out.text(job));
        if named.is_some() || step == Some(LevantStep::Triggered) {
            self.job = named;
        }
        if let Some(LevantStep::SawAlloc(id)) = &step {
            let placement = Placement { job: self.job.clone(), ..Placement::default() }.into();
            let alloc = AllocSnapshot { id: id.clone(), placement, ..AllocSnapshot::default() };
            out.observe_at(Cite::of_line(line), None, Fact::Alloc(Box::new(alloc)));
        }
        let failed = match &step {
            Some(LevantStep::DeploymentEnded { deployment, .. }) if record.message.contains(" has status failed") => {
                Some(DeployStep::Levant {
                    job: self.job.clone(),
                    step: LevantStep::DeploymentFailed(deployment.clone()),
                })
            }
            _ => None,
        };
        let step = match step {
            Some(step @ LevantStep::Verdict { .. }) => Some(DeployStep::Levant { job: self.job.take(), step }),
            Some(step) => Some(DeployStep::Levant { job: self.job.clone(), step }),
            None => promote_step(record, out),
        };
        step.into_iter().chain(failed).for_each(|step| out.observe(line, record.time, step.into()));
        if let Some(error) = error_in(record) {
            out.observe(line, record.time, error.into());
        }
    }
}

/// Nomad's own error, where Levant passes one on: a refused request, or the event with which an allocation failed.
fn error_in(record: &Record<'_>) -> Option<Notice> {
    const FAILURES: [&str; 5] =
        ["driver failure", "setup failure", "failed artifact download", "failed validation", "task hook failed"];
    if record.message.starts_with("unable to register job") || record.message.starts_with("job validation failed") {
        let error = if record.error == record.message {
            record.message.into()
        } else {
            format!("{}: {}", record.message, record.error)
        };
        return Some(Notice::of_scrap(Scrap::Cli, error.into()));
    }
    let (kind, error) = record.message.split_once(" incurred event ")?.1.split_once(" because ")?;
    let (alloc, error) = (id_after(record.message, "alloc ")?, error.split(" job_id=").next()?);
    FAILURES.iter().any(|failure| kind.eq_ignore_ascii_case(failure)).then(|| Notice {
        fields: vec![("alloc_id".into(), alloc.into())],
        ..Notice::of_scrap(Scrap::Cli, format!("{kind}: {error}").into())
    })
}

const MODULES: [&str; 3] = ["levant/", "template/render", "helper/"];

impl<'a> Record<'a> {
    fn of_text(text: &'a str) -> Option<Self> {
        let stamp = TimeReader::default().leading(text);
        let mut rest = text[stamp.map_or(0, |stamp| stamp.len)..].trim_start();
        let mut time = stamp.map(|stamp| stamp.time);
        // A zone's abbreviation and the level may come before the module.
        let mut has_level = false;
        for _ in 0..2 {
            let (word, after) = rest.split_once(' ')?;
            if word.contains(char::is_lowercase) {
                break;
            }
            if matches!(word, "UTC" | "GMT") {
                time = time.map(|time| Time { anchor: Anchor::Utc, ..time });
            }
            has_level = true;
            rest = after.trim_start();
        }
        let message = after_module(rest).filter(|_| has_level || rest.starts_with("levant/"))?;
        let job = message.rsplit_once(" job_id=").and_then(|(_, job)| match job.strip_prefix('"') {
            Some(job) => job.split('"').next(),
            None => job.split(' ').next(),
        });
        Some(Self { time, message, job, error: message })
    }

    fn of_json(json: &'a JsonRecord) -> Option<Self> {
        let time = json.time.as_str().map_or_else(|| parse_epoch(&json.time.to_string()), parse_time);
        Some(Self { time, message: after_module(&json.message)?, job: json.job_id.as_deref(), error: &json.error })
    }
}

fn after_module(text: &str) -> Option<&str> {
    let (module, message) = text.split_once(": ")?;
    (MODULES.iter().any(|known| module.starts_with(known)) && !module.contains([' ', '.'])).then_some(message)
}

/// Releases before 0.2 name the job in some sentences, and in no field.
fn job_in_old_wording(message: &str) -> Option<&str> {
    let leads = ["deployment of job ", "deployment watcher for job ", "status checker for job "];
    let job = leads.iter().find_map(|lead| message.split_once(lead))?.1.trim_end_matches(" successful");
    (!job.contains([' ', '='])).then_some(job)
}

fn id_after<'a>(message: &'a str, lead: &str) -> Option<&'a str> {
    message.split_once(lead)?.1.split([' ', ',', ':']).next().filter(|id| id.len() >= 8 && is_id(id))
}

fn levant_step(message: &str, out: &mut Gather) -> Option<LevantStep> {
    let starts = |words: &str| message.starts_with(words);
    Some(if starts("triggering a deployment") {
        LevantStep::Triggered
    } else if starts("evaluation ") && message.contains(" finished successfully") {
        LevantStep::Evaluated(out.text(id_after(message, "evaluation ")?))
    } else if message.contains("not configured with update stanza") {
        LevantStep::NoUpdateBlock
    } else if starts("running job status checker") {
        LevantStep::CheckingStatus
    } else if starts("beginning deployment watcher") || starts("begining deployment watcher") {
        LevantStep::WatchingDeployment
    } else if starts("job deployment successful") || starts("job deployment failed") {
        LevantStep::Verdict { successful: starts("job deployment successful") }
    } else if starts("deployment of job ") && message.ends_with(" successful") {
        LevantStep::Verdict { successful: true }
    } else if starts("deployment ") {
        let says = |words: [&str; 2]| words.iter().any(|words| message.contains(words));
        let successful = says([" has completed successfully", " succeeded"]);
        if !successful && !says([" has status failed", " has status cancelled"]) {
            return None;
        }
        LevantStep::DeploymentEnded { deployment: out.text(id_after(message, "deployment ")?), successful }
    } else {
        LevantStep::SawAlloc(out.text(id_after(message, "alloc ").or_else(|| id_after(message, "allocation "))?))
    })
}

fn promote_step(record: &Record<'_>, out: &mut Gather) -> Option<DeployStep> {
    if let Some(id) = id_after(record.message, "triggering auto promote of deployment ") {
        return Some(DeployStep::PromoteRequested { deployment: out.text(id) });
    }
    let id = id_after(record.message, "unable to promote deployment ")?;
    let reason = Refusal::in_reply_to_promote(record.error)?;
    Some(DeployStep::PromoteRefused { deployment: Some(out.text(id)), reason })
}
