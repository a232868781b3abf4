//! Finds the allocation or job that a user means.

use crate::history::{Alloc, History, Job};
use crate::words::{count, list, short_id, suggestion};

pub(super) enum Asked<'h> {
    Alloc(&'h Alloc<'h>),
    Job(&'h Job<'h>),
}

/// A job's whole id comes first, since an allocation can still be named by a longer prefix.
pub(super) fn find<'h>(history: &'h History<'h>, subject: &str, namespace: Option<&str>) -> Result<Asked<'h>, String> {
    let is_within = |own: Option<&str>| namespace.zip(own).is_none_or(|(wanted, own)| wanted == own);
    let namesakes: Vec<_> = history.jobs.iter().filter(|job| job.id == subject).collect();
    let namespaces = || list(namesakes.iter().filter_map(|job| job.namespace), 8);
    let mut jobs: Vec<_> = namesakes.iter().copied().filter(|job| is_within(job.namespace)).collect();
    if jobs.len() > 1 {
        jobs.retain(|job| job.namespace.is_some());
    }
    match jobs[..] {
        [] => {}
        [job] => return Ok(Asked::Job(job)),
        _ => return Err(format!("the namespaces {} each have a job {subject:?}; add --namespace", namespaces())),
    }

    let prefix = subject.to_ascii_lowercase();
    // The evidence may hold only a prefix too.
    let fits = |id: &str| !prefix.is_empty() && (id.starts_with(&prefix) || id.len() >= 8 && prefix.starts_with(id));
    let allocs = history.allocs.iter().filter(|alloc| alloc.id.is_some_and(fits) && is_within(alloc.namespace));
    let allocs: Vec<_> = allocs.collect();
    if let Some(alloc) =
        allocs.iter().find(|alloc| allocs.len() == 1 || alloc.id.is_some_and(|id| id.len() > 8 && id == prefix))
    {
        return Ok(Asked::Alloc(alloc));
    }
    if !allocs.is_empty() {
        let named = allocs.iter().map(|alloc| {
            let id = if prefix.len() < 8 { alloc.short_id() } else { alloc.id.unwrap_or_default() };
            alloc.job_id.map_or_else(|| id.into(), |job| format!("{id} (job {job})"))
        });
        return Err(format!("{subject:?} fits {}: {}", count(allocs.len(), "allocation"), list(named, 8)));
    }
    if !namesakes.is_empty() {
        return Err(format!("job {subject:?} is not in that namespace, but in {}", namespaces()));
    }

    let jobs = history.jobs.iter().map(|job| job.id);
    let ids = history.allocs.iter().filter_map(|alloc| alloc.id).map(short_id);
    let hint = match suggestion(subject, jobs.clone().chain(ids.filter(|id| id.get(..2) == prefix.get(..2)))) {
        hint if !hint.is_empty() => hint,
        _ if history.jobs.is_empty() => "; it names no job, so give an allocation's id, or add the job file".into(),
        _ => format!("; its jobs are {}", list(jobs, 8)),
    };
    Err(format!("the evidence has no job or allocation {subject:?}{hint}"))
}
