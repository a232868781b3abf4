//! Scans the chunks of one stream on all threads, and hands them to the reader in their order.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Read};
use std::sync::{Mutex, MutexGuard, PoisonError};

use nforensics_parsers::Limits;
use nforensics_parsers::read::{Contents, Reader, Scanned, Scanner};

use super::ReadSettings;
use super::chunks::{Chunk, Chunks};

enum Ready {
    Scanned(Box<Scanned>),
    Piece { bytes: Vec<u8>, line: u64, is_last: bool },
}

/// Chunks by their number in the stream.
#[derive(Default)]
struct Queues {
    waiting: Mutex<Waiting>,
    ready: Mutex<BTreeMap<u64, Ready>>,
}

/// Under one lock, so that a scanner never gets a chunk from before its last.
#[derive(Default)]
struct Waiting {
    chunks: VecDeque<(u64, Chunk)>,
    /// Each with the thread that used it, whose cache holds its tables.
    scanners: Vec<(Option<usize>, Scanner)>,
}

impl Waiting {
    fn take_oldest(&mut self, thread: Option<usize>) -> Option<(u64, Chunk, Scanner)> {
        let (number, chunk) = self.chunks.pop_front()?;
        let own = self.scanners.iter().position(|(user, _)| *user == thread);
        Some((number, chunk, own.map(|at| self.scanners.swap_remove(at).1).unwrap_or_default()))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Queues {
    /// False if no chunk was waiting.
    fn scan_oldest(&self, limits: Limits) -> bool {
        let thread = rayon::current_thread_index();
        let Some((number, chunk, mut scanner)) = lock(&self.waiting).take_oldest(thread) else { return false };
        let ready = match chunk {
            Chunk::Lines { bytes, first_line } => Ready::Scanned(Box::new(scanner.scan(bytes, first_line, limits))),
            Chunk::Piece { bytes, line, is_last } => Ready::Piece { bytes, line, is_last },
        };
        lock(&self.waiting).scanners.push((thread, scanner));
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
            lock(&queues.waiting).chunks.push_back((number, chunk));
            if helpers > 0 && !chunks.is_exhausted() {
                scope.spawn(|_| _ = queues.scan_oldest(settings.records));
            }
            if lock(&queues.waiting).chunks.len() > 2 * helpers {
                queues.scan_oldest(settings.records);
            }
            absorb_ready(&mut chunks);
        }
        while queues.scan_oldest(settings.records) {}
    });
    absorb_ready(&mut chunks);
    (reader.finish(), chunks.finish())
}
