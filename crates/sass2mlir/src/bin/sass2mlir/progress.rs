//! Shows how far a command has come.

use std::{io::IsTerminal, time::Duration};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::session::Session;

/// A bar on standard error, where that is a terminal and the work takes a while.
pub struct Progress(Option<ProgressBar>);

impl Progress {
    const STEPS: u64 = 1000;
    const PATIENCE: Duration = Duration::from_millis(300);

    pub(super) fn new(session: &Session) -> Self {
        let is_wanted = !session.quiet && std::io::stderr().is_terminal();
        let style = ProgressStyle::with_template("{elapsed:>4} {wide_bar} {percent:>3}%");
        let bar = || ProgressBar::with_draw_target(Some(Self::STEPS), ProgressDrawTarget::hidden());
        Self(style.ok().filter(|_| is_wanted).map(|style| bar().with_style(style)))
    }

    /// Itself, moved to the share that is `done`.
    pub(super) fn at(&self, done: f64) -> &Self {
        if let Some(bar) = &self.0 {
            if bar.is_hidden() && bar.elapsed() > Self::PATIENCE {
                bar.set_draw_target(ProgressDrawTarget::stderr());
            }
            bar.set_position((done * Self::STEPS as f64) as u64);
        }
        self
    }

    /// Takes the bar off the terminal while `print` runs.
    pub fn hidden<R>(&self, print: impl FnOnce() -> R) -> R {
        match &self.0 {
            Some(bar) => bar.suspend(print),
            None => print(),
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.iter().for_each(ProgressBar::finish_and_clear);
    }
}
