//! Causes and unexplained lines, as a report has them.

use super::{evidence, masked};
use crate::analysis::Case;
use crate::catalog::Origin;
use crate::catalog::chain::decisive;
use crate::diagnosis::Explanation;
use crate::diagnosis::unexplained::{self, Group, Leftover};
use crate::model::{Cause, Confidence, Evidence, Timestamp, Unexplained};

/// More unexplained messages than any brief format lists. It only counts the rest.
const CITED_WHEN_BRIEF: usize = 100;

pub(super) fn cause(case: &Case<'_>, Explanation { hit, record, is_proven }: &Explanation<'_>) -> Cause {
    let cite = |source| Evidence { time: record.time.map(Timestamp), ..evidence(&source, "") };
    let mut cited: Vec<_> = record.sources().map(cite).collect();
    // Masked first: a secret is known by the words before it, which the quote may lose.
    let mut quote = decisive(&masked(&record.words(hit.fragment)), hit.fragment).to_owned();
    if record.origin == Origin::Stderr && case.options.redaction.hides_task_logs {
        // A task's output can hold anything, so only the words that the catalogue itself has are shown of it.
        let line = record.source.cite.excerpt();
        let known = hit.known_words(&line);
        quote = line[known.clone()].into();
        for cited in &mut cited {
            (cited.column, cited.excerpt) = (1 + known.start as u32, quote.clone());
        }
    }
    Cause {
        id: hit.row.id.clone(),
        component: hit.component,
        confidence: if *is_proven { Confidence::Proven } else { Confidence::Likely },
        summary: hit.summary(),
        quote,
        action: hit.action(),
        links: hit.row.links.clone(),
        evidence: cited,
    }
}

/// A line about no allocation may bear on any job, so only a time or a node leaves it out.
pub(super) fn unexplained(case: &Case<'_>, leftovers: Vec<Leftover<'_>>) -> Vec<Unexplained> {
    let filter = case.filter;
    let shown = leftovers.into_iter().filter(|(record, _)| {
        filter.shows_time(record.time)
            && (record.subject.alloc.is_none() && filter.node.is_none() || filter.names(&record.subject))
    });
    let most_cited = if case.options.is_brief() { CITED_WHEN_BRIEF } else { usize::MAX };
    let describe = |(at, group): (usize, Group<'_>)| Unexplained {
        template: group.template,
        program: group.program.into(),
        level: if group.is_error { "error" } else { "warning" }.into(),
        component: group.component,
        count: group.count,
        time: group.time.map(Timestamp),
        until: group.last_time.filter(|last| Some(*last) > group.time).map(Timestamp),
        hosts: group.hosts.into_iter().map(Into::into).collect(),
        evidence: if at < most_cited { vec![evidence(&group.source, "")] } else { Vec::new() },
    };
    unexplained::group(shown, masked).into_iter().enumerate().map(describe).collect()
}
