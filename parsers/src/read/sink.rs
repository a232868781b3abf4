//! Where a [`Sequence`](super::Sequence) puts what it has read.

use crate::facts::Observation;
use crate::gather::Gather;
use crate::line::Line;
use crate::neighbours::Tag;
use crate::prose::ProseReader;

/// A log record, which may have several lines.
pub(crate) struct Logged<'a> {
    /// Its first.
    pub line: &'a Line<'a>,
    /// Whom its wrapper names.
    pub tag: Tag,
    pub text: &'a str,
    /// Unknown if Consul could have written it as well as Nomad.
    pub writer: Tag,
    pub facts: &'a [Observation],
}

/// One of Nomad's objects.
pub(crate) struct Json<'a> {
    pub text: &'a str,
    /// The line and column of the outermost value around it.
    pub start: (u64, usize),
    pub in_list: bool,
    pub truncated: bool,
}

/// All but `facts` show the text that the facts come from, to a sink that copies it.
pub(crate) trait Sink {
    /// Takes the observations out of `out`.
    fn facts(&mut self, out: &mut Gather);

    /// No reader understood this line.
    fn unread(&mut self, _: &Line<'_>, _: &mut Gather) {}

    fn logged(&mut self, _: Logged<'_>) {}

    /// A line of a banner or a panic.
    fn unstamped(&mut self, _: &Line<'_>) {}

    fn json(&mut self, _: Json<'_>) {}

    /// Has `prose` read `text`, which is the line less any margin.
    fn prose(&mut self, prose: &mut ProseReader, line: &Line<'_>, text: &str, out: &mut Gather) -> bool {
        prose.line(&Line { text, ..*line }, out)
    }

    /// Something other than prose comes next.
    fn end_prose(&mut self, _: &mut ProseReader) {}
}
