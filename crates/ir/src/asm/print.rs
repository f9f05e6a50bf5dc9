//! Prints a function as assembly.
//!
//! Each line is read back as it is printed, and gets only the fields without which it would give
//! another word. So the text is exact whatever a table holds.

use std::{
    borrow::Cow,
    fmt::{self, Write},
};

use rustc_hash::{FxHashMap, FxHashSet};
use sass_analysis::{Cfg, JumpTable};
use sass_common::{ByteOffset, Sm};
use sass_cubin::Function;
use sass_isa::{Control, Instruction, Table, Value, Word, semantics};

use super::{
    directives::{self, WORD},
    line::{self, Fields},
    places::{self, Filled, Reference, START},
};
use crate::{labels::Labels, skeleton::Kind};

/// Stands for a name while an instruction is printed. No instruction's text contains it.
const MARK: &str = "\0";

/// What the lines of one function share. They may be printed in any order, on any thread.
pub struct Printer {
    labels: Labels,
    /// The target of each branch, and all those targets.
    branches: FxHashMap<ByteOffset, ByteOffset>,
    targets: FxHashSet<ByteOffset>,
    jump_tables: Vec<JumpTable>,
    filled: FxHashMap<ByteOffset, Filled>,
}

impl Printer {
    /// Appends the directives that come before the functions of a cubin.
    pub fn start_cubin(sm: Sm, out: &mut String) -> fmt::Result {
        directives::write_start(sm, out)
    }

    /// Appends the directives that come before the lines of `function`.
    pub fn start_function(function: Function, out: &mut String) -> fmt::Result {
        directives::write_function(function, out)
    }

    /// Finds the places that `function` and its cubin name.
    pub fn new(table: &Table, function: Function) -> Self {
        let (view, mut scratch) = (sass_load::function(function, table), Instruction::default());
        let (mut candidates, mut branches) = (Vec::new(), FxHashMap::default());
        for index in 0..view.code.count() {
            let (offset, instruction) =
                (ByteOffset::of_index(index), view.code.instruction(index, &mut scratch));
            candidates.extend(Labels::is_candidate(instruction).then_some(index));
            if let Some(instruction) = instruction
                && let Some(Value::Target(target)) = instruction.terms.last().map(|it| it.value)
                && Kind::Row(instruction.row)
                    .semantics()
                    .is_some_and(|it| it.is(semantics::Kind::Branch))
                && let (Some(place), None) = (view.index_at(target), view.link(offset))
            {
                branches.insert(offset, ByteOffset::of_index(place));
            }
        }
        let labels = Labels::new(&view, &Cfg::new(&view), function.index(), &candidates);
        let (targets, filled) = (branches.values().copied().collect(), places::filled(function));
        Self { labels, branches, targets, jump_tables: view.jump_tables, filled }
    }

    /// The label of the instruction at `offset`, if anything names it.
    pub fn label(&self, offset: ByteOffset) -> Option<String> {
        let is_named = offset.0 > 0 && self.labels.is_labelled(offset);
        (is_named || self.targets.contains(&offset)).then(|| places::label(offset))
    }

    /// Whether the line at `offset` shows the symbol that a relocation fills in.
    pub fn shows_symbol(&self, offset: ByteOffset) -> bool {
        self.filled.contains_key(&offset)
    }

    /// Appends the line of `word`, without its end. Where a row explains the word, `known` is its
    /// instruction with NVIDIA's text.
    pub fn line(
        &self,
        table: &Table,
        offset: ByteOffset,
        word: Word,
        known: Option<(&Instruction, &str)>,
        out: &mut String,
    ) -> fmt::Result {
        let known = known.filter(|(instruction, _)| !instruction.has_reserved_value());
        let spelling =
            known.map(|(instruction, text)| Spelling { table, offset, word, instruction, text });
        match spelling.and_then(|it| self.spell(&it)) {
            Some((text, fields)) => line::write(offset, &text, &fields, out)?,
            None => line::write(offset, &format!("{WORD} {word}"), &Fields::default(), out)?,
        }
        match self.jump_tables.binary_search_by_key(&offset, |table| table.branch) {
            Ok(table) => {
                let labels = self.jump_tables[table].targets.iter().map(|&it| places::label(it));
                write!(out, " // to {}", Vec::from_iter(labels).join(", "))
            }
            Err(_) => Ok(()),
        }
    }

    fn spell<'a>(&'a self, spelling: &Spelling<'a>) -> Option<(Cow<'a, str>, Fields<'a>)> {
        let (offset, filled) = (spelling.offset, self.filled.get(&spelling.offset));
        if let Some((text, fields)) = filled.and_then(|it| spelling.with_symbol(it)) {
            return Some((text.into(), fields));
        }
        let text = spelling.with_payloads();
        let fields = spelling.fields(&text, |it| line::try_encode(spelling.table, it, offset))?;
        let fields = Fields { symbol: filled.map(|it| &*it.symbol), ..fields };
        let label = match (self.branches.get(&offset), self.labels.named_at(offset)) {
            (None, Some(ByteOffset(0))) => START.to_owned(),
            (Some(&place), _) | (None, Some(place)) => places::label(place),
            (None, None) => return Some((text, fields)),
        };
        let last = spelling.instruction.terms.len().checked_sub(1)?;
        Some((with_name(spelling.instruction, last, &format!("`({label})")).into(), fields))
    }
}

/// A word that is being printed.
struct Spelling<'a> {
    table: &'a Table,
    offset: ByteOffset,
    word: Word,
    instruction: &'a Instruction,
    text: &'a str,
}

impl<'a> Spelling<'a> {
    /// The fields with which `encode` makes the word of `text`.
    fn fields(
        &self,
        text: &str,
        encode: impl Fn(&Instruction) -> Option<Word>,
    ) -> Option<Fields<'a>> {
        let Instruction { control, unprinted, row, .. } = self.instruction;
        let reuse = control.reuse & !self.table.reuse_flags(self.word, self.instruction)?;
        let control = Some(Control { reuse, ..*control });
        let mut fields = Fields { control, unprinted: unprinted.clone(), ..Fields::default() };
        let mut read = Instruction::parse(text).ok()?;
        for opcode in [fields.opcode, row.opcode] {
            fields.opcode = opcode;
            fields.complete(&mut read);
            if encode(&read) == Some(self.word) {
                return Some(fields);
            }
        }
        None
    }

    /// NVIDIA's text, with the payload of each NaN.
    fn with_payloads(&self) -> Cow<'a, str> {
        let is_nan = |value| matches!(value, Value::Float(it) if it.to_f64().is_nan());
        if !self.instruction.terms.iter().any(|term| is_nan(term.value)) {
            return self.text.into();
        }
        let mut exact = self.instruction.clone();
        for term in exact.terms.iter_mut().filter(|term| is_nan(term.value)) {
            term.value = Value::Name(format!("{:#}", term.value).into());
        }
        exact.to_string().into()
    }

    /// The line with the symbol as an operand, if the bits that it fills in are zero.
    fn with_symbol(&self, filled: &Filled) -> Option<(String, Fields<'a>)> {
        // A zero offset is not printed at all, so another number shows where the operand is. The lowest
        // bits of a field may have to be zero.
        let probe = 1_u128.checked_shl(filled.bits.trailing_zeros() + 4)?;
        let other = self.table.decode(Word(self.word.0 ^ probe), self.offset)?;
        let differs = |&at: &usize| {
            let own = self.instruction.terms.get(at).map(|term| term.value);
            other.terms[at].register().is_none() && own != Some(other.terms[at].value)
        };
        let text = with_name(&other, (0..other.terms.len()).find(differs)?, &filled.symbol);
        let encode =
            |it: &Instruction| line::try_encode_relocated(self.table, it, self.offset, self.offset);
        let fields = self.fields(&Reference::find(&text)?.blanked(), encode)?;
        Some((text, fields))
    }
}

/// The text of `instruction`, with `name` for the value of one of its terms.
fn with_name(instruction: &Instruction, term: usize, name: &str) -> String {
    let mut marked = instruction.clone();
    marked.terms[term].value = Value::Name(MARK.into());
    marked.to_string().replace(MARK, name)
}
