//! Turns the history and the rules' outcomes into results. All text from the inputs passes through here, and is
//! masked on the way.

mod blind;
mod causes;
pub(crate) mod changes;
mod clients;
pub(crate) mod cluster;
mod extent;
mod findings;
pub(crate) mod notes;
pub(crate) mod notices;
mod outages;
mod problems;
mod recording;
mod settings;
mod story;
mod timelines;
pub(crate) mod unused_inputs;
pub(crate) mod why;
mod workload;

use std::ptr;

use nforensics_parsers::time::{MILLISECOND, Nanos, Time};
use nforensics_parsers::version::Version;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::analysis::{Case, Examined, Parts};
use crate::history::{Alloc, Source};
use crate::model::{
    Allocation, Coverage, Delay, Evidence, Input, Report, Restart, SCHEMA_VERSION, Summary, Timeline, Timestamp,
};
use crate::privacy::secrets;
use crate::rules::{self, Outcomes};

use crate::diagnosis::{Diagnosed, Found};

pub(crate) fn report<'h>(case: &Case<'h>, examined: Examined<'h>) -> Report {
    let Examined { mut outcomes, diagnosed: Diagnosed { mut found, leftovers } } = examined;
    outcomes.retain(|outcomes| case.options.shows_rule(outcomes.rule.id));
    let (history, filter) = (case.history, case.filter);
    if filter.is_set() {
        outcomes.iter_mut().for_each(|outcomes| outcomes.retain_unjudged(|need| filter.shows_need(history, need)));
    }
    let (recorded_at, oldest) = (history.fully_recorded_at(), history.versions().first().copied());
    let coverage =
        outcomes.iter().map(|outcomes| coverage(outcomes, recording::covers(recorded_at, outcomes), oldest)).collect();
    let all_found = found.len();
    let story = || story::story(case, &mut found);
    let (story, (unjudged_restarts, summary, notes)) =
        rayon::join(story, || (unjudged_restarts(case), summary(case), notes::notes(case)));
    let story::Story { problems, unaffected_jobs, outages, changes, mut findings, incidents, links } = story;

    let is_brief = case.options.is_brief();
    let concerned = found.iter().filter(|(_, finding)| !is_brief || has_task_output(finding));
    let concerned = concerned.flat_map(|(_, finding)| finding.concerned());
    // The story of a lost allocation ends with its replacement.
    let replacement = |alloc: &Alloc<'_>| history.alloc(alloc.replaced_by.filter(|_| alloc.was_lost())?);
    let concerned = concerned.flat_map(|alloc| [Some(alloc), replacement(alloc)]).flatten();
    let concerned: FxHashSet<_> = concerned.map(|alloc| ptr::from_ref(alloc).addr()).collect();
    let is_concerned = |alloc: &Alloc<'_>| concerned.contains(&ptr::from_ref(alloc).addr());
    let shows_chosen = filter.chooses_subjects() && !is_brief || case.options.parts == Parts::EveryTimeline;
    let allocs: Vec<_> = history
        .allocs
        .iter()
        .filter(|alloc| is_concerned(alloc) || shows_chosen && filter.shows_alloc(alloc))
        .collect();
    let deployment_ids: FxHashSet<_> = found
        .iter()
        .map(|(_, finding)| finding.subject.deployment_id)
        .chain(allocs.iter().map(|alloc| alloc.deployment_id))
        .collect();
    let deployments = history.deployments.iter().filter(|deployment| {
        deployment_ids.contains(&Some(deployment.id)) || shows_chosen && filter.shows_deployment(history, deployment)
    });

    let deployments = deployments.map(|deployment| timelines::deployment(history, deployment)).collect();
    let mut shelf = settings::Shelf::default();
    for (finding, (_, found)) in findings.iter_mut().zip(&found) {
        finding.settings = shelf.of_finding(history, found);
        recording::excuse_if_earlier(history, found, finding);
    }
    let mut report = Report {
        schema_version: SCHEMA_VERSION,
        verdict: Default::default(),
        problems,
        unaffected_jobs,
        outages,
        changes,
        findings,
        incidents,
        links,
        workload: Default::default(),
        unexplained: causes::unexplained(case, leftovers),
        coverage,
        unjudged_restarts,
        filtered: filter.chooses_subjects(),
        allocations: allocations(case, &allocs, is_concerned, &mut shelf),
        settings: shelf.settings,
        notices: if filter.chooses_subjects() { notices::notices(case) } else { Vec::new() },
        deployments,
        summary,
        notes,
        inputs: inputs(case),
    };
    report.notes.extend(notes::of_filters(case, Some(all_found - found.len())));
    if let Some(note) = blind::note(case, &report) {
        report.notes.insert(0, note);
    }
    if !is_brief {
        report.workload = workload::workload(case, &report.outages);
    }
    case.options.gate.judge(&mut report, case.options.is_filtered());
    report
}

fn has_task_output(finding: &rules::Finding<'_>) -> bool {
    finding.concerned().flat_map(|alloc| &alloc.tasks).any(|task| task.stderr.is_some())
}

pub(crate) fn timeline(case: &Case<'_>) -> Timeline {
    let (history, filter) = (case.history, case.filter);
    let allocs: Vec<_> = history.allocs.iter().filter(|alloc| filter.shows_alloc(alloc)).collect();
    let mut shelf = settings::Shelf::default();
    let deployments = history.deployments.iter().filter(|deployment| filter.shows_deployment(history, deployment));
    Timeline {
        schema_version: SCHEMA_VERSION,
        allocations: allocations(case, &allocs, |_| false, &mut shelf),
        settings: shelf.settings,
        deployments: deployments.map(|deployment| timelines::deployment(history, deployment)).collect(),
        summary: summary(case),
        notes: notes::notes(case).into_iter().chain(notes::of_filters(case, None)).collect(),
        inputs: inputs(case),
    }
}

/// Their timelines. One that `is_whole` keeps its events outside the filter's time window too.
fn allocations(
    case: &Case<'_>,
    allocs: &[&Alloc<'_>],
    is_whole: impl Fn(&Alloc<'_>) -> bool + Sync,
    shelf: &mut settings::Shelf,
) -> Vec<Allocation> {
    let (clients, no_filter) = (clients::Clients::new(case.history), Default::default());
    let settings: Vec<_> = allocs.iter().map(|alloc| shelf.of_alloc(alloc)).collect();
    let allocation = |(alloc, settings): (&&Alloc<'_>, Option<usize>)| Allocation {
        settings,
        client_restarts: clients.restarts_under(alloc),
        ..timelines::allocation(case.history, alloc, if is_whole(alloc) { &no_filter } else { case.filter })
    };
    allocs.par_iter().zip(settings).map(allocation).collect()
}

fn delay(setting: &str, task: Option<&str>, from: Time, length: Nanos) -> Delay {
    Delay { setting: setting.into(), task: owned(task), from: Timestamp(from), to: Timestamp(from.plus(length)) }
}

fn coverage(outcomes: &Outcomes<'_>, recorded: bool, oldest: Option<Version>) -> Coverage {
    let Outcomes { checked, not_checked, .. } = *outcomes;
    Coverage {
        rule: outcomes.rule.id.into(),
        summary: outcomes.rule.page.summary(),
        checked,
        not_checked,
        unjudged: outcomes.unjudged.len() as u64,
        recorded,
        needs: outcomes.needs.iter().map(|(_, need)| rules::fit_to_release(need, oldest)).collect(),
    }
}

fn evidence(source: &Source<'_>, note: &str) -> Evidence {
    let cite = source.cite;
    let excerpt = secrets::cut(&cite.excerpt()).into();
    Evidence {
        path: source.input.path.clone(),
        line: cite.line,
        column: cite.column(),
        excerpt,
        note: note.into(),
        step: None,
        time: None,
        task: None,
        event: None,
    }
}

fn owned(text: Option<&str>) -> Option<String> {
    text.map(Into::into)
}

fn masked(text: &str) -> String {
    secrets::mask(text).into_owned()
}

fn unjudged_restarts(case: &Case<'_>) -> Vec<Restart> {
    let without_job =
        case.history.allocs.iter().filter(|alloc| alloc.spec().is_none() && case.filter.shows_alloc(alloc));
    let runs = without_job
        .flat_map(|alloc| alloc.tasks.iter().flat_map(move |task| task.runs().map(move |run| (alloc, task, run))));
    let mut restarts: Vec<_> = runs
        .filter_map(|(alloc, task, run)| {
            let event = run.restart_request().or(run.restarting).filter(|event| case.filter.shows_time(event.time))?;
            let gap = run.restart_request().and(run.request_to_exit());
            let restart = Restart {
                alloc_id: owned(alloc.id),
                task: owned(task.name),
                time: event.time.map(Timestamp),
                cause: run.cause().unwrap_or_default(),
                requested: run.trigger().is_some(),
                request_to_exit_ms: gap.map(|gap| gap.nanos / MILLISECOND),
                request_to_exit: gap.map(|gap| gap.to_string()),
                evidence: evidence(&event.sources[0], ""),
            };
            Some((event.place, restart))
        })
        .collect();
    restarts.sort_by_key(|(place, _)| place.nanos);
    restarts.into_iter().map(|(_, restart)| restart).collect()
}

fn summary(case: &Case<'_>) -> Summary {
    let history = case.history;
    let shown: Vec<_> = history.allocs.par_iter().filter(|alloc| case.filter.shows_alloc(alloc)).collect();
    let span = super::window::span(history);
    Summary {
        allocations: shown.len(),
        allocations_without_job: shown.iter().filter(|alloc| alloc.spec().is_none() && !alloc.tasks.is_empty()).count(),
        nomad_versions: history.versions().iter().map(ToString::to_string).collect(),
        from: span.map(|(from, _)| Timestamp(from)),
        to: span.map(|(_, to)| Timestamp(to)),
    }
}

fn inputs(case: &Case<'_>) -> Vec<Input> {
    let describe = |input: &crate::evidence::Input| {
        let formats =
            input.tally.formats().map(|format| format.word()).chain(input.task_log.as_ref().map(|_| "task-log"));
        Input {
            path: input.path.clone(),
            formats: formats.map(Into::into).collect(),
            records: input.tally.records(),
            skipped: input.tally.skipped,
        }
    };
    case.history.inputs.iter().map(describe).collect()
}
