//! Progress on standard error, for work that takes long: a bar while reading, and the time taken after that.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::source::Progress;

/// Most runs are over sooner, and show nothing.
const PATIENCE: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(250);

#[derive(Debug)]
struct Bar(ProgressBar);

static BAR: OnceLock<Bar> = OnceLock::new();
/// Held while the bar is drawn or cleared, so that it never comes back over a result.
static DRAWING: Mutex<()> = Mutex::new(());

/// None unless someone is watching, and not pasting the evidence into that terminal.
pub(super) fn bar(paths: &[PathBuf]) -> Option<&'static dyn Progress> {
    let is_pasted = io::stdin().is_terminal() && paths.iter().any(|path| path == Path::new("-"));
    let make = || {
        let bar = ProgressBar::hidden();
        let drawn = bar.clone();
        std::thread::spawn(move || draw_until_cleared(&drawn));
        Bar(bar)
    };
    (io::stderr().is_terminal() && !is_pasted).then(|| BAR.get_or_init(make) as _)
}

/// Something else is about to be written to the terminal.
pub(super) fn clear() {
    let _drawing = DRAWING.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(Bar(bar)) = BAR.get().filter(|Bar(bar)| !bar.is_finished()) {
        bar.finish_and_clear();
    }
}

fn draw_until_cleared(bar: &ProgressBar) {
    std::thread::sleep(PATIENCE);
    let mut target = Some(ProgressDrawTarget::stderr());
    while let Some(drawing) = DRAWING.lock().ok().filter(|_| !bar.is_finished()) {
        target.take().into_iter().for_each(|target| bar.set_draw_target(target));
        bar.tick();
        drop(drawing);
        std::thread::sleep(TICK);
    }
}

impl Bar {
    fn show(&self, template: &str) {
        if let Ok(style) = ProgressStyle::with_template(template) {
            self.0.set_style(style.progress_chars("=> "));
        }
    }
}

impl Progress for Bar {
    fn start(&self, total: Option<u64>) {
        self.0.set_position(0);
        self.0.reset_eta();
        total.into_iter().for_each(|total| self.0.set_length(total));
        self.show(match total {
            Some(_) => "reading [{wide_bar}] {bytes} of {total_bytes}, {eta} left",
            None => "reading {bytes}, {bytes_per_sec}",
        });
    }

    fn advance(&self, bytes: u64) {
        self.0.inc(bytes);
    }

    fn finish(&self) {
        self.show("analyzing, {elapsed} so far");
    }
}
