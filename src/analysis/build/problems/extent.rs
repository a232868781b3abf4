//! When a problem began and ended, and what was changed around that time.

use std::collections::BTreeSet;

use nforensics_parsers::time::{MINUTE, Nanos, SECOND, Time};

use super::Telling;
use super::effects::Hurt;
use crate::diagnosis::problems::{Blame, JobName, NODE_DOWN, Place, Span, Streak, job_of, wait_for_replacement};
use crate::history::{Changed, Outage, Run};
use crate::model::RootCause;
use crate::rules::Finding;

/// How long before a problem a change of what is blamed is worth showing.
const LEAD: Nanos = 15 * MINUTE;

pub(super) struct Extent {
    pub start: Option<Time>,
    pub end: Option<Time>,
    pub ongoing: bool,
}

/// The last run of a finding's task if it has not ended, after the run before it.
pub(super) fn live_run<'h>(finding: &Finding<'h>) -> Option<(Run<'h>, Run<'h>)> {
    let task = finding.subject.alloc?.tasks.iter().find(|task| task.name == finding.subject.task)?;
    let mut runs = task.runs().rev();
    let last = runs.next().filter(|run| run.start.is_some() && run.end().is_none())?;
    Some((runs.next()?, last))
}

impl<'h> Telling<'_, 'h> {
    pub(super) fn extent(self) -> Extent {
        let Self { scene, problem, .. } = self;
        let streaks = || problem.streaks.iter().map(|at| &scene.runs.streaks[*at]);
        // A node that stays down does no more harm once its jobs run elsewhere.
        let is_past = |rule: &str| rule == NODE_DOWN && !problem.outages.is_empty();
        // A job that serves again, with too few allocations, no longer waits for the one that it needs.
        let is_reached = |outage: &Outage<'h>| problem.reached.contains_key(&scene.job(outage.job));
        let findings = || problem.findings.iter().map(|at| &scene.found[*at]);
        let goes_on = |finding: &Finding<'h>| finding.ongoing && !self.has_caught_up(finding);
        let is_kept = |at: &&usize| !problem.handed_on.contains(at);
        let ongoing = findings().any(|(of, finding)| goes_on(finding) && !is_past(of.id))
            || (problem.outages.iter().filter(is_kept).map(|at| &scene.outages[*at]))
                .any(|outage| outage.end.is_none() && (outage.lowest == 0 || !is_reached(outage)))
            || streaks().any(|streak| self.goes_on(streak));
        let began = match &problem.blame {
            Blame::Change(at) | Blame::Withdrawal(at, _) => scene.changes[*at].time,
            _ => None,
        };
        let of_outages = problem.outages.iter().flat_map(|at| {
            let outage = &scene.outages[*at];
            // That of a job which needs another may have begun sooner, with a rolling update.
            let is_own_start = !is_reached(outage) && !problem.taken_over.contains(at);
            [is_own_start.then_some(outage.start), outage.end.filter(|_| is_kept(&at))].into_iter().flatten()
        });
        let spans = (findings().filter_map(|(_, finding)| Span::of(finding)))
            .chain(streaks().map(Streak::span))
            .chain(of_outages.map(Span::at));
        let lost = findings().filter(|(of, _)| of.id == NODE_DOWN).flat_map(|(_, finding)| &finding.allocs);
        let spans = spans.chain(lost.filter_map(|alloc| wait_for_replacement(scene.history, alloc)));
        let times: Vec<_> = spans.flat_map(|span| [Some(span.start), span.end]).chain([began]).flatten().collect();
        // Times that cannot be compared with the most complete ones are left out.
        let anchor = times.iter().map(|time| time.anchor).min();
        let times = times.into_iter().filter(|time| Some(time.anchor) == anchor);
        Extent { start: times.clone().min(), end: times.max().filter(|_| !ongoing), ongoing }
    }

    /// Whether a task that failed for want of another job started again after that job was back, and still runs.
    fn has_caught_up(self, finding: &Finding<'h>) -> bool {
        let Self { scene, problem, .. } = self;
        let back = || {
            let (_, provider) = problem.reached.get(&job_of(scene.history, finding.subject.alloc?)?)?;
            let outages = problem.outages.iter().map(|at| &scene.outages[*at]).filter(|it| it.job == *provider);
            outages.map(|outage| outage.end).collect::<Option<Vec<_>>>()?.into_iter().max()
        };
        live_run(finding).and_then(|(_, run)| run.start?.time).zip(back()).is_some_and(|(start, back)| back <= start)
    }

    /// The start of a server's agent with which the errors of reaching a server ended.
    pub(super) fn server_start(self) -> Option<usize> {
        let Blame::Finding(at) = self.problem.blame else { return None };
        let (scene, (of, finding)) = (self.scene, &self.scene.found[at]);
        let span = Span::of(finding).filter(|_| of.id == "network-server-unreachable")?;
        let ending = Span::at(span.end?).widened(5 * SECOND, 30 * SECOND);
        let servers = || scene.history.agents.iter().filter(|agent| agent.is_server()).flat_map(|agent| &agent.inputs);
        scene.changes.iter().position(|change| {
            matches!(change.what, Changed::AgentRestart { .. })
                && change.time.is_some_and(|time| ending.holds(time) && span.start < time)
                && servers().any(|input| std::ptr::eq(*input, change.source.input))
        })
    }

    /// For failures that give no outage, as those of a batch job or in a log: whether the next one is due.
    fn goes_on(self, streak: &Streak<'h>) -> bool {
        let (scene, last) = (self.scene, &streak.failures[streak.failures.len() - 1]);
        let is_due = |within: Nanos| {
            last.seen_until(scene.history).is_some_and(|until| Span::at(last.time).widened(0, within).holds(until))
        };
        let is_later = |time: Option<Time>| time > Some(last.time);
        match &self.problem.blame {
            Blame::Place(contrast)
                if contrast.nothing_starts
                    && let Place::Nodes(nodes) = &contrast.place =>
            {
                let is_untouched = |node: &&str| {
                    !scene.changes_of_node(node).iter().any(|at| is_later(scene.changes[*at].time))
                        && !scene.runs.sound_on(node).any(|sound| is_later(Some(sound.span.start)))
                };
                is_due(5 * MINUTE) && nodes.iter().all(is_untouched)
            }
            _ => {
                last.alloc.revisions.is_empty()
                    && streak.allocs > 1
                    && is_due(15 * SECOND)
                    && !scene.runs.peers(streak).any(|sound| is_later(Some(sound.span.start)))
            }
        }
    }

    /// The changes of what is blamed, and the new versions of the jobs that it hurt.
    pub(super) fn changes(self, hurt: &Hurt<'h>, cause: Option<&RootCause>, extent: &Extent) -> Vec<usize> {
        let Self { scene, problem, .. } = self;
        let Some(start) = extent.start else { return Vec::new() };
        let span = Span { start, end: extent.end };
        let within =
            |lead: Nanos, at: usize| scene.changes[at].time.is_some_and(|time| span.widened(lead, 0).holds(time));
        let mut nodes: Vec<_> =
            cause.into_iter().filter_map(|it| it.node_id.as_deref().or(it.node_name.as_deref())).collect();
        match &problem.blame {
            Blame::Place(contrast) => {
                let streaks = || contrast.streaks.iter().map(|at| &scene.runs.streaks[*at]);
                nodes.extend(streaks().flat_map(|streak| &streak.nodes));
                // A drain may have sent the work there.
                let earlier = streaks().filter_map(|streak| scene.history.alloc(streak.first().alloc.replaces?));
                let moved = earlier.filter(|alloc| alloc.first_with(|state| state.transition.migrate).is_some());
                nodes.extend(moved.filter_map(|alloc| alloc.node_id));
            }
            Blame::Ineligible(changes) => nodes.extend(changes.iter().filter_map(|at| scene.changes[*at].node_id)),
            _ => {}
        }
        let of_nodes = BTreeSet::from_iter(nodes).into_iter().flat_map(|node| scene.changes_of_node(node));
        let of_nodes =
            of_nodes.filter(|at| scene.changes[**at].what != Changed::NodeJoined && scene.changes[**at].job.is_none());
        let mut changes: BTreeSet<_> =
            of_nodes.copied().filter(|at| within(LEAD, *at)).chain(self.server_start()).collect();
        let is_blamed = |job: &JobName<'h>| cause.is_some_and(|cause| cause.job.as_deref() == Some(job.1));
        let blamed = self.acting_job().or_else(|| hurt.keys().copied().find(is_blamed));
        for job in hurt.keys().copied().chain(blamed) {
            let is_blamed = Some(job) == blamed;
            let own = scene.changes_of_job(job).iter().copied().filter(|at| match scene.changes[*at].what {
                Changed::JobVersion { version: 0, .. } => is_blamed && within(MINUTE, *at),
                Changed::JobVersion { .. } => within(if is_blamed { LEAD } else { MINUTE }, *at),
                Changed::Scale { from, to, .. } if from < Some(to) => within(MINUTE, *at),
                _ => is_blamed && within(MINUTE, *at),
            });
            let (before, after): (Vec<_>, Vec<_>) = own.partition(|at| scene.changes[*at].time <= Some(start));
            changes.extend(before.last().into_iter().chain(&after));
        }
        if let Blame::Data(Some((_, name))) | Blame::Missing(_, name) = problem.blame {
            let is_write =
                |at: &usize| matches!(scene.changes[*at].what, Changed::Variable { path, .. } if path == name);
            let writes = (0..scene.changes.len()).filter(|at| is_write(at) && within(LEAD, *at));
            let (before, after): (Vec<_>, Vec<_>) = writes.partition(|at| scene.changes[*at].time <= Some(start));
            changes.extend(before.last().into_iter().chain(&after));
        }
        Vec::from_iter(changes)
    }
}
