//! The `[diff]` table.

use std::collections::BTreeMap;

use nforensics_parsers::time::{SECOND, parse_duration};
use serde::Deserialize;
use toml::Value;

use crate::model::{Jitter, Measure};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Table {
    ratio: Option<Ratio>,
    floor: Option<Floor>,
    floors: BTreeMap<Measure, Floor>,
}

impl From<Table> for Jitter {
    fn from(table: Table) -> Self {
        let mut jitter = Self::default();
        jitter.ratio = table.ratio.map_or(jitter.ratio, |ratio| ratio.0);
        for (measure, floor) in &mut jitter.floors {
            *floor = table.floors.get(measure).or(table.floor.as_ref()).map_or(*floor, |floor| floor.0);
        }
        jitter
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Ratio(f64);

impl TryFrom<Value> for Ratio {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let ratio = value.as_float().or(value.as_integer().map(|number| number as f64));
        ratio
            .filter(|ratio| ratio.is_finite() && *ratio >= 1.0)
            .map(Self)
            .ok_or("expected a number of 1 or more, such as 1.5")
    }
}

/// In seconds.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Floor(f64);

impl TryFrom<Value> for Floor {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let length = value.as_str().and_then(parse_duration).filter(|length| *length >= 0);
        length.map(|length| Self(length as f64 / SECOND as f64)).ok_or("expected a duration in quotes, such as \"5s\"")
    }
}
