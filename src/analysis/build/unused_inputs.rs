//! Names the files that gave nothing. The fault may be in one of them.

use std::path::Path;

use crate::analysis::Case;
use crate::evidence::{Failure, Input};
use crate::model::Note;

const NOTHING: &str = "no Nomad evidence was found there";

pub(super) fn notes(case: &Case<'_>) -> Vec<Note> {
    let in_vain = named_in_vain(case.named, case.history.inputs, case.failures);
    let is_told = |input: &Input| {
        has_failed(case.failures, &input.path) || in_vain.iter().any(|named| is_within(&input.path, &named.path))
    };
    let others = case.history.inputs.iter().filter(|input| gave_nothing(input) && !is_told(input));
    let note = |path: &str, message: &str, incomplete| Note {
        kind: "gave-nothing".into(),
        message: message.into(),
        inputs: vec![path.into()],
        incomplete,
    };
    let of_named = in_vain.iter().map(|named| note(&named.path, &named.cause, true));
    of_named.chain(others.map(|input| note(&input.path, NOTHING, false))).collect()
}

/// The paths that the user gave and that gave nothing.
pub(crate) fn named_in_vain(named: &[String], inputs: &[Input], failures: &[Failure]) -> Vec<Failure> {
    let is_in_vain = |path: &&String| {
        let mut within = inputs.iter().filter(|input| is_within(&input.path, path)).peekable();
        let is_empty_folder = || Path::new(path).read_dir().is_ok_and(|mut entries| entries.next().is_none());
        (within.peek().is_some() || is_empty_folder()) && within.all(gave_nothing) && !has_failed(failures, path)
    };
    let cause = || format!("{NOTHING}; save it again as plain text, or leave it out");
    named.iter().filter(is_in_vain).map(|path| Failure { path: path.clone(), cause: cause() }).collect()
}

fn has_failed(failures: &[Failure], path: &str) -> bool {
    failures.iter().any(|failure| is_within(&failure.path, path))
}

fn gave_nothing(input: &Input) -> bool {
    input.tally.records() == 0 && input.observations.is_empty() && input.task_log.is_none() && !input.tally.empty_list
}

/// Whether it is that file, or lies in that folder or archive.
fn is_within(path: &str, outer: &str) -> bool {
    let rest = path.strip_prefix(outer.trim_end_matches(std::path::is_separator));
    rest.is_some_and(|rest| rest.chars().next().is_none_or(|next| next == '!' || std::path::is_separator(next)))
}
