//! The second pass over the inputs, which copies what was chosen.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Read, Write};

use nforensics_parsers::passages::{Passage, Passages};
use nforensics_parsers::time::{HOUR, MINUTE, Nanos, SECOND};

use super::archive::Draft;
use super::excerpt::Excerpt;
use super::mentions::Mentions;
use super::moments::{Moments, time_in};
use super::selection::Selection;
use crate::analysis::Case;
use crate::analysis::filter::Filter;
use crate::evidence::{Input, Part, ReadSettings};
use crate::ingest::{self, Chunk, Chunks};
use crate::privacy::redact::Redactor;
use crate::privacy::scrub::Salt;
use crate::privacy::secrets;
use crate::source::{self, Lookahead, Root};
use crate::stored::facts::{SLICE_SUFFIX, SliceWriter};

/// An input, the path under which it is read from the archive, and which of its replies are there.
pub(super) type Member<'h> = (&'h Input, String, Vec<Part>);

/// Which of the log lines that name a chosen job are kept, though no rule needs them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lines {
    All,
    /// Within this time of a finding.
    Near(Nanos),
    None,
}

impl Lines {
    pub const FEWER: [Self; 4] = [Self::Near(HOUR), Self::Near(5 * MINUTE), Self::Near(10 * SECOND), Self::None];
}

pub(super) struct Wanted<'a> {
    pub selection: &'a Selection<'a>,
    pub filter: &'a Filter,
    pub mentions: &'a Mentions<'a>,
    pub moments: &'a Moments,
    pub lines: Lines,
}

impl Wanted<'_> {
    /// A line whose time cannot be compared may be near.
    pub fn has_line(&self, prefix: &str, text: &str) -> bool {
        let time = time_in(text).or_else(|| time_in(prefix));
        let is_near = match self.lines {
            Lines::All => true,
            Lines::Near(most) => time.and_then(|time| self.moments.distance(time)).is_none_or(|away| away <= most),
            Lines::None => false,
        };
        is_near && self.filter.shows_time(time) && self.mentions.are_in(text)
    }
}

/// One input after another, so that stand-ins are numbered alike in every run.
pub(super) fn write<'h>(
    case: &Case<'h>,
    roots: &[Root],
    wanted: &Wanted<'_>,
    redactor: &mut Redactor,
    draft: &mut Draft,
) -> io::Result<Vec<Member<'h>>> {
    let selection = wanted.selection;
    let inputs = case.history.inputs.iter();
    let inputs = inputs.filter(|input| selection.wants_input(input) || wanted.mentions.logs.contains(&input.path));
    let (extracted, inputs): (Vec<_>, Vec<_>) = inputs.partition(|input| input.origin.is_some());
    let inputs: BTreeMap<_, _> = inputs.into_iter().map(|input| (&*input.path, input)).collect();
    let (salt, settings, mut members, mut outcome) = (Salt::default(), case.options.read, Vec::new(), Ok(()));
    let holds_any =
        |root: &&Root| inputs.range(&*root.path..).next().is_some_and(|(path, _)| path.starts_with(&root.path));
    for root in roots.iter().filter(holds_any) {
        // What cannot be read failed in the first pass too, and the manifest says so.
        source::open(root, settings.sources, &mut |path, stream| {
            if let Some(input) = inputs.get(path).filter(|_| outcome.is_ok()) {
                outcome = draft.start(&redactor.path(path), "").and_then(|(name, out)| {
                    let mut out = BufWriter::new(out);
                    out.write_all(if input.tally.empty_list { b"[]\n" } else { b"" })?;
                    let replies = copy(stream, settings, Excerpt::new(input, wanted, redactor, &salt, &mut out))?;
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
