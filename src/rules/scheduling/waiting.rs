//! How long one of the servers' objects is known to have stayed as it last was.

use nforensics_parsers::time::{Nanos, Time};

use super::standing::waited;
use crate::history::{History, Seen};
use crate::rules::Need;

pub(super) struct Watch<'h>(&'h History<'h>);

pub(super) struct Wait {
    pub length: Nanos,
    pub doubt: Option<&'static str>,
}

impl<'h> Watch<'h> {
    pub fn new(history: &'h History<'h>) -> Self {
        Self(history)
    }

    pub fn at_least<T>(&self, limit: Nanos, since: Option<Time>, of: &[Seen<'_, T>]) -> Result<Wait, Need<'static>> {
        waited(self.0, limit, since, of).map(|watched| Wait { length: watched.gap.nanos, doubt: watched.doubt })
    }
}
