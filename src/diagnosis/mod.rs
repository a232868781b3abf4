//! Finds the causes of findings, and relates findings to one another.

mod alarms;
mod causes;
mod graph;
pub(crate) mod incidents;
pub(crate) mod problems;
mod reach;
pub(crate) mod records;
mod series;
pub(crate) mod unexplained;
pub(crate) mod why;

use rayon::prelude::*;

pub(crate) use self::causes::Explanation;
use self::causes::{Index, Link};
use self::series::Circumstances;
use self::unexplained::Leftover;
use crate::catalog::{Catalog, Row};
use crate::history::History;
use crate::rules::{self, Rule};

/// A finding, with what it is a finding of.
pub(crate) type Found<'h> = (Diagnosis<'h>, rules::Finding<'h>);

/// Which rule or row a finding is of, and why it happened.
pub(crate) struct Diagnosis<'h> {
    pub id: &'h str,
    /// The ids of the rules and rows that it can be a consequence of.
    pub caused_by: Vec<&'h str>,
    /// Set if it is the finding of a row, and not of a rule.
    pub row: Option<&'h Row>,
    /// The most likely first.
    pub causes: Vec<Explanation<'h>>,
}

pub(crate) struct Diagnosed<'h> {
    /// Those of the rules, in their order, and then those of the catalogue.
    pub found: Vec<Found<'h>>,
    /// The warnings and errors that nothing explains.
    pub leftovers: Vec<Leftover<'h>>,
}

/// Gives the rules' findings their causes, and makes findings of the causes that remain.
pub(crate) fn diagnose<'h>(
    history: &'h History<'h>,
    catalog: &'h Catalog,
    of_rules: Vec<(&'static Rule, rules::Finding<'h>)>,
) -> Diagnosed<'h> {
    let records = causes::recognise(history, catalog);
    let series = series::gather(&records);
    let index = Index::new(history, &series);
    let links: Vec<_> = of_rules.par_iter().map(|(rule, finding)| index.links(rule.id, finding)).collect();
    let findings = || of_rules.iter().map(|(_, finding)| finding);

    let circumstances = Circumstances::new(history);
    let courses: Vec<_> = series.par_iter().map(|series| circumstances.course(series)).collect();
    let mut is_reported = alarms::covered(history, &series, findings().zip(&links));
    let alarms = alarms::remaining(history, &series, &courses, &is_reported);
    alarms.iter().for_each(|at| is_reported[*at] = true);
    let are_left = unexplained::are_left(&records, &series, &courses, &is_reported, findings());

    let explained = |((rule, finding), links): ((&'static Rule, _), Vec<Link>)| {
        let causes = links.iter().filter(|link| link.is_shown).map(|link| index.explanation(link)).collect();
        (Diagnosis { id: rule.id, caused_by: rule.caused_by.to_vec(), row: None, causes }, finding)
    };
    let mut found: Vec<_> = of_rules.into_iter().zip(links).map(explained).collect();
    found.extend(alarms::findings(history, alarms.iter().map(|at| (&series[*at], courses[*at]))));
    graph::put_deeper_causes_first(&mut found);
    Diagnosed { found, leftovers: unexplained::leftovers(records, are_left) }
}
