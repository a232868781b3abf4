//! A short hash of each field of a job, to say which fields two versions differ in without keeping any value.

use std::fmt;
use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::lenient::{Members, Str};
use super::quick;
use crate::facts::{FieldHashes, FieldHashesDraft};
use crate::gather::{Gather, clip};

/// What the servers keep about a version, as opposed to what its author wrote.
const BOOKKEEPING: [&str; 12] = [
    "Version",
    "VersionTag",
    "CreateIndex",
    "ModifyIndex",
    "JobModifyIndex",
    "SubmitTime",
    "Stable",
    "Status",
    "StatusDescription",
    "NomadTokenID",
    "VaultToken",
    "ConsulToken",
];

/// Fails if the job is not JSON. One that is nested too deep has no hashes.
pub(super) fn of_job(text: &str, out: &mut Gather) -> serde_json::Result<FieldHashes> {
    let mut walk = Walk::default();
    match quick::plain(text, Next(&mut walk, Step::Key(""))) {
        Ok(()) => Ok(walk.found.finish(|paths| out.text(paths))),
        Err(_) => serde_json::from_str(text).map(|IgnoredAny| FieldHashes::default()),
    }
}

/// The keys of a node's `meta`.
pub(super) fn of_map(map: Members<'_, Str<'_>>, out: &mut Gather) -> FieldHashes {
    if map.0.is_empty() {
        return FieldHashes::default();
    }
    let mut found = FieldHashesDraft::default();
    map.sorted().0.iter().for_each(|(key, value)| found.push(clip(key, 200), short_hash(&**value)));
    found.finish(|paths| out.text(paths))
}

#[inline]
fn short_hash(value: impl Hash) -> u16 {
    let hash = FxBuildHasher.hash_one(value);
    (hash ^ hash >> 16 ^ hash >> 32 ^ hash >> 48) as u16
}

#[derive(Default)]
struct Walk {
    path: String,
    found: FieldHashesDraft,
}

/// How a value is reached from the one that holds it.
#[derive(Clone, Copy)]
enum Step<'k> {
    Key(&'k str),
    Index(u32),
}

/// A value that has not been looked at. Most are not set, so its step joins the path only when that is needed.
struct Next<'w, 'k>(&'w mut Walk, Step<'k>);

impl Next<'_, '_> {
    #[inline]
    fn enter<T>(self, visit: impl FnOnce(&mut Walk) -> T) -> T {
        let Self(walk, step) = self;
        let parent = walk.path.len();
        match step {
            Step::Key(key) => {
                if parent > 0 {
                    walk.path.push('.');
                }
                walk.path.push_str(clip(key, 200));
            }
            Step::Index(index) => match char::from_digit(index, 10) {
                Some(digit) => walk.path.extend(['[', digit, ']']),
                None => walk.path.push_str(&format!("[{index}]")),
            },
        }
        let visited = visit(walk);
        walk.path.truncate(parent);
        visited
    }

    /// The API leaves out what the CLI prints as zero, so only values that are set count.
    #[inline]
    fn leaf<E>(self, value: impl Hash, is_set: bool) -> Result<(), E> {
        if is_set {
            self.enter(|walk| walk.found.push(&walk.path, short_hash(value)));
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Next<'_, '_> {
    type Value = ();

    #[inline(always)]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Next<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        self.leaf(value, value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        self.visit_f64(value as f64)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        self.visit_f64(value as f64)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<(), E> {
        self.leaf(value.to_bits(), value != 0.0)
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<(), E> {
        self.leaf(value, !value.is_empty())
    }

    #[inline(never)]
    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.enter(|walk| {
            let mut index = 0;
            while items.next_element_seed(Next(walk, Step::Index(index)))?.is_some() {
                index += 1;
            }
            Ok(())
        })
    }

    #[inline(never)]
    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        self.enter(|walk| {
            let (is_job, is_scaling) = (walk.path.is_empty(), walk.path.ends_with("Scaling"));
            while let Some(key) = members.next_key::<Str<'de>>()? {
                if is_job && BOOKKEEPING.contains(&&*key) || is_scaling && (key.ends_with("Index") || &*key == "ID") {
                    members.next_value::<IgnoredAny>()?;
                } else {
                    members.next_value_seed(Next(walk, Step::Key(&key)))?;
                }
            }
            Ok(())
        })
    }
}
