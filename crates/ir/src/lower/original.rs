//! Matches ops with the instructions that they were lifted from.

use sass_common::ByteOffset;
use sass_isa::{Control, Instruction, Register, Table, Word};

use crate::{
    Error, Result,
    body::{Body, Op},
    form::{Kind, Shape},
};

/// The code that a function is to replace, and what has become of each instruction.
#[derive(Default)]
pub struct Original<'a> {
    code: &'a [u8],
    pub instructions: Vec<Old>,
    /// For each op, the instruction that it stands for.
    claims: Vec<Option<usize>>,
    /// For each op, whether its registers and control are right as they stand.
    pub is_intact: Vec<bool>,
    /// Whether nothing of the old code is left, and the new needs nothing to follow it.
    pub is_replaced: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Old {
    pub control: Control,
    /// The op that stands for it: itself, moved or not, or a new op with its mnemonic.
    pub heir: Option<usize>,
    /// Whether that op is the same instruction on the same registers.
    pub is_intact: bool,
    /// The bits that relocations fill in.
    linked_bits: u128,
}

impl<'a> Original<'a> {
    /// With no `source`, the function replaces nothing, and its control is taken as it stands.
    pub fn new(
        table: &Table,
        source: Option<sass_cubin::Function<'a>>,
        body: &mut Body,
    ) -> Result<Self> {
        let mut original = source.map_or(Ok(Self::default()), |it| Self::of(table, it, body))?;
        original.is_intact = original.intact_ops(body);
        Ok(original)
    }

    fn of(table: &Table, source: sass_cubin::Function<'a>, body: &mut Body) -> Result<Self> {
        let code = source.code();
        let count = code.len() / Word::BYTES;
        let has_origins = body.ops.iter().any(|op| op.origin.is_some());
        let length = body.ops.iter().filter(|op| op.form.kind.has_code()).count();
        if !has_origins && length == count {
            let ops = body.ops.iter_mut().filter(|op| op.form.kind.has_code());
            ops.enumerate().for_each(|(index, op)| op.origin = Some(ByteOffset::of_index(index)));
        }
        let claims = vec![None; body.ops.len()];
        let mut original =
            Self { code, instructions: vec![Old::default(); count], claims, ..Self::default() };
        original.find_heirs(table, body);

        let is_straight =
            body.blocks.len() == 1 && !body.ops.iter().any(|it| it.form.label.is_some());
        if is_straight && length < count && !original.instructions.iter().any(|it| it.is_intact) {
            return Ok(Self { is_replaced: true, ..Self::default() });
        }
        if !has_origins && length != count {
            return Err(Error::new(
                "the code has changed its length and has no locations to tell what moved; \
                 keep them, as `mlir-opt --mlir-print-debuginfo` does",
            ));
        }
        for relocation in source.relocations() {
            let index = usize::try_from(relocation.offset).map(|it| it / Word::BYTES);
            if let Some(old) = index.ok().and_then(|index| original.instructions.get_mut(index)) {
                old.linked_bits |= relocation.kind.instruction_bits().unwrap_or(u128::MAX);
            }
        }
        original.check_links(table, body)?;
        Ok(original)
    }

    fn word(&self, index: usize) -> Word {
        Word::all(&self.code[index * Word::BYTES..]).next().unwrap_or_default()
    }

    fn find_heirs(&mut self, table: &Table, body: &Body) {
        let mut candidates = vec![Vec::new(); self.instructions.len()];
        for (index, op) in body.ops.iter().enumerate().filter(|(_, op)| op.form.kind.has_code()) {
            if let Some(list) = op.origin.and_then(|origin| candidates.get_mut(origin.index())) {
                list.push(index);
            }
        }
        let mut scratch = Instruction::default();
        for (index, ops) in candidates.into_iter().enumerate() {
            let word = self.word(index);
            let old = table
                .decode_into(word, ByteOffset::of_index(index), &mut scratch)
                .then_some(&scratch);
            let mnemonic = old.map(|old| old.row.mnemonic);
            // An old word that does not decode, as in zeroed code, differs from no op.
            let is_same =
                |op: &Op| op.control.is_some() && old.is_none_or(|old| is_same(body, op, old));
            let is_unknown = |op: &Op| op.form.kind == Kind::Unknown && old.is_none();
            let intact =
                ops.iter().find(|&&it| is_same(&body.ops[it]) || is_unknown(&body.ops[it]));
            let alike = || ops.iter().find(|&&it| body.ops[it].form.kind.mnemonic() == mnemonic);
            let heir = intact.or_else(alike).copied();
            let (control, is_intact) = (Control::of(word), intact.is_some());
            self.instructions[index] = Old { control, heir, is_intact, linked_bits: 0 };
            heir.inspect(|&heir| self.claims[heir] = Some(index));
        }
        self.mark_moved(body);
    }

    /// An instruction that has changed places with another of its block is scheduled anew.
    fn mark_moved(&mut self, body: &Body) {
        for block in &body.blocks {
            let mut latest = None;
            for &claim in self.claims[block.ops.clone()].iter().flatten() {
                let old = &mut self.instructions[claim];
                old.is_intact &= latest < Some(claim);
                latest = if old.is_intact { Some(claim) } else { latest };
            }
        }
    }

    fn check_links(&self, table: &Table, body: &Body) -> Result<()> {
        for (index, old) in
            self.instructions.iter().enumerate().filter(|(_, old)| old.linked_bits != 0)
        {
            let row = table.recognize(self.word(index)).map(|row| Kind::Row(table.rows()[row].id));
            let offset = Some(ByteOffset::of_index(index));
            let is_replaced =
                || body.ops.iter().any(|it| it.origin == offset && it.control.is_none());
            let is_lost = match old.heir {
                Some(heir) => row.is_some_and(|row| row != body.ops[heir].form.kind),
                None => is_replaced(),
            };
            if is_lost {
                let cause = "a relocation fills in this instruction, so it cannot be replaced";
                return Err(Error { offset, ..Error::new(cause) });
            }
        }
        Ok(())
    }

    /// The instruction that `op` stands for.
    pub fn claim(&self, op: usize) -> Option<usize> {
        *self.claims.get(op)?
    }

    fn intact_ops(&self, body: &Body) -> Vec<bool> {
        let is_intact = |(index, op): (usize, &Op)| match op.form.kind {
            Kind::Row(_) | Kind::Exit if self.instructions.is_empty() => op.control.is_some(),
            Kind::Row(_) | Kind::Exit => {
                self.claim(index).is_some_and(|it| self.instructions[it].is_intact)
            }
            _ => true,
        };
        body.ops.iter().enumerate().map(is_intact).collect()
    }

    /// Whether no instruction is new, changed or gone.
    pub fn is_undisturbed(&self) -> bool {
        !self.is_intact.contains(&false) && self.instructions.iter().all(|old| old.is_intact)
    }

    /// Where `op` was, if a relocation fills it in.
    pub fn linked_offset(&self, op: usize) -> Option<ByteOffset> {
        self.claim(op)
            .filter(|&it| self.instructions[it].linked_bits != 0)
            .map(ByteOffset::of_index)
    }

    /// Whether `word`, which `op` was encoded as, differs in bits that a relocation fills in.
    pub fn changes_linked_bits(&self, op: usize, word: Word) -> bool {
        self.claim(op).is_some_and(|index| {
            let old = self.word(index);
            // Code that was zeroed has no bits to compare with.
            old.0 != 0 && (old.0 ^ word.0) & self.instructions[index].linked_bits != 0
        })
    }
}

/// Immediates may differ: they change nothing that the schedule rests on.
fn is_same(body: &Body, op: &Op, old: &Instruction) -> bool {
    fn starts_with(
        body: &Body,
        values: &[usize],
        mut needed: impl Iterator<Item = Register>,
    ) -> bool {
        let mut given = values.iter().map(|&value| body.register(value));
        needed.all(|register| given.next() == Some(Some(register)))
    }
    op.form.kind == Shape::of(old).kind()
        && op.form.template.modifiers == old.modifiers
        && starts_with(body, body.operands(op), old.uses())
        && starts_with(body, body.results(op), old.defs())
        && (op.form.crosses_routines()
            || (body.operands(op).len() - op.form.otherwise, body.results(op).len())
                == (old.uses().count(), old.defs().count()))
}
