mod any_text;
mod deploy_tools;
mod events;
mod job_files;
mod scraps;
mod status;

use super::ProseReader;
use crate::Limits;
use crate::facts::{Fact, Observation};
use crate::gather::{Flaw, Gather};
use crate::line::Line;

const ID: &str = "7c1e90aa-52d4-0b6f-e813-a94f20c6d7b1";

fn read_within(text: &str, limits: Limits) -> Gather {
    let (mut reader, mut out) = (ProseReader::new(limits), Gather::default());
    for (number, line) in (1..).zip(text.lines()) {
        if !reader.line(&Line::bare(number, line), &mut out) && !line.trim().is_empty() {
            out.tally.skipped += 1;
        }
    }
    reader.interrupt(&mut out);
    reader.finish(&mut out);
    out
}

fn read(text: &str) -> Gather {
    read_within(text, Limits::default())
}

fn flaws(out: &Gather) -> Vec<(Flaw, u64)> {
    out.tally.flaws.iter().map(|(flaw, seen)| (*flaw, seen.first_line)).collect()
}

/// The time of an observation as text, or `-`.
fn when(observation: &Observation) -> String {
    observation.time.map_or("-".into(), |time| time.rfc3339())
}

/// The facts of one kind, each with its observation.
macro_rules! facts {
    ($out:expr, $variant:ident) => {
        $out.observations
            .iter()
            .filter_map(|seen| if let Fact::$variant(fact) = &seen.fact { Some((&**fact, seen)) } else { None })
            .collect::<Vec<_>>()
    };
}
use facts;
