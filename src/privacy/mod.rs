//! Keeps secrets out of everything that is written, and replaces names with placeholders on request.

pub(crate) mod redact;
pub(crate) mod scrub;
pub(crate) mod secrets;

pub(crate) fn pattern(source: &str) -> regex::Regex {
    regex::Regex::new(source).expect("the pattern is a valid constant")
}
