//! Words that the disassembler accepts for a target, but describes only for another.
//!
//! Opcodes are given new meanings between architectures, so only those in
//! `opcode-tables/silent.txt` are asked about elsewhere.

use std::sync::LazyLock;

use sass_common::Sm;
use sass_isa::{Opcode, Word};

use super::Line;
use crate::Error;

/// The target that describes some opcodes of another.
struct Loan {
    borrower: Sm,
    lender: Sm,
    opcodes: Vec<Opcode>,
}

static LOANS: LazyLock<Vec<Loan>> = LazyLock::new(|| {
    let lines = include_str!("../../../../opcode-tables/silent.txt").lines();
    let entries = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    entries.map(|line| Loan::parse(line).expect("the tests probe with this list")).collect()
});

impl Loan {
    fn parse(line: &str) -> Option<Self> {
        let opcode =
            |word: &str| Opcode::new(u16::from_str_radix(word.strip_prefix("0x")?, 16).ok()?);
        let mut words = line.split(' ');
        let (borrower, lender) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
        Some(Self { borrower, lender, opcodes: words.map(opcode).collect::<Option<_>>()? })
    }
}

/// Where `sm` accepts a word but only another target prints it, puts that target's line in `lines`.
/// `accepted` has the indices of the accepted words.
pub(super) fn borrow(
    sm: Sm,
    words: &[Word],
    accepted: impl Iterator<Item = usize> + Clone,
    lines: &mut [Option<Line>],
    ask: impl Fn(Sm, &[Word]) -> Result<Vec<Option<Line>>, Error>,
) -> Result<(), Error> {
    for loan in LOANS.iter().filter(|loan| loan.borrower.number == sm.number) {
        let is_borrowed = |&at: &usize| loan.opcodes.contains(&words[at].opcode());
        let (places, words): (Vec<_>, Vec<_>) =
            accepted.clone().filter(is_borrowed).map(|at| (at, words[at])).unzip();
        if !words.is_empty() {
            places
                .into_iter()
                .zip(ask(loan.lender, &words)?)
                .for_each(|(at, line)| lines[at] = line);
        }
    }
    Ok(())
}
