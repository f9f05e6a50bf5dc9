//! Tests a table against the disassembler, on random words for each of its rows.

use std::fmt;

use fastrand::Rng;
use sass_common::Sm;
use sass_isa::{Table, Word};

use crate::{Error, Line, Nvdisasm, nvdisasm::with_quiet_nans, random};

const LARGEST_BATCH: usize = 200_000;

/// A word on which a table and the disassembler differ.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Disagreement {
    /// The word.
    pub word: Word,
    /// The disassembler's text, unless it rejects the word.
    pub theirs: Option<String>,
    /// What the table made of it.
    pub ours: String,
}

impl fmt::Display for Disagreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let theirs = self.theirs.as_deref().unwrap_or("rejected");
        write!(f, "{}  nvdisasm: {theirs}  table: {}", self.word, self.ours)
    }
}

/// The outcome of a differential test.
#[derive(Clone, Debug, Default)]
pub struct Comparison {
    /// How many words the disassembler printed.
    pub legal: usize,
    /// How many it rejected or printed nothing for.
    pub rejected: usize,
    /// The words of either kind that the table got wrong.
    pub disagreements: Vec<Disagreement>,
}

/// Draws words until `legal` of them are, and checks for each that the table prints the same text
/// and encodes it to the same word, or that it too prints nothing.
pub fn compare(
    nvdisasm: &Nvdisasm,
    sm: Sm,
    table: &Table,
    legal: usize,
    seed: u64,
) -> Result<Comparison, Error> {
    let mut words = random_words(table, seed);
    let mut comparison = Comparison::default();
    while comparison.legal < legal {
        let batch: Vec<_> =
            words.by_ref().take(((legal - comparison.legal) * 2).min(LARGEST_BATCH)).collect();
        let lines = nvdisasm.disassemble(sm, &batch)?;
        let printed = lines.iter().flatten().count();
        comparison.legal += printed;
        comparison.rejected += batch.len() - printed;
        let judged =
            batch.iter().zip(&lines).map(|(&word, line)| disagreement(table, word, line.as_ref()));
        comparison.disagreements.extend(judged.flatten());
        if comparison.legal == 0 {
            break;
        }
    }
    Ok(comparison)
}

/// Words for each row in turn, from close to one of its test vectors to uniformly random.
pub(crate) fn random_words(table: &Table, seed: u64) -> impl Iterator<Item = Word> {
    let mut rng = Rng::with_seed(seed);
    let vectors = |row| table.vectors(row).map(|vector| vector.word).collect::<Vec<_>>();
    let rows: Vec<_> = table.rows().iter().map(vectors).filter(|words| !words.is_empty()).collect();
    (0..rows.len())
        .cycle()
        .map(move |row| random::near(rows[row][rng.usize(..rows[row].len())], &mut rng))
}

pub(crate) fn disagreement(table: &Table, word: Word, line: Option<&Line>) -> Option<Disagreement> {
    let offset = line.map(|line| line.offset).unwrap_or_default();
    let theirs = line.map(|line| &*line.text);
    let mut printed = String::new();
    let is_from_cuda_12 = table.targets().iter().all(|sm| sm.is_before_turing());
    let agrees = |ours: &str| {
        Some(ours) == theirs || is_from_cuda_12 && Some(&*with_quiet_nans(ours)) == theirs
    };
    let ours = match table.decode(word, offset) {
        None => theirs.map(|_| "unknown".to_owned())?,
        Some(instruction) if !agrees(&instruction.to_string()) => instruction.to_string(),
        Some(_) if !table.print(word, offset, &mut printed) || !agrees(&printed) => printed,
        Some(instruction) => match table.encode(&instruction, offset) {
            Ok(encoded) if encoded == word => return None,
            Ok(encoded) => format!("encodes as {encoded}"),
            Err(error) => error.to_string(),
        },
    };
    Some(Disagreement { word, theirs: theirs.map(str::to_owned), ours })
}

/// Whether the disassembler treats `sm` as it does the first target of `table`: on the test
/// vectors, across the whole opcode space, and on many random words.
pub fn shares_encoding(nvdisasm: &Nvdisasm, sm: Sm, table: &Table) -> Result<bool, Error> {
    const RANDOM_WORDS: usize = 60_000;
    let Some(&known) = table.targets().first() else { return Ok(false) };
    let vectors = table.rows().iter().flat_map(|row| table.vectors(row)).map(|vector| vector.word);
    let random = random_words(table, 0).take(RANDOM_WORDS);
    for words in [vectors.collect(), crate::survey::first_words(), random.collect()] {
        if nvdisasm.disassemble(sm, &words)? != nvdisasm.disassemble(known, &words)? {
            return Ok(false);
        }
    }
    Ok(true)
}
