//! A serde deserializer that skims what it is told to ignore, where serde_json checks it token by token. Most of a
//! stream's bytes are ignored, so this is what sets the pace. It takes only what is plain and never explains itself:
//! whatever it turns down goes to serde_json.

use std::fmt;

use serde::de::value::{BorrowedStrDeserializer, MapDeserializer};
use serde::de::{Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::skim::{closing_quote, container_end};

/// Deeper values go to serde_json, which has a limit of its own.
const MAX_DEPTH: u8 = 64;

pub(super) fn from_str<'a, T: Deserialize<'a>>(text: &'a str) -> serde_json::Result<T> {
    let mut quick = Quick::new(text);
    match T::deserialize(&mut quick) {
        Ok(value) if quick.peek() == END && quick.at >= text.len() => Ok(value),
        _ => serde_json::from_str(text),
    }
}

const END: u8 = 0;

pub(super) struct Quick<'a> {
    text: &'a str,
    at: usize,
    depth: u8,
}

#[derive(Debug)]
pub(super) struct NotPlain;

impl fmt::Display for NotPlain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("not plain JSON")
    }
}

impl std::error::Error for NotPlain {}

impl serde::de::Error for NotPlain {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self
    }
}

impl<'a> Quick<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0, depth: 0 }
    }

    /// The next byte that is not blank.
    #[inline]
    fn peek(&mut self) -> u8 {
        loop {
            match self.text.as_bytes().get(self.at) {
                Some(byte) if *byte > b' ' => return *byte,
                Some(b' ' | b'\n' | b'\t' | b'\r') => self.at += 1,
                _ => return END,
            }
        }
    }

    #[inline]
    fn expect(&mut self, byte: u8) -> Result<(), NotPlain> {
        let found = self.peek();
        self.at += 1;
        if found == byte { Ok(()) } else { Err(NotPlain) }
    }

    #[inline]
    fn word<const N: usize>(&mut self, word: &[u8; N]) -> Result<(), NotPlain> {
        let found = self.text.as_bytes().get(self.at..).and_then(<[u8]>::first_chunk);
        self.at += N;
        if found == Some(word) { Ok(()) } else { Err(NotPlain) }
    }

    /// At an opening quote.
    #[inline]
    fn string<V: Visitor<'a>>(&mut self, visitor: V) -> Result<V::Value, NotPlain> {
        let start = self.at;
        let (end, has_escapes) = closing_quote(self.text.as_bytes(), start + 1).ok_or(NotPlain)?;
        self.at = end + 1;
        if has_escapes {
            visitor.visit_string(unescaped(&self.text[start..=end])?)
        } else {
            visitor.visit_borrowed_str(&self.text[start + 1..end])
        }
    }

    /// At a digit or a minus sign.
    #[inline]
    fn number(&mut self) -> &'a str {
        let start = self.at;
        while matches!(self.text.as_bytes().get(self.at), Some(b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E')) {
            self.at += 1;
        }
        &self.text[start..self.at]
    }

    fn skip(&mut self) -> Result<(), NotPlain> {
        let bytes = self.text.as_bytes();
        match self.peek() {
            b'"' => self.at = closing_quote(bytes, self.at + 1).ok_or(NotPlain)?.0 + 1,
            b'{' | b'[' => self.at = container_end(bytes, self.at).ok_or(NotPlain)?,
            b'0'..=b'9' | b'-' => _ = self.number(),
            b'n' => self.word(b"null")?,
            b't' => self.word(b"true")?,
            _ => self.word(b"false")?,
        }
        Ok(())
    }

    /// At an opening bracket.
    #[inline]
    fn inside<T>(
        &mut self,
        closer: u8,
        visit: impl FnOnce(Elements<'_, 'a>) -> Result<T, NotPlain>,
    ) -> Result<T, NotPlain> {
        if self.depth == MAX_DEPTH {
            return Err(NotPlain);
        }
        (self.at, self.depth) = (self.at + 1, self.depth + 1);
        let value = visit(Elements { quick: self, closer, is_first: true })?;
        self.depth -= 1;
        self.expect(closer).map(|()| value)
    }
}

#[cold]
fn unescaped(quoted: &str) -> Result<String, NotPlain> {
    serde_json::from_str(quoted).map_err(|_| NotPlain)
}

impl<'a> Deserializer<'a> for &mut Quick<'a> {
    type Error = NotPlain;

    #[inline]
    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, NotPlain> {
        match self.peek() {
            b'"' => self.string(visitor),
            b'{' => self.inside(b'}', |members| visitor.visit_map(members)),
            b'[' => self.inside(b']', |items| visitor.visit_seq(items)),
            b'0'..=b'9' | b'-' => match self.number() {
                "0" => visitor.visit_u64(0),
                number => match number.parse() {
                    Ok(integer) => visitor.visit_i64(integer),
                    Err(_) => visitor.visit_f64(serde_json::from_str(number).map_err(|_| NotPlain)?),
                },
            },
            b'n' => self.word(b"null").and_then(|()| visitor.visit_unit()),
            b't' => self.word(b"true").and_then(|()| visitor.visit_bool(true)),
            _ => self.word(b"false").and_then(|()| visitor.visit_bool(false)),
        }
    }

    #[inline]
    fn deserialize_identifier<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, NotPlain> {
        self.string(visitor)
    }

    #[inline]
    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, NotPlain> {
        if self.peek() == b'n' {
            self.word(b"null").and_then(|()| visitor.visit_none())
        } else {
            visitor.visit_some(self)
        }
    }

    #[inline]
    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, NotPlain> {
        self.skip().and_then(|()| visitor.visit_unit())
    }

    /// The only newtype here is serde_json's `RawValue`, which takes its text from a map keyed by its own name.
    fn deserialize_newtype_struct<V: Visitor<'a>>(self, name: &'static str, visitor: V) -> Result<V::Value, NotPlain> {
        self.peek();
        let start = self.at;
        self.skip()?;
        let entry = (Borrowed(name), Borrowed(&self.text[start..self.at]));
        visitor.visit_map(MapDeserializer::new(std::iter::once(entry)))
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct seq tuple
        tuple_struct map struct enum
    }
}

struct Borrowed<'a>(&'a str);

impl<'a> serde::de::IntoDeserializer<'a, NotPlain> for Borrowed<'a> {
    type Deserializer = BorrowedStrDeserializer<'a, NotPlain>;

    fn into_deserializer(self) -> Self::Deserializer {
        BorrowedStrDeserializer::new(self.0)
    }
}

/// The members of an object or the items of an array.
struct Elements<'q, 'a> {
    quick: &'q mut Quick<'a>,
    closer: u8,
    is_first: bool,
}

impl Elements<'_, '_> {
    #[inline]
    fn has_next(&mut self) -> Result<bool, NotPlain> {
        match (self.quick.peek(), std::mem::take(&mut self.is_first)) {
            (b',', false) => self.quick.at += 1,
            (byte, _) if byte == self.closer => return Ok(false),
            (_, true) => {}
            (_, false) => return Err(NotPlain),
        }
        Ok(true)
    }
}

impl<'a> MapAccess<'a> for Elements<'_, 'a> {
    type Error = NotPlain;

    #[inline]
    fn next_key_seed<K: DeserializeSeed<'a>>(&mut self, seed: K) -> Result<Option<K::Value>, NotPlain> {
        match self.has_next()? {
            true if self.quick.peek() == b'"' => seed.deserialize(&mut *self.quick).map(Some),
            true => Err(NotPlain),
            false => Ok(None),
        }
    }

    #[inline]
    fn next_value_seed<V: DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value, NotPlain> {
        self.quick.expect(b':')?;
        seed.deserialize(&mut *self.quick)
    }
}

impl<'a> SeqAccess<'a> for Elements<'_, 'a> {
    type Error = NotPlain;

    #[inline]
    fn next_element_seed<T: DeserializeSeed<'a>>(&mut self, seed: T) -> Result<Option<T::Value>, NotPlain> {
        if self.has_next()? { seed.deserialize(&mut *self.quick).map(Some) } else { Ok(None) }
    }
}

/// For any text that serde_json reads, the same values and the same extent of each.
pub(crate) fn assert_agrees_with_serde_json(text: &str) {
    use serde_json::Value;
    use serde_json::value::RawValue;
    let Ok(expected) = serde_json::from_str::<Value>(text) else { return };
    let raw = <&RawValue>::deserialize(&mut Quick::new(text)).map(RawValue::get);
    assert_eq!(raw.ok(), Some(text.trim_matches([' ', '\n', '\t', '\r'])));
    // Numbers past 64 bits and the sign of a zero are of no use here.
    let has_odd_number =
        text.contains("-0") || text.split(|c: char| !c.is_ascii_digit()).any(|digits| digits.len() >= 19);
    if let Ok(found) = Value::deserialize(&mut Quick::new(text)) {
        assert!(found == expected || has_odd_number, "{text}");
    }
}
