//! Errors that are not in Nomad's own wording. They count when the user gave nothing else, or piped them in. Among
//! other files they are as likely an application's output or someone's notes.

use nforensics_parsers::facts::{Fact, Observation};
use nforensics_parsers::gather::Format;

use crate::evidence::Input;

pub(super) fn keep_only_if_alone(inputs: &mut [Input]) {
    let is_job_file = |input: &Input| input.tally.formats().eq([Format::JobFile]) && count_in(input) == 0;
    let is_alone = inputs.iter().filter(|input| !is_job_file(input)).count() == 1;
    for input in inputs {
        let errors = count_in(input);
        if is_alone || input.path == "-" {
            input.tally.count(Format::CliText, errors);
        } else if errors > 0 {
            input.observations.retain(|observation| !is_error(observation));
            input.tally.skipped += errors;
        }
    }
}

fn count_in(input: &Input) -> u64 {
    if !input.tally.has_only_job_files() {
        return 0;
    }
    input.observations.iter().filter(|observation| is_error(observation)).count() as u64
}

fn is_error(observation: &Observation) -> bool {
    match &observation.fact {
        Fact::Notice(notice) => notice.scrap().is_some(),
        Fact::TaskEvent(event) => event.alloc.is_none() && observation.time.is_none(),
        _ => false,
    }
}
