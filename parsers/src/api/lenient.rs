//! JSON values as Go writes them and as other tools leave them: `null` for anything unset, integers turned to floats.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::time::{Nanos, Time, checked_duration, parse_time};

/// A string, empty for `null`. Unless it has escapes it is a slice of the record, which is how it is cited.
#[derive(Clone, Debug, Default)]
pub struct Str<'a>(pub Cow<'a, str>);

impl Str<'_> {
    pub fn set(&self) -> Option<&str> {
        Some(&*self.0).filter(|text| !text.is_empty())
    }

    pub fn time(&self) -> Option<Time> {
        // A fraction that Go trimmed to nothing is still exact.
        parse_time(&self.0).and_then(|time| Time::from_unix_nanos(time.nanos))
    }
}

impl Deref for Str<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Str<'a> {
    #[inline(always)]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Any;
        impl<'de> Visitor<'de> for Any {
            type Value = Str<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_borrowed_str<E: Error>(self, text: &'de str) -> Result<Self::Value, E> {
                Ok(Str(text.into()))
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
                Ok(Str(text.to_owned().into()))
            }

            fn visit_unit<E: Error>(self) -> Result<Self::Value, E> {
                Ok(Str::default())
            }
        }
        deserializer.deserialize_any(Any)
    }
}

/// An integer, `None` for `null`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Int(pub Option<i64>);

impl Int {
    pub fn get<T: TryFrom<i64>>(self) -> Option<T> {
        self.0?.try_into().ok()
    }

    pub fn count(self) -> u32 {
        self.get().unwrap_or(0)
    }

    /// A Raft index, of which zero means none.
    pub fn index(self) -> Option<u64> {
        self.get().filter(|index| *index > 0)
    }

    pub fn time(self) -> Option<Time> {
        Time::from_unix_nanos(self.0?)
    }

    pub fn duration(self) -> Option<Nanos> {
        checked_duration(self.0?)
    }
}

impl<'de> Deserialize<'de> for Int {
    #[inline(always)]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Any;
        impl Visitor<'_> for Any {
            type Value = Int;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a number")
            }

            fn visit_i64<E: Error>(self, number: i64) -> Result<Int, E> {
                Ok(Int(Some(number)))
            }

            fn visit_u64<E: Error>(self, number: u64) -> Result<Int, E> {
                Ok(Int(number.try_into().ok()))
            }

            fn visit_f64<E: Error>(self, number: f64) -> Result<Int, E> {
                Ok(Int(Some(number as i64)))
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<Int, E> {
                Ok(Int(text.parse().ok()))
            }

            fn visit_unit<E: Error>(self) -> Result<Int, E> {
                Ok(Int(None))
            }
        }
        deserializer.deserialize_any(Any)
    }
}

/// A value as it is written, to be cited or parsed later. It may have been skimmed only, and so be damaged inside.
#[derive(Clone, Copy)]
pub struct Raw<'a>(&'a str);

impl<'a> Raw<'a> {
    pub fn get(self) -> &'a str {
        self.0
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Raw<'a> {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct AsItIs;
        impl<'de> Visitor<'de> for AsItIs {
            type Value = Raw<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("any value")
            }

            fn visit_borrowed_str<E: Error>(self, text: &'de str) -> Result<Self::Value, E> {
                Ok(Raw(text))
            }
        }
        if deserializer.is_human_readable() {
            <&RawValue>::deserialize(deserializer).map(|value| Raw(value.get()))
        } else {
            deserializer.deserialize_bytes(AsItIs)
        }
    }
}

/// A value, and its text for reading more of it later.
pub struct Written<'a, T>(pub T, pub Raw<'a>);

impl<'de: 'a, 'a, T: Deserialize<'de>> Deserialize<'de> for Written<'a, T> {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            let text = <&'de RawValue>::deserialize(deserializer)?.get();
            serde_json::from_str(text).map(|value| Self(value, Raw(text))).map_err(D::Error::custom)
        } else {
            <(T, &'de str)>::deserialize(deserializer).map(|(value, text)| Self(value, Raw(text)))
        }
    }
}

/// The members of an object in their written order, none for `null`.
pub struct Members<'a, T>(pub Vec<(Str<'a>, T)>);

impl<T> Default for Members<'_, T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Members<'_, T> {
    pub fn get(&self, key: &str) -> Option<&T> {
        self.0.iter().find(|(name, _)| &**name == key).map(|(_, value)| value)
    }

    /// Go writes maps in no fixed order.
    pub fn sorted(mut self) -> Self {
        self.0.sort_by(|(a, _), (b, _)| a.0.cmp(&b.0));
        self
    }
}

impl<'de: 'a, 'a, T: Deserialize<'de>> Deserialize<'de> for Members<'a, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Any<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for Any<T> {
            type Value = Members<'de, T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut members = Vec::new();
                while let Some(member) = map.next_entry()? {
                    members.push(member);
                }
                Ok(Members(members))
            }

            fn visit_unit<E: Error>(self) -> Result<Self::Value, E> {
                Ok(Members::default())
            }
        }
        deserializer.deserialize_any(Any(PhantomData))
    }
}

/// Reads `null` as the default value.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}
