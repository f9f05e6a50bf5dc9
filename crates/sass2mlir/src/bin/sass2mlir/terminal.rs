//! Results and messages on their way to the user.

use std::{
    fmt::Display,
    io::{self, Write},
    path::Path,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use sass_common::{inert_json, printable};
use sass2mlir::{Error, Observer, about};
use serde::Serialize;
use serde_json::ser::Formatter;

use crate::progress;

/// Shows on standard error what the library has to say.
pub struct Stderr;

impl Observer for Stderr {
    fn progress(&self, done: f64) {
        progress::show(done);
    }

    fn warning(&self, message: &dyn Display) {
        warn(message);
    }

    fn error(&self, error: &Error) {
        say("error", &error.to_string());
    }
}

static IS_QUIET: AtomicBool = AtomicBool::new(false);

/// Whether progress is left out.
pub fn is_quiet() -> bool {
    IS_QUIET.load(Relaxed)
}

pub fn set_quiet(quiet: bool) {
    IS_QUIET.store(quiet, Relaxed);
}

/// Standard output, which drops what it is given once its reader has left: see [`UnlessClosed`].
#[derive(Clone, Copy, Debug)]
pub struct Stdout;

static IS_DIVERTED: AtomicBool = AtomicBool::new(false);

impl Stdout {
    /// Sends all later lines to standard error, so that they do not end up inside an output.
    pub fn divert() {
        IS_DIVERTED.store(true, Relaxed);
    }

    /// Prints `text` as one line, whatever it holds.
    pub fn line(text: impl AsRef<str>) -> io::Result<()> {
        writeln!(Self, "{}", printable(text.as_ref()))
    }

    fn stream() -> impl Write {
        UnlessClosed(Named(Path::new("standard output"), io::stdout()))
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if IS_DIVERTED.load(Relaxed) {
            progress::hide();
            return UnlessClosed(io::stderr()).write(bytes);
        }
        Self::stream().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Self::stream().flush()
    }
}

/// Output that takes a closed pipe for success. The command then goes on, so that its files are
/// written and its exit code stays true.
#[derive(Debug)]
pub struct UnlessClosed<W>(pub W);

impl<W: Write> Write for UnlessClosed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_closed(self.0.write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_closed(self.0.flush(), ())
    }
}

/// `outcome`, or `success` if it is the error of a closed pipe.
pub fn unless_closed<T>(outcome: io::Result<T>, success: T) -> io::Result<T> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(success),
        outcome => outcome,
    }
}

/// Output whose errors say what it is called.
#[derive(Debug)]
pub struct Named<'a, W>(pub &'a Path, pub W);

impl<W: Write> Write for Named<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        progress::hide();
        self.1.write(bytes).map_err(|error| about(self.0, &error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.flush().map_err(|error| about(self.0, &error))
    }
}

/// Writes `value` as one line of JSON that cannot steer a terminal, without holding all of it.
pub fn write_json(mut output: impl Write, value: &impl Serialize) -> io::Result<()> {
    struct Inert;
    impl Formatter for Inert {
        fn write_string_fragment<W: ?Sized + Write>(
            &mut self,
            output: &mut W,
            text: &str,
        ) -> io::Result<()> {
            match text.bytes().all(|byte| byte <= b'~') {
                true => output.write_all(text.as_bytes()),
                false => output.write_all(inert_json(text).as_bytes()),
            }
        }
    }
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut output, Inert))?;
    writeln!(output)
}

/// Prints `error` and its causes to standard error as one message.
pub fn report_error(error: &anyhow::Error) {
    say("error", &format!("{error:#}"));
}

/// Prints a warning to standard error.
pub fn warn(message: impl Display) {
    say("warning", &message.to_string());
}

fn say(level: &str, message: &str) {
    let lines: Vec<_> = message.lines().map(printable).collect();
    note(format_args!("{level}: {}", lines.join("\n")));
}

/// Prints a line to standard error in one write, since a watched program may share the stream.
/// Unlike `eprintln!`, it does not panic if the stream is closed.
pub fn note(line: impl Display) {
    progress::hide();
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}
