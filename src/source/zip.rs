//! Reads the files in a zip archive from front to back.
//!
//! The directory at the end is never needed, so a nested, piped or truncated archive reads like any other.

use std::cell::Cell;
use std::io::{self, BufRead, Read};

use flate2::CrcReader;
use flate2::bufread::DeflateDecoder;

use super::codec::explain;
use super::expansion::DEFLATE_RATIO;
use super::layers::{Peeler, Place};
use super::readers::{AtLeast, Inspect, Lookahead, counted};

const MEMBER: &[u8] = b"PK\x03\x04";
const DESCRIPTOR: &[u8] = b"PK\x07\x08";
const DIRECTORY: &[u8] = b"PK\x01\x02";
const END: &[u8] = b"PK\x05\x06";
const FIXED_HEADER: usize = 30;
const TRUNCATED: &str = "the zip archive is truncated";

const STORED: u64 = 0;
const DEFLATED: u64 = 8;
/// bzip2, zstd and xz members are whole files of those formats, which the next layer recognises.
const SELF_DESCRIBING: [u64; 3] = [12, 93, 95];

pub(super) fn is_archive(head: &[u8]) -> bool {
    head.starts_with(MEMBER) || head.starts_with(END)
}

pub(super) fn read(peeler: &mut Peeler<'_, '_>, place: Place<'_>, input: &mut Lookahead<'_>) -> io::Result<()> {
    while let Some(header) = Header::read(input)? {
        let checksum = Cell::new(header.checksum);
        let stored: &mut dyn Read = match header.stored_size {
            Some(size) => &mut AtLeast::new(input.by_ref().take(size), size, TRUNCATED),
            None => &mut UntilDescriptor { input, taken: 0, clear: 0, checksum: &checksum, ended: false },
        };
        let read = |peeler: &mut Peeler<'_, '_>, place: Place<'_>, stored: &mut dyn Read| {
            member(peeler, place, &header, stored, &checksum);
        };
        if peeler.member(place, &header.name, stored, read).is_break() {
            break;
        }
    }
    Ok(())
}

fn member(peeler: &mut Peeler<'_, '_>, place: Place<'_>, header: &Header, stored: &mut dyn Read, checksum: &Cell<u64>) {
    match header.method {
        _ if header.name.ends_with(b"/") => {}
        _ if header.encrypted => peeler.fail(place, "it is encrypted; unpack it first"),
        STORED => peeler.stream(place, &mut Verified(CrcReader::new(stored), checksum)),
        DEFLATED => {
            let taken = Cell::new(0);
            let mut compressed = counted(stored, &taken);
            let inflated = Inflated(DeflateDecoder::new(Lookahead::new(&mut compressed)));
            let explained =
                Inspect(inflated, |result: io::Result<usize>| result.map_err(|error| explain("zip", error)));
            let content = peeler.expansion.guard(explained, DEFLATE_RATIO, &taken);
            peeler.stream(place, &mut Verified(CrcReader::new(content), checksum));
        }
        method if SELF_DESCRIBING.contains(&method) => peeler.stream(place, stored),
        method => peeler.fail(place, format!("zip compression method {method} is not supported; unpack it first")),
    }
}

/// A little-endian number, or zero beyond the end of `bytes`.
fn number(bytes: &[u8], at: usize, width: usize) -> u64 {
    bytes.iter().skip(at).take(width).rev().fold(0, |value, byte| value << 8 | u64::from(*byte))
}

struct Header {
    name: Vec<u8>,
    method: u64,
    encrypted: bool,
    checksum: u64,
    /// `None` when the size and the checksum follow the data, in a descriptor.
    stored_size: Option<u64>,
}

impl Header {
    /// The next member's header, or `None` after the last member.
    fn read(input: &mut Lookahead<'_>) -> io::Result<Option<Self>> {
        let fixed = input.peek(FIXED_HEADER);
        if fixed.starts_with(DIRECTORY) || fixed.starts_with(END) {
            return Ok(None);
        }
        if fixed.len() >= MEMBER.len() && !fixed.starts_with(MEMBER) {
            return Err(io::Error::other("a zip header is damaged"));
        }
        let name_end = FIXED_HEADER + number(fixed, 26, 2) as usize;
        let length = name_end + number(fixed, 28, 2) as usize;
        let Some(bytes) = input.peek(length).get(..length) else { return Err(input.shortfall(TRUNCATED)) };
        let flags = number(bytes, 6, 2);
        let stored_size = match number(bytes, 18, 4) {
            0xffff_ffff => zip64_stored_size(&bytes[name_end..]),
            size => size,
        };
        let header = Self {
            name: bytes[FIXED_HEADER..name_end].to_vec(),
            method: number(bytes, 8, 2),
            encrypted: flags & 1 != 0,
            checksum: number(bytes, 14, 4),
            stored_size: (flags & 8 == 0).then_some(stored_size),
        };
        input.consume(length);
        Ok(Some(header))
    }
}

fn zip64_stored_size(mut extra_fields: &[u8]) -> u64 {
    while !extra_fields.is_empty() && number(extra_fields, 0, 2) != 1 {
        extra_fields = extra_fields.get(4 + number(extra_fields, 2, 2) as usize..).unwrap_or_default();
    }
    number(extra_fields, 12, 8)
}

/// The stored bytes of a member of unknown size. They end at the descriptor that states their count.
struct UntilDescriptor<'a, 'i> {
    input: &'a mut Lookahead<'i>,
    taken: u64,
    /// How many of the coming bytes are known to be data.
    clear: usize,
    checksum: &'a Cell<u64>,
    ended: bool,
}

impl UntilDescriptor<'_, '_> {
    /// With 32-bit and with 64-bit sizes.
    const LENGTHS: [usize; 2] = [16, 24];

    fn look_ahead(&mut self) -> io::Result<()> {
        let [short, long] = Self::LENGTHS;
        let ahead = self.input.peek(long + MEMBER.len());
        if ahead.is_empty() {
            return Err(self.input.shortfall(TRUNCATED));
        }
        if ahead.starts_with(DESCRIPTOR) && ahead.len() >= short && number(ahead, 8, 4) == self.taken & 0xffff_ffff {
            let is_long = [MEMBER, DIRECTORY].iter().all(|next| !ahead[short..].starts_with(next));
            self.checksum.set(number(ahead, 4, 4));
            self.input.consume(if is_long { long } else { short });
            self.ended = true;
        } else {
            // A signature may straddle the end of what is buffered.
            let searched = ahead.len().saturating_sub(DESCRIPTOR.len());
            self.clear = 1 + memchr::memmem::find(&ahead[1..], DESCRIPTOR).unwrap_or(searched);
        }
        Ok(())
    }
}

impl Read for UntilDescriptor<'_, '_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.clear == 0 && !self.ended {
            self.look_ahead()?;
        }
        if self.ended {
            return Ok(0);
        }
        let size = out.len().min(self.clear);
        let count = self.input.read(&mut out[..size])?;
        self.clear -= count;
        self.taken += count as u64;
        Ok(count)
    }
}

/// Reads on to the end of the stored bytes after the last deflate block, so that the descriptor has been seen.
struct Inflated<'a>(DeflateDecoder<Lookahead<'a>>);

impl Read for Inflated<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(out)?;
        if count == 0 && !out.is_empty() {
            io::copy(self.0.get_mut(), &mut io::sink())?;
        }
        Ok(count)
    }
}

/// Fails at the end of the content if its checksum is not the stated one.
struct Verified<'a, R>(CrcReader<R>, &'a Cell<u64>);

impl<R: Read> Read for Verified<'_, R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(out)?;
        if count == 0 && !out.is_empty() && u64::from(self.0.crc().sum()) != self.1.get() {
            return Err(io::Error::other("the zip data is damaged: the checksum does not match"));
        }
        Ok(count)
    }
}
