//! A short hash of each field of a job, to say which fields two versions differ in without keeping any value.

use std::fmt::{self, Write};
use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::lenient::Str;
use super::quick;
use crate::facts::{FieldHashes, FieldHashesDraft};
use crate::gather::Gather;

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
    match quick::plain(text, &mut walk) {
        Ok(()) => Ok(walk.found.finish(|paths| out.text(paths))),
        Err(_) => serde_json::from_str(text).map(|IgnoredAny| FieldHashes::default()),
    }
}

#[derive(Default)]
struct Walk {
    path: String,
    found: FieldHashesDraft,
}

impl Walk {
    /// The API leaves out what the CLI prints as zero, so only values that are set count.
    fn leaf<E>(&mut self, value: impl Hash, is_set: bool) -> Result<(), E> {
        if is_set {
            let hash = FxBuildHasher.hash_one(value);
            self.found.push(&self.path, (hash ^ hash >> 16 ^ hash >> 32 ^ hash >> 48) as u16);
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &mut Walk {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Walk {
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

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let parent = self.path.len();
        for index in 0_u32.. {
            match char::from_digit(index, 10) {
                Some(digit) => self.path.extend(['[', digit, ']']),
                None => write!(self.path, "[{index}]").map_err(A::Error::custom)?,
            }
            let item = items.next_element_seed(&mut *self)?;
            self.path.truncate(parent);
            if item.is_none() {
                break;
            }
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let (parent, is_scaling) = (self.path.len(), self.path.ends_with("Scaling"));
        while let Some(key) = members.next_key::<Str<'de>>()? {
            if parent == 0 && BOOKKEEPING.contains(&&*key) || is_scaling && (key.ends_with("Index") || &*key == "ID") {
                members.next_value::<IgnoredAny>()?;
                continue;
            }
            if parent > 0 {
                self.path.push('.');
            }
            self.path.push_str(crate::gather::clip(&key, 200));
            members.next_value_seed(&mut *self)?;
            self.path.truncate(parent);
        }
        Ok(())
    }
}
