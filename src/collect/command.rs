//! The command that runs while the cluster is recorded, and the signals that end the recording.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use shared_child::SharedChild;
use signal_hook::consts::{SIGINT, SIGTERM};

/// What shells add to the number of the signal that ended a command.
const SIGNALLED: i32 = 128;

/// The first Ctrl-C or SIGTERM ends the recording in good order; a second one ends the process.
pub(super) struct Interrupt(Arc<AtomicUsize>);

impl Interrupt {
    pub(super) fn catch() -> io::Result<Self> {
        let (signal, caught) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
        for number in [SIGINT, SIGTERM] {
            signal_hook::flag::register_conditional_shutdown(number, SIGNALLED + number, caught.clone())?;
            signal_hook::flag::register(number, caught.clone())?;
            signal_hook::flag::register_usize(number, signal.clone(), number as usize)?;
        }
        Ok(Self(signal))
    }

    pub(super) fn signal(&self) -> Option<i32> {
        i32::try_from(self.0.load(Ordering::Relaxed)).ok().filter(|signal| *signal != 0)
    }

    pub(super) fn exit_code(&self) -> Option<i32> {
        self.signal().map(|signal| SIGNALLED + signal)
    }
}

pub(super) struct Running {
    child: SharedChild,
    signalled: AtomicBool,
}

impl Running {
    pub(super) fn start(program: &OsString, arguments: &[OsString]) -> io::Result<Self> {
        let child = SharedChild::spawn(Command::new(program).args(arguments))?;
        Ok(Self { child, signalled: AtomicBool::new(false) })
    }

    /// Its exit code, once it has one.
    pub(super) fn exit_code(&self) -> Option<i32> {
        self.child.try_wait().map_or(Some(1), |status| status.map(exit_code))
    }

    /// Hands on the signal that was caught, if any, once.
    pub(super) fn relay(&self, interrupt: &Interrupt) {
        let Some(signal) = interrupt.signal() else { return };
        // A terminal has sent its Ctrl-C to the command too, and many programs take a second one as "quit at once".
        let has_it = signal == SIGINT && (io::stdin().is_terminal() || io::stderr().is_terminal());
        if !self.signalled.swap(true, Ordering::Relaxed) && !has_it {
            #[cfg(unix)]
            shared_child::unix::SharedChildExt::send_signal(&self.child, signal).ok();
        }
    }
}

/// The code that a shell gives for a command that it could not start.
pub(super) fn failure_code(error: &io::Error) -> i32 {
    if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
}

fn exit_code(status: ExitStatus) -> i32 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return SIGNALLED + signal;
    }
    status.code().unwrap_or(1)
}
