//! Groups the warnings and errors that nothing explains.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use nforensics_parsers::facts::Level;
use nforensics_parsers::gather::clip;
use nforensics_parsers::template;
use nforensics_parsers::time::Time;
use rustc_hash::{FxHashMap, FxHashSet};

use super::causes::spot;
use super::records::Record;
use super::series::{Course, Series};
use crate::catalog::Hit;
use crate::history::Source;
use crate::model::Component;
use crate::rules::Finding;

/// A stack trace is longer, and its start tells it.
const LONGEST_TEMPLATE: usize = 500;

/// A line that nothing explains, with the component that its words point to.
pub(crate) type Leftover<'h> = (Record<'h>, Option<Component>);

/// Marks the warnings and errors that no finding cites or stands for, and that no row knows to be harmless.
pub(super) fn are_left<'f, 'h: 'f>(
    records: &[(Record<'h>, Option<Hit<'h>>)],
    all: &[Series<'_, 'h>],
    courses: &[Course],
    is_reported: &[bool],
    findings: impl Iterator<Item = &'f Finding<'h>>,
) -> Vec<bool> {
    let cited: FxHashSet<_> =
        findings.flat_map(|finding| &finding.steps).flat_map(|step| &step.sources).map(spot).collect();
    let is_left = |(record, _): &(Record<'_>, _)| record.is_warning() && !cited.contains(&spot(&record.source));
    let mut is_left: Vec<_> = records.iter().map(is_left).collect();
    for (at, series) in all.iter().enumerate() {
        if is_reported[at] || !series.hit.is_guess() && courses[at] != Course::Unclear {
            series.records.iter().for_each(|(record, ..)| is_left[*record] = false);
        }
    }
    is_left
}

pub(super) fn leftovers<'h>(records: Vec<(Record<'h>, Option<Hit<'h>>)>, are_left: Vec<bool>) -> Vec<Leftover<'h>> {
    let left = records.into_iter().zip(are_left).filter(|(_, is_left)| *is_left);
    left.map(|((record, hit), _)| (record, hit.filter(Hit::names_component).map(|hit| hit.component))).collect()
}

/// The lines of one template.
pub(crate) struct Group<'h> {
    pub template: String,
    pub program: &'h str,
    /// These three are of its first line.
    pub component: Option<Component>,
    pub time: Option<Time>,
    pub source: Source<'h>,
    pub last_time: Option<Time>,
    pub is_error: bool,
    pub count: u64,
    pub hosts: BTreeSet<&'h str>,
}

/// Errors before warnings, and of each the most frequent first. `masked` sees each text whole, since a secret is
/// known by its shape.
pub(crate) fn group<'h>(lines: impl Iterator<Item = Leftover<'h>>, masked: impl Fn(&str) -> String) -> Vec<Group<'h>> {
    let (mut groups, mut positions) = (Vec::with_capacity(lines.size_hint().1.unwrap_or(0)), FxHashMap::default());
    for (record, component) in lines {
        let Some(line) = record.line() else { continue };
        let at = *positions.entry((record.program, template::hash(line))).or_insert_with(|| {
            groups.push(Group {
                template: clip(&template::of(&masked(&line.words())), LONGEST_TEMPLATE).into(),
                program: record.program,
                component,
                time: record.time,
                source: record.source,
                last_time: None,
                is_error: false,
                count: 0,
                hosts: BTreeSet::new(),
            });
            groups.len() - 1
        });
        let group = &mut groups[at];
        group.last_time = group.last_time.max(record.time);
        group.is_error |= line.level == Some(Level::Error);
        group.count = group.count.saturating_add(record.count());
        // An agent that names no host goes by the path of its log, which the citation gives.
        group.hosts.extend(record.subject.node_name.filter(|name| !name.contains(std::path::is_separator)));
    }
    let rank = |group: &Group<'h>| (Reverse((group.is_error, group.count)), group.program);
    groups.sort_unstable_by(|one, other| (rank(one), &one.template).cmp(&(rank(other), &other.template)));
    groups
}
