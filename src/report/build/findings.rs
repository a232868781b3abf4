use super::{delay, evidence, masked, owned};
use crate::history::{History, launcher_id};
use crate::report::{Confidence, Evidence, Finding, Timestamp};
use crate::rules::{self, Rule};
use crate::upstream;

pub(super) fn finding(history: &History<'_>, rule: &Rule, found: &rules::Finding<'_>) -> Finding {
    let subject = &found.subject;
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
        fingerprint: fingerprint(rule.id, [subject.namespace, subject.job, subject.group, subject.task]),
        incident: 0,
        evidence: steps.collect(),
        upstream: upstream::matching(rule.id, found),
    }
}

/// 64-bit FNV-1a, written out because baselines keep these for ever and no library's hash may change them.
pub(crate) fn fingerprint(rule: &str, [namespace, job, group, task]: [Option<&str>; 4]) -> String {
    // A log or CLI text names no namespace, and the same fault must hash alike from any source.
    let parts = [Some(rule), namespace.or(Some("default")), job.map(launcher_id), group, task];
    let bytes = parts.iter().flat_map(|part| part.unwrap_or("").bytes().chain([0]));
    let hash =
        bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3));
    format!("v1:{hash:016x}")
}
