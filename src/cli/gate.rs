//! The arguments that decide the verdict.

use std::path::{Path, PathBuf};

use clap::ValueEnum;

use crate::analysis::Options;
use crate::config;
use crate::error::Error;
use crate::model::{Confidence, Severity};

#[derive(clap::Args)]
pub(super) struct GateArgs {
    /// The least severity that makes the exit code 1
    #[arg(long, value_enum, default_value_t, value_name = "SEVERITY", help_heading = "Gate")]
    fail_on: FailOn,
    /// The least confidence that makes the exit code 1; other findings are still shown
    #[arg(long, value_enum, default_value_t, value_name = "CONFIDENCE", help_heading = "Gate")]
    min_confidence: MinConfidence,
    /// Exit 3 if this rule lacked evidence, even if nothing shows a need for it; `all` for every rule. Repeat it, or
    /// use commas
    #[arg(long, value_name = "RULE", value_delimiter = ',', help_heading = "Gate")]
    require: Vec<String>,
    /// Let the gate pass although this rule could not judge something; `all` for every rule. Repeat it, or use commas
    #[arg(long, value_name = "RULE", value_delimiter = ',', help_heading = "Gate")]
    allow_unchecked: Vec<String>,
    /// Write the findings to this file as a baseline. It holds no text of the evidence
    #[arg(long, value_name = "FILE", help_heading = "Gate")]
    pub write_baseline: Option<PathBuf>,
    /// Fail only on findings that are new since this baseline or JSON report
    #[arg(long, value_name = "FILE", help_heading = "Gate")]
    baseline: Option<PathBuf>,
    /// How much more often than in the baseline a finding may occur [default: 50]
    #[arg(long, value_name = "PERCENT", requires = "baseline", help_heading = "Gate")]
    baseline_tolerance: Option<u32>,
    #[command(flatten)]
    config: ConfigArgs,
}

#[derive(clap::Args)]
pub(super) struct ConfigArgs {
    /// Rules, severities, thresholds and suppressions [default: ./nforensics.toml, if it exists]
    #[arg(long, value_name = "FILE", help_heading = "Gate")]
    config: Option<PathBuf>,
    /// Ignore ./nforensics.toml
    #[arg(long, conflicts_with = "config", help_heading = "Gate")]
    no_config: bool,
    #[command(flatten)]
    catalog: super::catalog::CatalogArgs,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum FailOn {
    Info,
    #[default]
    Warning,
    Error,
    Critical,
    Never,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum MinConfidence {
    #[default]
    Likely,
    Proven,
}

impl ConfigArgs {
    fn path(&self) -> Option<&Path> {
        // A broken link is reported, and not taken for having no configuration.
        let in_folder = || Some(Path::new(config::FILE_NAME)).filter(|path| path.symlink_metadata().is_ok());
        self.config.as_deref().or_else(in_folder).filter(|_| !self.no_config)
    }

    /// The files that it reads.
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        self.path().map(Into::into).into_iter().chain(self.catalog.catalogs.clone())
    }

    pub fn apply(&self, options: Options) -> Result<Options, Error> {
        self.path().into_iter().try_fold(self.catalog.apply(options)?, Options::config)
    }
}

impl GateArgs {
    /// The files that the gate reads.
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        self.baseline.clone().into_iter().chain(self.config.files())
    }

    pub fn apply(&self, options: Options) -> Result<Options, Error> {
        let options = options.fail_on(match self.fail_on {
            FailOn::Info => Some(Severity::Info),
            FailOn::Warning => Some(Severity::Warning),
            FailOn::Error => Some(Severity::Error),
            FailOn::Critical => Some(Severity::Critical),
            FailOn::Never => None,
        });
        let options = options.min_confidence(match self.min_confidence {
            MinConfidence::Likely => Confidence::Likely,
            MinConfidence::Proven => Confidence::Proven,
        });
        let options = self.require.iter().fold(options, Options::require);
        let options = self.allow_unchecked.iter().fold(options, Options::allow_unchecked);
        let options = self.baseline_tolerance.into_iter().fold(options, Options::baseline_tolerance);
        self.baseline.iter().try_fold(self.config.apply(options)?, Options::baseline)
    }
}
