use super::{causes, delay, evidence, masked, owned};
use crate::analysis::Case;
use crate::catalog::bugs;
use crate::diagnosis::Diagnosis;
use crate::model::{Confidence, Evidence, Finding, Timestamp};
use crate::model::{fingerprint, with_cause};
use crate::rules;

pub(super) fn finding(case: &Case<'_>, rule: &Diagnosis<'_>, found: &rules::Finding<'_>) -> Finding {
    let (history, subject) = (case.history, &found.subject);
    let headline = masked(&found.message);
    let steps = found.steps.iter().enumerate().flat_map(|(number, step)| {
        let note = masked(&step.note);
        step.sources.iter().map(move |source| Evidence {
            step: Some(number + 1),
            time: step.time.map(Timestamp),
            task: owned(step.task),
            event: owned(step.event),
            ..evidence(source, &note)
        })
    });
    let deployment = subject.deployment_id.and_then(|id| history.deployment(id));
    let last_time = found.also_at.iter().flatten().copied().chain(found.until).max();
    Finding {
        rule: rule.id.into(),
        severity: found.severity,
        confidence: if found.doubts.is_empty() { Confidence::Proven } else { Confidence::Likely },
        standing: Default::default(),
        standing_reason: None,
        namespace: owned(subject.namespace),
        job: owned(subject.job),
        job_version: subject.job_version,
        group: owned(subject.group),
        alloc_id: owned(subject.alloc.and_then(|alloc| alloc.id)),
        task: owned(subject.task),
        deployment_id: owned(subject.deployment_id),
        node_id: owned(subject.node_id),
        node_name: owned(subject.node_name),
        nomad_version: found.release.version.map(|version| version.to_string()),
        time: found.time.map(Timestamp),
        until: last_time.filter(|last| Some(*last) > found.time).map(Timestamp),
        ongoing: found.ongoing,
        occurrences: (1 + found.also_at.len()).saturating_add(found.repeats),
        message: if found.doubts.is_empty() {
            headline.clone()
        } else {
            format!("{headline} (likely: {})", found.doubts.join("; "))
        },
        headline,
        inferred: found.doubts.iter().map(|doubt| doubt.to_string()).collect(),
        impact: masked(&found.impact),
        advice: masked(&found.advice),
        changed_fields: deployment.and_then(|deployment| history.changed_fields(deployment)).unwrap_or_default(),
        skipped_delay: found.skipped_delay.map(|(setting, from, length)| delay(setting, subject.task, from, length)),
        settings: None,
        related_alloc_ids: found.allocs.iter().filter_map(|alloc| owned(alloc.id)).collect(),
        fingerprint: with_cause(
            &fingerprint(rule.id, [subject.namespace, subject.job, subject.group, subject.task]),
            &found.cause,
        ),
        incident: 0,
        problem: None,
        evidence: steps.collect(),
        causes: rule.causes.iter().map(|cause| causes::cause(case, cause)).collect(),
        upstream: bugs::matching(
            rule.id,
            &found.signs,
            rule.causes.iter().map(|cause| (&*cause.hit.row.id, cause.record.text())),
            found.release.version,
        ),
    }
}
