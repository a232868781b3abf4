//! Names the files that gave nothing. The fault may be in one of them.

use std::path::Path;

use crate::analysis::Case;
use crate::evidence::Input;
use crate::model::Note;

pub(super) fn notes(case: &Case<'_>) -> Vec<Note> {
    let inputs = case.history.inputs;
    let has_failed = |path: &str| case.failures.iter().any(|failure| is_within(&failure.path, path));
    let is_in_vain = |named: &&String| {
        let mut within = inputs.iter().filter(|input| is_within(&input.path, named)).peekable();
        let is_empty_folder = || Path::new(named).read_dir().is_ok_and(|mut entries| entries.next().is_none());
        (within.peek().is_some() || is_empty_folder()) && within.all(gave_nothing) && !has_failed(named)
    };
    let in_vain: Vec<_> = case.named.iter().filter(is_in_vain).collect();
    let others = inputs.iter().filter(|input| gave_nothing(input) && !has_failed(&input.path));
    let others = others.filter(|input| !in_vain.iter().any(|named| is_within(&input.path, named)));
    in_vain.iter().map(|path| note(path, true)).chain(others.map(|input| note(&input.path, false))).collect()
}

fn gave_nothing(input: &Input) -> bool {
    input.tally.records() == 0 && input.observations.is_empty() && input.task_log.is_none() && !input.tally.empty_list
}

/// Whether it is that file, or lies in that folder or archive.
fn is_within(path: &str, outer: &str) -> bool {
    let rest = path.strip_prefix(outer.trim_end_matches(std::path::is_separator));
    rest.is_some_and(|rest| rest.chars().next().is_none_or(|next| next == '!' || std::path::is_separator(next)))
}

fn note(path: &str, was_named: bool) -> Note {
    let advice = if was_named { "; save it again as plain text, or leave it out" } else { "" };
    let message = format!("no Nomad evidence was found there{advice}");
    Note { kind: "gave-nothing".into(), message, inputs: vec![path.into()], incomplete: was_named }
}
