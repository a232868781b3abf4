//! Excuses the findings that the configuration names.

use jiff::civil::Date;
use jiff::tz::Offset;

use crate::history::launcher_id;
use crate::report::{Finding, Standing, Suppression, UpstreamStatus};

/// A finding must meet every condition that is set.
#[derive(Debug)]
pub(crate) struct Suppress {
    pub rule: Option<&'static str>,
    pub job: Option<Wildcard>,
    pub namespace: Option<Wildcard>,
    /// As `hashicorp/nomad#7320`.
    pub upstream: Option<String>,
    pub reason: String,
    pub expires: Option<Date>,
}

/// A name in which `*` stands for any characters and `?` for one.
pub(crate) type Wildcard = wildmatch::WildMatch;

impl Suppress {
    fn matches(&self, finding: &Finding) -> bool {
        let names_job = |pattern: &Wildcard| {
            finding.job.iter().any(|job| pattern.matches(job) || pattern.matches(launcher_id(job)))
        };
        // On a release that has the fix, the same trace is a regression or another bug.
        let is_bug = |id: &String| {
            finding.upstream.iter().any(|bug| bug.id == *id && bug.status != UpstreamStatus::FixedInThisVersion)
        };
        let namespace = finding.namespace.as_deref().or(finding.job.as_ref().map(|_| "default"));
        self.rule.is_none_or(|rule| rule == finding.rule)
            && self.job.as_ref().is_none_or(names_job)
            && self.namespace.as_ref().is_none_or(|pattern| namespace.is_some_and(|name| pattern.matches(name)))
            && self.upstream.as_ref().is_none_or(is_bug)
    }
}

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
        rule: suppress.rule.map(Into::into),
        job: suppress.job.as_ref().map(ToString::to_string),
        namespace: suppress.namespace.as_ref().map(ToString::to_string),
        upstream: suppress.upstream.clone(),
        reason: suppress.reason.clone(),
        expires: suppress.expires.map(|day| day.to_string()),
        expired,
        findings: matched,
    }
}
