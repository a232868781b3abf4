//! Faults of a node, of the cluster or of a service that many jobs use. Each is one problem, however many tasks meet it.

use nforensics_parsers::facts::KnownEvent;
use nforensics_parsers::time::{MINUTE, Nanos};
use rustc_hash::{FxHashMap, FxHashSet};

use super::forest::Item;
use super::span::{Span, bursts};
use super::streaks::LULL;
use super::{Blame, EXIT_UNHANDLED, Links, Scene};
use crate::catalog::{Origin, Precision, Scope};
use crate::diagnosis::{Explanation, Found};
use crate::history::{Alloc, History};
use crate::model::Component::{self, *};
use crate::rules::Subject;

pub(crate) const NODE_DOWN: &str = "node-heartbeat-missed";
/// How far apart two signs of one fault can be.
const TOGETHER: Nanos = MINUTE;

/// What has to change, for a finding that has no cause. `None` if the rule alone does not say.
fn component_of_rule(rule: &str) -> Option<Component> {
    Some(match rule {
        "restart-out-of-order"
        | "stop-out-of-order"
        | "shutdown-delay-skipped"
        | "healthy-during-restart"
        | "deployment-false-success"
        | "poststop-blocks-health"
        | "poststart-fails-health"
        | "max-parallel-exceeded"
        | "duplicate-alloc-index"
        | "reconnect-duplicate"
        | "agent-panic"
        | "stale-service-registration"
        | "state-inconsistent"
        | "task-outlives-alloc" => Nomad,
        NODE_DOWN | "drain-stuck" | "clock-skew" | "client-restart-disruption" | EXIT_UNHANDLED => Node,
        "template-restart-storm" | "canary-not-promoted" => Job,
        "template-blocked" | "template-killed-task" => Template,
        "kill-timeout-exceeded" | "check-restart-loop" => App,
        "node-driver-unhealthy" | "executor-lost" => Driver,
        "placement-blocked" => Scheduler,
        "leadership-churn" => Raft,
        "vault-failure" => Vault,
        "oom-killed" => Limits,
        _ => return None,
    })
}

pub(crate) fn component_of((of, _): &Found<'_>) -> Option<Component> {
    of.causes.first().map(|cause| cause.hit.component).or_else(|| component_of_rule(of.id))
}

/// How far the fault reaches. A placement fails for one job, whatever the cluster lacks.
pub(super) fn scope((of, finding): &Found<'_>) -> Scope {
    let Subject { job, alloc, task, deployment_id, node_id, node_name, .. } = finding.subject;
    if job.or(task).or(deployment_id).is_none() && alloc.is_none() {
        return if node_id.or(node_name).is_some() { Scope::Node } else { Scope::Cluster };
    }
    match of.causes.first() {
        Some(cause) if cause.record.origin == Origin::Placement => Scope::Task,
        Some(cause) if cause.hit.is_guess() && cause.hit.component == Disk => Scope::Node,
        Some(cause) => cause.hit.row.scope,
        None if matches!(of.id, "client-restart-disruption" | EXIT_UNHANDLED) => Scope::Node,
        None => Scope::Task,
    }
}

/// The id and the name of the node whose fault it is.
pub(crate) fn node_blamed<'h>(found @ (of, finding): &Found<'h>) -> Option<(Option<&'h str>, Option<&'h str>)> {
    let subjects = [Some(&finding.subject), of.causes.first().map(|cause| &cause.record.subject)];
    let mut nodes = subjects.into_iter().flatten().map(|subject| (subject.node_id, subject.node_name));
    let is_of_node = scope(found) == Scope::Node || of.id == "drain-stuck";
    nodes.find(|(id, name)| id.or(*name).is_some()).filter(|_| is_of_node)
}

pub(super) fn node_key<'h>(found: &Found<'h>) -> Option<&'h str> {
    node_blamed(found).and_then(|(id, name)| id.or(name))
}

/// Whether a fault of this component can cut an agent off from the servers.
pub(super) fn cuts_off(component: Option<Component>) -> bool {
    matches!(component, Some(Node | Network | Tls | Acl | Nomad))
}

/// What two signs of one fault have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Mark<'a> {
    Row(&'a str, Component),
    OnNode(&'a str, Component),
    /// The agent of this node lost touch with the servers.
    CutOff(&'a str),
    /// The rule found that these nodes went down together.
    DownTogether(&'a str),
    Cluster(Component),
}

/// The components that a finding names. The servers' membership and their quorum fail together.
fn components((of, _): &Found<'_>) -> impl Iterator<Item = Component> {
    let of_cause = of.causes.first().map(|cause| [Some(cause.hit.component), cause.hit.row.component]);
    let all = of_cause.unwrap_or([component_of_rule(of.id), None]).into_iter().flatten();
    all.map(|component| if component == Gossip { Raft } else { component })
}

pub(super) fn link<'h>(scene: &Scene<'_, 'h>, links: &mut Links<'h>) {
    let is_root = |at: &usize| links.forest.is_top(Item::Finding(*at)) && scope(&scene.found[*at]) != Scope::Task;
    let roots: Vec<_> = scene.alarms().filter(is_root).collect();
    let downs: FxHashSet<_> = (roots.iter().map(|at| &scene.found[*at]))
        .filter(|(of, _)| matches!(of.id, NODE_DOWN | "agent-panic"))
        .filter_map(node_key)
        .collect();
    let mut marks = Vec::new();
    for at in roots.iter().copied() {
        let (found @ (of, finding), span) = (&scene.found[at], scene.span(at));
        let mut mark = |mark| marks.push((mark, span, Item::Finding(at)));
        let cause = of.causes.first();
        // Any node that goes down may log that its heartbeats are late.
        if let Some(cause) = cause.filter(|cause| of.id != NODE_DOWN || !matches!(cause.hit.component, Node | Network))
        {
            mark(Mark::Row(&cause.hit.row.id, cause.hit.component));
        }
        if of.id == NODE_DOWN {
            mark(Mark::DownTogether(&finding.episode));
        }
        match node_key(found) {
            Some(node) if downs.contains(node) && cuts_off(component_of(found)) => mark(Mark::CutOff(node)),
            Some(node) => components(found).for_each(|component| mark(Mark::OnNode(node, component))),
            // Two bugs are two faults.
            None => components(found).filter(|it| !matches!(it, Nomad | Job)).for_each(|it| mark(Mark::Cluster(it))),
        }
    }
    for group in bursts(marks, TOGETHER) {
        links.forest.merge(group, |top| rank(scene, top));
    }
    // An error that names no node belongs to the fault of the same component on one.
    let (placed, unplaced): (Vec<_>, Vec<_>) = roots.into_iter().partition(|at| node_key(&scene.found[*at]).is_some());
    let mut known = FxHashSet::default();
    for at in unplaced.into_iter().filter(|at| scene.found[*at].1.subject.alloc.is_none()) {
        let is_alike = |other: &usize| {
            let (one, another) = (&scene.found[at], &scene.found[*other]);
            components(one).any(|it| !matches!(it, Nomad | Node) && components(another).any(|its| its == it))
                && scene.span(at).zip(scene.span(*other)).is_none_or(|(a, b)| a.meets(b, TOGETHER))
        };
        if known.insert(links.forest.top(Item::Finding(at))) {
            let alike = placed.iter().copied().filter(is_alike).chain([at]);
            links.forest.merge(alike.map(Item::Finding), |top| rank(scene, top));
        }
    }
}

/// The sign that says most about the cause comes first, and then the oldest.
fn rank(scene: &Scene<'_, '_>, top: Item) -> impl Ord + use<> {
    let Item::Finding(at) = top else { return None };
    let found @ (of, finding) = &scene.found[at];
    let is_vague = |cause: &Explanation<'_>| cause.hit.precision() < Precision::Whole || cause.hit.row.lasting > 0;
    let says = match of.causes.first() {
        _ if of.id == "agent-panic" => 0,
        Some(cause) if !is_vague(cause) => 1,
        _ if of.id == NODE_DOWN => 2,
        Some(_) => 3,
        None => 4,
    };
    Some((says, node_key(found).is_none(), finding.time.is_none(), finding.time, at))
}

/// Several jobs that fail with the very same error have one cause, such as one image or one secret.
pub(super) fn link_like_errors<'h>(scene: &Scene<'_, 'h>, links: &mut Links<'h>) {
    let is_open = |at: &usize| match links.forest.top(Item::Finding(*at)) {
        Item::Streak(_) => links.forest.above(Item::Finding(*at)).all(|(_, via)| via.is_none()),
        _ => false,
    };
    let keyed = scene.alarms().filter(is_open).filter_map(|at| {
        let cause = scene.found[at].0.causes.first()?;
        // How a program ends says nothing about what it shares with another.
        let is_telling = cause.record.origin != Origin::Stderr && cause.record.kind != "Terminated";
        (is_telling && cause.hit.component != App && cause.hit.precision() > Precision::Step)
            .then(|| ((&cause.hit.row.id, cause.record.text()), scene.span(at), at))
    });
    for group in bursts(keyed.collect(), LULL) {
        if group.iter().any(|at| scene.job_of_finding(*at) != scene.job_of_finding(group[0])) {
            let shared = links.suspect(Blame::Finding(group[0]));
            group.iter().for_each(|at| _ = links.forest.link(links.forest.top(Item::Finding(*at)), shared, None));
        }
    }
}

/// The findings that show a fault of each node, other than that it went down.
pub(super) fn faults<'h>(scene: &Scene<'_, 'h>) -> FxHashMap<&'h str, Vec<(Span, usize)>> {
    let mut faults = FxHashMap::<_, Vec<_>>::default();
    for (at, found) in scene.alarms().map(|at| (at, &scene.found[at])) {
        let can_fail_tasks =
            matches!(component_of(found), Some(Disk | Limits | Docker | Driver | Cni | Volume | Consul));
        if let Some((node, span)) = node_key(found).zip(scene.span(at)).filter(|_| can_fail_tasks) {
            faults.entry(node).or_default().push((span, at));
        }
    }
    faults
}

/// When a node was down, for each time that it missed its heartbeat.
pub(super) fn downs<'h>(scene: &Scene<'_, 'h>) -> impl Iterator<Item = (&'h str, Span, usize)> {
    let downs = scene.alarms().filter(|at| scene.found[*at].0.id == NODE_DOWN);
    let by_replacements = |at: usize| {
        scene.found[at]
            .1
            .allocs
            .iter()
            .filter_map(|alloc| wait_for_replacement(scene.history, alloc))
            .reduce(Span::joined)
    };
    downs.filter_map(move |at| {
        Some((scene.found[at].1.subject.node_id?, scene.span(at).or_else(|| by_replacements(at))?, at))
    })
}

/// CLI text does not say when an allocation was lost. Its replacement was placed at that moment, and this is the time
/// until that one ran.
pub(crate) fn wait_for_replacement<'h>(history: &History<'h>, lost: &Alloc<'h>) -> Option<Span> {
    history.loss_of(lost).filter(|loss| loss.time.is_none())?;
    let next = history.alloc(lost.replaced_by?)?;
    let starts = next.tasks.iter().filter_map(|task| task.events_of(KnownEvent::Started).next()?.time);
    Some(Span { start: next.first_time()?, end: starts.max() })
}
