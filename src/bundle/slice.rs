//! The second pass over the inputs, which copies what was chosen.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Read, Write};

use nforensics_parsers::passages::{Passage, Passages};

use super::archive::Draft;
use super::excerpt::Excerpt;
use super::selection::Selection;
use crate::analysis::Case;
use crate::evidence::{Input, Part, ReadSettings};
use crate::ingest::{self, Chunk, Chunks};
use crate::privacy::redact::Redactor;
use crate::privacy::scrub::Salt;
use crate::privacy::secrets;
use crate::source::{self, Lookahead, Root};
use crate::stored::facts::{SLICE_SUFFIX, SliceWriter};

/// An input, the path under which it is read from the archive, and which of its replies are there.
pub(super) type Member<'h> = (&'h Input, String, Vec<Part>);

/// One input after another, so that stand-ins are numbered alike in every run.
pub(super) fn write<'h>(
    case: &Case<'h>,
    roots: &[Root],
    selection: &Selection<'_>,
    redactor: &mut Redactor,
    draft: &mut Draft,
) -> io::Result<Vec<Member<'h>>> {
    let wanted = case.history.inputs.iter().filter(|input| selection.wants_input(input));
    let (extracted, wanted): (Vec<_>, Vec<_>) = wanted.partition(|input| input.origin.is_some());
    let wanted: BTreeMap<_, _> = wanted.into_iter().map(|input| (&*input.path, input)).collect();
    let (salt, settings, mut members, mut outcome) = (Salt::default(), case.options.read, Vec::new(), Ok(()));
    let holds_any =
        |root: &&Root| wanted.range(&*root.path..).next().is_some_and(|(path, _)| path.starts_with(&root.path));
    for root in roots.iter().filter(holds_any) {
        // What cannot be read failed in the first pass too, and the manifest says so.
        source::open(root, settings.sources, &mut |path, stream| {
            if let Some(input) = wanted.get(path).filter(|_| outcome.is_ok()) {
                outcome = draft.start(&redactor.path(path), "").and_then(|(name, out)| {
                    let mut out = BufWriter::new(out);
                    out.write_all(if input.tally.empty_list { b"[]\n" } else { b"" })?;
                    let replies = copy(stream, settings, Excerpt::new(input, selection, redactor, &salt, &mut out))?;
                    members.push((*input, name, replies));
                    out.flush()
                });
            }
            Ok(())
        });
    }
    outcome?;
    members.extend(write_facts(&extracted, selection, redactor, draft)?);
    if !case.options.redaction.hides_task_logs {
        write_task_logs(case, selection, redactor, draft)?;
    }
    Ok(members)
}

fn copy(stream: &mut dyn Read, settings: ReadSettings, mut excerpt: Excerpt<'_>) -> io::Result<Vec<Part>> {
    let mut stream = Lookahead::new(stream);
    let Some(mut stream) = ingest::without_reports(&mut stream) else { return Ok(Vec::new()) };
    let mut outcome = Ok(());
    let mut take = |passage: Passage<'_>| {
        if outcome.is_ok() {
            outcome = excerpt.take(passage);
        }
    };
    let mut passages = Passages::new(settings.records, &mut take);
    for chunk in Chunks::new(&mut stream, settings.chunk_bytes) {
        match chunk {
            Chunk::Lines { bytes, .. } => {
                String::from_utf8_lossy(&bytes).split_terminator('\n').for_each(|line| passages.line(line));
            }
            Chunk::Piece { bytes, is_last, .. } => {
                passages.piece(&String::from_utf8_lossy(&bytes), is_last);
            }
        }
    }
    passages.finish();
    outcome.and_then(|()| excerpt.finish())
}

/// A facts file holds none of Nomad's records, so the slice of each of its inputs is a facts file too.
fn write_facts<'h>(
    inputs: &[&'h Input],
    selection: &Selection<'_>,
    redactor: &mut Redactor,
    draft: &mut Draft,
) -> io::Result<Vec<Member<'h>>> {
    let paths: Vec<_> = inputs.iter().map(|input| redactor.path(&input.path)).collect();
    let mut slices = SliceWriter::new(redactor);
    let write = |(input, path): (&&'h Input, String)| {
        let (name, out) = draft.start(&path, SLICE_SUFFIX)?;
        let chosen = input.observations.iter().filter(|seen| selection.wants(std::slice::from_ref(seen), &input.path));
        let replies = (0..input.tally.replies.len()).map(Part::Reply).collect();
        slices.write(input, chosen, out).map(|()| (*input, name, replies))
    };
    inputs.iter().zip(paths).map(write).collect()
}

fn write_task_logs(
    case: &Case<'_>,
    selection: &Selection<'_>,
    redactor: &mut Redactor,
    draft: &mut Draft,
) -> io::Result<()> {
    let allocs = case.history.allocs.iter().filter(|alloc| alloc.id.is_none_or(|id| selection.has_alloc(id)));
    for input in allocs.flat_map(|alloc| &alloc.tasks).filter_map(|task| task.stderr) {
        let (_, out) = draft.start(&redactor.path(&input.path), "")?;
        for line in input.task_log.iter().flat_map(|log| &log.tail) {
            writeln!(out, "{}", redactor.text(&secrets::mask(line)))?;
        }
    }
    Ok(())
}
