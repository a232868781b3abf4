//! Writes a facts file. The same evidence gives the same bytes.

use std::io::{self, BufWriter, Write};

use lzma_rust2::{XzOptions, XzWriter};

use super::wire::Wire;
use super::{FORMAT_VERSION, Header, Record, SIGNATURE};
use crate::ingest::Evidence;
use crate::options::Options;
use crate::secrets;

/// About half the size that gzip gives. Higher presets take several times as long, and save a tenth.
const XZ_PRESET: u32 = 1;

/// Inputs that came from another facts file keep their own origin.
pub(crate) fn write(evidence: &Evidence, host: &str, options: &Options, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(&[SIGNATURE, format!("{FORMAT_VERSION}\n").as_bytes()].concat())?;
    let mut lines = BufWriter::with_capacity(64 << 10, XzWriter::new(out, XzOptions::with_preset(XZ_PRESET))?);
    let mut put = |record: Record| {
        serde_json::to_writer(&mut lines, &record)?;
        lines.write_all(b"\n")
    };
    let own = Header::new(host, options);
    put(Record::Origin(own.clone()))?;
    for failure in &evidence.failures {
        put(Record::Failure { path: failure.path.clone(), cause: secrets::mask(&failure.cause).into() })?;
    }
    let mut in_force = &own;
    for input in evidence.inputs.iter().filter(|input| input.task_log.is_none()) {
        let header = input.origin.as_ref().map_or(&own, |origin| &origin.header);
        if !std::ptr::eq(header, in_force) {
            // What this release does not know has been lost on the way.
            let kinds = header.kinds.intersection(&own.kinds).cloned().collect();
            put(Record::Origin(Header { kinds, ..header.clone() }))?;
            in_force = header;
        }
        put(Record::Input(Wire::store(input)))?;
        input.observations.iter().try_for_each(|observation| put(Record::Seen(Wire::store(observation))))?;
    }
    lines.into_inner()?.finish().map(drop)
}
