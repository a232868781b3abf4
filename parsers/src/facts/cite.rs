//! Where a fact is written, and in what words.

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use super::{Fact, Observation, Text};

/// Enough to compress well, and few enough to unpack for the sake of one.
const EXCERPTS_IN_A_BLOCK: usize = 64;
/// Fewer would save nothing.
const FEWEST_PACKED: usize = 4;

#[derive(Clone)]
pub struct Cite {
    /// Counted from 1.
    pub line: u64,
    excerpt: Excerpt,
}

/// The column is in here because it fits beside the tag.
#[derive(Clone)]
enum Excerpt {
    Plain { column: u32, text: Text },
    Packed { column: u32, position: u8, block: Arc<Block> },
}

thread_local! {
    /// The block that was unpacked last. Excerpts are mostly asked for in the order of their lines.
    static UNPACKED: RefCell<Option<(Arc<Block>, Vec<u8>)>> = const { RefCell::new(None) };
}

/// Excerpts compressed together.
struct Block {
    bytes: Box<[u8]>,
    ends: Box<[u32]>,
}

impl Cite {
    pub fn new(line: u64, column: u32, excerpt: Text) -> Self {
        Self { line, excerpt: Excerpt::Plain { column, text: excerpt } }
    }

    /// In bytes, counted from 1.
    pub fn column(&self) -> u32 {
        let (Excerpt::Plain { column, .. } | Excerpt::Packed { column, .. }) = self.excerpt;
        column
    }

    /// As written: one line or a part of it, at most 500 characters.
    pub fn excerpt(&self) -> Text {
        match &self.excerpt {
            Excerpt::Plain { text, .. } => text.clone(),
            Excerpt::Packed { position, block, .. } => block.unpack(usize::from(*position)),
        }
    }
}

/// Compresses the excerpts that are each like no other. They would be half of all facts, and few are ever shown.
#[derive(Default)]
pub struct Packer {
    plain: Vec<u8>,
    packed: Vec<u8>,
}

impl Packer {
    pub fn pack(&mut self, observations: &mut [Observation]) {
        let is_unique =
            |seen: &&mut Observation| matches!(seen.fact, Fact::TaskEvent(_) | Fact::Mark(_) | Fact::Service(_));
        self.pack_all(observations.iter_mut().filter(is_unique));
    }

    /// Most lines of a flood are dropped, so warnings and errors are packed only once they are known to stay.
    pub fn pack_notices(&mut self, observations: &mut [Observation]) {
        self.pack_all(observations.iter_mut().filter(|seen| matches!(seen.fact, Fact::Notice(_) | Fact::Neighbour(_))));
    }

    fn pack_all<'o>(&mut self, observations: impl Iterator<Item = &'o mut Observation>) {
        let mut cites: Vec<_> = observations.map(|seen| &mut seen.cite).collect();
        for cites in cites.chunks_mut(EXCERPTS_IN_A_BLOCK).filter(|cites| cites.len() >= FEWEST_PACKED) {
            let Some(block) = self.block_of(cites).map(Arc::new) else { continue };
            for (cite, position) in cites.iter_mut().zip(0..) {
                cite.excerpt = Excerpt::Packed { column: cite.column(), position, block: block.clone() };
            }
        }
    }

    fn block_of(&mut self, cites: &[&mut Cite]) -> Option<Block> {
        self.plain.clear();
        let mut ends = Vec::with_capacity(cites.len());
        for cite in cites {
            let Excerpt::Plain { text, .. } = &cite.excerpt else { return None };
            self.plain.extend_from_slice(text.as_bytes());
            ends.push(self.plain.len() as u32);
        }
        let room = lz4_flex::block::get_maximum_output_size(self.plain.len());
        self.packed.resize(self.packed.len().max(room), 0);
        let len = lz4_flex::block::compress_into(&self.plain, &mut self.packed).ok()?;
        Some(Block { bytes: self.packed[..len].into(), ends: ends.into() })
    }
}

impl Block {
    fn unpack(self: &Arc<Self>, position: usize) -> Text {
        let start_of = |position: usize| self.ends[..position].last().map_or(0, |end| *end as usize);
        UNPACKED.with_borrow_mut(|last| {
            last.take_if(|(block, _)| !Arc::ptr_eq(block, self));
            let (_, plain) = last.get_or_insert_with(|| {
                (self.clone(), lz4_flex::block::decompress(&self.bytes, start_of(self.ends.len())).unwrap_or_default())
            });
            str::from_utf8(&plain[start_of(position)..start_of(position + 1)]).unwrap_or_default().into()
        })
    }
}

impl PartialEq for Cite {
    fn eq(&self, other: &Self) -> bool {
        (self.line, self.column()) == (other.line, other.column()) && self.excerpt() == other.excerpt()
    }
}

impl Eq for Cite {}

impl fmt::Debug for Cite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {:?}", self.line, self.column(), self.excerpt())
    }
}
