//! Shows what a kernel prints, and the trace of one thread.

use std::{
    io::{self, IsTerminal, Write},
    sync::OnceLock,
};

use sass_common::printable;
use sass_emulator::{Host, Traced};
use sass_isa::Register;

use crate::terminal::Stdout;

#[derive(Default)]
pub struct Terminal {
    /// The first error in writing. The kernel runs on.
    error: OnceLock<io::Error>,
}

impl Terminal {
    pub fn finish(self) -> io::Result<()> {
        self.error.into_inner().map_or_else(|| Stdout.flush(), Err)
    }

    fn write(&self, bytes: &[u8]) {
        if let Err(error) = Stdout.write_all(bytes) {
            self.error.get_or_init(|| error);
        }
    }
}

impl Host for Terminal {
    /// A file or a pipe gets the very bytes. A terminal gets none that would steer it.
    fn print(&self, text: &[u8]) {
        if !io::stdout().is_terminal() {
            return self.write(text);
        }
        for piece in String::from_utf8_lossy(text).split_inclusive(['\n', '\t']) {
            let (words, spacing) = piece.split_at(piece.trim_end_matches(['\n', '\t']).len());
            self.write((printable(words) + spacing).as_bytes());
        }
    }

    fn trace(&self, Traced { site, ran, reads, writes, .. }: &Traced) {
        let list = |values: &[(Register, u32)]| {
            let values =
                values.iter().map(|(register, value)| match register.file.is_predicate() {
                    true => format!(" {register}={}", *value != 0),
                    false => format!(" {register}={value:#x}"),
                });
            String::from_iter(values)
        };
        let outcome = match (ran, &writes[..]) {
            (false, _) => " (skipped)".into(),
            (true, []) => String::new(),
            (true, writes) => format!(" ->{}", list(writes)),
        };
        let source =
            site.source.as_ref().map(|source| format!("  // {source}")).unwrap_or_default();
        let line =
            format!("/*{:04x}*/ {:<48}{}{outcome}{source}", site.offset.0, site.text, list(reads));
        self.write([line.trim_end(), "\n"].concat().as_bytes());
    }
}
