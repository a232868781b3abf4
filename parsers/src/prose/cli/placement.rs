//! Why a placement failed, as `job run`, `job plan`, the `status` commands and the web UI give it. People paste these
//! lines with or without the output around them.

use super::subject::Subject;
use crate::facts::{Cite, EvalSnapshot, Fact, Observation, PlacementFailure, Text};
use crate::gather::{Format, Gather, clip};
use crate::line::Line;
use crate::prose::words::quoted;

/// More than a group has.
const MOST_REASONS: usize = 100;

#[derive(Default)]
pub struct PlacementReader {
    /// The job whose difference `job plan` has shown.
    planned: Option<Text>,
    /// That difference adds a group and creates no allocation of it.
    creates_nothing: bool,
    /// The last line of a group's list.
    last_line: u64,
}

enum Reason<'a> {
    NoneEligible,
    /// With the number of nodes, unless someone masked it.
    Filtered(String, Option<u32>),
    Exhausted(&'a str, Option<u32>),
    Quota(&'a str),
    Other,
}

impl PlacementReader {
    /// `text` is the line less the monitor's arrow and time. `is_unread` says that it stands under a heading, such as
    /// `Placement Metrics`, where the same words are about a placement that worked.
    pub fn line(
        &mut self,
        line: &Line<'_>,
        text: &str,
        is_unread: bool,
        subject: &mut Subject,
        out: &mut Gather,
    ) -> bool {
        if self.plan_line(line, text, subject, out) {
            return true;
        }
        if let Some((group, unplaced)) = group_heading(text) {
            begin_failure(line, group, unplaced, subject, out);
            self.last_line = line.number;
            return true;
        }
        let (is_bullet, text) = text.strip_prefix("* ").map_or((false, text), |text| (true, text));
        let is_open = subject.placement_failures().is_some_and(|failures| !failures.is_empty());
        let reason = match Reason::of(text) {
            Some(reason) => reason,
            None if is_open && is_bullet && line.number <= self.last_line + 1 => Reason::Other,
            None => return false,
        };
        if !is_open {
            if is_unread || subject.alloc().is_some() {
                return false;
            }
            begin_failure(line, "", None, subject, out);
        }
        if let Some(failure) = subject.placement_failures().and_then(|failures| failures.last_mut()) {
            reason.add_to(failure, text);
        }
        self.last_line = line.number;
        true
    }

    fn plan_line(&mut self, line: &Line<'_>, text: &str, subject: &mut Subject, out: &mut Gather) -> bool {
        let unmarked = text.trim_start_matches(['+', '/', '-', ' ']);
        if let Some((job, "")) = unmarked.strip_prefix("Job: ").and_then(quoted) {
            (self.planned, self.creates_nothing) = (Some(out.text(job)), false);
            return true;
        }
        if let Some((_, "")) = text.strip_prefix("+ Task Group: ").and_then(quoted) {
            self.creates_nothing = true;
            return true;
        }
        let is_warning = unmarked.starts_with("WARNING: Failed to place all");
        let in_plan = subject.eval().is_some_and(|eval| eval.is_dry_run());
        if text == "Scheduler dry-run:" || is_warning && !in_plan {
            let status = Some(out.text(EvalSnapshot::DRY_RUN));
            begin_eval(
                line,
                EvalSnapshot { job: self.planned.take(), status, ..EvalSnapshot::default() },
                subject,
                out,
            );
        } else if !is_warning {
            return in_plan && unmarked == "All tasks successfully allocated.";
        }
        // A system job may leave out nodes. If it leaves out all, it has failed as any job would.
        if let Some(eval) = subject.eval().filter(|_| text.ends_with("on all nodes.") && !self.creates_nothing) {
            eval.scheduler = Some("system".into());
        }
        true
    }
}

pub fn begin_eval(line: &Line<'_>, eval: EvalSnapshot, subject: &mut Subject, out: &mut Gather) {
    let fact = Fact::Eval(Box::new(eval));
    out.tally.count(Format::CliText, 1);
    subject.begin(Observation { cite: Cite::of_line(line), time: None, time_is_outer: false, host: None, fact }, out);
}

/// `Task Group "web" (failed to place 2 allocations):`, the same without the count, or the web UI's `web 2 unplaced`.
fn group_heading(text: &str) -> Option<(&str, Option<u32>)> {
    if let Some((group, count)) = text.strip_suffix(" unplaced").and_then(|text| text.split_once(' ')) {
        return Some((group, Some(count.parse().ok()?)));
    }
    let (group, rest) = quoted(text.strip_prefix("Task Group ").filter(|rest| rest.starts_with('"'))?)?;
    (rest == ":" || rest.starts_with(" (failed to place")).then(|| (group, first_number(rest)))
}

fn begin_failure(line: &Line<'_>, group: &str, unplaced: Option<u32>, subject: &mut Subject, out: &mut Gather) {
    if subject.placement_failures().is_none() {
        begin_eval(line, EvalSnapshot::default(), subject, out);
    }
    let failure = PlacementFailure {
        group: group.into(),
        cite: Cite::of_line(line),
        unplaced,
        nodes_evaluated: None,
        filtered: Vec::new(),
        exhausted: Vec::new(),
        counts_masked: false,
        remarks: Vec::new(),
    };
    if let Some(failures) = subject.placement_failures() {
        failures.push(failure);
    }
}

fn first_number(text: &str) -> Option<u32> {
    text.split(' ').find_map(|word| word.parse().ok())
}

/// A constraint may hold quotes of its own. The web UI has none around it.
fn unquoted(name: &str) -> &str {
    name.strip_prefix('"').and_then(|name| name.strip_suffix('"')).unwrap_or(name)
}

/// The number in `3 nodes`, or `None` within if a mask stands in its place.
fn nodes(text: &str) -> Option<Option<u32>> {
    let (number, noun) = text.split_once(' ')?;
    matches!(noun, "node" | "nodes").then(|| number.parse().ok())
}

impl<'a> Reason<'a> {
    fn of(text: &'a str) -> Option<Self> {
        let filtered = |lead: &str| {
            let rest = text.strip_prefix(lead)?;
            let parted = rest.strip_suffix(" excluded by filter").and_then(|rest| rest.rsplit_once(": "));
            let (name, count) = parted.or_else(|| rest.rsplit_once(" filtered "))?;
            Some((unquoted(name), nodes(count)?))
        };
        if let Some((constraint, count)) = filtered("Constraint ") {
            Some(Self::Filtered(constraint.into(), count))
        } else if let Some((class, count)) = filtered("Class ") {
            Some(Self::Filtered(format!("class {class}"), count))
        } else if let Some(quota) = text.strip_prefix("Quota limit hit ") {
            Some(Self::Quota(unquoted(quota)))
        } else if text.starts_with("No nodes were eligible for evaluation") {
            Some(Self::NoneEligible)
        } else if text.starts_with("No nodes are available in datacenter") {
            Some(Self::Other)
        } else {
            let (what, count) = text.rsplit_once(" exhausted on ")?;
            let count = nodes(count)?;
            match what.strip_prefix("Dimension ") {
                Some(dimension) => Some(Self::Exhausted(unquoted(dimension), count)),
                None => (what == "Resources" || what.starts_with("Class ")).then_some(Self::Other),
            }
        }
    }

    fn add_to(self, failure: &mut PlacementFailure, text: &str) {
        if failure.filtered.len() + failure.exhausted.len() + failure.remarks.len() >= MOST_REASONS {
            return;
        }
        failure.counts_masked |= matches!(self, Self::Filtered(_, None) | Self::Exhausted(_, None));
        match self {
            Self::NoneEligible => failure.nodes_evaluated = Some(0),
            Self::Filtered(name, nodes) => {
                let is_class = |(name, _): &(Text, u32)| name.starts_with("class ");
                failure.filtered.push((name.into(), nodes.unwrap_or(1)));
                if !failure.filtered.iter().all(is_class) {
                    failure.filtered.retain(|reason| !is_class(reason));
                }
            }
            Self::Exhausted(name, nodes) => failure.exhausted.push((name.into(), nodes.unwrap_or(1))),
            Self::Quota(name) => failure.exhausted.push((name.into(), 0)),
            Self::Other => failure.remarks.push(clip(text, 200).into()),
        }
    }
}
