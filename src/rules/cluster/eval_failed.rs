use std::collections::{BTreeMap, BTreeSet};

use nforensics_parsers::facts::{EvalSnapshot, Notice};
use nforensics_parsers::time::{MINUTE, Nanos, Time};
use rustc_hash::FxHashSet;

use super::records::{self, node_label, notices};
use crate::history::{History, Job, Seen, Source};
use crate::model::Severity;
use crate::rules::shared::{EVALS, densest, evals_of, first_line, has_status, is_triggered_by, nanos_between, of_job};
use crate::rules::{Finding, Outcomes, Rule, Subject, Threshold};
use crate::words::{count, short_id};

pub(super) static RULE: Rule = Rule::new("eval-failed", include_str!("eval_failed.md"), check)
    .thresholds(&[&REJECTIONS, &WINDOW, &RECOVERY])
    .caused_by(&["agent-panic"]);

static REJECTIONS: Threshold =
    Threshold::count("rejections", 5, "so many rejected plans for one node within the window are an error");
static WINDOW: Threshold = Threshold::duration("window", 10 * MINUTE, "the time in which rejections are counted");
static RECOVERY: Threshold = Threshold::duration(
    "recovery",
    MINUTE,
    "a failure that a later evaluation makes good within this time is only context",
);

/// Reasons for a rejection that mean only that the node changed while the plan was made.
const RACES: [&str; 5] = ["not ready", "not eligible", "disconnected", "does not exist", "draining"];

const NOT_CARRIED_OUT: &str = "The job's change is not carried out, and its status gives no reason.";

/// Plan after plan that the leader rejected for one node.
struct Rejections<'h> {
    node: &'h str,
    lines: Vec<Seen<'h, Notice>>,
    /// If the plans were all of one job.
    job: Option<&'h Job<'h>>,
    last_failed: Option<Seen<'h, EvalSnapshot>>,
    reason: &'h str,
    /// A port that the node really holds is named in every rejection; ports drawn afresh each time are not.
    ports_vary: bool,
}

/// The failed evaluations of one job.
struct Failures<'h> {
    all: Vec<Seen<'h, EvalSnapshot>>,
    /// The first since the job was last scheduled.
    first: Seen<'h, EvalSnapshot>,
    last: Seen<'h, EvalSnapshot>,
    next_success: Option<Seen<'h, EvalSnapshot>>,
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    // One fault is one finding, however many traces it leaves.
    let (mut told_jobs, mut told_nodes) = (FxHashSet::default(), FxHashSet::default());
    for rejections in rejections(history, out.duration(&WINDOW), out.count(&REJECTIONS)) {
        told_jobs.extend(rejections.job.map(|job| (job.namespace, job.id)));
        told_nodes.insert(rejections.node);
        out.found(describe_rejections(history, rejections));
    }
    let collisions = notices(history, "unexpected node port collision")
        .filter_map(|line| Some((line.value.field("node_id")?, line.time, line.source, "has one port in use twice")));
    let barred = history.nodes.iter().flat_map(|node| {
        let events = node.events.iter().filter(|event| event.message.contains("multiple plan rejections"));
        events.map(|event| (node.id, event.time, event.source, "was made ineligible after too many rejected plans"))
    });
    let bad_nodes = collisions.chain(barred).filter(|(node, ..)| told_nodes.insert(*node));
    out.found_all(bad_nodes.map(|sign| describe_node(history, sign)));

    let mut states = history.jobs.iter().flat_map(|job| &job.states);
    let lists_jobs = states.any(|state| state.index.is_some() && !state.source.is_streamed());
    let recovery = out.duration(&RECOVERY);
    for job in history.jobs.iter().filter(|job| !job.evals.is_empty() && !told_jobs.contains(&(job.namespace, job.id)))
    {
        let exists = !lists_jobs || !job.states.is_empty();
        out.conclude([Ok(failures(history, job))], |failures| {
            describe_failures(history, job, failures, recovery).sign("job_exists", exists)
        });
    }
    let undelivered = notices(history, "eval reached delivery limit").filter_map(|line| undelivered(history, line));
    out.found_all(undelivered.map(|(subject, line)| describe_undelivered(history, subject, line)));
    out.if_no_subject(records::has_stream(history) || !history.evals.is_empty(), EVALS);
}

fn rejections<'h>(history: &'h History<'h>, window: Nanos, least: usize) -> Vec<Rejections<'h>> {
    let mut by_node: BTreeMap<&str, Vec<Seen<'h, Notice>>> = BTreeMap::new();
    let is_race = |line: &Notice| line.field("reason").is_some_and(|why| RACES.iter().any(|race| why.contains(race)));
    for line in notices(history, "plan for node rejected").filter(|line| !is_race(line)) {
        line.value.field("node_id").into_iter().for_each(|node| by_node.entry(node).or_default().push(line));
    }
    let of_node = |(node, lines): (&'h str, Vec<Seen<'h, Notice>>)| {
        // Schedulers work in parallel, so a few rejections are normal.
        let lines = Some(densest(&lines, window, |line| line.time)).filter(|burst| burst.len() >= least)?.to_vec();
        let values = |key: &'static str| lines.iter().filter_map(move |line| line.value.field(key));
        let evals: Vec<_> = values("eval_id").filter_map(|id| Some(history.eval(id)?.latest())).collect();
        let jobs: BTreeSet<_> = evals
            .iter()
            .filter_map(|eval| Some((eval.value.namespace.as_deref(), eval.value.job.as_deref()?)))
            .collect();
        let job = jobs.first().filter(|_| jobs.len() == 1).and_then(|(namespace, id)| history.job(*namespace, id));
        let last_failed = evals.into_iter().filter(|eval| has_status(eval, "failed")).max_by_key(|eval| eval.index);
        let reason = first_line(values("reason").find_map(|why| why.split(':').next()).unwrap_or("no reason given"));
        let ports: BTreeSet<_> = values("reason").filter_map(|why| Some(why.split_once("[port ")?.1)).collect();
        Some(Rejections { node, job, last_failed, reason, ports_vary: ports.len() > 2, lines })
    };
    by_node.into_iter().filter_map(of_node).collect()
}

fn failures<'h>(history: &'h History<'h>, job: &'h Job<'h>) -> Option<Failures<'h>> {
    let with_status = |status| evals_of(history, job).filter(move |eval| has_status(eval, status));
    let all: Vec<_> = with_status("failed").collect();
    let last = *all.last()?;
    let (later, earlier): (Vec<_>, Vec<_>) =
        with_status("complete").partition(|eval| eval.index > last.index || eval.time > last.time);
    let last_success = earlier.iter().filter_map(|eval| eval.index).max();
    let first = all.iter().find(|eval| eval.index >= last_success).copied().unwrap_or(last);
    let next_success = later.into_iter().find(|eval| !is_triggered_by(eval, "job-deregister"));
    Some(Failures { all, first, last, next_success })
}

/// The job of an evaluation that only the log shows, as `<Eval "id" JobID: "web" Namespace: "default">`.
fn undelivered<'h>(history: &'h History<'h>, line: Seen<'h, Notice>) -> Option<(Subject<'h>, Seen<'h, Notice>)> {
    let described = line.value.field("eval").unwrap_or("");
    let quoted = |lead: &str| Some(described.split_once(lead)?.1.split('"').nth(1)?.trim_end_matches('\\'));
    let stored = quoted("Eval").or(line.field("eval_id")).and_then(|id| history.eval(id));
    let subject = Subject { job: quoted("JobID:"), namespace: quoted("Namespace:"), ..Subject::default() };
    stored.is_none_or(|eval| !has_status(&eval.latest(), "failed")).then_some((subject, line))
}

fn cite_eval<'h>(finding: Finding<'h>, eval: Seen<'h, EvalSnapshot>) -> Finding<'h> {
    finding.cite(eval, format!("evaluation {}", short_id(&eval.id)))
}

fn describe_rejections<'h>(history: &'h History<'h>, rejections: Rejections<'h>) -> Finding<'h> {
    let Rejections { node, lines, job, last_failed, reason, ports_vary } = rejections;
    let (namespace, job) = (job.and_then(|job| job.namespace), job.map(|job| job.id));
    let subject = Subject { namespace, job, ..records::node_subject(history, node) };
    let (plans, first, last) = (count(lines.len(), "plan"), lines.first().copied(), lines.last().copied());
    let message = format!("the leader rejected {plans}{} for node {}: {reason}", of_job(job), node_label(&subject));
    Finding::new(Severity::Error, subject, message)
        .on_servers(history, first.and_then(|line| line.time))
        .last_seen(last.and_then(|line| line.time))
        .impact("The scheduler keeps choosing a node that the leader then refuses, so allocations are not placed.")
        .advice(match ports_vary {
            true => "the ports differ each time, so check that the node has enough dynamic ports for the job".into(),
            false => format!("keep the scheduler off the node: nomad node eligibility -disable {}", short_id(node)),
        })
        .cause(reason)
        .sign("reason", reason)
        .sign("ports_vary", ports_vary)
        .cite(first, "the first rejection")
        .cite(last, "the last rejection")
        .cite_each(last_failed, cite_eval)
}

fn describe_node<'h>(
    history: &'h History<'h>,
    (node, time, source, what): (&'h str, Option<Time>, Source<'h>, &str),
) -> Finding<'h> {
    let subject = records::node_subject(history, node);
    Finding::new(Severity::Error, subject, format!("node {} {what}", node_label(&subject)))
        .on_servers(history, time)
        .impact("The schedulers have wrong data about this node, so placements on it fail.")
        .advice(format!("drain the node, then restart its agent: nomad node drain -enable {}", short_id(node)))
        .record(time, [source], what)
}

fn describe_failures<'h>(
    history: &'h History<'h>,
    job: &'h Job<'h>,
    failures: Failures<'h>,
    recovery: Nanos,
) -> Finding<'h> {
    let Failures { all, first, last, next_success } = failures;
    let why = last.value.description.as_deref().unwrap_or("no reason given");
    let (severity, sequel) = match next_success.map(|success| nanos_between(first.time, success.time)) {
        None => (Severity::Error, ""),
        Some(Some(took)) if took > recovery => (Severity::Warning, "; a later one succeeded"),
        Some(_) => (Severity::Info, "; the next one succeeded"),
    };
    let message = format!("{} of job {} failed: {}{sequel}", count(all.len(), "evaluation"), job.id, first_line(why));
    let finding = Finding::new(severity, Subject::job(job), message)
        .on_servers(history, first.time)
        .impact(if next_success.is_some() { "The job's change was carried out late." } else { NOT_CARRIED_OUT })
        .advice(format!("search the leader's log for evaluation {} to see why", short_id(&last.id)))
        .concerning(records::newest_alloc(history, &Subject::job(job)))
        .sign("reason", why)
        .sign("follow_ups_fail", all.iter().filter(|eval| is_triggered_by(eval, "failed-follow-up")).count() > 1)
        .cite_each([Some(first), (last.id != first.id).then_some(last), next_success].into_iter().flatten(), cite_eval);
    Finding { ongoing: next_success.is_none(), ..finding }
}

fn describe_undelivered<'h>(history: &'h History<'h>, subject: Subject<'h>, line: Seen<'h, Notice>) -> Finding<'h> {
    Finding::new(Severity::Error, subject, format!("no worker could finish an evaluation{}", of_job(subject.job)))
        .on_servers(history, line.time)
        .impact(NOT_CARRIED_OUT)
        .advice("search the logs of all servers for worker errors just before this line")
        .cite(line, "delivery limit reached")
}
