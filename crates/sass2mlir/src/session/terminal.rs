//! Standard output and standard error.

use std::io::{self, Write};

use sass_common::printable;

/// Standard output, whose reader may leave early. The command then goes on unheard, so that its
/// files are written and its exit code stays true.
#[derive(Clone, Copy, Debug)]
pub struct Stdout;

impl Stdout {
    /// Prints `text` as one line, whatever it holds.
    pub fn line(text: impl AsRef<str>) -> io::Result<()> {
        writeln!(Self, "{}", printable(text.as_ref()))
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_closed(io::stdout().write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_closed(io::stdout().flush(), ())
    }
}

fn unless_closed<T>(outcome: io::Result<T>, pretence: T) -> io::Result<T> {
    outcome.or_else(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Ok(pretence),
        kind => Err(io::Error::new(kind, format!("standard output: {error}"))),
    })
}

/// Prints `error` and its causes to standard error as one message.
pub fn report_error(error: &anyhow::Error) {
    say("error", &format!("{error:#}"));
}

/// Prints a warning to standard error.
pub fn warn(message: impl std::fmt::Display) {
    say("warning", &message.to_string());
}

fn say(level: &str, message: &str) {
    let lines: Vec<_> = message.lines().map(printable).collect();
    // With standard error closed there is nowhere left to complain.
    let _ = writeln!(io::stderr(), "{level}: {}", lines.join("\n"));
}
