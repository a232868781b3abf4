//! Scans the chunks of one stream on all threads, and hands them to the reader in their order.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Read};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use nforensics_parsers::Limits;
use nforensics_parsers::read::{Contents, Reader, Scanned, Scanner, SeenByAll};

use super::chunks::{Chunk, Chunks};
use crate::evidence::ReadSettings;

enum Ready {
    Scanned(Box<Scanned>),
    Piece { bytes: Vec<u8>, line: u64, is_last: bool },
}

/// Chunks go by their number in the stream.
#[derive(Default)]
struct State {
    waiting: VecDeque<(u64, Chunk)>,
    /// Each with the thread that uses it. A thread takes chunks in their order, as a scanner needs them.
    scanners: Vec<(Option<usize>, Scanner)>,
    ready: BTreeMap<u64, Ready>,
    /// `None` while a thread is using it.
    reader: Option<Box<Reader>>,
    /// The chunk that the reader needs.
    next: u64,
    spare: Vec<Vec<u8>>,
    has_panicked: bool,
}

struct Pipeline {
    state: Mutex<State>,
    moved_on: Condvar,
    /// `None` with one thread.
    seen: Option<SeenByAll>,
    limits: Limits,
}

/// Wakes the calling thread if the chunk that it waits for will never come.
struct PanicAlarm<'a>(&'a Pipeline);

impl Drop for PanicAlarm<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.state().has_panicked = true;
            self.0.moved_on.notify_all();
        }
    }
}

impl Pipeline {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// False if no chunk was waiting.
    fn work_on_oldest(&self) -> bool {
        let (_alarm, thread) = (PanicAlarm(self), rayon::current_thread_index());
        let mut state = self.state();
        let Some((number, chunk)) = state.waiting.pop_front() else { return false };
        let own = state.scanners.iter().position(|(user, _)| *user == thread);
        let own = own.map(|at| state.scanners.swap_remove(at).1);
        drop(state);
        let mut scanner = own.unwrap_or_else(|| self.seen.clone().map(Scanner::beside).unwrap_or_default());
        let ready = match chunk {
            Chunk::Lines { bytes, first_line } => {
                Ready::Scanned(Box::new(scanner.scan(bytes, first_line, self.limits)))
            }
            Chunk::Piece { bytes, line, is_last } => Ready::Piece { bytes, line, is_last },
        };
        let mut state = self.state();
        state.scanners.push((thread, scanner));
        state.ready.insert(number, ready);
        self.absorb_ready(state);
        true
    }

    /// So a chunk's facts mostly stay with the thread that has them in its cache, and that can free them cheaply.
    fn absorb_ready<'a>(&'a self, mut state: MutexGuard<'a, State>) {
        let Some(mut reader) = state.reader.take() else { return };
        while let (next, ready) = (state.next, &mut state.ready)
            && let Some(ready) = ready.remove(&next)
        {
            drop(state);
            let buffer = match ready {
                Ready::Scanned(scanned) => reader.absorb(*scanned),
                Ready::Piece { bytes, line, is_last } => {
                    reader.absorb_piece(&bytes, line, is_last);
                    bytes
                }
            };
            state = self.state();
            state.next += 1;
            state.spare.push(buffer);
            self.moved_on.notify_all();
        }
        state.reader = Some(reader);
    }

    /// Keeps memory bounded where the reader is slower than the scanners. It waits only for a thread that is at work.
    fn wait_for_room(&self, room: usize) -> Option<Vec<u8>> {
        let is_full = |state: &mut State| state.ready.len() > room && !state.has_panicked;
        self.moved_on.wait_while(self.state(), is_full).unwrap_or_else(PoisonError::into_inner).spare.pop()
    }
}

/// The calling thread reads, since an archive's member cannot be sent to another. When the others fall behind or are
/// busy with other files, it scans too.
pub(super) fn read(stream: &mut dyn Read, settings: ReadSettings) -> (Contents, io::Result<()>) {
    let mut chunks = Chunks::new(stream, settings.chunk_bytes);
    let state = State { reader: Some(Box::new(Reader::new(settings.records))), ..State::default() };
    let helpers = rayon::current_num_threads() - 1;
    let seen = (helpers > 0).then(SeenByAll::default);
    let pipeline = Pipeline { state: Mutex::new(state), moved_on: Condvar::new(), seen, limits: settings.records };

    rayon::in_place_scope(|scope| {
        for number in 0.. {
            pipeline.wait_for_room(4 * (helpers + 1)).into_iter().for_each(|buffer| chunks.recycle(buffer));
            let Some(chunk) = chunks.next() else { break };
            let mut state = pipeline.state();
            if state.has_panicked {
                return;
            }
            state.waiting.push_back((number, chunk));
            let is_behind = state.waiting.len() > 2 * helpers;
            drop(state);
            if helpers > 0 && !chunks.is_exhausted() {
                scope.spawn(|_| _ = pipeline.work_on_oldest());
            }
            if is_behind {
                pipeline.work_on_oldest();
            }
        }
        while pipeline.work_on_oldest() {}
    });
    let reader = pipeline.state().reader.take();
    (reader.map(|reader| reader.finish()).unwrap_or_default(), chunks.finish())
}
