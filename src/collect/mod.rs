//! Records a live cluster: its event stream, its agents' logs, and its state at the start and the end.
//!
//! It writes Nomad's own formats and a journal of what it missed, and never knows what a rule makes of them.

mod access;
mod agents;
mod client;
mod clock;
mod command;
mod continuity;
mod endpoint;
mod events;
pub(crate) mod fleet;
mod journal;
mod monitor;
mod private_files;
mod recorder;
mod session;
mod snapshot;
mod task_logs;
mod tls;
mod transport;

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub(crate) use session::collect;

#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) folder: PathBuf,
    /// `None` for all.
    pub(crate) namespace: Option<String>,
    pub(crate) duration: Option<Duration>,
    /// The program and its arguments; empty for none.
    pub(crate) command: Vec<OsString>,
    pub(crate) log_level: String,
    /// How many agents' logs are recorded at most.
    pub(crate) max_agents: usize,
    pub(crate) task_logs: bool,
}

impl Settings {
    /// With nothing to wait for there is only one snapshot.
    pub(crate) fn streams(&self) -> bool {
        self.duration.is_some() || !self.command.is_empty()
    }
}

#[derive(Debug)]
pub(crate) struct Outcome {
    /// That of the command, if one was given.
    pub(crate) exit_code: Option<i32>,
    /// How many gaps and denials were written down.
    pub(crate) shortfalls: usize,
}

/// Why there is no recording. The command has not been started.
#[derive(Debug, thiserror::Error)]
pub(crate) enum CollectError {
    #[error("cannot use {variable}: {problem}")]
    Setting { variable: &'static str, problem: String },
    #[error("cannot reach Nomad at {address}: {cause}")]
    Unreachable { address: String, cause: String },
    #[error("nothing could be recorded from {address}. Check NOMAD_TOKEN and the messages above")]
    NothingRecorded { address: String },
    #[error("{} already exists. Remove it, or give -o a new folder", .0.display())]
    FolderInUse(PathBuf),
    #[error("cannot write to {}: {}", .0.display(), .1)]
    Folder(PathBuf, io::Error),
    #[error("cannot catch signals: {0}")]
    Signals(io::Error),
}

/// Shows the user a message, which may quote the cluster, as soon as there is cause.
pub(crate) type Say<'a> = &'a (dyn Fn(&str) + Sync);

/// No state here is left half changed, so what one thread recorded still counts if another has failed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
