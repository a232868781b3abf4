use std::collections::{BTreeMap, BTreeSet};

use nforensics_parsers::facts::{EvalSnapshot, Notice};
use nforensics_parsers::gather::Format;
use nforensics_parsers::time::{MINUTE, Nanos};
use rustc_hash::FxHashSet;

use super::records::{self, EVALS, node_label, notices};
use crate::history::{History, Job, Seen};
use crate::model::Severity;
use crate::rules::shared::{densest, first_line, nanos_between};
use crate::rules::{Finding, Limit, Outcomes, Page, Rule, Subject, Threshold};
use crate::words::{count, short_id};

pub(super) static RULE: Rule = Rule {
    id: "eval-failed",
    page: Page(include_str!("eval_failed.md")),
    thresholds: &[&REJECTIONS, &WINDOW, &RECOVERY],
    caused_by: &["agent-panic"],
    check,
};

static REJECTIONS: Threshold = Threshold {
    name: "rejections",
    default: Limit::Count(5),
    meaning: "so many rejected plans for one node within the window are an error",
};
static WINDOW: Threshold = Threshold {
    name: "window",
    default: Limit::Duration(10 * MINUTE),
    meaning: "the time in which rejections are counted",
};
static RECOVERY: Threshold = Threshold {
    name: "recovery",
    default: Limit::Duration(MINUTE),
    meaning: "a failure that a later evaluation makes good within this time is only context",
};

/// Reasons for a rejection that mean only that the node changed while the plan was made.
const RACES: [&str; 5] = ["not ready", "not eligible", "disconnected", "does not exist", "draining"];

const NOT_CARRIED_OUT: &str = "What the evaluation was to do is not done, and the job's status gives no reason.";

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let mut by_node: BTreeMap<&str, Vec<Seen<'h, Notice>>> = BTreeMap::new();
    let is_race = |line: &Notice| line.field("reason").is_some_and(|why| RACES.iter().any(|race| why.contains(race)));
    for line in notices(history, "plan for node rejected").filter(|line| !is_race(line)) {
        line.value.field("node_id").into_iter().for_each(|node| by_node.entry(node).or_default().push(line));
    }
    let (mut told_jobs, mut told_nodes) = (FxHashSet::default(), FxHashSet::default());
    for (node, lines) in &by_node {
        let burst = densest(lines, out.duration(&WINDOW), |line| line.time);
        if burst.len() >= out.count(&REJECTIONS) {
            let finding = rejected(history, node, burst);
            told_jobs.extend(finding.subject.job.map(|job| (finding.subject.namespace, job)));
            told_nodes.insert(*node);
            out.found(finding);
        }
    }
    let collisions = notices(history, "unexpected node port collision")
        .filter_map(|line| Some((line.value.field("node_id")?, line.time, line.source, "holds one port twice")));
    let barred = history.nodes.iter().flat_map(|node| {
        let events = node.events.iter().filter(|event| event.message.contains("multiple plan rejections"));
        events.map(|event| (node.id, event.time, event.source, "was made ineligible for rejecting too many plans"))
    });
    for (node, time, source, what) in collisions.chain(barred).filter(|(node, ..)| told_nodes.insert(*node)) {
        let subject = records::node_subject(history, node);
        out.found(
            Finding::new(Severity::Error, subject, format!("node {} {what}", node_label(&subject)))
                .on_servers(history, time)
                .impact("The schedulers' picture of this node is wrong, so placements on it fail.")
                .advice(format!("empty the node, then restart its agent: nomad node drain -enable {}", short_id(node)))
                .record(time, [source], what),
        );
    }
    let lists_jobs = history
        .jobs
        .iter()
        .flat_map(|job| &job.states)
        .any(|state| state.index.is_some() && state.source.input.tally.records_of(Format::EventStream) == 0);
    for job in history.jobs.iter().filter(|job| !job.evals.is_empty() && !told_jobs.contains(&(job.namespace, job.id)))
    {
        let finding = failed(history, job, out.duration(&RECOVERY));
        out.judge([Ok(finding.map(|finding| finding.sign("job_exists", !lists_jobs || !job.states.is_empty())))]);
    }
    for line in notices(history, "eval reached delivery limit") {
        undelivered(history, line).into_iter().for_each(|finding| out.found(finding));
    }
    match history.evals.len() {
        0 if records::has_stream(history) => out.clear(),
        0 => out.cannot_tell(EVALS),
        _ => {}
    }
}

fn has_failed(eval: &EvalSnapshot) -> bool {
    eval.status.as_deref() == Some("failed")
}

fn rejected<'h>(history: &'h History<'h>, node: &'h str, lines: &[Seen<'h, Notice>]) -> Finding<'h> {
    let ids: BTreeSet<_> = lines.iter().filter_map(|line| line.value.field("eval_id")).collect();
    let evals: Vec<_> = ids.into_iter().filter_map(|id| Some(history.eval(id)?.latest())).collect();
    let jobs: BTreeSet<_> =
        evals.iter().filter_map(|eval| Some((eval.value.namespace.as_deref(), eval.value.job.as_deref()?))).collect();
    let only_job = jobs.first().filter(|_| jobs.len() == 1).and_then(|(namespace, id)| history.job(*namespace, id));
    let subject = Subject {
        namespace: only_job.and_then(|job| job.namespace),
        job: only_job.map(|job| job.id),
        ..records::node_subject(history, node)
    };
    let reasons: Vec<_> = lines.iter().filter_map(|line| line.value.field("reason")).collect();
    let reason = first_line(reasons.first().and_then(|reason| reason.split(':').next()).unwrap_or("no reason given"));
    // A port that the node really holds is named in every rejection; ports drawn afresh each time are not.
    let ports: BTreeSet<_> = reasons.iter().filter_map(|reason| Some(reason.split_once("[port ")?.1)).collect();
    let of_job = only_job.map_or_else(String::new, |job| format!(" of job {}", job.id));
    let message = format!(
        "the leader rejected {}{of_job} for node {}: {reason}",
        count(lines.len(), "plan"),
        node_label(&subject)
    );
    let mut finding = Finding::new(Severity::Error, subject, message)
        .on_servers(history, lines.first().and_then(|line| line.time))
        .impact("The scheduler keeps choosing a node that the leader then refuses, so allocations are not placed.")
        .advice(if ports.len() > 2 {
            "the ports differ each time, so compare the node's range of dynamic ports with how many the job asks for"
                .into()
        } else {
            format!("keep the scheduler off the node: nomad node eligibility -disable {}", short_id(node))
        })
        .cause(reason)
        .sign("reason", reason)
        .sign("ports_vary", ports.len() > 2);
    finding.until = lines.last().and_then(|line| line.time);
    for (line, note) in
        lines.first().zip(Some("the first rejection")).into_iter().chain(lines.last().zip(Some("the last")))
    {
        finding = finding.record(line.time, [line.source], note);
    }
    evals.iter().filter(|eval| has_failed(eval)).max_by_key(|eval| eval.index).into_iter().fold(finding, cite_failure)
}

fn cite_failure<'h>(finding: Finding<'h>, eval: &Seen<'h, EvalSnapshot>) -> Finding<'h> {
    finding.record(eval.time, [eval.source], format!("evaluation {}", short_id(&eval.id)))
}

fn failed<'h>(history: &'h History<'h>, job: &'h Job<'h>, recovery: Nanos) -> Option<Finding<'h>> {
    let evals = || job.evals.iter().map(|at| history.evals[*at].latest());
    let failures: Vec<_> = evals().filter(|eval| has_failed(eval)).collect();
    let last = *failures.last()?;
    let is_complete = |eval: &Seen<'h, EvalSnapshot>| eval.status.as_deref() == Some("complete");
    let is_later = |eval: &Seen<'h, EvalSnapshot>| eval.index > last.index || eval.time > last.time;
    let made_good = evals()
        .find(|eval| is_complete(eval) && is_later(eval) && eval.triggered_by.as_deref() != Some("job-deregister"));
    let worked_before =
        evals().filter(|eval| is_complete(eval) && !is_later(eval)).map(|eval| eval.index).max().flatten();
    // The failures since the job was last scheduled; earlier ones were made good.
    let first = failures.iter().find(|eval| eval.index >= worked_before).copied().unwrap_or(last);
    let why = last.value.description.as_deref().unwrap_or("no reason given");
    let (severity, sequel) = match made_good.map(|good| nanos_between(first.time, good.time)) {
        None => (Severity::Error, ""),
        Some(Some(took)) if took > recovery => (Severity::Warning, "; a later one went through"),
        Some(_) => (Severity::Info, "; the next one went through"),
    };
    let follow_ups = failures.iter().filter(|eval| eval.triggered_by.as_deref() == Some("failed-follow-up")).count();
    let message =
        format!("{} of job {} failed: {}{sequel}", count(failures.len(), "evaluation"), job.id, first_line(why));
    let mut finding = Finding::new(severity, Subject::job(job), message)
        .on_servers(history, first.time)
        .impact(if made_good.is_some() { "The job's change was carried out late." } else { NOT_CARRIED_OUT })
        .advice(format!("look for evaluation {} in the leader's log, which says why", short_id(&last.id)))
        .concerning(records::newest_alloc(history, &Subject::job(job)))
        .sign("reason", why)
        .sign("follow_ups_fail", follow_ups > 1);
    finding = cite_failure(finding, &first);
    if first.id != last.id {
        finding = cite_failure(finding, &last);
    }
    Some(match made_good {
        Some(good) => finding.record(good.time, [good.source], format!("evaluation {}", short_id(&good.id))),
        None => finding.lasting_until(None),
    })
}

/// An evaluation that only the log shows, as `<Eval "id" JobID: "web" Namespace: "default">`.
fn undelivered<'h>(history: &'h History<'h>, line: Seen<'h, Notice>) -> Option<Finding<'h>> {
    let described = line.value.field("eval").unwrap_or("");
    let quoted = |lead: &str| Some(described.split_once(lead)?.1.split('"').nth(1)?.trim_end_matches('\\'));
    if quoted("Eval")
        .or(line.field("eval_id"))
        .is_some_and(|id| history.eval(id).is_some_and(|eval| has_failed(&eval.latest())))
    {
        return None;
    }
    let subject = Subject { job: quoted("JobID:"), namespace: quoted("Namespace:"), ..Subject::default() };
    let of_job = subject.job.map_or_else(String::new, |job| format!(" of job {job}"));
    let finding = Finding::new(Severity::Error, subject, format!("no worker could finish an evaluation{of_job}"))
        .on_servers(history, line.time)
        .impact(NOT_CARRIED_OUT)
        .advice("look for errors of the workers just before this line, in the logs of all servers")
        .record(line.time, [line.source], "delivery limit reached");
    Some(finding)
}
