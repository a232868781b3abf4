//! The hash by which a baseline knows a finding.

use nforensics_parsers::facts::launcher_id;

/// 64-bit FNV-1a, written out because baselines keep these for ever and no library's hash may change them.
pub(crate) fn fingerprint(rule: &str, [namespace, job, group, task]: [Option<&str>; 4]) -> String {
    // A log or CLI text names no namespace, and the same fault must hash alike from any source.
    let parts = [Some(rule), namespace.or(Some("default")), job.map(launcher_id), group, task];
    let bytes = parts.iter().flat_map(|part| part.unwrap_or("").bytes().chain([0]));
    let hash =
        bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3));
    format!("v1:{hash:016x}")
}
