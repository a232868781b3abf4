//! The warnings and errors logged around the allocations that a filter chose: all there is for a bug with no rule yet.

use std::fmt::Write;

use nforensics_parsers::facts::{self, Level};
use nforensics_parsers::template;
use nforensics_parsers::time::{MINUTE, Time};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{evidence, masked};
use crate::analysis::Case;
use crate::history::{AgentAt, Alloc, Seen};
use crate::model::{Notice, Timestamp};

/// How long before and after an allocation's life a line is still around it.
const MARGIN: i64 = MINUTE;

/// Like lines as one, oldest first.
pub(super) fn notices(case: &Case<'_>) -> Vec<Notice> {
    let mut notices: Vec<Notice> = Vec::new();
    let mut positions = FxHashMap::default();
    for line in around(case) {
        let at = *positions.entry((line.level, template::hash(line))).or_insert(notices.len());
        if at == notices.len() {
            notices.push(first_of_its_kind(line));
        } else {
            notices[at].occurrences = notices[at].occurrences.saturating_add(line.dropped_before).saturating_add(1);
            notices[at].until = line.time.map(Timestamp).filter(|time| Some(*time) > notices[at].time);
        }
    }
    notices
}

/// The lines of the chosen allocations' clients and of the servers, less those about other allocations.
pub(crate) fn around<'h>(case: &Case<'h>) -> impl Iterator<Item = &'h Seen<'h, facts::Notice>> {
    let (history, filter) = (case.history, case.filter);
    let chosen: Vec<&Alloc<'_>> = history.allocs.iter().filter(|alloc| filter.shows_alloc(alloc)).collect();
    let is_by_name = filter.names_subjects();
    let from = chosen.iter().filter_map(|alloc| alloc.first_time()).min().filter(|_| is_by_name);
    let have_ended = chosen.iter().all(|alloc| alloc.client_status().is_some_and(|status| status.is_terminal()));
    let to = chosen.iter().filter_map(|alloc| alloc.last_time()).max().filter(|_| is_by_name && have_ended);
    let agents: Option<FxHashSet<_>> = chosen.iter().map(|alloc| alloc.agent).collect();
    let agents = agents.filter(|agents| is_by_name && !agents.is_empty());
    let is_server: Vec<_> = history.agents.iter().map(|agent| agent.is_server()).collect();
    let is_near = move |time: Time| {
        !from.is_some_and(|from| time.plus(MARGIN).surely_before(from))
            && !to.is_some_and(|to| to.plus(MARGIN).surely_before(time))
    };
    history.notices.iter().filter(move |line| {
        let is_of_its_agents = || {
            let known = agents.as_ref().zip(line.agent.map(AgentAt::get));
            known.is_none_or(|(agents, at)| agents.contains(&at) || is_server[at])
        };
        let about = || line.field("alloc_id").and_then(|id| history.alloc(id));
        line.level >= Some(Level::Warn)
            && filter.shows_time(line.time)
            && line.time.is_none_or(is_near)
            && about().map_or_else(is_of_its_agents, |alloc| filter.shows_alloc(alloc))
    })
}

fn first_of_its_kind(line: &Seen<'_, facts::Notice>) -> Notice {
    let mut text = if line.logger.is_empty() { String::new() } else { format!("{}: ", line.logger) } + &line.message;
    for (name, value) in &line.fields {
        let quote = if value.contains(' ') { "\"" } else { "" };
        _ = write!(text, " {name}={quote}{value}{quote}");
    }
    Notice {
        level: line.level.map_or("WARN", Level::word).into(),
        message: masked(&text),
        time: line.time.map(Timestamp),
        until: None,
        occurrences: 1,
        evidence: vec![evidence(&line.source, "")],
    }
}
