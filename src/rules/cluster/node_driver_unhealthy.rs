use std::collections::BTreeMap;

use nforensics_parsers::facts::{AgentFact, NodeStatus};
use nforensics_parsers::time::{MINUTE, Nanos, SECOND, Time, format_duration};

use super::records::{agent_of, agent_subject, node_label, notices};
use crate::history::{Agent, History, Node, Source};
use crate::model::Severity;
use crate::rules::shared::{NODES, command, gist, is_in_order, nanos_between, near};
use crate::rules::{Finding, Outcomes, Rule, Subject, Threshold};
use crate::words::short_id;

static LASTING: Threshold = Threshold::duration(
    "lasting",
    2 * MINUTE,
    "How long a driver that has recovered must have been unhealthy for a warning",
);

pub(super) static RULE: Rule =
    Rule::new("node-driver-unhealthy", include_str!("node_driver_unhealthy.md"), check).thresholds(&[&LASTING]);

/// A client logs a change and stores its node event within this time. The CLI gives whole seconds.
const SAME_CHANGE: Nanos = 2 * SECOND;
/// What the drivers say when nothing is wrong. A node event has only this text.
const NO_FAULT: [&str; 3] = ["healthy", "ready", "disabled"];

/// What one record says of a driver.
#[derive(Clone, Copy)]
struct Report<'h> {
    time: Option<Time>,
    source: Source<'h>,
    /// Why it is unhealthy; `None` if it is not.
    fault: Option<&'h str>,
}

/// A stretch in which one driver of one node was unhealthy.
struct Spell<'h> {
    subject: Subject<'h>,
    driver: &'h str,
    /// Oldest first; never empty.
    reports: Vec<Report<'h>>,
    end: End<'h>,
}

#[derive(Clone, Copy)]
enum End<'h> {
    GoesOn,
    Recovered(Report<'h>),
    /// It is over, and the evidence does not say since when.
    Unseen,
}

type Reports<'h> = BTreeMap<&'h str, Vec<Report<'h>>>;

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let lasting = out.duration(&LASTING);
    let mut stored = Vec::new();
    for node in history.nodes.iter().filter(|node| shows_drivers(node)) {
        let spells = of_node(node);
        out.conclude(spells.iter().map(Some).chain([None]).map(Ok), |spell| describe(history, spell, lasting));
        stored.extend(spells);
    }
    for spell in of_logs(history) {
        // The servers' record of the same change knows more.
        let is_same = |other: &Spell<'_>| {
            other.driver == spell.driver
                && spell.subject.node_id.is_none_or(|id| other.subject.node_id == Some(id))
                && other.reports.iter().any(|report| near(report.time, spell.reports[0].time, SAME_CHANGE))
        };
        if !stored.iter().any(is_same) {
            out.found(describe(history, &spell, lasting));
        }
    }
    if out.checked == 0 {
        out.cannot_see(NODES);
    }
}

fn shows_drivers(node: &Node<'_>) -> bool {
    node.revisions.iter().any(|revision| revision.state.unhealthy_drivers.is_some()) || !node.events.is_empty()
}

fn of_node<'h>(node: &'h Node<'h>) -> Vec<Spell<'h>> {
    let mut reports = Reports::new();
    for event in &node.events {
        let Some(driver) = event.value.driver.as_deref() else { continue };
        let is_fine = NO_FAULT.iter().any(|word| event.message.eq_ignore_ascii_case(word));
        let fault = (!is_fine).then_some(&*event.value.message);
        reports.entry(driver).or_default().push(Report { time: event.time, source: event.source, fault });
    }
    let latest =
        node.revisions.iter().rev().find_map(|seen| Some((seen, seen.value.state.unhealthy_drivers.as_ref()?)));
    for (seen, driver) in latest.iter().flat_map(|(seen, drivers)| drivers.iter().map(move |driver| (seen, driver))) {
        let report = Report { time: driver.since, source: seen.at(&driver.cite), fault: Some(&driver.description) };
        reports.entry(&driver.name).or_default().push(report);
    }
    let mut spells = spells(Subject::node(node), reports);
    spells.retain(|spell| {
        // A node event is also written for a driver that is merely no longer detected.
        let is_undetected = latest.is_some_and(|(_, drivers)| drivers.iter().all(|driver| driver.name != spell.driver));
        // What a dead node last said of its drivers is not its problem.
        let is_stale = node.latest().state.status == Some(NodeStatus::Down);
        !matches!(spell.end, End::GoesOn) || !(is_undetected || is_stale)
    });
    spells
}

fn of_logs<'h>(history: &'h History<'h>) -> Vec<Spell<'h>> {
    let mut of_agents: BTreeMap<usize, (&Agent<'_>, Reports<'h>)> = BTreeMap::new();
    for line in notices(history, "driver health state has changed") {
        let field = |key| line.value.field(key);
        let (Some(at), Some(agent), Some(driver)) = (line.agent, agent_of(history, &line), field("driver")) else {
            continue;
        };
        let fault = (field("current") == Some("unhealthy")).then(|| field("description").unwrap_or(""));
        let (_, reports) = of_agents.entry(at.get()).or_insert_with(|| (agent, Reports::new()));
        reports.entry(driver).or_default().push(Report { time: line.time, source: line.source, fault });
    }
    let of_agent = |(agent, reports): (&'h Agent<'h>, Reports<'h>)| {
        spells(agent_subject(history, agent), reports).into_iter().map(move |spell| {
            let began = spell.reports[0].time;
            // A machine that shuts down may stop dockerd first, and a client that starts logs no change.
            let was_restarted = agent.facts.iter().any(|fact| {
                matches!(fact.value, AgentFact::Stopping | AgentFact::ClientStarted { .. })
                    && is_in_order(began, fact.time)
            });
            if was_restarted && matches!(spell.end, End::GoesOn) { Spell { end: End::Unseen, ..spell } } else { spell }
        })
    };
    of_agents.into_values().flat_map(of_agent).collect()
}

fn spells<'h>(subject: Subject<'h>, reports: Reports<'h>) -> Vec<Spell<'h>> {
    let mut spells = Vec::new();
    for (driver, reports) in reports {
        for stretch in reports.split_inclusive(|report| report.fault.is_none()) {
            let (reports, end) = match stretch {
                [faults @ .., last] if last.fault.is_none() => (faults, End::Recovered(*last)),
                faults => (faults, End::GoesOn),
            };
            spells.extend((!reports.is_empty()).then(|| Spell { subject, driver, reports: reports.to_vec(), end }));
        }
    }
    spells
}

fn describe<'h>(history: &'h History<'h>, spell: &Spell<'h>, lasting: Nanos) -> Finding<'h> {
    let Spell { subject, driver, end, .. } = *spell;
    let since = spell.reports[0].time;
    let until = if let End::Recovered(report) = end { report.time } else { None };
    let length = nanos_between(since, until);
    let takes_work = subject.node_id.and_then(|id| history.node(id)?.latest().state.eligible) != Some(false);
    let (severity, state) = match (end, length) {
        (End::GoesOn, _) => (if takes_work { Severity::Error } else { Severity::Warning }, "is unhealthy".into()),
        (_, Some(length)) => (
            if length >= lasting { Severity::Warning } else { Severity::Info },
            format!("was unhealthy for {}", format_duration(length)),
        ),
        (_, None) => (Severity::Info, String::from("was unhealthy")),
    };
    let fault = spell.reports.iter().rev().find_map(|report| report.fault.filter(|fault| !fault.is_empty()));
    let reason = fault.map_or_else(String::new, |fault| format!(": {}", gist(fault)));
    let node = Some(node_label(&subject)).filter(|label| *label != "-").unwrap_or("a node");
    let status = command("node status -verbose", None, subject.node_id.map_or("NODE", short_id));
    let finding = Finding::new(severity, subject, format!("the {driver} driver of {node} {state}{reason}"))
        .on_client(history, since)
        .impact(format!(
            "While it is unhealthy, Nomad places no {driver} task on this node, and none can restart there."
        ))
        .advice(format!("repair what the {driver} driver needs on this node; see its state: {status}"))
        .cause(driver);
    let finding = spell.reports.iter().take(3).fold(finding, |finding, report| {
        let note = report.fault.filter(|fault| !fault.is_empty()).unwrap_or("unhealthy");
        finding.record(report.time, [report.source], format!("{driver}: {note}"))
    });
    match end {
        End::GoesOn => finding.lasting_until(None),
        End::Recovered(report) => finding.last_seen(until).record(report.time, [report.source], "it has recovered"),
        End::Unseen => finding,
    }
}
