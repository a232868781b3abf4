//! What deploy tools and scripts did: refused promotes and runs of Levant.

use nforensics_parsers::facts::{DeployStep, LevantStep, Refusal};
use nforensics_parsers::time::Time;

use super::ids::Ids;
use super::seen::{Seen, Source};

/// The promotes of one deployment that were refused for one reason. They leave no trace in Nomad's state.
pub(crate) struct RefusedPromote<'a> {
    pub deployment_id: Option<&'a str>,
    pub reason: &'a Refusal,
    /// Of the first refusal that has one.
    pub time: Option<Time>,
    /// The first request and the first reply in each input.
    pub requests: Vec<Source<'a>>,
    pub replies: Vec<Source<'a>>,
}

/// One submission of a job by Levant, up to its verdict.
pub(crate) struct LevantRun<'a> {
    pub job_id: Option<&'a str>,
    pub steps: Vec<Seen<'a, LevantStep>>,
}

impl<'a> LevantRun<'a> {
    pub fn step(&self, test: impl Fn(&LevantStep) -> bool) -> Option<Seen<'a, LevantStep>> {
        self.steps.iter().find(|step| test(step)).copied()
    }

    fn has_ended(&self) -> bool {
        self.steps.last().is_some_and(|last| matches!(last.value, LevantStep::Verdict { .. }))
    }
}

pub(super) fn refused_promotes<'a>(steps: &[Seen<'a, DeployStep>], ids: &Ids<'a>) -> Vec<RefusedPromote<'a>> {
    let mut refusals: Vec<RefusedPromote<'a>> = Vec::new();
    let mut request: Option<(&'a str, Source<'a>)> = None;
    for step in steps {
        match step.value {
            DeployStep::PromoteRequested { deployment } => {
                request = Some((ids.deployments.keep(deployment), step.source))
            }
            DeployStep::PromoteRefused { deployment, reason } => {
                let named = deployment.as_deref().map(|id| ids.deployments.keep(id));
                let request = request
                    .filter(|(id, source)| source.same_input(&step.source) && named.is_none_or(|named| named == *id));
                let deployment_id = named.or(request.map(|(id, _)| id));
                let at = refusals
                    .iter()
                    .rposition(|known| known.deployment_id == deployment_id && known.reason == reason)
                    .unwrap_or(refusals.len());
                if at == refusals.len() {
                    refusals.push(RefusedPromote {
                        deployment_id,
                        reason,
                        time: None,
                        requests: Vec::new(),
                        replies: Vec::new(),
                    });
                }
                let known = &mut refusals[at];
                known.time = known.time.into_iter().chain(step.time).min_by_key(|time| (time.anchor, time.nanos));
                if !known.replies.last().is_some_and(|reply| reply.same_input(&step.source)) {
                    known.requests.extend(request.map(|(_, source)| source));
                    known.replies.push(step.source);
                }
            }
            DeployStep::Levant { .. } => {}
        }
    }
    // A reply that names no deployment is the caller's side of a refusal that the agent logged, if there is just one.
    while let Some(at) = refusals.iter().position(|unnamed| {
        unnamed.deployment_id.is_none() && refusals.iter().filter(|other| other.reason == unnamed.reason).count() == 2
    }) {
        let unnamed = refusals.remove(at);
        refusals
            .iter_mut()
            .filter(|named| named.reason == unnamed.reason)
            .for_each(|named| named.replies.extend(&unnamed.replies));
    }
    refusals.sort_by_key(|refusal| (refusal.time, refusal.deployment_id));
    refusals
}

pub(super) fn levant_runs<'a>(steps: &[Seen<'a, DeployStep>]) -> Vec<LevantRun<'a>> {
    let mut runs: Vec<LevantRun<'a>> = Vec::new();
    for seen in steps {
        let DeployStep::Levant { job, step } = seen.value else { continue };
        let (job_id, step) = (job.as_deref(), seen.part(step, seen.source.cite));
        // Runs for different jobs can be interleaved in one CI log.
        let of_input = runs.iter_mut().rev().take_while(|run| run.steps[0].source.same_input(&seen.source));
        let open = of_input.into_iter().find(|run| job_id.is_none() || run.job_id == job_id);
        match open.filter(|run| !run.has_ended() && *step != LevantStep::Triggered) {
            Some(run) => run.steps.push(step),
            None => runs.push(LevantRun { job_id, steps: vec![step] }),
        }
    }
    let key = |run: &LevantRun<'a>| (run.steps[run.steps.len() - 1].time, run.job_id);
    runs.sort_by_key(key);
    runs.dedup_by(|later, earlier| {
        key(later) == key(earlier)
            && later.steps.iter().map(|step| step.value).eq(earlier.steps.iter().map(|step| step.value))
    });
    runs
}
