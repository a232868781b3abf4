//! Reads facts files, trusting nothing in them. Only the checksum at its end vouches for a file, so it is taken whole
//! or not at all.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use lzma_rust2::XzReader;
use nforensics_parsers::facts::Packer;

use super::wire::{Loaded, Loader, Wire};
use super::{FORMAT_VERSION, Record, SIGNATURE, SLICE_SUFFIX, kinds};
use crate::evidence::Origin;
use crate::evidence::{Evidence, Input, ReadSettings};
use crate::source::{self, Failure};

/// A signature with this many wrong bytes is a damaged one, and not some other file's.
const WRONG_BYTES: usize = 4;
/// About the most memory that one JSON object or list can become.
const BYTES_OF_A_VALUE: u64 = 300;
/// How much memory a stored byte may become, once past `--max-expanded`. Typical files count as 200, and
/// the log of one task that restarts like clockwork as 1,000.
const PLAUSIBLE_RATIO: u64 = 2000;
/// Enough for any preset that a later release may choose.
const XZ_MEMORY_KIB: u32 = 68 << 10;

/// Whether a stream that starts with `head` is a facts file, sound or not. `head` is at least as long as the
/// signature, unless the stream is shorter.
pub(crate) fn is_facts_file(path: &str, head: &[u8]) -> bool {
    let head = head.get(..SIGNATURE.len()).unwrap_or(head);
    // A crash leaves a file empty or full of zeros, and then only its name tells what was lost.
    if head.iter().all(|byte| *byte == 0) {
        return path.ends_with(".facts");
    }
    let right = head.iter().zip(SIGNATURE).filter(|(byte, wanted)| byte == wanted).count();
    let is_text = head.is_ascii() && !head.ends_with(&SIGNATURE[1..]);
    SIGNATURE.starts_with(head) || !is_text && right + WRONG_BYTES >= SIGNATURE.len()
}

/// Adds what the stream holds to `evidence`. That may be several facts files, one after the other.
pub(crate) fn read(
    path: &str,
    stream: &mut dyn Read,
    settings: ReadSettings,
    evidence: &mut Evidence,
) -> io::Result<()> {
    let stored = Cell::new(0);
    let mut stream = BufReader::new(source::counted(stream, &stored));
    let mut budget = Budget { stored: &stored, spent: 0, allowance: settings.sources.max_expanded };
    loop {
        check_first_line(&mut stream)?;
        let file = read_records(
            File { slice_path: path.strip_suffix(SLICE_SUFFIX).unwrap_or(path).into(), ..File::default() },
            XzReader::new_mem_limit(&mut stream, false, XZ_MEMORY_KIB),
            &mut budget,
            settings.records.max_record,
        )?;
        evidence.inputs.extend(file.inputs);
        evidence.failures.extend(file.failures);
        if stream.fill_buf()?.is_empty() {
            return Ok(());
        }
    }
}

fn damaged(how: impl std::fmt::Display) -> io::Error {
    let how = how.to_string();
    let how = nforensics_parsers::gather::clip(&how, 200);
    io::Error::other(format!("the facts file is damaged ({how}); copy or extract it again"))
}

fn explain(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::UnexpectedEof { damaged("it is truncated") } else { damaged(error) }
}

fn check_first_line(stream: &mut impl BufRead) -> io::Result<()> {
    let mut line = Vec::new();
    stream.take(64).read_until(b'\n', &mut line)?;
    let digits = line.strip_prefix(SIGNATURE).and_then(|rest| rest.strip_suffix(b"\n"));
    match digits.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok()) {
        Some(1..=FORMAT_VERSION) => Ok(()),
        Some(newer @ 1..) => Err(io::Error::other(format!(
            "the facts file has format version {newer}, and this release reads up to {FORMAT_VERSION}; upgrade nforensics"
        ))),
        _ if stream.fill_buf()?.is_empty() => Err(damaged("it is truncated")),
        _ => Err(damaged("its first line is wrong")),
    }
}

/// Keeps the memory that a file takes in proportion to its size.
struct Budget<'a> {
    stored: &'a Cell<u64>,
    spent: u64,
    allowance: u64,
}

impl Budget<'_> {
    fn spend(&mut self, bytes: u64) -> io::Result<()> {
        self.spent += bytes;
        if self.spent > self.allowance.max(self.stored.get().saturating_mul(PLAUSIBLE_RATIO)) {
            return Err(io::Error::other(format!(
                "the facts file expands past the limit of {} bytes at more than {PLAUSIBLE_RATIO}:1; \
                 raise the limit with --max-expanded",
                self.allowance
            )));
        }
        Ok(())
    }
}

fn read_records(
    mut file: File,
    content: impl Read,
    budget: &mut Budget<'_>,
    max_record: usize,
) -> io::Result<Evidence> {
    let (mut content, mut line) = (BufReader::with_capacity(64 << 10, content), Vec::new());
    for number in 1_u64.. {
        line.clear();
        if content.by_ref().take((max_record as u64).saturating_add(1)).read_until(b'\n', &mut line).map_err(explain)?
            == 0
        {
            break;
        }
        if line.len() > max_record {
            return Err(io::Error::other(format!(
                "record {number} of the facts file is longer than the limit of {max_record} bytes; raise it with --max-record"
            )));
        }
        // The shortest element of a list is two bytes long, and may become a text.
        let values = memchr::memchr2_iter(b'{', b'[', &line).count() as u64;
        let elements = memchr::memchr_iter(b',', &line).count() as u64;
        budget.spend(
            line.len() as u64
                + values * BYTES_OF_A_VALUE
                + elements * 32
                + (file.prefix.len() + file.slice_path.len()) as u64,
        )?;
        let record = serde_json::from_slice(&line).map_err(|error| error.to_string());
        record.and_then(|record| file.add(record)).map_err(|flaw| file.refusal(number, &flaw))?;
    }
    if file.origin.is_none() {
        return Err(damaged("it is empty"));
    }
    for input in &mut file.evidence.inputs {
        input.observations.shrink_to_fit();
        let mut packer = Packer::default();
        input.observations.parts_mut().for_each(|part| packer.pack(part));
    }
    Ok(file.evidence)
}

#[derive(Default)]
struct File {
    evidence: Evidence,
    origin: Option<Arc<Origin>>,
    prefix: String,
    slice_path: String,
    loader: Loader<'static>,
}

impl File {
    fn add(&mut self, record: Record) -> Loaded<()> {
        match record {
            Record::Origin(header) => {
                let origin = self.origin.insert(Arc::new(header.into_origin().map_err(|error| error.to_string())?));
                self.prefix = origin.prefix();
            }
            _ if self.origin.is_none() => return Err("it comes before the file's origin".into()),
            Record::Input(input) => {
                let input = input.load(&mut self.loader)?;
                let path = format!("{}{}", self.prefix, input.path);
                self.evidence.inputs.push(Input { path, origin: self.origin.clone(), ..input });
            }
            Record::Slice(input) => {
                let (input, path) = (input.load(&mut self.loader)?, self.slice_path.clone());
                self.evidence.inputs.push(Input { path, origin: self.origin.clone(), ..input });
            }
            Record::Seen(observation) => {
                let input = self.evidence.inputs.last_mut().ok_or("it belongs to no input")?;
                input.observations.push(observation.load(&mut self.loader)?);
            }
            Record::Failure { path, cause } => {
                self.evidence.failures.push(Failure { path: format!("{}{path}", self.prefix), cause });
            }
        }
        Ok(())
    }

    fn refusal(&self, record: u64, flaw: &str) -> io::Error {
        let is_newer = |origin: &&Arc<Origin>| origin.kinds.difference(&kinds::KNOWN).any(|kind| kind != kinds::SLICE);
        match self.origin.as_ref().filter(is_newer) {
            Some(newer) => io::Error::other(format!(
                "the facts file is from nforensics {}, and this release cannot read its record {record}; \
                 upgrade nforensics",
                newer.extractor
            )),
            None => damaged(format!("record {record}: {flaw}")),
        }
    }
}
