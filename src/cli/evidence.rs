//! The arguments of every command that reads evidence.

use std::path::PathBuf;

use crate::analysis::Options;

#[derive(clap::Args)]
pub(super) struct EvidenceArgs {
    /// Files, folders or archives of evidence, in any mix; `-` is standard input
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,

    /// Show only allocations whose id starts with this
    #[arg(long, value_name = "PREFIX", help_heading = "Filters")]
    alloc: Option<String>,
    /// Show only this job, and its periodic or dispatched jobs. `*` stands for any characters. May be repeated
    #[arg(long, value_name = "ID", help_heading = "Filters")]
    job: Vec<String>,
    /// Show only this namespace
    #[arg(long, value_name = "NAME", help_heading = "Filters")]
    namespace: Option<String>,
    /// Show only the node with this name or id prefix
    #[arg(long, value_name = "NODE", help_heading = "Filters")]
    node: Option<String>,
    /// Show only what happened from this time on: 10m (before the evidence ends), 14:08 (as the report shows it), a
    /// date, or RFC 3339
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, help_heading = "Filters")]
    since: Option<String>,
    /// Show only what happened up to this time
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, help_heading = "Filters")]
    until: Option<String>,

    /// The Nomad version to assume when the input does not give one
    #[arg(long, value_name = "VERSION", help_heading = "Reading")]
    nomad_version: Option<String>,
    /// Use the thresholds, severities and disabled rules that a bundle was made with
    #[arg(long, help_heading = "Reading")]
    bundle_settings: bool,
    #[command(flatten)]
    reading: ReadingArgs,
}

// Those that say nothing of what is shown, and so can hold for two runs at once.
#[derive(clap::Args)]
pub(super) struct ReadingArgs {
    /// The time zone of times that have none: Europe/Berlin, UTC or +02:00
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true, help_heading = "Reading")]
    timezone: Option<String>,
    /// The year in which an input starts, if its times have none
    #[arg(long, help_heading = "Reading")]
    year: Option<i32>,
    /// How many threads to use [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024), help_heading = "Reading")]
    threads: Option<u16>,

    /// The longest record [default: 64M]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Limits")]
    max_record: Option<u64>,
    /// The deepest nesting of JSON or HCL [default: 128]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_nesting: Option<usize>,
    /// How deep archives may be inside other archives [default: 4]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_archive_depth: Option<usize>,
    /// Stop unpacking after this size if the file looks like a zip bomb [default: 1G]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Limits")]
    max_expanded: Option<u64>,
}

fn with<T>(options: Options, value: Option<T>, set: fn(Options, T) -> Options) -> Options {
    value.into_iter().fold(options, set)
}

impl EvidenceArgs {
    pub fn options(&self) -> Options {
        let mut options = self.reading.options(&self.paths).bundle_settings(self.bundle_settings);
        options = with(options, self.alloc.clone(), Options::alloc);
        options = self.job.iter().fold(options, Options::job);
        options = with(options, self.namespace.clone(), Options::namespace);
        options = with(options, self.node.clone(), Options::node);
        options = with(options, self.since.clone(), Options::since);
        options = with(options, self.until.clone(), Options::until);
        with(options, self.nomad_version.clone(), Options::nomad_version)
    }
}

impl ReadingArgs {
    pub fn options(&self, paths: &[PathBuf]) -> Options {
        let mut options = with(Options::new(), self.timezone.clone(), Options::timezone);
        options.read.progress = super::progress::bar(paths);
        options = with(options, self.year, Options::year);
        options = with(options, self.threads.map(usize::from), Options::threads);
        options =
            with(options, self.max_record.map(|bytes| bytes.try_into().unwrap_or(usize::MAX)), Options::max_record);
        options = with(options, self.max_nesting, Options::max_nesting);
        options = with(options, self.max_archive_depth, Options::max_archive_depth);
        with(options, self.max_expanded, Options::max_expanded)
    }
}

/// Bytes, or a number with `K`, `M`, `G` or `T` for powers of 1024.
pub(super) fn size(text: &str) -> Result<u64, String> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let power = ["", "K", "M", "G", "T"]
        .iter()
        .position(|known| unit.to_uppercase().trim_end_matches('B').trim_end_matches('I') == *known);
    let bytes = number.parse::<u64>().ok().zip(power).and_then(|(number, power)| number.checked_mul(1 << (10 * power)));
    bytes.ok_or_else(|| "expected a size such as 500000, 256M or 4G".into())
}
