//! Scans the chunks of one stream on all threads, and hands them to the reader in their order.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Read};
use std::sync::{Mutex, MutexGuard, PoisonError};

use nforensics_parsers::Limits;
use nforensics_parsers::read::{Contents, Reader, Scanned, scan};

use super::ReadSettings;
use super::chunks::{Chunk, Chunks};

enum Ready {
    Scanned(Box<Scanned>),
    Piece { bytes: Vec<u8>, line: u64, is_last: bool },
}

/// Chunks by their number in the stream.
#[derive(Default)]
struct Queues {
    waiting: Mutex<VecDeque<(u64, Chunk)>>,
    ready: Mutex<BTreeMap<u64, Ready>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Queues {
    /// False if no chunk was waiting.
    fn scan_oldest(&self, limits: Limits) -> bool {
        let Some((number, chunk)) = lock(&self.waiting).pop_front() else { return false };
        let ready = match chunk {
            Chunk::Lines { bytes, first_line } => Ready::Scanned(Box::new(scan(bytes, first_line, limits))),
            Chunk::Piece { bytes, line, is_last } => Ready::Piece { bytes, line, is_last },
        };
        lock(&self.ready).insert(number, ready);
        true
    }
}

/// The calling thread reads, since an archive's member cannot be sent to another. It never waits for the others: when
/// they fall behind, it scans. So memory stays bounded whether they are idle or busy with other files.
pub(super) fn read(stream: &mut dyn Read, settings: ReadSettings) -> (Contents, io::Result<()>) {
    let mut chunks = Chunks::new(stream, settings.chunk_bytes);
    let (queues, mut reader, mut next) = (Queues::default(), Reader::new(settings.records), 0);
    let mut absorb_ready = |chunks: &mut Chunks<'_>| {
        while let Some(ready) = { lock(&queues.ready).remove(&next) } {
            next += 1;
            match ready {
                Ready::Scanned(scanned) => chunks.recycle(reader.absorb(*scanned)),
                Ready::Piece { bytes, line, is_last } => {
                    reader.absorb_piece(&bytes, line, is_last);
                    chunks.recycle(bytes);
                }
            }
        }
    };
    let helpers = rayon::current_num_threads() - 1;
    rayon::in_place_scope(|scope| {
        for number in 0.. {
            let Some(chunk) = chunks.next() else { break };
            lock(&queues.waiting).push_back((number, chunk));
            if helpers > 0 && !chunks.is_exhausted() {
                scope.spawn(|_| _ = queues.scan_oldest(settings.records));
            }
            if lock(&queues.waiting).len() > 2 * helpers {
                queues.scan_oldest(settings.records);
            }
            absorb_ready(&mut chunks);
        }
        while queues.scan_oldest(settings.records) {}
    });
    absorb_ready(&mut chunks);
    (reader.finish(), chunks.finish())
}
