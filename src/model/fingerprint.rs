//! The hash by which a baseline knows a finding.

use nforensics_parsers::facts::launcher_id;

/// The coarse fingerprint, `v1:SUBJECT`, which stands for any cause. Redacted reports have only this.
pub(crate) fn fingerprint(rule: &str, [namespace, job, group, task]: [Option<&str>; 4]) -> String {
    // A log or CLI text names no namespace, and the same fault must hash alike from any source.
    let parts = [Some(rule), namespace.or(Some("default")), job.map(launcher_id), group, task];
    format!("v1:{:016x}", hash(parts.iter().flat_map(|part| part.unwrap_or("").bytes().chain([0]))))
}

/// The fine fingerprint, `v2:SUBJECT-CAUSE`.
pub(crate) fn with_cause(coarse: &str, cause: &str) -> String {
    format!("v2:{}-{:08x}", coarse.trim_start_matches("v1:"), hash(cause.bytes()) as u32)
}

/// The coarse form of either kind; `None` if it is of neither.
pub(crate) fn without_cause(fingerprint: &str) -> Option<String> {
    let of_fine = || Some(fingerprint.strip_prefix("v2:")?.split_once('-')?.0);
    fingerprint.strip_prefix("v1:").or_else(of_fine).map(|subject| format!("v1:{subject}"))
}

/// 64-bit FNV-1a, written out because baselines keep these for ever and no library's hash may change them.
fn hash(bytes: impl Iterator<Item = u8>) -> u64 {
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3))
}
