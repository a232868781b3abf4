//! A progress bar on standard error, for reading that takes long.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::source::Progress;

/// Most runs are over sooner, and show nothing.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug)]
struct Bar {
    bar: ProgressBar,
    shown: Once,
}

/// None unless someone is watching, and not pasting the evidence into that terminal.
pub(super) fn bar(paths: &[PathBuf]) -> Option<&'static dyn Progress> {
    let is_pasted = io::stdin().is_terminal() && paths.iter().any(|path| path == Path::new("-"));
    let make = || Box::leak(Box::new(Bar { bar: ProgressBar::hidden(), shown: Once::new() })) as _;
    (io::stderr().is_terminal() && !is_pasted).then(make)
}

impl Progress for Bar {
    fn start(&self, total: Option<u64>) {
        total.into_iter().for_each(|total| self.bar.set_length(total));
        let template = match total {
            Some(_) => "reading [{wide_bar}] {bytes} of {total_bytes}, {eta} left",
            None => "reading {bytes}, {bytes_per_sec}",
        };
        if let Ok(style) = ProgressStyle::with_template(template) {
            self.bar.set_style(style.progress_chars("=> "));
        }
    }

    fn advance(&self, bytes: u64) {
        if !self.shown.is_completed() && self.bar.elapsed() > PATIENCE {
            self.shown.call_once(|| self.bar.set_draw_target(ProgressDrawTarget::stderr()));
        }
        self.bar.inc(bytes);
    }

    fn finish(&self) {
        self.bar.finish_and_clear();
    }
}
