//! Writes a facts file. The same evidence gives the same bytes.

use std::io::{self, BufWriter, Write};

use lzma_rust2::{XzOptions, XzWriter};
use nforensics_parsers::facts::Observation;

use super::wire::{self, Loader, Wire};
use super::{FORMAT_VERSION, Header, Record, SIGNATURE, kinds};
use crate::evidence::{Assumed, Origin};
use crate::evidence::{Evidence, Input};
use crate::privacy::redact::Redactor;
use crate::privacy::secrets;

/// About half the size that gzip gives. Higher presets take several times as long, and save a tenth.
const XZ_PRESET: u32 = 1;

struct Records<'o>(BufWriter<XzWriter<&'o mut dyn Write>>);

impl<'o> Records<'o> {
    fn start(out: &'o mut dyn Write, header: Header) -> io::Result<Self> {
        out.write_all(&[SIGNATURE, format!("{FORMAT_VERSION}\n").as_bytes()].concat())?;
        let mut records =
            Self(BufWriter::with_capacity(64 << 10, XzWriter::new(out, XzOptions::with_preset(XZ_PRESET))?));
        records.put(Record::Origin(header)).map(|()| records)
    }

    fn put(&mut self, record: Record) -> io::Result<()> {
        serde_json::to_writer(&mut self.0, &record)?;
        self.0.write_all(b"\n")
    }

    fn finish(self) -> io::Result<()> {
        self.0.into_inner()?.finish().map(drop)
    }
}

/// Inputs that came from another facts file keep their own origin.
pub(crate) fn write(evidence: &Evidence, host: &str, assumed: &Assumed, out: &mut dyn Write) -> io::Result<()> {
    let own = Header::new(host, assumed);
    let mut records = Records::start(out, own.clone())?;
    for failure in &evidence.failures {
        records.put(Record::Failure { path: failure.path.clone(), cause: secrets::mask(&failure.cause).into() })?;
    }
    let mut in_force: Option<&Origin> = None;
    for input in evidence.inputs.iter().filter(|input| input.task_log.is_none()) {
        let origin = input.origin.as_deref();
        if origin.map(std::ptr::from_ref) != in_force.map(std::ptr::from_ref) {
            records.put(Record::Origin(origin.map_or_else(|| own.clone(), Header::passed_on)))?;
            in_force = origin;
        }
        records.put(Record::Input(Wire::store(input)))?;
        input.observations.iter().try_for_each(|observation| records.put(Record::Seen(Wire::store(observation))))?;
    }
    records.finish()
}

/// Writes the members of a bundle that are cut from facts files.
pub(crate) struct SliceWriter<'r>(Loader<'r>);

impl<'r> SliceWriter<'r> {
    pub fn new(redactor: &'r mut Redactor) -> Self {
        Self(Loader::redacting(redactor))
    }

    /// Some facts of an input that came out of a facts file, redacted.
    pub fn write<'i>(
        &mut self,
        input: &'i Input,
        chosen: impl Iterator<Item = &'i Observation>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let origin = input.origin.as_ref().ok_or(io::ErrorKind::InvalidInput)?;
        let mut header = Header { host: String::new(), ..Header::passed_on(origin) };
        header.kinds.insert(kinds::SLICE.into());
        let mut records = Records::start(out, header)?;
        records.put(Record::Slice(Wire::store(&Input { tally: input.tally.clone(), ..Input::default() })))?;
        for observation in chosen {
            let redacted = wire::Observation::store(observation).load(&mut self.0).map_err(io::Error::other)?;
            records.put(Record::Seen(Wire::store(&redacted)))?;
        }
        records.finish()
    }
}
