//! The answer of `why`, as a result.

use super::{causes, evidence, masked, notes, owned};
use crate::analysis::Case;
use crate::diagnosis::why::{self, Line};
use crate::error::Error;
use crate::model::{Confidence, Detail, Reason, SCHEMA_VERSION, Timestamp, Why};

pub(crate) fn why(case: &Case<'_>, subject: &str) -> Result<Why, Error> {
    let answer = why::answer(case.history, subject, case.filter.namespace.as_deref())?;
    let (alloc, job) = (answer.alloc, answer.job);
    let mut cited = Vec::new();
    let detail = |Line { label, text, source }: &Line<'_>| {
        let text = masked(text);
        cited.extend(source.map(|source| evidence(&source, &text)));
        Detail { label: (*label).into(), text, evidence: source.map(|_| cited.len() - 1) }
    };
    let known = answer.causes(case.history, &case.options.catalog);
    // A known cause has better advice.
    let details = answer.lines.iter().filter(|line| line.label != "do" || known.is_empty()).map(detail).collect();
    let is_proven = answer.is_proven && answer.reason != Reason::Unknown;
    let oldest = case.history.versions().first().copied();
    Ok(Why {
        schema_version: SCHEMA_VERSION,
        alloc_id: owned(alloc.and_then(|alloc| alloc.id)),
        namespace: owned(job.map_or_else(|| alloc?.namespace, |job| job.namespace)),
        job: owned(job.map_or_else(|| alloc?.job_id, |job| Some(job.id))),
        node_id: owned(alloc.and_then(|alloc| alloc.node_id)),
        node_name: owned(alloc.and_then(|alloc| alloc.node_name)),
        reason: answer.reason,
        confidence: if is_proven { Confidence::Proven } else { Confidence::Likely },
        time: answer.time.map(Timestamp),
        summary: masked(&answer.summary),
        details,
        causes: known.iter().map(|it| causes::cause(case, it)).collect(),
        capture: answer.needs.iter().map(|need| crate::rules::fit_to_release(&need.describe(), oldest)).collect(),
        evidence: cited,
        notes: notes::notes(case).into_iter().filter(|note| note.incomplete).collect(),
    })
}
