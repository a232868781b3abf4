//! Recognises the outermost layer of a stream, peels it off and starts again on what is inside.

use std::cell::Cell;
use std::io::{self, BufRead, Read};
use std::ops::ControlFlow;

use encoding_rs_io::DecodeReaderBytes;

use super::codec::{self, Codec, Decompressed};
use super::expansion::Expansion;
use super::readers::{Inspect, Lookahead, counted};
use super::{Failure, SourceLimits, Visit, mail, tar, transfer, zip};

const UTF8_BOM: &[u8] = b"\xef\xbb\xbf";
const UTF16_LE_BOM: &[u8] = b"\xff\xfe";
const UTF16_BE_BOM: &[u8] = b"\xfe\xff";
/// The `._` files in which macOS keeps the attributes of the file beside them.
const RESOURCE_FORK: &[u8] = b"\x00\x05\x16\x07";

pub(super) fn peel(path: &str, source: &mut dyn Read, limits: SourceLimits, visit: &mut Visit<'_>) -> Vec<Failure> {
    let expansion = Expansion::new(limits.max_expanded);
    let mut peeler = Peeler { max_depth: limits.max_archive_depth, expansion: &expansion, visit, failures: Vec::new() };
    peeler.stream(Place { path, depth: 0, just_decompressed: false }, &mut expansion.root(source));
    peeler.failures
}

/// Where a stream lies within its root.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    path: &'a str,
    depth: usize,
    just_decompressed: bool,
}

pub(super) struct Peeler<'a, 'v> {
    max_depth: usize,
    pub(super) expansion: &'a Expansion,
    visit: &'a mut Visit<'v>,
    failures: Vec<Failure>,
}

impl Peeler<'_, '_> {
    /// Reads a stream, and records what stops it.
    pub(super) fn stream(&mut self, place: Place<'_>, source: &mut dyn Read) {
        if let Err(error) = self.layer(place, Lookahead::new(source)) {
            self.fail(place, error);
        }
    }

    pub(super) fn fail(&mut self, place: Place<'_>, cause: impl ToString) {
        self.failures.push(Failure::new(place.path, cause));
    }

    /// Has `read` take one member of an archive, then passes over what is left of its `stored` bytes.
    ///
    /// Breaks if those fail, since the archive cannot go on; that is one failure, the member's.
    pub(super) fn member(
        &mut self,
        archive: Place<'_>,
        name: &[u8],
        stored: &mut dyn Read,
        read: impl FnOnce(&mut Self, Place<'_>, &mut dyn Read),
    ) -> ControlFlow<()> {
        let name = String::from_utf8_lossy(name);
        let path = format!("{}!{}", archive.path, name.trim_start_matches("./"));
        let place = Place { path: &path, depth: archive.depth, just_decompressed: false };
        let earlier_failures = self.failures.len();
        let mut broken = None;
        let note_error = |result: io::Result<usize>| {
            result.inspect_err(|error| {
                broken.get_or_insert_with(|| error.to_string());
            })
        };
        read(self, place, &mut Inspect(&mut *stored, note_error));
        let reported = broken.is_some() && self.failures.len() > earlier_failures;
        let Some(cause) = broken.or_else(|| io::copy(stored, &mut io::sink()).err().map(|error| error.to_string()))
        else {
            return ControlFlow::Continue(());
        };
        if !reported {
            self.fail(place, cause);
        }
        ControlFlow::Break(())
    }

    fn layer(&mut self, place: Place<'_>, mut input: Lookahead<'_>) -> io::Result<()> {
        let head = input.peek(transfer::HEAD);
        let head = &head[..head.len().min(transfer::HEAD)];
        if tar::is_header(head) {
            let place = if place.just_decompressed { place } else { self.deeper(place)? };
            tar::read(self, place, &mut input)
        } else if zip::is_archive(head) {
            zip::read(self, self.deeper(place)?, &mut input)
        } else if let Some(codec) = Codec::recognise(head) {
            let place = Place { just_decompressed: true, ..self.deeper(place)? };
            let taken = Cell::new(0);
            let mut compressed = counted(input, &taken);
            let mut content = self.expansion.guard(Decompressed::new(codec, &mut compressed), codec.ratio(), &taken);
            self.layer(place, Lookahead::new(&mut content))
        } else if let Some(format) = codec::unsupported(head) {
            Err(io::Error::other(format!("nforensics cannot open the {format} format; unpack the file first")))
        } else if transfer::start_of_base64(head).is_some_and(|start| is_known(&start)) {
            self.layer(self.deeper(place)?, Lookahead::new(&mut transfer::from_base64(input)))
                .map_err(|error| codec::explain("base64", error))
        } else if mail::is_mail(head) {
            mail::read(self, self.deeper(place)?, &mut input)
        } else if transfer::is_framed(head) {
            (self.visit)(place.path, &mut transfer::from_frames(input))
                .map_err(|error| codec::explain("monitor", error))
        } else if head.starts_with(RESOURCE_FORK) {
            Ok(())
        } else if let Some(missing_bom) = utf16(head) {
            (self.visit)(place.path, &mut DecodeReaderBytes::new(missing_bom.chain(input)))
        } else {
            let has_bare_returns = transfer::has_bare_returns(head);
            if head.starts_with(UTF8_BOM) {
                input.consume(UTF8_BOM.len());
            }
            if has_bare_returns {
                return (self.visit)(place.path, &mut transfer::with_line_feeds(input));
            }
            (self.visit)(place.path, &mut input)
        }
    }

    fn deeper<'p>(&self, place: Place<'p>) -> io::Result<Place<'p>> {
        if place.depth >= self.max_depth {
            return Err(io::Error::other(format!(
                "archives are nested deeper than the limit of {}; raise the limit with --max-archive-depth",
                self.max_depth
            )));
        }
        Ok(Place { depth: place.depth + 1, ..place })
    }
}

fn is_known(head: &[u8]) -> bool {
    transfer::is_text(head) || Codec::recognise(head).is_some() || zip::is_archive(head) || tar::is_header(head)
}

/// For UTF-16 text, the byte order mark to put before it: none if it has its own.
fn utf16(head: &[u8]) -> Option<&'static [u8]> {
    if head.starts_with(UTF16_LE_BOM) || head.starts_with(UTF16_BE_BOM) {
        return Some(b"");
    }
    let (units, _) = head.as_chunks::<2>();
    let mostly_ascii = |decode: fn([u8; 2]) -> u16| {
        let ascii = units.iter().filter(|unit| matches!(decode(**unit), 0x09..=0x0d | 0x1b | 0x20..=0x7e)).count();
        units.len() >= 8 && ascii * 10 >= units.len() * 9
    };
    if mostly_ascii(u16::from_le_bytes) {
        Some(UTF16_LE_BOM)
    } else {
        mostly_ascii(u16::from_be_bytes).then_some(UTF16_BE_BOM)
    }
}
