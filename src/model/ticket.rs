//! What a bug report needs beside a [`Report`](super::Report). It is taken from a bundle's own records, so it is
//! redacted as they are.

#[derive(Default)]
pub(crate) struct Ticket {
    /// The system of each kind of client.
    pub systems: Vec<String>,
    pub steps: Quotes,
    pub job: Quotes,
    pub server_logs: Quotes,
    pub client_logs: Quotes,
}

#[derive(Default)]
pub(crate) struct Quotes {
    /// The one that matters most is first.
    pub lines: Vec<Quote>,
    /// How many there are in the bundle.
    pub total: usize,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Quote {
    /// The member that it is from; empty for a line of our own.
    pub path: String,
    /// Its place in the order of reading.
    pub position: usize,
    pub text: String,
}
