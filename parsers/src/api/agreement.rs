//! Holds the quick deserializer to serde_json, for the property tests and the fuzz targets.

use std::marker::PhantomData;

use serde::Deserialize;
use serde_json::Value;

use super::lenient::Raw;
use super::quick::plain;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Narrow {
    index: Value,
    name: Value,
    status: Value,
}

/// For any text that serde_json reads, the same values and the same extent of each, whatever was read before.
pub(crate) fn assert_agrees_with_serde_json(text: &str) {
    let Ok(expected) = serde_json::from_str::<Value>(text) else { return };
    let raw = plain(text, PhantomData::<Raw<'_>>).map(Raw::get);
    assert_eq!(raw.ok(), Some(text.trim_matches([' ', '\n', '\t', '\r'])));
    // Numbers past 64 bits and the sign of a zero are of no use here.
    let is_too_large = |digits: &str| digits.len() >= 19 && digits.parse::<i64>().is_err();
    if text.contains("-0") || text.split(|c: char| !c.is_ascii_digit()).any(is_too_large) {
        return;
    }
    if let Ok(found) = plain(text, PhantomData::<Value>) {
        assert_eq!(found, expected, "{text}");
    }
    // Gaps are first known with other digits, and then as they are.
    _ = plain(&text.replace(['1', '3', '4', '5', '6', '9'], "7"), PhantomData::<Narrow>);
    for found in [(); 2].into_iter().filter_map(|()| plain(text, PhantomData::<Narrow>).ok()) {
        assert_eq!(Some(found), serde_json::from_str(text).ok(), "{text}");
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    /// Its strings are full of what could be taken for structure.
    fn value() -> impl Strategy<Value = Value> {
        let text = r#"[]\[{}|\\",:a1é]{0,40}"#;
        let leaf = prop_oneof![
            any::<Option<bool>>().prop_map(Value::from),
            (any::<i64>(), 0..63).prop_map(|(number, shift)| Value::from(number >> shift)),
            text.prop_map(Value::from),
        ];
        leaf.prop_recursive(4, 40, 6, move |inner| {
            let key = prop_oneof![text, "Index|Name|Status|Other"];
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..6).prop_map(Value::from),
                prop::collection::vec((key, inner), 0..6).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_value_is_read_as_serde_json_reads_it(other in value(), name in value()) {
            let object = serde_json::json!({ "Before": other, "Name": name, "Other": other });
            for text in [object.to_string(), format!("{object:#}")] {
                assert_agrees_with_serde_json(&text);
                assert_eq!(plain(&text, PhantomData::<Narrow>).ok().map(|read| read.name).as_ref(), Some(&name));
            }
        }
    }

    #[test]
    fn a_digit_in_an_escape_is_a_letter() {
        let status = |text| plain(text, PhantomData::<Narrow>).ok().map(|read| read.status);
        assert_eq!(status(r#"{"St\u0061tus":1}"#), Some(1.into()));
        assert_eq!(status(r#"{"St\u0062tus":1}"#), Some(Value::Null));
    }
}
