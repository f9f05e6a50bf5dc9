//! A bar on standard error, where that is a terminal and the work takes a while.

use std::{
    io::{self, IsTerminal},
    sync::{LazyLock, Mutex, PoisonError},
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressStyle};

use crate::terminal::is_quiet;

const STEPS: u64 = 1000;
/// Work that is done sooner shows no bar.
const DELAY: Duration = Duration::from_millis(300);

static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);
/// When the work began, if a bar may be shown.
static START: LazyLock<Option<Instant>> =
    LazyLock::new(|| (!is_quiet() && io::stderr().is_terminal()).then(Instant::now));

/// Starts the clock.
pub fn start() {
    LazyLock::force(&START);
}

/// Moves the bar to the share that is `done`, or takes it away if that is all.
pub fn show(done: f64) {
    let elapsed = START.map_or(Duration::ZERO, |start| start.elapsed());
    if elapsed <= DELAY || done >= 1.0 {
        return hide();
    }
    let style = || ProgressStyle::with_template("{elapsed:>4} {wide_bar} {percent:>3}%");
    let new =
        || ProgressBar::new(STEPS).with_style(style().expect("it is valid")).with_elapsed(elapsed);
    let mut bar = BAR.lock().unwrap_or_else(PoisonError::into_inner);
    bar.get_or_insert_with(new).set_position((done * STEPS as f64) as u64);
}

/// Takes the bar off the terminal until the next progress, so that a line can be printed.
pub fn hide() {
    BAR.lock()
        .unwrap_or_else(PoisonError::into_inner)
        .take()
        .inspect(ProgressBar::finish_and_clear);
}
