//! Evidence that a rule lacked, and the command that would capture it.

use nforensics_parsers::version::Version;

use super::shared::{alloc_command, command};
use crate::history::Alloc;
use crate::words::{shell_word, short_id};

#[derive(Clone, Copy)]
pub(crate) enum Need<'h> {
    /// The settings that an allocation ran under.
    Spec(&'h Alloc<'h>),
    /// Its task events, health verdict and stop order, as the API has them.
    AllocJson(&'h Alloc<'h>),
    /// Events that the API has forgotten, or that a table gives too coarsely.
    EventHistory,
    ClientVersion(&'h Alloc<'h>),
    /// A client's log at the given level.
    ClientLog(&'static str),
    ServerLog,
    /// Allocations at all.
    Allocs,
    Deployment(&'h str),
    /// Deployments at all.
    Deployments,
    /// The versions of a job, by namespace and id.
    Job(Option<&'h str>, &'h str),
    /// Anything else: what it is, a colon, and the command.
    Other(&'static str),
}

impl Need<'_> {
    /// What is missing, then the command.
    pub fn describe(&self) -> String {
        let alloc_json = |alloc| alloc_command("status -json", alloc);
        match *self {
            Self::Spec(alloc) => match alloc.job_id.filter(|_| alloc.job_version.is_none() && alloc.spec().is_none()) {
                Some(job) => format!("the job spec: {}", command("job inspect", alloc.namespace, job)),
                // The allocation carries the very version that it ran.
                None => format!("the job spec: {}", alloc_json(alloc)),
            },
            Self::AllocJson(alloc) => format!("the allocation's events and health: {}", alloc_json(alloc)),
            Self::EventHistory => "every task event with its exact time, recorded as it happens: nforensics collect -o evidence --duration 10m".into(),
            Self::ClientVersion(alloc) => {
                format!("the client's Nomad version (or pass --nomad-version): nomad node status -json {}", shell_word(alloc.node_id.map_or("NODE", short_id)))
            }
            Self::ClientLog(level) => format!("the client's log at {level}: nomad monitor -log-level={level} -node-id=NODE"),
            Self::ServerLog => "a server's log: nomad monitor -server-id=leader".into(),
            Self::Allocs => "the allocations with their events and health: nomad operator api '/v1/allocations?namespace=*'".into(),
            Self::Deployment(id) => format!("the deployment: nomad deployment status -json {}", shell_word(short_id(id))),
            Self::Deployments => "the deployments: nomad operator api '/v1/deployments?namespace=*'".into(),
            Self::Job(namespace, job) => format!("the job's versions: {}", command("job history -json", namespace, job)),
            Self::Other(need)  => need.into(),
        }
    }
}

/// A [description](Need::describe), with a command that this release has.
pub(crate) fn fit_to_release(need: &str, release: Option<Version>) -> String {
    let is_before = |first: Version| release.is_some_and(|release| release < first);
    if let Some((what, options)) = need.split_once(": nomad monitor").filter(|_| is_before(Version::new(0, 10, 2))) {
        let level = if options.contains("-log-level") { ", after you set that log_level" } else { "" };
        return format!("{what}{level}: journalctl -u nomad");
    }
    let Some((what, path)) = need.split_once(": nomad operator api ").filter(|_| is_before(Version::new(1, 3, 0)))
    else {
        return need.into();
    };
    // Not every list takes the wildcard before that.
    let path = if is_before(Version::new(1, 2, 4)) { &path.replace("?namespace=*", "") } else { path };
    format!("{what}: curl \"$NOMAD_ADDR{}\"", path.trim_matches('\''))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_release_gets_commands_that_it_has() {
        let of = |need: Need<'_>, release| fit_to_release(&need.describe(), Version::parse(release));
        assert_eq!(of(Need::ServerLog, "0.10.1"), "a server's log: journalctl -u nomad");
        assert_eq!(of(Need::ServerLog, "0.10.2"), Need::ServerLog.describe());
        assert_eq!(of(Need::Deployments, "0.8.4"), r#"the deployments: curl "$NOMAD_ADDR/v1/deployments""#);
        assert_eq!(of(Need::Deployments, "1.2.6"), r#"the deployments: curl "$NOMAD_ADDR/v1/deployments?namespace=*""#);
        assert_eq!(of(Need::Deployments, "unknown"), Need::Deployments.describe());
    }
}
