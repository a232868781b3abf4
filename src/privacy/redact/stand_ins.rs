//! The stand-in of each original.

use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Kind {
    Host,
    /// Jobs, groups and tasks often share a name, and then they share its stand-in.
    Name,
    Address,
    User,
    Image,
    Path,
    Pattern,
    Secret,
}

impl Kind {
    /// Real hosts are called `host-1`, so a stand-in is not.
    fn prefix(self) -> &'static str {
        match self {
            Self::Host => "host-x",
            Self::Name => "name-",
            Self::Address => "addr-x",
            Self::User => "user-x",
            Self::Image => "image-x",
            Self::Path => "path-x",
            Self::Pattern => "hidden-x",
            Self::Secret => "redacted-",
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct StandIns {
    given: FxHashMap<String, String>,
    counts: FxHashMap<Kind, usize>,
}

impl StandIns {
    /// An original keeps the kind that it was first seen as.
    pub fn of(&mut self, kind: Kind, original: &str) -> &str {
        self.padded(kind, original, 0, None)
    }

    /// With equal `digits`, stand-ins sort in the order in which they were given. The stand-in starts with that
    /// of `stem`.
    pub fn padded(&mut self, kind: Kind, original: &str, digits: usize, stem: Option<&str>) -> &str {
        let stem = stem.and_then(|stem| self.given.get(stem)).map(|stem| format!("{stem}-"));
        self.given.entry(original.into()).or_insert_with(|| {
            let count = self.counts.entry(kind).or_default();
            *count += 1;
            format!("{}{count:0digits$}", stem.as_deref().unwrap_or(kind.prefix()))
        })
    }
}
