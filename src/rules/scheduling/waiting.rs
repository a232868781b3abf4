//! How long one of the servers' objects is known to have stayed as it last was.

use nforensics_parsers::gather::Format;
use nforensics_parsers::time::{Nanos, Time};

use super::standing::is_stream;
use crate::history::{History, Seen};
use crate::rules::Need;

const LONGER: Need<'static> =
    Need::Other("a recording that outlasts the wait: nforensics collect -o evidence --duration 10m");

pub(super) struct Watch<'h> {
    history: &'h History<'h>,
    /// The last write in any saved API reply. Logs do not count: they may go on long after the replies were saved.
    replies_until: Option<Time>,
}

pub(super) struct Wait {
    pub length: Nanos,
    pub doubt: Option<&'static str>,
}

impl<'h> Watch<'h> {
    pub fn new(history: &'h History<'h>) -> Self {
        let replies = history.inputs.iter().filter(|input| input.tally.records_of(Format::Api) > 0);
        Self { history, replies_until: replies.filter_map(|input| history.input_observed_until(input)).max() }
    }

    /// The wait from `since` to the end of the evidence, if that is at least `limit`.
    pub fn at_least<T>(
        &self,
        limit: Nanos,
        since: Option<Time>,
        revisions: &[Seen<'_, T>],
    ) -> Result<Wait, Need<'static>> {
        let wait = |until: Option<Time>, doubt| {
            let gap = until?.since(since?)?;
            (gap.at_least >= limit).then_some(Wait { length: gap.nanos, doubt })
        };
        let own = revisions.iter().filter_map(|seen| self.history.input_observed_until(seen.source.input)).max();
        let is_in_reply =
            revisions.iter().any(|seen| !is_stream(seen.source) && seen.source.input.tally.records_of(Format::Api) > 0);
        let with_others =
            || wait(self.replies_until.filter(|_| is_in_reply), Some("the API replies were saved together"));
        wait(own, None).or_else(with_others).ok_or(LONGER)
    }
}
