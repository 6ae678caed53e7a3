//! A progress bar on standard error, if that is a terminal and the work takes long.

use std::io::{self, IsTerminal};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use treering_log::disk::OsDisk;

/// Work that ends sooner than this shows no bar.
const PATIENCE: Duration = Duration::from_millis(400);
const TICK: Duration = Duration::from_millis(100);

/// The bar, and how much had been read when its stage began.
static STAGE: Mutex<Option<(ProgressBar, u64)>> = Mutex::new(None);

fn stage() -> MutexGuard<'static, Option<(ProgressBar, u64)>> {
    STAGE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts a stage of work that will read about `bytes`, or 0 if there is no telling.
pub fn show(name: &'static str, bytes: u64) {
    static TICKER: Once = Once::new();
    if !io::stderr().is_terminal() {
        return;
    }
    let template = match bytes {
        0 => "{msg} {spinner} {elapsed}",
        _ => "{msg} {wide_bar} {bytes} of {total_bytes}, {elapsed}",
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = ProgressBar::new(bytes).with_style(style).with_message(name);
    *stage() = Some((bar, OsDisk::bytes_read()));
    TICKER.call_once(|| _ = thread::spawn(tick));
}

/// Takes the bar away, to make room for text.
pub fn clear() {
    *stage() = None;
}

fn tick() {
    thread::sleep(PATIENCE);
    loop {
        if let Some((bar, before)) = &*stage() {
            bar.set_position((OsDisk::bytes_read() - before).min(bar.length().unwrap_or(0)));
        }
        thread::sleep(TICK);
    }
}
