//! Known upstream bugs, kept as data in `bugs.toml` and matched to findings and releases.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use nforensics_parsers::version::Version;
use serde::{Deserialize, Deserializer};

use crate::report::{Upstream, UpstreamStatus};
use crate::rules::Finding;

/// More would no longer narrow anything down.
const MOST_PER_FINDING: usize = 4;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Bug {
    #[serde(default = "nomad")]
    pub repository: String,
    pub number: u32,
    pub summary: String,
    pub rule: String,
    /// Signs that the finding must have, each with this value.
    #[serde(default)]
    pub when: BTreeMap<String, String>,
    /// Signs that the finding must have, each with this text somewhere in its value.
    #[serde(default)]
    pub contains: BTreeMap<String, String>,
    /// The first affected release of each series that has one; none if that is not known.
    #[serde(default, deserialize_with = "versions")]
    pub since: Vec<Version>,
    #[serde(default, deserialize_with = "versions")]
    pub fixed: Vec<Version>,
    /// It does not depend on Nomad's release.
    #[serde(default)]
    pub any_release: bool,
    /// Nothing else is known to leave this trace.
    #[serde(default)]
    pub unique: bool,
    pub workaround: String,
}

fn nomad() -> String {
    "hashicorp/nomad".into()
}

fn versions<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Version>, D::Error> {
    let parse = |text: String| {
        Version::parse(&text).ok_or_else(|| serde::de::Error::custom(format!("{text} is not a version")))
    };
    Vec::<String>::deserialize(deserializer)?.into_iter().map(parse).collect()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BugFile {
    bug: Vec<Bug>,
}

fn parse() -> Result<BugFile, toml::de::Error> {
    toml::from_str(include_str!("bugs.toml"))
}

/// A test holds the file to its format.
pub(crate) fn all() -> &'static [Bug] {
    static BUGS: LazyLock<Vec<Bug>> = LazyLock::new(|| parse().map(|file| file.bug).unwrap_or_default());
    &BUGS
}

impl Bug {
    pub fn url(&self) -> String {
        format!("https://github.com/{}/issues/{}", self.repository, self.number)
    }

    /// `None` for a release from before the bug.
    pub fn status_in(&self, version: Option<Version>) -> Option<UpstreamStatus> {
        match version {
            _ if self.any_release => Some(UpstreamStatus::Affected),
            None => Some(UpstreamStatus::VersionUnknown),
            Some(version) if version.has_change_of(&self.fixed) => Some(UpstreamStatus::FixedInThisVersion),
            Some(version) => {
                (self.since.is_empty() || version.has_change_of(&self.since)).then_some(UpstreamStatus::Affected)
            }
        }
    }

    fn fits(&self, rule: &str, finding: &Finding<'_>) -> bool {
        let values = |name: &str| {
            finding.signs.iter().filter(|(sign, _)| *sign == name).map(|(_, value)| value).collect::<Vec<_>>()
        };
        self.rule == rule
            && self.when.iter().all(|(name, wanted)| values(name).contains(&wanted))
            && self.contains.iter().all(|(name, part)| values(name).iter().any(|value| value.contains(part)))
    }
}

pub(crate) fn matching(rule: &str, finding: &Finding<'_>) -> Vec<Upstream> {
    let cite = |bug: &Bug| {
        Some(Upstream {
            status: bug.status_in(finding.release.version)?,
            url: bug.url(),
            id: format!("{}#{}", bug.repository, bug.number),
            summary: bug.summary.clone(),
            fixed_in: bug.fixed.iter().map(Version::to_string).collect(),
            unique: bug.unique,
        })
    };
    all().iter().filter(|bug| bug.fits(rule, finding)).filter_map(cite).take(MOST_PER_FINDING).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_data_file_parses_and_names_real_rules() {
        for bug in super::parse().unwrap().bug {
            assert!(crate::rules::named(&bug.rule).is_some(), "{}", bug.number);
        }
    }
}
