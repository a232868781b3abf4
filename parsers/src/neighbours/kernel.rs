//! The kernel. Its lines have no level, so those that matter to a node are known by their words.

use std::sync::LazyLock;

use regex::Regex;

use super::Trouble;
use crate::facts::Level;
use crate::time::{Time, month_number};

const OUT_OF_MEMORY: [&str; 4] =
    ["Out of memory: Kill", "Memory cgroup out of memory: Kill", "oom-kill:constraint=", "Task in /"];

static TROUBLE: LazyLock<Regex> = LazyLock::new(|| {
    let others = [
        "(?:I/O|critical medium|critical target) error",
        r"EXT[234]-fs error|Remounting filesystem read-only|Directory .*index full",
        r"XFS \(.*(?:[Cc]orruption|[Ss]hutting down|has been shut down)",
        "BTRFS:? (?:error|critical)",
        "nfs: server .* not responding",
        "nf_conntrack: table full|neighbou?r table overflow",
        "VFS: file-max limit|fork rejected by pids controller",
        "blocked for more than [0-9]+ seconds|soft lockup|Kernel panic",
    ];
    Regex::new(&[&OUT_OF_MEMORY[..], &others].concat().join("|")).expect("the pattern is a valid constant")
});

pub(super) fn trouble_in(text: &str) -> Option<Trouble<'_>> {
    let (time, message) = behind_stamp(text).unwrap_or((None, text));
    // A drive with no floppy disk or CD in it fails every read, and many virtual machines have one.
    let is_empty_drive = || ["dev fd0", "dev sr0"].iter().any(|drive| message.contains(drive));
    (TROUBLE.is_match(message) && !is_empty_drive()).then(|| Trouble { time, ..Trouble::plain(Level::Error, message) })
}

pub(super) fn has_its_form(text: &str) -> bool {
    behind_stamp(text).is_some() || OUT_OF_MEMORY.iter().any(|start| text.starts_with(start))
}

/// `dmesg` puts the seconds since boot in front, or with `-T` the local time.
fn behind_stamp(text: &str) -> Option<(Option<Time>, &str)> {
    let (stamp, message) = text.strip_prefix('[')?.split_once("] ")?;
    let is_number = |digits: &str| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    match stamp.trim_start().split_once('.') {
        Some((seconds, micros)) => (is_number(seconds) && micros.len() == 6 && is_number(micros)).then_some(None),
        None => local_time(stamp).map(Some),
    }
    .map(|time| (time, message))
}

/// `Tue Jun 11 09:14:02 2024`
fn local_time(stamp: &str) -> Option<Time> {
    let parts: Vec<_> = stamp.split([' ', ':']).filter(|part| !part.is_empty()).take(8).collect();
    let [_, month, day, hour, minute, second, year] = parts[..] else { return None };
    let clock = [hour.parse().ok()?, minute.parse().ok()?, second.parse().ok()?];
    Time::civil(year.parse().ok()?, month_number(month)?, day.parse().ok()?, clock)
}
