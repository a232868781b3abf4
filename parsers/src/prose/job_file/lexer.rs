//! Splits the lines of a job file into tokens.

use nom::branch::alt;
use nom::bytes::complete::{tag, take, take_while, take_while1};
use nom::character::complete::{one_of, satisfy};
use nom::combinator::{opt, recognize};
use nom::sequence::preceded;
use nom::{IResult, Parser};

use crate::gather::{Flaw, clip};
use crate::line::offset_in;
use crate::prose::words::is_elision;

/// How far the end of a template action is looked for inside a string.
const LONGEST_ACTION: usize = 400;
/// A line or a token costs about this much memory, however short it is, so their number is bounded too.
const BYTES_PER_PART: usize = 64;
const FEWEST_PARTS: usize = 100_000;
/// The brackets of Levant, Nomad Pack, Go, Jinja and ERB templates.
const ACTIONS: [(&str, &str); 4] = [("[[", "]]"), ("{{", "}}"), ("{%", "%}"), ("<%", "%>")];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A name, a number or a reference such as `var.count`.
    Word,
    /// With its quotes.
    Quoted,
    /// A template action, with its brackets.
    Action,
    Open,
    Close,
    Assign,
    Comma,
    Elision,
    /// An operator, a heredoc, or anything else that only an expression can hold.
    Other,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
}

impl<'a> Token<'a> {
    pub fn is(self, kind: Kind, text: &str) -> bool {
        self.kind == kind && self.text == text
    }

    pub fn is_label(self) -> bool {
        matches!(self.kind, Kind::Word | Kind::Quoted | Kind::Action)
    }

    pub fn unquoted(self) -> &'a str {
        self.text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).unwrap_or(self.text)
    }

    pub fn start_in(self, line: &str) -> usize {
        offset_in(line, self.text).unwrap_or(0)
    }

    pub fn end_in(self, line: &str) -> usize {
        self.start_in(line) + self.text.len()
    }
}

/// What the previous line left open.
#[derive(Default)]
enum Carried {
    #[default]
    Nothing,
    Heredoc(String),
    /// A comment or a template action, which this mark ends.
    Until(&'static str),
}

pub struct Lexer {
    /// How many more lines and tokens it may take.
    room: usize,
    carried: Carried,
    /// The open `"` and `{` of a string. Only an interpolation can span lines.
    string: Vec<u8>,
}

impl Lexer {
    pub fn new(max_record: usize) -> Self {
        Self { room: (max_record / BYTES_PER_PART).max(FEWEST_PARTS), carried: Carried::Nothing, string: Vec::new() }
    }

    fn take_room(&mut self) -> Result<(), Flaw> {
        self.room = self.room.checked_sub(1).ok_or(Flaw::RecordTooLong)?;
        Ok(())
    }

    pub fn in_free_text(&self) -> bool {
        !matches!(self.carried, Carried::Nothing)
    }

    pub fn in_heredoc(&self) -> bool {
        matches!(self.carried, Carried::Heredoc(_))
    }

    pub fn string_depth(&self) -> usize {
        self.string.len()
    }

    pub fn line<'a>(&mut self, text: &'a str, tokens: &mut Vec<Token<'a>>) -> Result<(), Flaw> {
        self.take_room()?;
        let mut rest = self.resume(text)?.trim();
        if is_elision(rest) && !rest.contains("*/") {
            tokens.push(Token { kind: Kind::Elision, text: rest });
            return Ok(());
        }
        while !rest.is_empty() {
            self.take_room()?;
            let (kind, after) = self.token(rest)?;
            tokens.extend(kind.map(|kind| Token { kind, text: &rest[..rest.len() - after.len()] }));
            rest = after.trim_start();
        }
        Ok(())
    }

    /// Skips what belongs to a token of an earlier line.
    fn resume<'a>(&mut self, text: &'a str) -> Result<&'a str, Flaw> {
        match std::mem::take(&mut self.carried) {
            Carried::Nothing if self.string.is_empty() => Ok(text),
            Carried::Nothing => self.after_string(text),
            Carried::Until(end) => Ok(self.after(text, end)),
            Carried::Heredoc(end) => {
                if text.trim() != end {
                    self.carried = Carried::Heredoc(end);
                }
                Ok("")
            }
        }
    }

    fn after<'a>(&mut self, text: &'a str, end: &'static str) -> &'a str {
        text.split_once(end).map(|(_, rest)| rest).unwrap_or_else(|| {
            self.carried = Carried::Until(end);
            ""
        })
    }

    /// The kind of the first token, or none for a comment, and what follows it.
    fn token<'a>(&mut self, text: &'a str) -> Result<(Option<Kind>, &'a str), Flaw> {
        if text.starts_with('#') || text.starts_with("//") {
            return Ok((None, ""));
        }
        if let Some(comment) = text.strip_prefix("/*") {
            return Ok((None, self.after(comment, "*/")));
        }
        if let Some(string) = text.strip_prefix('"') {
            self.string.push(b'"');
            return Ok((Some(Kind::Quoted), self.after_string(string)?));
        }
        if let Some((_, end)) = ACTIONS.iter().find(|(start, _)| text.starts_with(start))
            && !text[2..].starts_with(|c: char| matches!(c, '"' | '[' | '{' | ']') || c.is_ascii_digit())
            && (*end != "]]" || text.len() > 2)
        {
            return Ok((Some(Kind::Action), self.after(&text[2..], end)));
        }
        if let Ok((rest, end)) = heredoc_start(text)
            && rest.trim().is_empty()
        {
            self.carried = Carried::Heredoc(end.into());
            return Ok((Some(Kind::Other), rest));
        }
        let (rest, kind) = simple_token(text).map_err(|_| Flaw::Damaged)?;
        Ok((Some(kind), rest))
    }

    fn after_string<'a>(&mut self, text: &'a str) -> Result<&'a str, Flaw> {
        let (bytes, mut at) = (text.as_bytes(), 0);
        while let Some(&innermost) = self.string.last() {
            let mut step = 1;
            match (innermost, bytes.get(at..).unwrap_or_default()) {
                (b'"', []) => return Err(Flaw::Damaged),
                (_, []) => return Ok(""),
                (_, [b'\\', _, ..]) | (b'"', [b'$', b'$', ..] | [b'%', b'%', ..]) => step = 2,
                (b'"', [b'$' | b'%', b'{', ..]) if opens_interpolation(&text[at..]) => {
                    self.string.push(b'{');
                    step = 2;
                }
                (b'"', [b'[', b'[', ..] | [b'{', b'{', ..]) => step = action_len(&text[at..]).unwrap_or(2),
                (b'"', [b'"', ..]) | (b'{', [b'}', ..]) => drop(self.string.pop()),
                (b'{', [open @ (b'"' | b'{'), ..]) => self.string.push(*open),
                _ => {}
            }
            at += step;
        }
        Ok(&text[at..])
    }
}

/// HCL1 gives `%{` no meaning, so it counts only before the words of an HCL2 directive.
fn opens_interpolation(text: &str) -> bool {
    let directive = text[2..].trim_start_matches([' ', '~']);
    text.starts_with('$') || ["if", "for", "else", "end"].iter().any(|word| directive.starts_with(word))
}

/// The length of a template action inside a string, whose own quotes do not end that string.
fn action_len(text: &str) -> Option<usize> {
    let (_, end) = ACTIONS.iter().find(|(start, _)| text.starts_with(start))?;
    let (action, _) = clip(text, LONGEST_ACTION).split_once(end)?;
    let quotes = action.matches('"').count() - action.matches("\\\"").count();
    quotes.is_multiple_of(2).then_some(action.len() + end.len())
}

fn is_word_part(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '-' | '.')
}

fn heredoc_start(text: &str) -> IResult<&str, &str> {
    preceded((tag("<<"), opt(tag("-"))), take_while1(is_word_part)).parse(text)
}

fn simple_token(text: &str) -> IResult<&str, Kind> {
    alt((
        recognize((satisfy(|c| c.is_alphanumeric() || c == '_'), take_while(is_word_part))).map(|_| Kind::Word),
        (alt((tag(".."), tag("…"))), take_while(|c| c == '.')).map(|_| Kind::Elision),
        alt((tag("=="), tag("=>"), tag("!="), tag("<="), tag(">="))).map(|_| Kind::Other),
        tag("=").map(|_| Kind::Assign),
        tag(",").map(|_| Kind::Comma),
        one_of("{[(").map(|_| Kind::Open),
        one_of("}])").map(|_| Kind::Close),
        take(1_usize).map(|_| Kind::Other),
    ))
    .parse(text)
}
