//! Nomad release numbers.

use std::fmt;

use nom::bytes::complete::{tag, take_while1};
use nom::character::complete::u16 as number;
use nom::combinator::{all_consuming, opt};
use nom::sequence::preceded;
use nom::{IResult, Parser};

/// A release. A pre-release sorts before its final release; `+ent` plays no part in [`Version::at_least`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    pub number: [u16; 3],
    pub stage: Stage,
    pub enterprise: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Stage {
    Dev,
    Alpha(u16),
    Beta(u16),
    Candidate(u16),
    Final,
}

impl Version {
    pub const fn new(major: u16, minor: u16, patch: u16) -> Self {
        Self { number: [major, minor, patch], stage: Stage::Final, enterprise: false }
    }

    /// Reads `1.6.3`, `v1.0.0-beta3`, `1.8.0-rc.1` or `1.9.8+ent`.
    pub fn parse(text: &str) -> Option<Self> {
        let (_, ([major, minor, patch], stage, build)) = parts(text).ok()?;
        let stage = match stage {
            None => Stage::Final,
            Some(stage) => {
                let word = stage.trim_end_matches(|c: char| c.is_ascii_digit());
                let count = stage[word.len()..].parse().unwrap_or(0);
                match word.trim_end_matches(['.', '-']) {
                    "alpha" => Stage::Alpha(count),
                    "beta" => Stage::Beta(count),
                    "rc" => Stage::Candidate(count),
                    _ => Stage::Dev,
                }
            }
        };
        Some(Self {
            number: [major, minor, patch],
            stage,
            enterprise: build.is_some_and(|build| build.starts_with("ent")),
        })
    }

    /// Whether this is that release, one of its pre-releases, or later.
    pub fn at_least(self, major: u16, minor: u16, patch: u16) -> bool {
        self.number >= [major, minor, patch]
    }

    /// Whether this release has a change that came out in each of `releases`, one for each minor series that got
    /// it. Every series newer than all of those has it too.
    pub fn has_change_of(self, releases: &[Self]) -> bool {
        let series = |version: &Self| [version.number[0], version.number[1]];
        match releases.iter().find(|release| series(release) == series(&self)) {
            Some(release) => (self.number, self.stage) >= (release.number, release.stage),
            None => !releases.is_empty() && releases.iter().all(|release| series(release) < series(&self)),
        }
    }
}

type Parts<'a> = ([u16; 3], Option<&'a str>, Option<&'a str>);

fn parts(input: &str) -> IResult<&str, Parts<'_>> {
    let word = || take_while1(|c: char| c.is_ascii_alphanumeric() || c == '.' || c == '-');
    let numbers =
        (preceded(opt(tag("v")), number), preceded(tag("."), number), preceded(tag("."), number)).map(<[u16; 3]>::from);
    all_consuming((numbers, opt(preceded(tag("-"), word())), opt(preceded(tag("+"), word())))).parse(input)
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.number;
        write!(f, "{major}.{minor}.{patch}")?;
        // Nomad put a dot before the count from 1.3 on.
        let dot = if self.at_least(1, 3, 0) { "." } else { "" };
        match self.stage {
            Stage::Dev => f.write_str("-dev"),
            Stage::Alpha(count) => write!(f, "-alpha{dot}{count}"),
            Stage::Beta(count) => write!(f, "-beta{dot}{count}"),
            Stage::Candidate(count) => write!(f, "-rc{dot}{count}"),
            Stage::Final => Ok(()),
        }?;
        if self.enterprise { f.write_str("+ent") } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_and_writes_every_spelling() {
        for text in ["0.8.4", "1.0.0-beta3", "1.8.0-rc.1", "1.9.8+ent", "1.11.0-dev"] {
            assert_eq!(Version::parse(&format!("v{text}")).unwrap().to_string(), text);
        }
        assert_eq!([Version::parse("0.9.3ish"), Version::parse("1.6")], [None; 2]);
    }

    #[test]
    fn a_backport_covers_only_its_own_series() {
        let fixed = [Version::new(1, 1, 13), Version::new(1, 2, 7), Version::new(1, 3, 0)];
        let has = |text| Version::parse(text).unwrap().has_change_of(&fixed);
        assert!(has("1.1.13") && has("1.2.7+ent") && has("1.11.3"));
        assert!(!has("1.0.18") && !has("1.2.6") && !has("1.3.0-beta.1"));
    }
}
