//! What a deploy tool or script did and was told. Times are on that machine's clock.

use super::Text;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum DeployStep {
    /// A command, a request body or a script's own line that promotes this deployment (an id or a prefix).
    PromoteRequested { deployment: Text },
    /// Nomad turned a promote down. Where the reply names no deployment, it belongs to the request before it.
    PromoteRefused { deployment: Option<Text>, reason: Refusal },
    /// A step of a Levant run. Old releases do not name the job.
    Levant { job: Option<Text>, step: LevantStep },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Refusal {
    /// The deployment had already finished.
    Terminal,
    TooFewHealthy {
        group: Text,
        healthy: u32,
        desired: u32,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum LevantStep {
    /// It submits the job: a run begins.
    Triggered,
    /// The evaluation of its submission.
    Evaluated(Text),
    /// It saw no job-level `update` block, and so will not follow a deployment.
    NoUpdateBlock,
    /// It watches task states only.
    CheckingStatus,
    WatchingDeployment,
    /// It saw this allocation.
    SawAlloc(Text),
    DeploymentEnded {
        deployment: Text,
        successful: bool,
    },
    /// It follows `DeploymentEnded` if the deployment failed, and was not cancelled.
    DeploymentFailed(Text),
    Verdict {
        successful: bool,
    },
}

impl Refusal {
    /// Recognises Nomad's wording for a refused promote anywhere in a reply.
    pub fn find(reply: &str) -> Option<Self> {
        if reply.contains("can't promote terminal deployment") {
            return Some(Self::Terminal);
        }
        let (before, _) = reply.split_once(" healthy allocations")?;
        let (group, counts) = before.rsplit_once("Task group ")?.1.rsplit_once(" has ")?;
        let (healthy, desired) = counts.split_once('/')?;
        Some(Self::TooFewHealthy {
            group: group.trim_matches(['"', '\\']).into(),
            healthy: healthy.parse().ok()?,
            desired: desired.parse().ok()?,
        })
    }

    /// Also recognises the words for a deployment that finished during the request. Other verbs share those, so
    /// the reply must be known to answer a promote.
    pub fn in_reply_to_promote(reply: &str) -> Option<Self> {
        let finished = reply.contains("\" is terminal") || reply.contains("\" has terminal status");
        Self::find(reply).or(finished.then_some(Self::Terminal))
    }
}
