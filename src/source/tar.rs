//! Reads the files in a tar archive.

use std::cell::Cell;
use std::io::{self, Read};
use std::ops::{ControlFlow, Range};

use tar::{Archive, EntryType, Header};

use super::expansion::STRONG_RATIO;
use super::layers::{Peeler, Place};
use super::readers::{AtLeast, Inspect, Lookahead, counted};

pub(super) const BLOCK: usize = 512;
const CHECKSUM: Range<usize> = 148..156;
/// Long names and extended attributes are held in memory.
const LARGEST_HEADER: u64 = 16 << 20;
const TRUNCATED: &str = "the tar archive is truncated";

/// Goes by the checksum, since archives from before POSIX have no magic number.
pub(super) fn is_header(head: &[u8]) -> bool {
    let Some(block) = head.get(..BLOCK).filter(|block| block.contains(&0)) else { return false };
    let sum = block.iter().enumerate().map(|(at, byte)| u32::from(if CHECKSUM.contains(&at) { b' ' } else { *byte }));
    Header::from_byte_slice(block).cksum().is_ok_and(|stated| stated == sum.sum::<u32>())
}

pub(super) fn read(peeler: &mut Peeler<'_, '_>, place: Place<'_>, input: &mut Lookahead<'_>) -> io::Result<()> {
    // `cat` joins archives, and a compressed file's checksum is checked only at its very end.
    while is_header(input.peek(BLOCK)) {
        if members(peeler, place, input)?.is_break() {
            return Ok(());
        }
        input.skip_zeros();
    }
    io::copy(input, &mut io::sink()).map(drop)
}

fn members(peeler: &mut Peeler<'_, '_>, place: Place<'_>, input: &mut Lookahead<'_>) -> io::Result<ControlFlow<()>> {
    let position = Cell::new(0);
    let header_end = Cell::new(LARGEST_HEADER);
    let input_failed = Cell::new(false);
    let mut archive = Archive::new(Inspect(counted(input, &position), |result: io::Result<usize>| {
        let checked = match result {
            // A whole archive ends with a block of zeros, where reading stops.
            Ok(0) => Err(io::Error::other(TRUNCATED)),
            Ok(_) if position.get() > header_end.get() => Err(io::Error::other("a tar header is larger than 16 MiB")),
            other => other,
        };
        checked.inspect_err(|_| input_failed.set(true))
    }));
    for entry in archive.entries()? {
        // The library's own messages quote the bytes of the header.
        let mut entry = entry
            .map_err(|error| if input_failed.get() { error } else { io::Error::other("a tar header is damaged") })?;
        header_end.set(u64::MAX);
        let (name, kind, size) = (entry.path_bytes().into_owned(), entry.header().entry_type(), entry.size());
        let expansion = peeler.expansion;
        let mut stored = AtLeast::new(&mut entry, size, TRUNCATED);
        // The holes of a sparse file expand like compressed data.
        let stored: &mut dyn Read =
            if kind.is_gnu_sparse() { &mut expansion.guard(stored, STRONG_RATIO, &position) } else { &mut stored };
        let is_file = matches!(kind, EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse);
        let flow = peeler.member(place, &name, stored, |peeler, place, content| {
            if is_file && !name.ends_with(b"/") {
                peeler.stream(place, content);
            }
        });
        if flow.is_break() {
            return Ok(flow);
        }
        header_end.set(position.get() + LARGEST_HEADER);
    }
    Ok(ControlFlow::Continue(()))
}
