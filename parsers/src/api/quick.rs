//! A serde deserializer that skims what it is told to ignore, where serde_json checks it token by token. Most of a
//! stream's bytes are ignored, so this is what sets the pace. It takes only what is plain and never explains itself:
//! whatever it turns down goes to serde_json.

use std::cell::RefCell;
use std::fmt;

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::gaps::{Fields, Gaps, Shape};
use super::skim::{closing_quote, container_end};
use crate::simd;

/// Deeper values go to serde_json, which has a limit of its own.
const MAX_DEPTH: u8 = 64;

thread_local! {
    /// They only save work: no result depends on what a thread has read before.
    static GAPS: RefCell<Gaps> = RefCell::default();
}

pub(super) fn from_str<'a, T: Deserialize<'a>>(text: &'a str) -> serde_json::Result<T> {
    plain(text, std::marker::PhantomData).or_else(|NotPlain| serde_json::from_str(text))
}

/// Reads a text that is one plain value.
pub(super) fn plain<'a, S: DeserializeSeed<'a>>(text: &'a str, seed: S) -> Result<S::Value, NotPlain> {
    GAPS.with_borrow_mut(|gaps| {
        let mut quick = Quick { text, at: 0, depth: 0, gaps };
        let value = seed.deserialize(&mut quick)?;
        if quick.peek() == END && quick.at >= text.len() { Ok(value) } else { Err(NotPlain) }
    })
}

const END: u8 = 0;

struct Quick<'g, 'a> {
    text: &'a str,
    at: usize,
    depth: u8,
    gaps: &'g mut Gaps,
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

impl<'g, 'a> Quick<'g, 'a> {
    /// The next byte that is not blank.
    #[inline(always)]
    fn peek(&mut self) -> u8 {
        loop {
            match self.text.as_bytes().get(self.at) {
                Some(byte) if *byte > b' ' => return *byte,
                Some(b' ' | b'\n' | b'\t' | b'\r') => self.at += 1,
                _ => return END,
            }
        }
    }

    #[inline(always)]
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
    #[inline(always)]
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

    /// At a digit: the number, if it is a whole one of up to 19 digits.
    #[inline(always)]
    fn whole_number(&mut self) -> Option<i64> {
        let (mut number, mut at) = (0_u64, self.at);
        while let Some(eight) = self.text.as_bytes()[at..].first_chunk().and_then(simd::eight_digits) {
            (number, at) = (number.wrapping_mul(100_000_000).wrapping_add(eight), at + 8);
        }
        loop {
            match self.text.as_bytes().get(at) {
                Some(digit @ b'0'..=b'9') => number = number.wrapping_mul(10).wrapping_add(u64::from(digit - b'0')),
                Some(b'-' | b'+' | b'.' | b'e' | b'E') => return None,
                _ => break,
            }
            at += 1;
        }
        let number = number.try_into().ok().filter(|_| at - self.at <= 19)?;
        self.at = at;
        Some(number)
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

    #[inline(always)]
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

    /// Passes over the members that are not among the fields. Stops at the value of the next one that is, and gives its
    /// position; or after the closing brace.
    #[inline(always)]
    fn next_wanted(&mut self, shape: &Shape, place: usize) -> Result<Option<usize>, NotPlain> {
        let rest = self.text.as_bytes().get(self.at..).ok_or(NotPlain)?;
        let Some((len, next)) = self.gaps.short(place, rest).or_else(|| self.gaps.long(place, rest)) else {
            return self.learn_gap(shape, place);
        };
        self.at += len;
        Ok(next)
    }

    #[inline(never)]
    fn learn_gap(&mut self, shape: &Shape, place: usize) -> Result<Option<usize>, NotPlain> {
        let (bytes, start, mut is_first) = (self.text.as_bytes(), self.at, place == shape.first_place);
        let next = loop {
            if self.peek() == b'}' {
                self.at += 1;
                break None;
            }
            if !std::mem::take(&mut is_first) {
                self.expect(b',')?;
            }
            self.expect(b'"')?;
            let (end, has_escapes) = closing_quote(bytes, self.at).ok_or(NotPlain)?;
            let wanted = if has_escapes {
                shape.position(unescaped(&self.text[self.at - 1..=end])?.as_bytes())
            } else {
                shape.position(&bytes[self.at..end])
            };
            self.at = end + 1;
            self.expect(b':')?;
            if wanted.is_some() {
                break wanted;
            }
            self.skip()?;
        };
        self.gaps.remember(place, &bytes[start..self.at], next);
        Ok(next)
    }

    /// At an opening bracket.
    #[inline]
    fn inside<T>(
        &mut self,
        closer: u8,
        visit: impl FnOnce(Elements<'_, 'g, 'a>) -> Result<T, NotPlain>,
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

impl<'a> Deserializer<'a> for &mut Quick<'_, 'a> {
    type Error = NotPlain;

    #[inline]
    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, NotPlain> {
        match self.peek() {
            b'"' => self.string(visitor),
            b'{' => self.inside(b'}', |members| visitor.visit_map(members)),
            b'[' => self.inside(b']', |items| visitor.visit_seq(items)),
            b'0'..=b'9' if let Some(number) = self.whole_number() => visitor.visit_i64(number),
            b'0'..=b'9' | b'-' => {
                let number = self.number();
                match number.parse() {
                    Ok(integer) => visitor.visit_i64(integer),
                    Err(_) => visitor.visit_f64(serde_json::from_str(number).map_err(|_| NotPlain)?),
                }
            }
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

    #[inline]
    fn deserialize_struct<V: Visitor<'a>>(self, _: &str, fields: Fields, visitor: V) -> Result<V::Value, NotPlain> {
        if self.peek() != b'{' || self.depth == MAX_DEPTH {
            return Err(NotPlain);
        }
        (self.at, self.depth) = (self.at + 1, self.depth + 1);
        let shape = self.gaps.shape(fields).ok_or(NotPlain)?;
        let value = visitor.visit_map(Wanted { quick: self, shape, place: shape.first_place });
        self.depth -= 1;
        value
    }

    /// How a [`Raw`](super::lenient::Raw) asks for a value as it is written.
    #[inline]
    fn deserialize_bytes<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, NotPlain> {
        self.peek();
        let start = self.at;
        self.skip()?;
        visitor.visit_borrowed_str(&self.text[start..self.at])
    }

    /// How a [`Written`](super::lenient::Written) asks for a value and then for its text.
    #[inline]
    fn deserialize_tuple<V: Visitor<'a>>(self, _: usize, visitor: V) -> Result<V::Value, NotPlain> {
        visitor.visit_seq(ValueAndText { quick: self, start: None })
    }

    /// How a [`Raw`](super::lenient::Raw) tells this deserializer from serde_json's.
    fn is_human_readable(&self) -> bool {
        false
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string byte_buf unit unit_struct newtype_struct
        seq tuple_struct map enum
    }
}

struct ValueAndText<'q, 'g, 'a> {
    quick: &'q mut Quick<'g, 'a>,
    /// Set once the value has been read.
    start: Option<usize>,
}

impl<'a> SeqAccess<'a> for ValueAndText<'_, '_, 'a> {
    type Error = NotPlain;

    #[inline(always)]
    fn next_element_seed<T: DeserializeSeed<'a>>(&mut self, seed: T) -> Result<Option<T::Value>, NotPlain> {
        if let Some(start) = self.start {
            return seed.deserialize(BorrowedStrDeserializer::new(&self.quick.text[start..self.quick.at])).map(Some);
        }
        self.quick.peek();
        self.start = Some(self.quick.at);
        seed.deserialize(&mut *self.quick).map(Some)
    }
}

/// The members of an object that a struct has a field for.
struct Wanted<'q, 'g, 'a> {
    quick: &'q mut Quick<'g, 'a>,
    shape: Shape,
    place: usize,
}

impl<'a> MapAccess<'a> for Wanted<'_, '_, 'a> {
    type Error = NotPlain;

    #[inline(always)]
    fn next_key_seed<K: DeserializeSeed<'a>>(&mut self, seed: K) -> Result<Option<K::Value>, NotPlain> {
        let Some(field) = self.quick.next_wanted(&self.shape, self.place)? else {
            return Ok(None);
        };
        self.place = self.shape.first_place + 1 + field;
        seed.deserialize(BorrowedStrDeserializer::new(self.shape.fields[field])).map(Some)
    }

    #[inline(always)]
    fn next_value_seed<V: DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value, NotPlain> {
        seed.deserialize(&mut *self.quick)
    }
}

/// The members of an object or the items of an array.
struct Elements<'q, 'g, 'a> {
    quick: &'q mut Quick<'g, 'a>,
    closer: u8,
    is_first: bool,
}

impl Elements<'_, '_, '_> {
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

impl<'a> MapAccess<'a> for Elements<'_, '_, 'a> {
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

impl<'a> SeqAccess<'a> for Elements<'_, '_, 'a> {
    type Error = NotPlain;

    #[inline]
    fn next_element_seed<T: DeserializeSeed<'a>>(&mut self, seed: T) -> Result<Option<T::Value>, NotPlain> {
        if self.has_next()? { seed.deserialize(&mut *self.quick).map(Some) } else { Ok(None) }
    }
}
