//! Decompresses gzip, zstd, xz, lzma and bzip2.

use std::io::{self, ErrorKind, Read};

use bzip2::bufread::BzDecoder;
use flate2::bufread::GzDecoder;
use lzma_rust2::{LzmaReader, XzReader};
use zstd::Decoder as ZstdDecoder;

use super::expansion::{DEFLATE_RATIO, STRONG_RATIO};
use super::readers::Lookahead;

const LONGEST_MAGIC: usize = 10;
/// Twice what `xz -9` needs. The zstd decoder bounds its own window, at 128 MiB.
const XZ_MEMORY_KIB: u32 = 136 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Codec {
    Gzip,
    Zstd,
    Xz,
    Lzma,
    Bzip2,
}

impl Codec {
    pub(super) fn recognise(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, 8, ..] => Some(Self::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            // It has no magic number, but every tool writes these settings.
            [0x5d, 0, 0, ..] => Some(Self::Lzma),
            [b'B', b'Z', b'h', b'1'..=b'9', block @ ..]
                if block.starts_with(b"1AY&SY") || block.starts_with(b"\x17rE8P\x90") =>
            {
                Some(Self::Bzip2)
            }
            _ => None,
        }
    }

    pub(super) fn ratio(self) -> u64 {
        if self == Self::Gzip { DEFLATE_RATIO } else { STRONG_RATIO }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
            Self::Xz => "xz",
            Self::Lzma => "lzma",
            Self::Bzip2 => "bzip2",
        }
    }
}

/// The name of a format that holds files and is not read.
pub(super) fn unsupported(head: &[u8]) -> Option<&'static str> {
    const FORMATS: [(&[u8], &str); 5] = [
        (b"7z\xbc\xaf\x27\x1c", "7z"),
        (b"Rar!\x1a\x07", "RAR"),
        (b"\x04\x22\x4d\x18", "LZ4"),
        (b"\x1f\x9d", "compress (.Z)"),
        (b"LZIP\x01", "lzip"),
    ];
    FORMATS.iter().find(|(magic, _)| head.starts_with(magic)).map(|(_, name)| *name)
}

/// Puts a decoder's error into words. The errors of the layers around it, which are `Other`, pass unchanged.
pub(super) fn explain(format: &str, error: io::Error) -> io::Error {
    match error.kind() {
        ErrorKind::UnexpectedEof => io::Error::other(format!("the {format} data is truncated")),
        ErrorKind::InvalidData | ErrorKind::InvalidInput => {
            io::Error::other(format!("the {format} data is damaged: {error}"))
        }
        ErrorKind::OutOfMemory => io::Error::other(format!("the {format} data needs too much memory; unpack it first")),
        _ => error,
    }
}

/// The content of every member of a compressed file in turn. Like `zcat -f`, it passes on what trails them.
pub(super) struct Decompressed<'a> {
    codec: Codec,
    /// `None` after an error.
    state: Option<State<'a>>,
}

enum State<'a> {
    Between(Lookahead<'a>),
    Gzip(Box<GzDecoder<Lookahead<'a>>>),
    Zstd(ZstdDecoder<'static, Lookahead<'a>>),
    Xz(Box<XzReader<Lookahead<'a>>>),
    Lzma(Box<LzmaReader<Lookahead<'a>>>),
    Bzip2(BzDecoder<Lookahead<'a>>),
    Trailing(Lookahead<'a>),
}

impl<'a> Decompressed<'a> {
    pub(super) fn new(codec: Codec, source: &'a mut dyn Read) -> Self {
        Self { codec, state: Some(State::Between(Lookahead::new(source))) }
    }

    fn next_member(&self, mut input: Lookahead<'a>) -> io::Result<State<'a>> {
        input.skip_zeros();
        if Codec::recognise(input.peek(LONGEST_MAGIC)) != Some(self.codec) {
            return Ok(State::Trailing(input));
        }
        Ok(match self.codec {
            Codec::Gzip => State::Gzip(Box::new(GzDecoder::new(input))),
            Codec::Xz => State::Xz(Box::new(XzReader::new_mem_limit(input, true, XZ_MEMORY_KIB))),
            Codec::Lzma => State::Lzma(Box::new(LzmaReader::new_mem_limit(input, XZ_MEMORY_KIB, None)?)),
            Codec::Bzip2 => State::Bzip2(BzDecoder::new(input)),
            Codec::Zstd => match *input.peek(8) {
                [0x50..=0x5f, _, _, _, a, b, c, d, ..] => {
                    let skippable = 8 + u64::from(u32::from_le_bytes([a, b, c, d]));
                    if io::copy(&mut input.by_ref().take(skippable), &mut io::sink())? < skippable {
                        return Err(ErrorKind::UnexpectedEof.into());
                    }
                    State::Between(input)
                }
                _ => State::Zstd(ZstdDecoder::with_buffer(input)?.single_frame()),
            },
        })
    }

    fn decode(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let Some(mut state) = self.state.take() {
            let count = match &mut state {
                State::Between(_) => 0,
                State::Gzip(member) => member.read(out)?,
                // The decoder's errors have no kind of their own. They leave the input that caused them unread.
                State::Zstd(member) => member.read(out).map_err(|error| match member.get_mut().peek(1) {
                    [] => error,
                    _ => io::Error::new(ErrorKind::InvalidData, error),
                })?,
                State::Xz(member) => member.read(out)?,
                State::Lzma(member) => member.read(out)?,
                State::Bzip2(member) => member.read(out)?,
                State::Trailing(input) => input.read(out)?,
            };
            if count > 0 || out.is_empty() || matches!(state, State::Trailing(_)) {
                self.state = Some(state);
                return Ok(count);
            }
            self.state = Some(self.next_member(match state {
                State::Between(input) | State::Trailing(input) => input,
                State::Gzip(member) => member.into_inner(),
                State::Zstd(member) => member.finish(),
                State::Xz(member) => member.into_inner(),
                State::Lzma(member) => member.into_inner(),
                State::Bzip2(member) => member.into_inner(),
            })?);
        }
        Err(ErrorKind::UnexpectedEof.into())
    }
}

impl Read for Decompressed<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        // The xz decoder drops what it has decoded into `out` when it then meets an error, so it gets little at a time.
        let size = if matches!(self.codec, Codec::Xz | Codec::Lzma) { out.len().min(4096) } else { out.len() };
        self.decode(&mut out[..size]).map_err(|error| explain(self.codec.name(), error))
    }
}
