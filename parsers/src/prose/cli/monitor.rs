//! What `nomad job run` and its kin print while they follow an evaluation.

use std::sync::Arc;

use super::subject::Subject;
use super::{placement, stamp};
use crate::facts::{AllocSnapshot, Cite, ClientStatus, EvalSnapshot, Fact};
use crate::gather::{Format, Gather};
use crate::line::Line;
use crate::prose::words::{is_id, quoted};

/// The monitor's own words, without its arrow, time or spinner.
pub fn message(text: &str) -> &str {
    let text = text.strip_prefix("==>").unwrap_or(text).trim_start();
    let text = stamp::leading(text).and_then(|stamp| stamp.rest.strip_prefix(':')).unwrap_or(text);
    text.trim_start_matches(|c: char| !c.is_ascii() || matches!(c, ' ' | '!'))
}

pub fn line(line: &Line<'_>, text: &str, subject: &mut Subject, out: &mut Gather) -> bool {
    let message = message(text);
    if !message.starts_with(['A', 'D', 'E', 'M']) {
        return false;
    }
    let Some(((lead, _), (name, rest))) = message.split_once(" \"").zip(quoted(message)) else { return false };
    match lead {
        "Monitoring evaluation" if is_id(name) => begin_eval(line, name, subject, out),
        "Evaluation" if is_id(name) && rest.starts_with(" finished with status") => {
            if subject.eval().is_none_or(|eval| &*eval.id != name) {
                begin_eval(line, name, subject, out);
            }
            let status = quoted(rest).map(|(status, _)| out.text(status));
            subject.eval().into_iter().for_each(|eval| eval.status = status.clone());
        }
        "Evaluation" if rest.starts_with(" waiting for additional capacity") => {
            subject.eval().into_iter().for_each(|eval| eval.blocked_eval = Some(name.into()));
        }
        "Evaluation triggered by job" => subject.eval().into_iter().for_each(|eval| eval.job = Some(name.into())),
        "Evaluation triggered by node" => subject.eval().into_iter().for_each(|eval| eval.node_id = Some(name.into())),
        "Evaluation within deployment:" => {
            subject.eval().into_iter().for_each(|eval| eval.deployment_id = Some(name.into()));
        }
        "Evaluation status changed:" => {}
        "Monitoring deployment" | "Deployment" if is_id(name) && rest.len() <= " in progress...".len() => {}
        "Allocation" if is_id(name) => return alloc(line, name, rest, subject, out).is_some(),
        _ => return false,
    }
    true
}

fn begin_eval(line: &Line<'_>, id: &str, subject: &mut Subject, out: &mut Gather) {
    // Some releases announce the same evaluation at every poll.
    if subject.eval().is_some_and(|eval| &*eval.id == id) {
        return;
    }
    placement::begin_eval(line, EvalSnapshot { id: out.text(id), ..EvalSnapshot::default() }, subject, out);
}

fn alloc(line: &Line<'_>, id: &str, rest: &str, subject: &mut Subject, out: &mut Gather) -> Option<()> {
    let (first, after) = quoted(rest)?;
    let (second, _) = quoted(after)?;
    let mut alloc = AllocSnapshot { id: out.text(id), ..AllocSnapshot::default() };
    let placement = Arc::make_mut(&mut alloc.placement);
    if rest.starts_with(" created: node") || rest.starts_with(" modified: node") {
        (placement.node_id, placement.group) = (Some(out.text(first)), Some(out.text(second)));
    } else if rest.starts_with(" status changed:") {
        alloc.state.client_status = ClientStatus::parse(second);
    } else {
        return None;
    }
    match subject.eval() {
        Some(eval) => (placement.job, alloc.state.eval_id) = (eval.job.clone(), Some(eval.id.clone())),
        None => out.tally.count(Format::CliText, 1),
    }
    out.observe_at(Cite::of_line(line), None, Fact::Alloc(Box::new(alloc)));
    Some(())
}
