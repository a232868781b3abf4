//! Tells a drain from `nomad alloc stop`. Nomad describes both as a migration.

use nforensics_parsers::facts::{EvalSnapshot, Request};
use nforensics_parsers::time::{MINUTE, Nanos, SECOND};

use super::stop::Stop;
use super::{Answer, node_of, precedes, quoting};
use crate::history::{Change, Changed, Seen};
use crate::model::Reason;
use crate::rules::shared::{NODES, is_triggered_by};

/// The longest that a busy scheduler and a shutdown delay may put between the request and the kill.
const REQUEST_TO_STOP: Nanos = 5 * MINUTE;

/// With no order from the servers, it goes by the requests in the logs.
pub(super) fn settle<'h>(stop: &Stop<'h>) -> Option<Answer<'h>> {
    let by_user = || stop.because(Reason::AllocStop, "a user stopped it (nomad alloc stop)");
    let request = stop.history.requests().find(|request| {
        matches!(request.value, Request::StopAlloc(id) if stop.history.alloc(id).is_some_and(|it| it.id == stop.alloc.id))
            && !precedes(stop.time, SECOND, request.time)
    });
    if let Some(request) = request {
        return Some(by_user().step("asked", request.time, "the request", request.source));
    }
    let drain = drain_at_the_time(stop);
    if stop.order.is_none() {
        return drain.map(|drain| drained(stop, &drain).likely_if(true));
    }
    match (trigger(stop), drain) {
        (Some((eval, is_sure)), _) if is_triggered_by(&eval, "alloc-stop") => {
            Some(by_user().likely_if(!is_sure).step("asked", eval.created, "an evaluation for alloc-stop", eval.source))
        }
        (_, Some(drain)) => Some(drained(stop, &drain)),
        (Some((eval, is_sure)), None) => {
            let answer = stop.because(Reason::NodeDrain, format!("{} was drained", node_of(stop.alloc)));
            let answer = answer.step("asked", eval.created, "an evaluation for node-drain", eval.source);
            Some(answer.likely_if(!is_sure).need(NODES))
        }
        (None, None) => None,
    }
}

/// The evaluation that came with the mark to migrate, and whether no other can be meant.
fn trigger<'h>(stop: &Stop<'h>) -> Option<(Seen<'h, EvalSnapshot>, bool)> {
    let job = stop.job?;
    let evals = ["alloc-stop", "node-drain"].into_iter().flat_map(|it| stop.history.evals_triggered_by(job, it));
    let evals: Vec<_> = evals.filter(|eval| stop.lived_to_see(eval.create_index, eval.created)).collect();
    // One Raft write makes both.
    let marked = stop.alloc.first_with(|state| state.transition.migrate).and_then(|marked| marked.index);
    if let Some(eval) = evals.iter().find(|eval| marked.is_some() && eval.create_index == marked) {
        return Some((*eval, true));
    }
    let recent = evals.iter().filter(|eval| !precedes(eval.created, REQUEST_TO_STOP, stop.time));
    let last = recent.clone().max_by_key(|eval| eval.create_index)?;
    let has_rival = recent.clone().any(|other| other.triggered_by != last.triggered_by);
    // The evaluation that stops it places its replacement.
    let next = stop.alloc.replaced_by.and_then(|id| stop.history.alloc(id));
    let placed_by =
        next.and_then(|next| next.revisions.iter().find_map(|revision| revision.value.state.eval_id.as_deref()));
    let placer = recent.clone().find(|eval| placed_by.is_some_and(|id| eval.id.starts_with(id)));
    Some(placer.map_or((*last, !has_rival), |eval| (*eval, true)))
}

/// The node's last drain may be a later one, and an earlier one may have ended and left the allocation alone.
fn drain_at_the_time<'h>(stop: &Stop<'h>) -> Option<Change<'h>> {
    let changes = stop.node_changes();
    let is_drain = |change: &Change<'_>| matches!(change.what, Changed::Drain { .. } | Changed::DrainRequest);
    let at = changes.iter().rposition(|change| is_drain(change) && stop.lived_to_see(None, change.time))?;
    let end = changes[at..].iter().find(|change| matches!(change.what, Changed::DrainDone | Changed::DrainCancelled));
    // Without the servers' order, only the time ties the two.
    let slack = if stop.order.is_some() { REQUEST_TO_STOP } else { 2 * SECOND };
    let was_over = end.is_some_and(|end| precedes(end.time, slack, stop.time));
    let drain = changes.into_iter().nth(at)?;
    // The request may also have cancelled a drain.
    let is_stale = drain.what == Changed::DrainRequest && precedes(drain.time, REQUEST_TO_STOP, stop.time);
    (!was_over && !is_stale).then_some(drain)
}

fn drained<'h>(stop: &Stop<'h>, drain: &Change<'h>) -> Answer<'h> {
    let (message, accessor) = match drain.what {
        Changed::Drain { message, accessor } => (message, accessor),
        _ => (None, None),
    };
    let who = match accessor {
        None => "the drain began".into(),
        Some("token:acls-disabled") => "token accessor: none (ACLs are off)".into(),
        Some(id) => format!("token accessor: {}", id.strip_prefix("token:").unwrap_or(id)),
    };
    let cause = format!("{} was drained{}", node_of(stop.alloc), quoting(message));
    stop.because(Reason::NodeDrain, cause).step("asked", drain.time, who, drain.source)
}
