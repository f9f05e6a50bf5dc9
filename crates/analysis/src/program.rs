//! The read-only view of code that every analysis works on.

use std::fmt;

use sass_common::{ByteOffset, Sm};
use sass_isa::{Instruction, Symbol, Table, Value, Word, semantics::MnemonicId};

/// The instructions of one section, by index.
///
/// [`Encoded`] provides it from bytes, and a `Vec<Option<Instruction>>` from any other form.
pub trait Code: Send + Sync {
    /// The number of instructions.
    fn count(&self) -> usize;

    /// The mnemonic at `index`, or `None` for an unknown word.
    fn mnemonic(&self, index: usize) -> Option<Symbol>;

    /// The mnemonic of each instruction, where it is understood. Analyses ask for this and for few
    /// whole instructions, so it should be fast.
    fn mnemonics(&self) -> Vec<Option<MnemonicId>> {
        (0..self.count()).map(|index| self.mnemonic(index).and_then(MnemonicId::of)).collect()
    }

    /// The instruction at `index`, or `None` for a word that is unknown or has a reserved value. It
    /// may be built in `scratch`.
    fn instruction<'a>(
        &'a self,
        index: usize,
        scratch: &'a mut Instruction,
    ) -> Option<&'a Instruction>;

    /// As [`instruction`](Self::instruction), as an owned value.
    fn decode(&self, index: usize) -> Option<Instruction> {
        self.instruction(index, &mut Instruction::default()).cloned()
    }

    /// The word at `index`, where the code is held as words. Analyses only compare it, so as to decode
    /// equal words of a [`Program`] once.
    fn word(&self, _index: usize) -> Option<Word> {
        None
    }

    /// Adds what [`Table::split_target`] makes of the word at each of `indices`, where the code is
    /// held as words.
    fn split_targets(&self, _indices: &[usize], _splits: &mut Vec<(Word, i64)>) {}

    /// Whether these bits of the word at `index` are known to hold nothing but a number.
    fn holds_number(&self, _index: usize, _bits: u128) -> bool {
        false
    }
}

/// Code that is decoded only where it is looked at.
#[derive(Clone, Copy, Debug)]
pub struct Encoded<'a> {
    table: &'a Table,
    bytes: &'a [u8],
}

impl<'a> Encoded<'a> {
    /// The code in `bytes`. A part of a word at their end counts as an unknown word.
    pub fn new(table: &'a Table, bytes: &'a [u8]) -> Self {
        Self { table, bytes }
    }
}

impl Code for Encoded<'_> {
    fn count(&self) -> usize {
        self.bytes.len().div_ceil(Word::BYTES)
    }

    fn mnemonic(&self, index: usize) -> Option<Symbol> {
        let row = self.table.recognize(self.word(index)?)?;
        Some(self.table.rows()[row].id.mnemonic)
    }

    fn mnemonics(&self) -> Vec<Option<MnemonicId>> {
        let mut mnemonics = self.table.mnemonics(self.bytes);
        mnemonics.resize(self.count(), None);
        mnemonics
    }

    fn instruction<'a>(
        &'a self,
        index: usize,
        scratch: &'a mut Instruction,
    ) -> Option<&'a Instruction> {
        let offset = ByteOffset::of_index(index);
        let is_known = self.table.decode_into(self.word(index)?, offset, scratch);
        (is_known && !scratch.has_reserved_value()).then_some(scratch)
    }

    fn decode(&self, index: usize) -> Option<Instruction> {
        let instruction = self.table.decode(self.word(index)?, ByteOffset::of_index(index));
        instruction.filter(|it| !it.has_reserved_value())
    }

    fn word(&self, index: usize) -> Option<Word> {
        self.bytes.as_chunks().0.get(index).map(|bytes| Word(u128::from_le_bytes(*bytes)))
    }

    fn split_targets(&self, indices: &[usize], splits: &mut Vec<(Word, i64)>) {
        let words = indices.iter().map(|&index| self.word(index).unwrap_or_default());
        splits.extend(words.map(|word| self.table.split_target(word)));
    }

    /// Fills the bits in two ways that differ in each of them, and compares what comes out.
    fn holds_number(&self, index: usize, bits: u128) -> bool {
        const EVERY_OTHER: u128 = u128::MAX / 3;
        let Some(word) = self.word(index) else { return false };
        let without_numbers = |filling: u128| {
            let filled = Word(word.0 & !bits | filling & bits);
            let mut instruction = self.table.decode(filled, ByteOffset(0))?;
            for term in &mut instruction.terms {
                if !matches!(term.value, Value::Register(_) | Value::Name(_)) {
                    term.value = Value::Integer(0);
                }
            }
            instruction.unprinted.clear();
            Some(instruction)
        };
        without_numbers(EVERY_OTHER).is_some_and(|one| {
            Some(one.row.mnemonic) == self.mnemonic(index)
                && without_numbers(!EVERY_OTHER) == Some(one)
        })
    }
}

impl Code for Vec<Option<Instruction>> {
    fn count(&self) -> usize {
        self.len()
    }

    fn mnemonic(&self, index: usize) -> Option<Symbol> {
        Some(self.get(index)?.as_ref()?.row.mnemonic)
    }

    fn instruction<'a>(&'a self, index: usize, _: &'a mut Instruction) -> Option<&'a Instruction> {
        self.get(index)?.as_ref()
    }
}

impl<C: Code + ?Sized> Code for &C {
    fn count(&self) -> usize {
        (**self).count()
    }

    fn mnemonic(&self, index: usize) -> Option<Symbol> {
        (**self).mnemonic(index)
    }

    fn mnemonics(&self) -> Vec<Option<MnemonicId>> {
        (**self).mnemonics()
    }

    fn instruction<'a>(
        &'a self,
        index: usize,
        scratch: &'a mut Instruction,
    ) -> Option<&'a Instruction> {
        (**self).instruction(index, scratch)
    }

    fn decode(&self, index: usize) -> Option<Instruction> {
        (**self).decode(index)
    }

    fn word(&self, index: usize) -> Option<Word> {
        (**self).word(index)
    }

    fn split_targets(&self, indices: &[usize], splits: &mut Vec<(Word, i64)>) {
        (**self).split_targets(indices, splits);
    }

    fn holds_number(&self, index: usize, bits: u128) -> bool {
        (**self).holds_number(index, bits)
    }
}

/// The functions that can call each other: those of one cubin.
#[derive(Debug)]
pub struct Program<'a> {
    /// The target that they were compiled for.
    pub sm: Sm,
    /// The functions. A [`Linked::Code`] names one by its index here.
    pub functions: Vec<Function<'a>>,
}

/// One section of code: a kernel or a device function, with its subroutines.
#[non_exhaustive]
pub struct Function<'a> {
    /// Its symbol.
    pub name: &'a str,
    /// Its instructions.
    pub code: Box<dyn Code + 'a>,
    /// Its encoding. Analyses never read it: it is there to be hashed.
    pub bytes: &'a [u8],
    /// Whether the host can launch it.
    pub is_kernel: bool,
    /// Whether data holds its address, so that a call through a pointer may reach it.
    pub is_address_taken: bool,
    /// The other functions in its section, sorted by start.
    pub subroutines: Vec<Subroutine<'a>>,
    /// The targets of its indirect branches, sorted by branch.
    pub jump_tables: Vec<JumpTable>,
    /// The instructions that get the address of a function at link time, sorted by offset.
    pub links: Vec<Link<'a>>,
}

/// An instruction of a [`Program`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// The index of its function in [`Program::functions`].
    pub function: usize,
    /// Its offset in that function's section.
    pub offset: ByteOffset,
}

/// A function that shares its caller's section.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subroutine<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its first instruction.
    pub start: ByteOffset,
}

/// The places that an indirect branch can reach.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JumpTable {
    /// Where the branch is.
    pub branch: ByteOffset,
    /// Its targets.
    pub targets: Vec<ByteOffset>,
    /// Whether the file contradicts itself about them, so that they are only the best guess.
    pub is_disputed: bool,
}

/// An instruction whose operand the linker fills in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link<'a> {
    /// Where the instruction is.
    pub at: ByteOffset,
    /// Whose address it gets.
    pub to: Linked<'a>,
    /// The bits of its word that are filled in.
    pub bits: u128,
}

/// What a [`Link`] points to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Linked<'a> {
    /// A place in the program's code.
    Code {
        /// The index in [`Program::functions`].
        function: usize,
        /// The place in that function's section.
        offset: ByteOffset,
    },
    /// What another module or the driver defines, by its symbol.
    External(&'a str),
    /// A place of this module that is not in its code, by its symbol.
    Data(&'a str),
}

impl<'a> Function<'a> {
    /// A device function of which only the instructions are known.
    pub fn new(name: &'a str, code: impl Code + 'a) -> Self {
        Self {
            name,
            code: Box::new(code),
            bytes: &[],
            is_kernel: false,
            is_address_taken: false,
            subroutines: Vec::new(),
            jump_tables: Vec::new(),
            links: Vec::new(),
        }
    }

    /// What the linker puts into the instruction at `offset`.
    pub fn link(&self, offset: ByteOffset) -> Option<Linked<'a>> {
        let found = self.links.binary_search_by_key(&offset, |link| link.at);
        found.ok().map(|index| self.links[index].to)
    }

    /// The targets of the indirect branch at `offset`, if they are listed.
    pub fn jump_table(&self, offset: ByteOffset) -> Option<&[ByteOffset]> {
        let found = self.jump_tables.binary_search_by_key(&offset, |table| table.branch);
        found.ok().map(|index| &*self.jump_tables[index].targets)
    }

    /// The name of the subroutine that holds `offset`, or else the function's own.
    pub fn name_at(&self, offset: ByteOffset) -> &'a str {
        let after = self.subroutines.partition_point(|subroutine| subroutine.start <= offset);
        self.subroutines[..after].last().map_or(self.name, |subroutine| subroutine.name)
    }

    /// The index of the instruction that starts at `offset`, if one does.
    pub fn index_at(&self, offset: i64) -> Option<usize> {
        index_at(offset, self.code.count())
    }
}

/// As [`Function::index_at`], for code of `count` instructions.
pub(crate) fn index_at(offset: i64, count: usize) -> Option<usize> {
    let offset = ByteOffset(offset.try_into().ok()?);
    Some(offset.index()).filter(|&index| offset.0.is_multiple_of(ByteOffset::STEP) && index < count)
}

impl fmt::Debug for Function<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Function").field("name", &self.name).finish_non_exhaustive()
    }
}
