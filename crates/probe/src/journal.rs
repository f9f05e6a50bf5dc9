//! The disassembler's answers on disk, so that an interrupted run goes on where it stopped.
//!
//! Probing asks the same questions each time, so replaying it against the journal is quick.

use std::{
    fmt::Write as _,
    fs::{self, File},
    io::{self, Read, Write},
    path::Path,
    rc::Rc,
};

use rustc_hash::FxHashMap;
use sass_common::ByteOffset;
use sass_isa::Word;

use crate::{
    nvdisasm::Line,
    oracle::{Answer, Question},
};

/// Every answer so far. A line of its file is a question's letter, a word, an offset and a text.
#[derive(Default)]
pub(crate) struct Journal {
    answers: FxHashMap<(Question, Word), Answer>,
    file: Option<File>,
}

impl Journal {
    /// Opens the journal at `path`, or starts one.
    pub fn open(path: &Path) -> io::Result<Self> {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut file = File::options().read(true).append(true).create(true).open(path)?;
        file.try_lock().map_err(|_| io::Error::other("another probe is using it"))?;
        let mut text = String::new();
        file.read_to_string(&mut text)?;
        // A run that was killed may have left half a line.
        text.truncate(text.rfind('\n').map_or(0, |end| end + 1));
        file.set_len(text.len() as u64)?;
        Ok(Self { answers: text.lines().filter_map(parse_entry).collect(), file: Some(file) })
    }

    pub fn get(&self, question: Question, word: Word) -> Option<&Answer> {
        self.answers.get(&(question, word))
    }

    pub fn record(
        &mut self,
        question: Question,
        words: &[Word],
        lines: Vec<Option<Line>>,
    ) -> io::Result<()> {
        let mut text = String::new();
        for (&word, line) in words.iter().zip(lines) {
            let (offset, said) = line.as_ref().map_or((0, ""), |line| (line.offset.0, &line.text));
            let _ = writeln!(text, "{} {:x} {offset:x} {said}", question as u8 as char, word.0);
            self.answers.insert((question, word), line.map(Rc::new));
        }
        self.file.as_mut().map_or(Ok(()), |file| file.write_all(text.as_bytes()))
    }
}

fn parse_entry(entry: &str) -> Option<((Question, Word), Answer)> {
    let mut parts = entry.splitn(4, ' ');
    let letter = parts.next()?.as_bytes();
    let question = Question::ALL.into_iter().find(|&question| letter == [question as u8])?;
    let word = Word(u128::from_str_radix(parts.next()?, 16).ok()?);
    let offset = ByteOffset(u32::from_str_radix(parts.next()?, 16).ok()?);
    let text = Some(parts.next()?).filter(|text| !text.is_empty());
    Some(((question, word), text.map(|text| Rc::new(Line { offset, text: text.into() }))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_lines_survive_a_kill() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        let line = Line { offset: ByteOffset(0x10), text: "EXIT".into() };
        let words = [Word(1), Word(2)];
        Journal::open(&path)
            .unwrap()
            .record(Question::Text, &words, vec![Some(line.clone()), None])
            .unwrap();
        File::options().append(true).open(&path).unwrap().write_all(b"t 3 0 NO").unwrap();

        let journal = Journal::open(&path).unwrap();
        assert_eq!(journal.get(Question::Text, Word(1)), Some(&Some(Rc::new(line))));
        assert_eq!(journal.get(Question::Text, Word(2)), Some(&None));
        assert_eq!(journal.get(Question::Text, Word(3)), None);
        assert_eq!(journal.get(Question::Registers, Word(1)), None);
    }
}
