//! A tool's function as lines of assembly, with its callees in line and its addresses filled in.

use std::collections::{BTreeMap, BTreeSet};

use sass_common::{ByteOffset, demangle};
use sass_cubin::{Cubin, Function, SymbolIndex};
use sass_isa::{
    Effect, Instruction, OperandKind, Origin, Register, Table, Value, Word,
    semantics::{Kind, Semantics},
};

use crate::{
    Error, Process, Result, Type, Variable, ring,
    routine::{barrier, rename},
    variable,
};

/// A limit on the linked text. A callee is copied for each call, so the text can grow
/// exponentially.
const MOST_LINES: usize = 1 << 16;
/// The symbol for the size of the bank of parameters, which `__isGlobal` needs.
const BANK_SIZE: &str = ".nv.ptx.const0.size";

/// A tool that is ready for the functions of one cubin.
#[derive(Debug)]
pub struct Linked {
    pub(crate) text: String,
    /// Every register that the tool reads or writes.
    pub(crate) registers: BTreeSet<Register>,
    /// The most uniform registers in one operand.
    pub(crate) widest_uniform: u8,
    /// How many convergence barriers it has. They are numbered from zero.
    pub(crate) barriers: usize,
    /// The bytes of its deepest chain of frames.
    pub(crate) stack: u32,
}

impl Linked {
    pub(crate) fn new(
        entry: Function,
        target: &Cubin,
        table: &Table,
        types: &BTreeMap<String, Type>,
        process: &mut dyn Process,
    ) -> Result<Self> {
        let mut addresses = addresses(entry.cubin(), types, process)?;
        let banks = target.sections().iter().filter(|it| it.constant_bank() == Some(0));
        let bank_size = banks.map(|it| it.size()).max().unwrap_or(0);
        let size_symbols = entry.cubin().symbols().iter().filter(|it| it.name == BANK_SIZE);
        addresses.extend(size_symbols.map(|it| (it.index, bank_size)));

        let (lines, barriers, callers) = Default::default();
        let mut linker = Linker { table, addresses, lines, barriers, callers, copies: 0 };
        let stack = linker.function(entry)?;
        let Linker { mut lines, barriers, .. } = linker;
        // Drop the writes of uniform registers that nothing reads. Most loaded the descriptors that
        // `line` has removed, and a kernel has few uniform registers to spare.
        let read =
            BTreeSet::from_iter(lines.iter().flat_map(|it| &it.effects).flat_map(|it| it.reads()));
        lines.retain(|line| {
            let mut writes = line.effects.iter().flat_map(|it| it.writes()).peekable();
            writes.peek().is_none() || writes.any(|it| !it.file.is_uniform() || read.contains(&it))
        });
        let effects = || lines.iter().flat_map(|it| &it.effects);
        let uniform = effects().filter(|it| it.first.file.is_uniform());
        Ok(Self {
            text: Vec::from_iter(lines.iter().map(|it| it.text.as_str())).join("\n"),
            registers: effects().flat_map(|it| it.reads().chain(it.writes())).collect(),
            widest_uniform: uniform
                .map(|it| it.access.reads.max(it.access.writes))
                .max()
                .unwrap_or(1),
            barriers: barriers.len(),
            stack,
        })
    }
}

fn addresses(
    cubin: &Cubin,
    types: &BTreeMap<String, Type>,
    process: &mut dyn Process,
) -> Result<BTreeMap<SymbolIndex, u64>> {
    let mut addresses = BTreeMap::new();
    for (symbol, section) in variable::symbols(cubin) {
        if cubin.relocations(section.index).next().is_some() {
            return Err(unsupported("have a variable that starts with an address"));
        }
        addresses.insert(symbol.index, process.place(&Variable::new(symbol, section, types)?)?);
    }
    if let Some(symbol) = cubin.symbols().iter().find(|it| it.name == ring::SYMBOL) {
        addresses.insert(symbol.index, process.ring()?);
    }
    Ok(addresses)
}

fn unsupported(what: impl Into<String>) -> Error {
    Error::Unsupported(what.into())
}

struct Linker<'a> {
    table: &'a Table,
    addresses: BTreeMap<SymbolIndex, u64>,
    lines: Vec<Line>,
    /// The new number of each barrier, by function and old number. No two functions share one, so none
    /// needs to save any.
    barriers: BTreeMap<(usize, u8), usize>,
    callers: Vec<usize>,
    /// How many functions have been copied. Each copy has labels of its own.
    copies: usize,
}

struct Line {
    text: String,
    effects: Vec<Effect>,
}

/// An instruction, and the function that it calls.
type Step<'a> = (Instruction, Option<Function<'a>>);

impl Linker<'_> {
    /// Appends a copy of `function`, and returns how much stack it needs.
    fn function(&mut self, function: Function) -> Result<u32> {
        if self.callers.contains(&function.index()) || self.lines.len() > MOST_LINES {
            return Err(unsupported("be recursive, or very large"));
        }
        self.callers.push(function.index());
        self.copies += 1;
        let (steps, copy, mut deepest) = (self.reachable(function)?, self.copies, 0);
        let label = |offset: i64| format!("tool_{copy}_{offset:x}");
        let targets = BTreeSet::from_iter(steps.values().filter_map(|(it, _)| jump_target(it)));
        for (&offset, (instruction, callee)) in &steps {
            if targets.contains(&offset) {
                self.push(format!("{}:", label(offset)));
            }
            let Line { text, effects } = self.line(function, instruction);
            let guard = text.split(' ').next().filter(|it| it.starts_with('@')).unwrap_or_default();
            if let Some(callee) = *callee {
                let here = label(offset);
                if !guard.is_empty() {
                    self.push(format!("{guard} BRA {here}_call; BRA {here}_back; {here}_call:"));
                }
                deepest = deepest.max(self.function(callee)?);
                self.push(format!("{here}_back:"));
            } else if is(instruction, Kind::Return) {
                self.push(format!("{guard} BRA tool_{copy}_end"));
            } else if let Some(target) = jump_target(instruction) {
                let start = text.rsplit_once("0x").map_or("", |it| it.0);
                self.lines.push(Line { text: format!("{start}`({})", label(target)), effects });
            } else if instruction.mnemonic() != "BMOV" {
                self.lines.push(Line { text, effects });
            }
        }
        self.push(format!("tool_{copy}_end:"));
        self.callers.pop();
        Ok(function.frame_size().unwrap_or(0).saturating_add(deepest))
    }

    /// Appends labels and branches of our own.
    fn push(&mut self, text: String) {
        self.lines.push(Line { text, effects: Vec::new() });
    }

    /// The instructions that can run, by offset.
    fn reachable<'f>(&self, function: Function<'f>) -> Result<BTreeMap<i64, Step<'f>>> {
        let (code, callees) = self.relocate(function)?;
        let (mut steps, mut pending) = (BTreeMap::new(), vec![0]);
        while let Some(offset) = pending.pop() {
            if steps.contains_key(&offset) {
                continue;
            }
            let word = code.get(offset as usize..).and_then(|rest| Word::all(rest).next());
            let instruction = word.and_then(|it| self.table.decode(it, ByteOffset(offset as u32)));
            let instruction = instruction.ok_or_else(|| unsupported("hold an unknown word"))?;
            let callee = callees.get(&offset).copied().filter(|_| is(&instruction, Kind::Call));
            require_linkable(&instruction, callee.is_some())?;
            if falls_through(&instruction) {
                pending.push(offset + Word::BYTES as i64);
            }
            pending.extend(jump_target(&instruction));
            steps.insert(offset, (instruction, callee));
        }
        Ok(steps)
    }

    /// The code with the addresses of variables, and the function that each other relocation names.
    fn relocate<'f>(
        &self,
        function: Function<'f>,
    ) -> Result<(Vec<u8>, BTreeMap<i64, Function<'f>>)> {
        let (cubin, mut code, mut callees) =
            (function.cubin(), function.code().to_vec(), BTreeMap::new());
        for relocation in function.relocations() {
            let symbol = cubin.symbol(relocation.symbol).filter(|it| !it.name.is_empty());
            if let Some((callee, _)) = cubin.code_target(function.section().index, &relocation) {
                callees.insert(relocation.offset.cast_signed(), callee);
            } else if let Some(symbol) = symbol {
                let place = code.get_mut(relocation.offset as usize..);
                let known = place.zip(self.addresses.get(&symbol.index));
                known.and_then(|(place, &it)| relocation.fill(place, it, None)).ok_or_else(
                    || {
                        let name = demangle(symbol.name);
                        unsupported(format!(
                            "use {name}, but only its own __device__ functions and variables"
                        ))
                    },
                )?;
            }
        }
        Ok((code, callees))
    }

    /// The text of `instruction`, with its convergence barriers renumbered and with no descriptor
    /// of global memory. An access works without one, and before sm_90 text cannot name it.
    fn line(&mut self, function: Function, instruction: &Instruction) -> Line {
        let mut text = instruction.to_string().replace(".reuse", "");
        let mut effects = Vec::from_iter(instruction.effects());
        effects.retain(|effect| {
            let is_printed = matches!(effect.origin, Origin::Guard | Origin::Term(_));
            let printed = format!(" desc[{}]", effect.first);
            let is_descriptor =
                effect.first.file.is_uniform() && (!is_printed || text.contains(&printed));
            if is_descriptor {
                text = text.replace(&printed, " ").replace(".64]", "]").replace(".64+", "+");
            }
            !is_descriptor
        });
        let text = rename(text.trim_end_matches([' ', ';']), |word| {
            let next = self.barriers.len();
            Some(format!(
                "B{}",
                self.barriers.entry((function.index(), barrier(word)?)).or_insert(next)
            ))
        });
        Line { text, effects }
    }
}

fn is(instruction: &Instruction, kind: Kind) -> bool {
    Semantics::of(instruction).is_some_and(|it| it.is(kind))
}

/// Whether the next instruction may run after this one.
fn falls_through(instruction: &Instruction) -> bool {
    let has_condition = instruction.terms.len() > 1 || instruction.tests_divergence();
    let leaves = is(instruction, Kind::Return) || (is(instruction, Kind::Branch) && !has_condition);
    !leaves || !instruction.guard.is_always()
}

/// The place in its own function that `instruction` names.
fn jump_target(instruction: &Instruction) -> Option<i64> {
    instruction.target().filter(|_| !is(instruction, Kind::Call) && !is(instruction, Kind::Return))
}

fn require_linkable(instruction: &Instruction, has_callee: bool) -> Result<()> {
    let is_indirect_jump = is(instruction, Kind::Branch) && instruction.mnemonic() != "BRA";
    if is_indirect_jump || (is(instruction, Kind::Call) && !has_callee) {
        return Err(unsupported("call through a pointer, or jump through a table"));
    }
    // Bank 0 has the driver's values, which are the same for the kernel.
    let is_own = |it| matches!(it, OperandKind::Constant(it) if it.bank != Value::Integer(0));
    if instruction.operands().any(|it| is_own(it.kind())) {
        return Err(unsupported(format!("have constant memory, as `{instruction}` needs")));
    }
    Ok(())
}
