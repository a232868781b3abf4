//! Builds the tree of a job file from its tokens, one line at a time.

use super::cite_only;
use super::lexer::{Kind, Lexer, Token};
use super::tree::{Attribute, Block, is_templated, kept_in};
use crate::Limits;
use crate::gather::Flaw;
use crate::line::Line;
use crate::template_reads;

pub struct Syntax {
    lexer: Lexer,
    max_nesting: usize,
    /// Inheritance takes time in the square of the blocks in one block, so their number follows the record limit.
    max_siblings: usize,
    /// The open blocks that are kept, each with the number of template conditions that it is under.
    blocks: Vec<(Block, usize)>,
    conditions: usize,
    /// The kind and label of a block whose brace is on the next line.
    head: Option<(String, String)>,
    /// A value, or a block that is not kept, that is being read.
    run: Option<Run>,
    /// The text of the open `template` block. Its delimiters may come after it.
    template: String,
}

#[derive(Default)]
struct Run {
    /// The key to keep it under.
    key: Option<&'static str>,
    attribute: Option<Attribute>,
    is_block: bool,
    conditional: bool,
    depth: usize,
    tokens: usize,
}

type Rest<'t, 'a> = &'t [Token<'a>];

impl Syntax {
    pub fn new(Limits { max_record, max_nesting }: Limits) -> Self {
        Self {
            lexer: Lexer::new(max_record),
            max_nesting,
            max_siblings: (max_record >> 14).max(1024),
            blocks: Vec::new(),
            conditions: 0,
            head: None,
            run: None,
            template: String::new(),
        }
    }

    /// Inside a heredoc or a comment, where any text may stand.
    pub fn in_free_text(&self) -> bool {
        self.lexer.in_free_text()
    }

    /// Gives the job's block once the line closes it.
    pub fn line(&mut self, line: &Line<'_>) -> Result<Option<Block>, Flaw> {
        if self.lexer.in_heredoc() && self.is_in_template() {
            self.template.extend([line.text, "\n"]);
        }
        let mut tokens = Vec::new();
        let lexed = self.lexer.line(line.text, &mut tokens);
        if is_sentence(&tokens) {
            return Err(Flaw::Damaged);
        }
        let mut rest = &tokens[..];
        while let Some(first) = rest.first() {
            if self.blocks.last().is_some_and(|(block, _)| block.blocks.len() > self.max_siblings) {
                return Err(Flaw::RecordTooLong);
            }
            if self.run.is_some() {
                rest = self.continue_run(line, rest, None)?;
            } else if first.is(Kind::Close, "}") && self.head.is_none() {
                let (mut block, _) = self.blocks.pop().ok_or(Flaw::Damaged)?;
                if block.kind == "template" {
                    self.close_template(&mut block);
                }
                let Some((parent, _)) = self.blocks.last_mut() else { return Ok(Some(block)) };
                parent.blocks.push(block);
                rest = &rest[1..];
            } else {
                rest = self.statement(line, rest)?;
            }
        }
        self.check_depth(self.lexer.string_depth())?;
        lexed.map(|()| None)
    }

    fn is_in_template(&self) -> bool {
        self.blocks.last().is_some_and(|(block, _)| block.kind == "template")
    }

    fn close_template(&mut self, block: &mut Block) {
        let delimiter = |key| block.attribute(key).map_or("", |attribute| &attribute.text);
        let text = std::mem::take(&mut self.template);
        block.reads = template_reads::in_template(&text, delimiter("left_delimiter"), delimiter("right_delimiter"));
        block.attributes.retain(|attribute| !attribute.key.ends_with("_delimiter"));
    }

    fn check_depth(&self, within_blocks: usize) -> Result<(), Flaw> {
        if self.blocks.len() + within_blocks > self.max_nesting { Err(Flaw::NestedTooDeep) } else { Ok(()) }
    }

    fn kept(&self) -> (&'static [&'static str], &'static [&'static str]) {
        kept_in(self.blocks.last().map_or("", |(block, _)| block.kind))
    }

    fn is_conditional(&self) -> bool {
        self.blocks.last().is_some_and(|(_, conditions)| self.conditions > *conditions)
    }

    fn mark_partial(&mut self) {
        if let Some((block, _)) = self.blocks.last_mut() {
            block.partial = true;
        }
    }

    fn statement<'t, 'a>(&mut self, line: &Line<'_>, tokens: Rest<'t, 'a>) -> Result<Rest<'t, 'a>, Flaw> {
        let [first, rest @ ..] = tokens else { return Ok(tokens) };
        if let Some((kind, label)) = self.head.take() {
            return if first.is(Kind::Open, "{") {
                self.open(&kind, &label).map(|()| rest)
            } else {
                Err(Flaw::Damaged)
            };
        }
        match (first.kind, rest) {
            (Kind::Comma, _) => Ok(rest),
            (Kind::Elision, _) => {
                self.mark_partial();
                Ok(rest)
            }
            (Kind::Word | Kind::Quoted | Kind::Action, [sign, value @ ..])
                if sign.kind == Kind::Assign || sign.text == ":" =>
            {
                self.assignment(line, *first, value)
            }
            (Kind::Action, _) => {
                if !self.follow_control(*first) {
                    self.mark_partial();
                }
                Ok(rest)
            }
            (Kind::Word | Kind::Quoted, _) => {
                let (labels, rest) = rest.split_at(rest.iter().take_while(|token| token.is_label()).count());
                let label = labels.first().map_or("", |label| label.unquoted());
                match rest {
                    [brace, rest @ ..] if brace.is(Kind::Open, "{") => {
                        self.open(first.unquoted(), label).map(|()| rest)
                    }
                    [] => {
                        self.head = Some((first.unquoted().into(), label.into()));
                        Ok(rest)
                    }
                    _ => Err(Flaw::Damaged),
                }
            }
            _ => Err(Flaw::Damaged),
        }
    }

    fn assignment<'t, 'a>(
        &mut self,
        line: &Line<'_>,
        key: Token<'a>,
        value: Rest<'t, 'a>,
    ) -> Result<Rest<'t, 'a>, Flaw> {
        let (attributes, blocks) = self.kept();
        let name = key.unquoted();
        if blocks.contains(&name) {
            if let [brace, rest @ ..] = value
                && brace.is(Kind::Open, "{")
            {
                return self.open(name, "").map(|()| rest);
            }
            self.add_generated(name);
        }
        if is_templated(name) {
            self.mark_partial();
        }
        if let Some(text) = value.first().filter(|_| name == "data" && self.is_in_template()) {
            self.template = text.unquoted().replace("\\\"", "\"").replace("\\n", "\n");
        }
        let kept = attributes.iter().copied().find(|kept| *kept == name);
        self.run = Some(Run { key: kept, conditional: self.is_conditional(), ..Run::default() });
        self.continue_run(line, value, Some(key))
    }

    fn open(&mut self, kind: &str, label: &str) -> Result<(), Flaw> {
        self.check_depth(1)?;
        if let Some(kind) = self.kept().1.iter().find(|kept| **kept == kind) {
            let block = Block { kind, label: label.into(), conditional: self.is_conditional(), ..Block::default() };
            self.blocks.push((block, self.conditions));
        } else {
            if kind == "dynamic" {
                self.add_generated(label);
            }
            self.run = Some(Run { is_block: true, depth: 1, ..Run::default() });
        }
        Ok(())
    }

    /// Notes that blocks of this kind may exist, with unknown contents.
    fn add_generated(&mut self, kind: &str) {
        if let Some(kind) = self.kept().1.iter().find(|kept| **kept == kind)
            && let Some((parent, _)) = self.blocks.last_mut()
        {
            parent.blocks.push(Block { kind, partial: true, conditional: true, ..Block::default() });
        }
    }

    /// Follows a template's `if`, `range` and `end`. False for an action that prints something.
    fn follow_control(&mut self, action: Token<'_>) -> bool {
        let body = action.text.get(2..).unwrap_or("").trim_start_matches(['-', ' ', '\t']);
        match body.split(|c: char| !c.is_ascii_alphabetic()).next() {
            Some("if" | "range" | "with" | "for" | "define" | "block") => self.conditions += 1,
            Some("end" | "endif" | "endfor") => self.conditions = self.conditions.saturating_sub(1),
            Some("else" | "elif" | "set") => {}
            _ => return body.starts_with("/*") || (body.starts_with('$') && body.contains(":=")),
        }
        true
    }

    /// Reads as much of a value or a dropped block as this line holds.
    fn continue_run<'t, 'a>(
        &mut self,
        line: &Line<'_>,
        tokens: Rest<'t, 'a>,
        key: Option<Token<'a>>,
    ) -> Result<Rest<'t, 'a>, Flaw> {
        let Some(mut run) = self.run.take() else { return Ok(tokens) };
        let mut taken = 0;
        while let Some(token) = tokens.get(taken) {
            if run.depth == 0 && (run.is_block || ends_value(&tokens[taken..], run.tokens + taken)) {
                break;
            }
            match token.kind {
                Kind::Open => run.depth += 1,
                Kind::Close => run.depth -= 1,
                Kind::Action => drop(self.follow_control(*token)),
                _ => {}
            }
            self.check_depth(run.depth)?;
            taken += 1;
        }
        let (taken, rest) = tokens.split_at(taken);
        run.take_in(line, key, taken);
        if run.depth > 0 || (run.tokens == 0 && rest.is_empty()) {
            self.run = Some(run);
        } else if let Some((block, _)) = self.blocks.last_mut() {
            block.attributes.extend(run.attribute);
        }
        Ok(rest)
    }
}

impl Run {
    fn take_in(&mut self, line: &Line<'_>, key_token: Option<Token<'_>>, tokens: &[Token<'_>]) {
        let is_start = self.tokens == 0;
        self.tokens += tokens.len();
        let Some(key) = self.key else { return };
        if let Some(key_token) = key_token {
            // An expression can hold any text, so the cite stops before the first string in one.
            let shown = tokens.iter().enumerate().take_while(|(at, token)| *at == 0 || token.kind != Kind::Quoted);
            let last = shown.last().map_or(key_token, |(_, token)| *token);
            let cite = cite_only(line, &line.text[key_token.start_in(line.text)..last.end_in(line.text)]);
            self.attribute = Some(Attribute { key, cite, text: String::new(), items: Vec::new(), literal: false });
        }
        let Some(attribute) = &mut self.attribute else { return };
        if is_start && let Some(first) = tokens.first() {
            attribute.text = first.unquoted().into();
            attribute.literal = tokens.len() == 1 && is_literal(*first) && !self.conditional;
        }
        if attribute.text == "[" {
            let strings = tokens.iter().filter(|token| token.kind == Kind::Quoted && is_literal(**token));
            attribute.items.extend(strings.map(|token| token.unquoted().into()));
        }
    }
}

fn is_literal(token: Token<'_>) -> bool {
    match token.kind {
        Kind::Quoted => token.text.len() > 1 && token.text.ends_with('"') && !is_templated(token.text),
        Kind::Word => matches!(token.text, "true" | "false") || token.text.starts_with(|c: char| c.is_ascii_digit()),
        _ => false,
    }
}

/// Whether these tokens, outside any bracket, come after a value of which `seen` tokens were read.
fn ends_value(tokens: &[Token<'_>], seen: usize) -> bool {
    match tokens {
        [first, ..] if matches!(first.kind, Kind::Close | Kind::Comma) => true,
        [key, sign, ..] if key.is_label() && sign.kind == Kind::Assign => true,
        [kind, brace, ..] if kind.kind == Kind::Word && brace.is(Kind::Open, "{") => seen > 0,
        [kind, label, brace, ..] => {
            kind.kind == Kind::Word && label.is_label() && brace.is(Kind::Open, "{") && seen > 0
        }
        _ => false,
    }
}

/// A line that starts with three bare words is prose or a table, unless it is part of a `for` expression.
fn is_sentence(tokens: &[Token<'_>]) -> bool {
    tokens.first_chunk::<3>().is_some_and(|words| {
        words.iter().all(|word| word.kind == Kind::Word && !matches!(word.text, "for" | "in" | "if"))
    })
}
