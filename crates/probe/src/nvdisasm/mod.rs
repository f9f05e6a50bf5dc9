//! NVIDIA's disassembler, as a black box.

mod life_ranges;
mod silent;
mod wrapper;

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Output},
};

use rayon::prelude::*;
use rustc_hash::FxHashSet;
use sass_common::{ByteOffset, Sm};
use sass_isa::Word;

pub(crate) use self::life_ranges::Marks;
use crate::Error;

/// Starting the program costs as much as this many words, so smaller batches are not shared out.
const SMALLEST_SHARE: usize = 12_000;
const LARGEST_SHARE: usize = 100_000;

/// Marks an error after which the disassembler reads no further.
const FATAL: &str = "nvdisasm fatal";

/// An installed `nvdisasm`.
#[derive(Clone, Debug)]
pub struct Nvdisasm {
    program: PathBuf,
    version: String,
}

/// What the disassembler printed for one word.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    /// Where the word stood, which shows in the text of a relative branch.
    pub offset: ByteOffset,
    /// The text, with single spaces and no semicolon.
    pub text: Box<str>,
}

impl Nvdisasm {
    /// The program at `path`, or of that name on `PATH`.
    pub fn at(path: &Path) -> Result<Self, Error> {
        let mut found = Self { program: path.to_owned(), version: String::new() };
        let output = found.spawn(Command::new(path).arg("--version"))?;
        let text = String::from_utf8_lossy(&output.stdout);
        let version = text.split_once(", V").and_then(|(_, rest)| rest.split_whitespace().next());
        let version = version.filter(|it| it.chars().all(|c| c.is_ascii_digit() || c == '.'));
        found.version = version.ok_or_else(|| found.failure("it names no version"))?.to_owned();
        Ok(found)
    }

    /// Its version, such as `13.4.92`.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// The line for each word, or `None` where the word is rejected or prints nothing. Those of
    /// `opcode-tables/silent.txt` get the line that another target prints.
    pub fn disassemble(&self, sm: Sm, words: &[Word]) -> Result<Vec<Option<Line>>, Error> {
        in_shares(words, SMALLEST_SHARE, |share| self.disassemble_share(sm, share))
    }

    /// One illegal word suppresses all output, so those that an error names are dropped and the
    /// rest is tried again.
    fn disassemble_share(&self, sm: Sm, words: &[Word]) -> Result<Vec<Option<Line>>, Error> {
        let target = format!("SM{}", sm.number);
        let mut lines = vec![None; words.len()];
        // The error for opcode 0 names no address, and hunting for it would take many runs.
        let mut left: Vec<_> = (0..words.len()).filter(|&at| words[at].0 & 0xfff != 0).collect();
        while !left.is_empty() {
            let code: Vec<_> = left.iter().flat_map(|&at| words[at].to_bytes()).collect();
            let output = self.run(&["-b", &target], &code)?;
            if output.status.success() {
                for line in String::from_utf8_lossy(&output.stdout).lines().filter_map(parse_line) {
                    if let Some(&at) = left.get(line.offset.index()) {
                        lines[at] = Some(line);
                    }
                }
                silent::borrow(sm, words, left.into_iter(), &mut lines, |sm, words| {
                    self.disassemble_share(sm, words)
                })?;
                break;
            }
            let complaints = String::from_utf8_lossy(&output.stderr);
            if complaints.contains("for option") {
                return Err(self.failure(&format!("it does not know {sm}")));
            }
            if complaints.contains(FATAL) && self.drop_fatal(&target, words, &mut left)? {
                continue;
            }
            let illegal: FxHashSet<_> = complaints.lines().filter_map(illegal_index).collect();
            let before = left.len();
            let mut positions = 0..;
            left.retain(|_| positions.next().is_some_and(|position| !illegal.contains(&position)));
            if left.len() == before {
                return by_halves(words, |half| self.disassemble_share(sm, half));
            }
        }
        Ok(lines)
    }

    /// Removes from `left` the words at which the disassembler gives up, as it does where two of
    /// its patterns match, and returns whether there were any. That error names no usable address.
    /// So an illegal word is put before each word, and the last one reported shows how far the run
    /// came.
    fn drop_fatal(
        &self,
        target: &str,
        words: &[Word],
        left: &mut Vec<usize>,
    ) -> Result<bool, Error> {
        const ILLEGAL: Word = Word(1);
        let (before, mut cleared) = (left.len(), 0);
        loop {
            let marked = left[cleared..].iter().flat_map(|&at| [ILLEGAL, words[at]]);
            let output =
                self.run(&["-b", target], &marked.flat_map(Word::to_bytes).collect::<Vec<_>>())?;
            let complaints = String::from_utf8_lossy(&output.stderr);
            match complaints.lines().rev().find_map(illegal_index) {
                Some(last) if complaints.contains(FATAL) && cleared + last / 2 < left.len() => {
                    cleared += last / 2;
                    left.remove(cleared);
                }
                _ => return Ok(left.len() < before),
            }
        }
    }

    fn run(&self, arguments: &[&str], input: &[u8]) -> Result<Output, Error> {
        let mut file = tempfile::NamedTempFile::new().map_err(Error::Scratch)?;
        file.write_all(input).map_err(Error::Scratch)?;
        self.spawn(Command::new(&self.program).args(arguments).arg(file.path()))
    }

    fn spawn(&self, command: &mut Command) -> Result<Output, Error> {
        use std::os::unix::process::ExitStatusExt;
        let output = command.output().map_err(|error| self.failure(&error.to_string()))?;
        // A word may crash the disassembler, which is an answer. A signal from outside is not, and
        // must stay out of the journal.
        match output.status.signal() {
            Some(signal @ (1 | 2 | 9 | 15)) => {
                Err(self.failure(&format!("signal {signal} ended it")))
            }
            _ => Ok(output),
        }
    }

    fn failure(&self, why: &str) -> Error {
        Error::Nvdisasm { program: self.program.clone(), why: why.to_owned() }
    }
}

/// Runs `job` on all cores, over shares of `words` of at least `smallest`.
fn in_shares<T: Send>(
    words: &[Word],
    smallest: usize,
    job: impl Fn(&[Word]) -> Result<Vec<T>, Error> + Sync + Send,
) -> Result<Vec<T>, Error> {
    let share = words.len().div_ceil(rayon::current_num_threads()).clamp(smallest, LARGEST_SHARE);
    let results: Vec<_> = words.par_chunks(share).map(job).collect::<Result<_, _>>()?;
    Ok(results.into_iter().flatten().collect())
}

/// Narrows down a failure that names no word. A word that fails alone has no answer.
fn by_halves<T>(
    words: &[Word],
    job: impl Fn(&[Word]) -> Result<Vec<Option<T>>, Error>,
) -> Result<Vec<Option<T>>, Error> {
    if words.len() == 1 {
        return Ok(vec![None]);
    }
    let (first, second) = words.split_at(words.len() / 2);
    let mut answers = job(first)?;
    answers.extend(job(second)?);
    Ok(answers)
}

fn illegal_index(complaint: &str) -> Option<usize> {
    let (_, address) =
        complaint.rsplit_once("at address 0x").filter(|_| !complaint.contains(FATAL))?;
    Some(ByteOffset(u32::from_str_radix(address.trim(), 16).ok()?).index())
}

/// `text` as nvdisasm 12 has it, which prints every NaN as a quiet one.
pub(crate) fn with_quiet_nans(text: &str) -> String {
    text.replace("SNAN", "QNAN")
}

/// Reads `/*0010*/  TEXT ;`.
fn parse_line(line: &str) -> Option<Line> {
    let (offset, rest) = line.trim_start().strip_prefix("/*")?.split_once("*/")?;
    let offset = ByteOffset(u32::from_str_radix(offset, 16).ok()?);
    let words: Vec<_> = rest.split_once(';')?.0.split_whitespace().collect();
    (!words.is_empty()).then(|| Line { offset, text: words.join(" ").into() })
}
