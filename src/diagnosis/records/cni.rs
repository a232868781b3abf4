//! A client without CNI plugins is healthy, until a job needs them. Nomad then logs nothing more: the job is just never
//! placed. So a log and a job file show it only together.

use nforensics_parsers::facts::{GroupSpec, Notice};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::history::{History, Job, Seen};

const NO_FOLDER: &str = "failed to read CNI plugins directory";

/// From Nomad 1.11.2 on a client looks in both by default, and needs only one.
const DEFAULT_FOLDERS: [&str; 2] = ["/opt/cni/bin", "/usr/libexec/cni"];

/// Each group that needs the plugins and has not run, with a line that says that they are missing. None unless every
/// client lacks them.
pub(super) fn waiting<'h>(history: &'h History<'h>) -> Vec<(&'h Job<'h>, &'h GroupSpec, &'h Seen<'h, Notice>)> {
    // With the servers' records, a rule has the scheduler's own reason.
    let jobs = history.jobs.iter().filter(|job| job.allocs.is_empty() && job.evals.is_empty() && job.states.is_empty());
    let groups = jobs.filter_map(|job| Some((job, job.newest_spec()?.value)));
    let groups = groups.flat_map(|(job, spec)| spec.groups.iter().map(move |group| (job, group)));
    let mut groups = Vec::from_iter(groups.filter(|(_, group)| group.uses_cni));
    let Some(line) = (!groups.is_empty()).then(|| lacking_everywhere(history)).flatten() else { return Vec::new() };
    // A log names no job, so a task of that name may be the group's.
    let ran: FxHashSet<_> = history.allocs.iter().flat_map(|alloc| &alloc.tasks).filter_map(|task| task.name).collect();
    groups.retain(|(_, group)| group.tasks.iter().all(|task| !ran.contains(&*task.name)));
    groups.into_iter().map(|(job, group)| (job, group, line)).collect()
}

fn lacking_everywhere<'h>(history: &'h History<'h>) -> Option<&'h Seen<'h, Notice>> {
    let lines = || history.notices.iter().filter(|line| line.message == NO_FOLDER);
    let mut missing: FxHashMap<_, FxHashSet<_>> = FxHashMap::default();
    for line in lines() {
        missing.entry(line.agent.map(|at| at.get())).or_default().extend(line.value.field("cni_path"));
    }
    let mut clients = history.agents.iter().enumerate().filter(|(_, agent)| agent.is_client());
    let all_lack_them = clients.all(|(at, agent)| {
        let Some(missing) = missing.get(&Some(at)) else { return false };
        let has_one_default = history.agent_release(agent, None).at_least(1, 11, 2) == Some(false);
        has_one_default || DEFAULT_FOLDERS.iter().filter(|folder| missing.contains(*folder)).count() != 1
    });
    lines().next().filter(|_| all_lack_them)
}
