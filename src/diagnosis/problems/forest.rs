//! Who follows from whom. Each item has at most one parent, and the top of a tree is a root cause.

use std::iter::successors;

use rustc_hash::FxHashMap;

/// Positions in the lists of a [`Scene`](super::Scene), and among the suspects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Item {
    Finding(usize),
    Streak(usize),
    Outage(usize),
    Suspect(usize),
}

/// What a cause and its effect have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Via {
    Alloc,
    Deployment,
    Job,
    Node,
    Cluster,
    /// The position of what the effect's job needs, and that of the job which provides it.
    Dependency(usize, usize),
}

impl Via {
    /// The two are about the very same thing, so the link is no guess.
    pub fn is_close(self) -> bool {
        matches!(self, Self::Alloc | Self::Deployment)
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Alloc => "allocation",
            Self::Deployment => "deployment",
            Self::Job => "job",
            Self::Node => "node",
            Self::Cluster => "cluster",
            Self::Dependency(..) => "dependency",
        }
    }
}

#[derive(Default)]
pub(super) struct Forest {
    /// With no `Via`, the two are signs of one fault, and neither caused the other.
    parents: FxHashMap<Item, (Item, Option<Via>)>,
}

impl Forest {
    pub fn is_top(&self, item: Item) -> bool {
        !self.parents.contains_key(&item)
    }

    /// The parent of the item, and the parent of that, up to the top.
    pub fn above(&self, item: Item) -> impl Iterator<Item = (Item, Option<Via>)> {
        successors(self.parents.get(&item), |(parent, _)| self.parents.get(parent)).copied()
    }

    pub fn top(&self, item: Item) -> Item {
        self.above(item).last().map_or(item, |(top, _)| top)
    }

    /// Does nothing if the item has a parent, or if that would make a circle.
    pub fn link(&mut self, item: Item, parent: Item, via: impl Into<Option<Via>>) -> bool {
        let is_possible = self.is_top(item) && self.top(parent) != item;
        if is_possible {
            self.parents.insert(item, (parent, via.into()));
        }
        is_possible
    }

    /// Puts the trees of all the items under the top that ranks first.
    pub fn merge<R: Ord>(&mut self, items: impl IntoIterator<Item = Item>, rank: impl Fn(Item) -> R) {
        let tops: Vec<_> = items.into_iter().map(|item| self.top(item)).collect();
        let Some(leader) = tops.iter().copied().min_by_key(|top| rank(*top)) else { return };
        tops.into_iter().for_each(|top| _ = self.link(top, leader, None));
    }
}
