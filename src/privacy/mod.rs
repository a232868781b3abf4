//! Keeps secrets out of everything that is written, and replaces names with placeholders on request.

pub(crate) mod redact;
pub(crate) mod scrub;
pub(crate) mod secrets;
