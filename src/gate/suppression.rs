//! Excuses the findings that the configuration names.

use jiff::civil::Date;
use jiff::tz::Offset;

use crate::config::Suppress;
use crate::model::{Finding, Standing, Suppression};

pub(super) fn apply(suppressions: &[Suppress], findings: &mut [Finding]) -> Vec<Suppression> {
    let today = Offset::UTC.to_datetime(jiff::Timestamp::now()).date();
    suppressions.iter().map(|suppress| apply_one(suppress, findings, today)).collect()
}

fn apply_one(suppress: &Suppress, findings: &mut [Finding], today: Date) -> Suppression {
    let expired = suppress.expires.is_some_and(|last_day| last_day < today);
    let reason = match (suppress.expires, &suppress.reason) {
        (Some(day), reason) if expired => format!("its suppression expired on {day}: {reason}"),
        (Some(day), reason) => format!("suppressed until {day}: {reason}"),
        (None, reason) => format!("suppressed: {reason}"),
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
        rule: suppress.rule.clone(),
        job: suppress.job.as_ref().map(ToString::to_string),
        namespace: suppress.namespace.as_ref().map(ToString::to_string),
        upstream: suppress.upstream.clone(),
        reason: suppress.reason.clone(),
        expires: suppress.expires.map(|day| day.to_string()),
        expired,
        findings: matched,
    }
}
