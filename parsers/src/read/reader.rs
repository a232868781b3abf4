//! Puts the scanned chunks of an input together, and reads the lines that the scan left.

use super::Contents;
use super::reduce::Reducer;
use super::scan::{Passed, Scanned};
use super::sequence::Sequence;
use super::sink::Sink;
use crate::Limits;
use crate::facts::Cite;
use crate::gather::{Flaw, Gather, clip};
use crate::line::Line;
use crate::wrap::Table;

pub struct Reader(Sequence<Facts>);

#[derive(Default)]
struct Facts {
    reducer: Reducer,
    first_misread: Option<Cite>,
}

impl Reader {
    pub fn new(limits: Limits) -> Self {
        Self(Sequence::new(limits, Facts::default()))
    }

    /// Takes the next chunk, and gives its buffer back.
    pub fn absorb(&mut self, scanned: Scanned) -> Vec<u8> {
        let Scanned { bytes, first_line, observations, tally, leftovers, ends_in } = scanned;
        // The scan knows nothing of a table's header.
        if self.0.has_table() || has_header(&bytes, first_line) {
            self.lines(bytes.strip_suffix(b"\n").unwrap_or(&bytes), first_line);
            return bytes;
        }
        let (mut observations, mut taken) = (observations.into_iter(), 0);
        for leftover in leftovers {
            self.pass_over(leftover.after);
            self.0.sink().reducer.extend(observations.by_ref().take(leftover.position - taken));
            taken = leftover.position;
            self.lines(&bytes[leftover.range], leftover.first_line);
        }
        self.pass_over(ends_in);
        self.0.sink().reducer.extend(observations);
        self.0.out().tally.absorb(tally);
        bytes
    }

    /// Takes the next piece of a line too long to hold whole.
    pub fn absorb_piece(&mut self, piece: &[u8], number: u64, is_last: bool) {
        self.0.piece(number, &String::from_utf8_lossy(piece), is_last);
    }

    pub fn finish(self) -> Contents {
        let (Facts { reducer, first_misread }, out) = self.0.finish();
        reducer.finish(out.tally, first_misread)
    }

    fn lines(&mut self, bytes: &[u8], first: u64) {
        String::from_utf8_lossy(bytes).split('\n').zip(first..).for_each(|(line, number)| self.0.line(number, line));
    }

    fn pass_over(&mut self, passed: Passed) {
        if passed != Passed::Nothing {
            self.0.pass_over_records(passed == Passed::NomadsRecords);
        }
    }
}

fn has_header(chunk: &[u8], first_line: u64) -> bool {
    let mut early = (first_line..=Table::LAST_HEADER_LINE).zip(chunk.split(|byte| *byte == b'\n'));
    early.any(|(number, line)| {
        str::from_utf8(line).is_ok_and(|line| Table::starting_at(number, super::without_ending(line)).is_some())
    })
}

impl Sink for Facts {
    fn facts(&mut self, out: &mut Gather) {
        self.reducer.extend(out.observations.drain(..));
    }

    fn unread(&mut self, line: &Line<'_>, out: &mut Gather) {
        self.facts(out);
        self.reducer.break_block();
        let (text, tally) = (line.text.trim(), &mut out.tally);
        tally.skipped += 1;
        if matches!(text, "..." | "…" | "[...]" | "--" | "<snip>" | "[snip]") {
            tally.flaw(Flaw::Filtered, line.number);
        } else if ["alloc_id=", "\"alloc_id\"", "client.alloc_runner", "\"TaskStates\"", "\"DisplayMessage\""]
            .iter()
            .any(|sign| text.contains(sign))
        {
            tally.flaw(Flaw::NotUnderstood, line.number);
            // The rest of a line of JSON may hold secrets.
            let shown = text.find("\":").map_or(text, |key_end| &text[..key_end + 2]);
            self.first_misread.get_or_insert_with(|| Cite::of_part(line, clip(shown, 160)));
        }
    }
}
