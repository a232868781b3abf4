//! Excuses the findings that the configuration names.

use crate::config::{Pattern, Suppress};
use crate::model::{Finding, Standing, Suppression};

pub(super) fn apply(suppressions: &[Suppress], findings: &mut [Finding]) -> Vec<Suppression> {
    suppressions.iter().map(|suppress| apply_one(suppress, findings)).collect()
}

fn apply_one(suppress: &Suppress, findings: &mut [Finding]) -> Suppression {
    let (expires, why) = (suppress.expires.map(|day| day.0), suppress.reason.0.trim());
    let expired = suppress.has_expired();
    let reason = match expires {
        Some(day) if expired => format!("its suppression expired on {day}: {why}"),
        Some(day) => format!("suppressed until {day}: {why}"),
        None => format!("suppressed: {why}"),
    };
    let mut matched = 0;
    for finding in findings.iter_mut().filter(|finding| suppress.matches(finding)) {
        matched += 1;
        if finding.standing == Standing::Failing {
            finding.standing = if expired { Standing::Failing } else { Standing::Suppressed };
            finding.standing_reason = Some(reason.clone());
        }
    }
    Suppression {
        rule: suppress.rule.as_ref().map(|id| id.get_ref().0.clone()),
        job: suppress.job.as_ref().map(Pattern::text),
        namespace: suppress.namespace.as_ref().map(Pattern::text),
        node: suppress.node.as_ref().map(Pattern::text),
        upstream: suppress.upstream.as_ref().map(|bug| bug.0.clone()),
        reason: why.into(),
        expires: expires.map(|day| day.to_string()),
        expired,
        findings: matched,
    }
}
