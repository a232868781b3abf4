//! Known upstream bugs, kept as data in `bugs.toml` and matched to findings and releases.

pub(crate) mod features;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use nforensics_parsers::version::{Stage, Version};
use serde::{Deserialize, Deserializer};

use crate::model::{Upstream, UpstreamStatus};

/// More would no longer narrow anything down.
const MOST_PER_FINDING: usize = 4;

const NOMAD: &str = "hashicorp/nomad";

/// One way in which a bug shows. A bug that shows under two rules has an entry for each.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Bug {
    #[serde(default = "nomad")]
    pub repository: String,
    pub number: u32,
    pub summary: String,
    /// The id of a rule, or of a cause in the catalogue.
    pub rule: String,
    /// What one group of a job must all use to meet it; none if any cluster can, or if that is not known.
    #[serde(default)]
    pub needs: Vec<features::Feature>,
    /// Signs that the finding must have, each with this value.
    #[serde(default)]
    pub when: BTreeMap<String, String>,
    /// Signs that the finding must have, each with this text somewhere in its value.
    #[serde(default)]
    pub contains: BTreeMap<String, String>,
    /// Texts that the record of a cause must all have.
    #[serde(default)]
    pub says: Vec<String>,
    /// The first affected release of each series that has one; none if that is not known.
    #[serde(default, deserialize_with = "versions")]
    pub since: Vec<Version>,
    /// The first release with the fix in each series that got it. One with `+ent` came out only for Enterprise.
    #[serde(default, deserialize_with = "versions")]
    pub fixed: Vec<Version>,
    /// It does not depend on Nomad's release.
    #[serde(default)]
    pub any_release: bool,
    /// Nothing else is known to leave this trace.
    #[serde(default)]
    pub unique: bool,
    /// Ordinary faults leave this trace too, so it is cited only for a release that is known to lack the fix.
    #[serde(default)]
    pub common: bool,
    pub workaround: String,
}

fn nomad() -> String {
    NOMAD.into()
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

pub(crate) fn all() -> &'static [Bug] {
    static BUGS: LazyLock<Vec<Bug>> = LazyLock::new(|| parse().expect("a test reads the file").bug);
    &BUGS
}

/// The entries of one of Nomad's own bugs.
pub(crate) fn numbered(number: u32) -> impl Iterator<Item = &'static Bug> {
    all().iter().filter(move |bug| bug.number == number && bug.repository == NOMAD)
}

/// The entries of the bug that a user means by `7320`, `GH-7320`, `#7320`, `hashicorp/nomad#7320` or its URL. `None`
/// if the text is no such reference.
pub(crate) fn referred_to(text: &str) -> Option<Vec<&'static Bug>> {
    let lead = text.trim_end_matches(|c: char| c.is_ascii_digit());
    let number: u64 = text[lead.len()..].parse().ok()?;
    let repository = match lead.strip_prefix("https://github.com/") {
        Some(path) => path.strip_suffix("/issues/").or(path.strip_suffix("/pull/"))?,
        None if lead.is_empty() || lead.eq_ignore_ascii_case("GH-") => "",
        None => lead.strip_suffix('#')?,
    };
    let is_meant =
        |bug: &&Bug| u64::from(bug.number) == number && (repository.is_empty() || repository == bug.repository);
    Some(all().iter().filter(is_meant).collect())
}

impl Bug {
    /// As in `hashicorp/nomad#7320`.
    pub fn id(&self) -> String {
        format!("{}#{}", self.repository, self.number)
    }

    pub fn url(&self) -> String {
        format!("https://github.com/{}/issues/{}", self.repository, self.number)
    }

    /// The releases with the fix that an agent of this edition can run.
    pub fn fixes_for(&self, version: Version) -> Vec<Version> {
        self.fixed.iter().copied().filter(|fix| version.enterprise || !fix.enterprise).collect()
    }

    /// `None` for a release from before the bug. A pre-release is taken to have the bugs of its release, and not yet
    /// its fixes, unless the entry names a pre-release itself.
    pub fn status_in(&self, version: Option<Version>) -> Option<UpstreamStatus> {
        let has_bug = |version: Version| {
            let leads_up_to = |first: &Version| first.number == version.number && first.stage == Stage::Final;
            self.since.is_empty() || version.has_change_of(&self.since) || self.since.iter().any(leads_up_to)
        };
        match version {
            _ if self.any_release => Some(UpstreamStatus::Affected),
            None => Some(UpstreamStatus::VersionUnknown),
            Some(version) if version.has_change_of(&self.fixes_for(version)) => {
                Some(UpstreamStatus::FixedInThisVersion)
            }
            Some(version) => has_bug(version).then_some(UpstreamStatus::Affected),
        }
    }

    /// Whether a release of Nomad has it. One whose first release is not known is taken to be in all before its fix.
    pub fn is_in(&self, version: Version) -> bool {
        !self.any_release && self.status_in(Some(version)) == Some(UpstreamStatus::Affected)
    }

    /// The nearest later release with the fix.
    pub fn fix_after(&self, version: Version) -> Option<Version> {
        self.fixes_for(version).into_iter().find(|fix| *fix > version)
    }

    fn is_behind(&self, cause: &str, text: &str) -> bool {
        self.rule == cause && self.says.iter().all(|part| text.contains(part))
    }

    fn fits(&self, rule: &str, signs: &[(&str, String)]) -> bool {
        let has =
            |name: &str, test: &dyn Fn(&str) -> bool| signs.iter().any(|(sign, value)| *sign == name && test(value));
        self.rule == rule
            && self.says.is_empty()
            && self.when.iter().all(|(name, wanted)| has(name, &|value| value == wanted))
            && self.contains.iter().all(|(name, part)| has(name, &|value| value.contains(part)))
    }
}

/// The bugs that a finding fits, those that its release lacks the fix for first. Each of its `causes` is an id with
/// the text that shows it.
pub(crate) fn matching<'c>(
    rule: &str,
    signs: &[(&str, String)],
    causes: impl IntoIterator<Item = (&'c str, String)>,
    version: Option<Version>,
) -> Vec<Upstream> {
    let causes = Vec::from_iter(causes);
    let fits = |bug: &&Bug| bug.fits(rule, signs) || causes.iter().any(|(id, text)| bug.is_behind(id, text));
    let cite = |bug: &Bug| {
        Some(Upstream {
            status: bug.status_in(version).filter(|status| !bug.common || *status == UpstreamStatus::Affected)?,
            url: bug.url(),
            id: bug.id(),
            summary: bug.summary.clone(),
            fixed_in: bug.fixed.iter().map(Version::to_string).collect(),
            any_release: bug.any_release,
            unique: bug.unique,
            workaround: bug.workaround.clone(),
        })
    };
    let mut cited: Vec<_> = all().iter().filter(fits).filter_map(cite).collect();
    cited.sort_by_key(|bug| (bug.status == UpstreamStatus::FixedInThisVersion, !bug.unique));
    cited.dedup_by(|later, earlier| later.id == earlier.id);
    cited.truncate(MOST_PER_FINDING);
    cited
}
