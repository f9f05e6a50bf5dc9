//! Matches ops with the instructions that they were lifted from.

use sass_common::ByteOffset;
use sass_isa::{Control, Instruction, Table, Word};
use sass_latency::Trait;
use smallvec::SmallVec;

use crate::{
    error::{Cause, Error, Result},
    function::Function,
    op::{Claim, Kind, Op, Reference, Role},
};

/// The code that a function is to replace, and what has become of each instruction.
#[derive(Default)]
pub struct Original<'a> {
    code: &'a [u8],
    pub instructions: Vec<Old>,
    /// Whether the new code is a short, straight replacement for all of the old, as in a
    /// neutralized kernel. It then takes the old slot, and no offset in the cubin follows it.
    pub is_replaced: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Old {
    /// None if the word does not decode, as in zeroed code.
    pub control: Option<Control>,
    /// Where it branches to.
    target: Option<i64>,
    /// Whether an [intact](Op::is_intact) op stands for it.
    pub is_intact: bool,
    /// The bits that relocations fill in.
    relocated_bits: u128,
}

impl<'a> Original<'a> {
    /// For a function that replaces nothing, whose control is taken as it stands.
    pub fn none(function: &mut Function) -> Self {
        for op in function.ops_mut() {
            op.replaces = None;
            op.is_same = op.control.is_some();
            op.is_intact = op.is_same || op.template().is_none();
        }
        Self::default()
    }

    /// Tells each op of `function` which instruction it stands for, and whether it is intact.
    pub fn new(source: sass_cubin::Function<'a>, function: &mut Function) -> Result<Self> {
        let (code, table) = (source.code(), function.table);
        let count = code.len() / Word::BYTES;
        let has_origins = function.ops().any(|op| op.origin.is_some());
        let length = function.ops().filter(|op| op.has_code()).count();
        if !has_origins && length == count {
            let ops = function.ops_mut().filter(|op| op.has_code());
            ops.enumerate().for_each(|(index, op)| op.origin = Some(ByteOffset::of_index(index)));
        }
        let mut original =
            Self { code, instructions: vec![Old::default(); count], ..Self::default() };
        original.match_ops(table, function.ops_mut().collect());
        original.mark_moved(function);
        function.ops_mut().for_each(|op| original.settle_claim(op));

        let names_place = |op: &Op| op.reference.is_some() || matches!(op.kind, Kind::Label(_));
        let is_straight = function.blocks.len() == 1 && !function.ops().any(names_place);
        if is_straight && length < count && !original.instructions.iter().any(|it| it.is_intact) {
            return Ok(Self { is_replaced: true, ..Self::none(function) });
        }
        if !has_origins && length != count {
            return Err(Cause::NoOrigins.into());
        }
        for relocation in source.relocations() {
            let index = usize::try_from(relocation.offset).map(|it| it / Word::BYTES);
            if let Some(old) = index.ok().and_then(|index| original.instructions.get_mut(index)) {
                old.relocated_bits |= relocation.kind.instruction_bits().unwrap_or(u128::MAX);
            }
        }
        original.check_relocations(function).map(|()| original)
    }

    pub fn word(&self, index: usize) -> Word {
        Word::all(&self.code[index * Word::BYTES..]).next().unwrap_or_default()
    }

    /// Finds the op that stands for each old instruction, among the ops that have its offset as
    /// their origin. That is an unchanged one, or else one with its mnemonic.
    fn match_ops(&mut self, table: &Table, mut ops: Vec<&mut Op>) {
        let mut candidates = vec![SmallVec::<[usize; 2]>::new(); self.instructions.len()];
        for (nth, op) in ops.iter_mut().enumerate() {
            op.is_intact = op.template().is_none();
            let origin = op.origin.filter(|_| op.has_code());
            if let Some(list) = origin.and_then(|it| candidates.get_mut(it.index())) {
                list.push(nth);
            }
        }
        let mut scratch = Instruction::default();
        for (index, candidates) in candidates.into_iter().enumerate() {
            let (word, offset) = (self.word(index), ByteOffset::of_index(index));
            let old = table.decode_into(word, offset, &mut scratch).then_some(&scratch);
            // An old word that does not decode, as in zeroed code, differs from no op.
            let is_unchanged = |&&nth: &&usize| old.is_none_or(|old| is_same(ops[nth], old));
            // An op that is put beside an instruction has its origin too, and no control.
            let same =
                candidates.iter().filter(is_unchanged).min_by_key(|&&it| ops[it].control.is_none());
            let mnemonic = old.map(|old| old.row.mnemonic);
            let alike = || candidates.iter().find(|&&it| ops[it].mnemonic() == mnemonic);
            let (control, target) = (old.map(|it| it.control), old.and_then(Instruction::target));
            let is_intact = same.is_some();
            self.instructions[index] = Old { control, target, is_intact, relocated_bits: 0 };
            if let Some(&nth) = same.or_else(alike) {
                ops[nth].replaces = Some(index as u32);
                ops[nth].is_same = is_intact;
                ops[nth].is_intact |= is_intact;
            }
        }
    }

    /// Marks as moved the fewest instructions without which the rest are in their old order.
    fn mark_moved(&mut self, function: &mut Function) {
        let mut ops: Vec<_> = function.ops_mut().filter(|op| op.is_same).collect();
        let order: Vec<_> = ops.iter().filter_map(|op| op.replaces).collect();
        for ((op, &index), stays) in ops.iter_mut().zip(&order).zip(longest_increasing(&order)) {
            (op.is_intact, self.instructions[index as usize].is_intact) = (stays, stays);
        }
    }

    /// Decides whether control from a text is stated, and gives an op that inherits its control
    /// that of the old instruction.
    fn settle_claim(&self, op: &mut Op) {
        let at_origin = op.origin.and_then(|it| self.instructions.get(it.index()));
        // A user who types over an operand drops its `.reuse` too, so a lost flag states nothing.
        let is_from =
            |old: Control, new: Control| new == Control { reuse: new.reuse & old.reuse, ..old };
        let came_along =
            |new| at_origin.is_some_and(|old| old.control.is_none_or(|old| is_from(old, new)));
        match (op.claim, op.control) {
            (Claim::Written, Some(control)) if !came_along(control) => op.claim = Claim::Stated,
            (Claim::Inherited, None) => op.control = self.of(op).and_then(|old| old.control),
            (Claim::Stated, None) => op.claim = Claim::Written,
            _ => {}
        }
    }

    /// A relocation goes with its instruction if that is erased, and cannot pass to another form.
    fn check_relocations(&self, function: &Function) -> Result<()> {
        let table = function.table;
        let mut is_kept = vec![false; self.instructions.len()];
        function.ops().filter_map(|op| op.replaces).for_each(|it| is_kept[it as usize] = true);
        for (op, offset) in function.ops().filter_map(|op| Some((op, op.origin?))) {
            let index = offset.index();
            let is_relocated =
                self.instructions.get(index).is_some_and(|it| it.relocated_bits != 0);
            let has_new_row = || {
                let old = table.recognize(self.word(index)).map(|row| table.rows()[row].id);
                old.is_some() && old != op.template().map(|it| it.instruction.row)
            };
            let is_substitute = || !is_kept[index] && op.has_code() && op.control.is_none();
            if is_relocated && op.replaces.map_or_else(is_substitute, |_| has_new_row()) {
                return Err(Error { offset: Some(offset), ..Cause::RelocatedInstruction.into() });
            }
        }
        // Two loads of an address look alike before they are relocated, so one may have been dropped as
        // a common subexpression.
        let is_dropped =
            |&index: &usize| self.instructions[index].relocated_bits != 0 && !is_kept[index];
        match (0..is_kept.len()).filter(is_dropped).find(|&index| self.is_result_read(table, index))
        {
            Some(index) => {
                let offset = Some(ByteOffset::of_index(index));
                Err(Error { offset, ..Cause::RelocatedInstruction.into() })
            }
            None => Ok(()),
        }
    }

    /// Whether, of the old instructions after this one, the next to touch its results is intact and reads them.
    fn is_result_read(&self, table: &Table, index: usize) -> bool {
        let decode = |index| table.decode(self.word(index), ByteOffset::of_index(index));
        let results: Vec<_> = decode(index).iter().flat_map(Instruction::defs).collect();
        let later = (index + 1..self.instructions.len()).take_while(|_| !results.is_empty());
        let mut later = later.filter(|&it| self.instructions[it].is_intact).filter_map(decode);
        let touches = |it: &Instruction| it.uses().chain(it.defs()).any(|it| results.contains(&it));
        later.find(touches).is_some_and(|next| next.uses().any(|it| results.contains(&it)))
    }

    /// The instruction that `op` stands for.
    pub fn of(&self, op: &Op) -> Option<&Old> {
        self.instructions.get(op.replaces? as usize)
    }

    /// Whether `function` is the old code, but for immediates and stated control.
    pub fn is_undisturbed(&self, function: &Function) -> bool {
        let keeps_target = |op: &Op| {
            let Some(Reference::Block(block)) = op.reference else { return true };
            let first = function.blocks[block].ops.iter().find_map(|it| it.replaces);
            let targets = self.of(op).and_then(|old| old.target).zip(first);
            targets.is_none_or(|(old, new)| old == i64::from(ByteOffset::of_index(new as usize).0))
        };
        let is_settled = |op: &Op| op.control.is_some() && op.claim != Claim::Inherited;
        let is_as_before =
            |op: &Op| op.template().is_none() || (is_settled(op) && keeps_target(op));
        self.instructions.iter().all(|old| old.is_intact)
            && function.ops().all(|op| op.is_intact && is_as_before(op))
    }

    /// Where `op` was, if a relocation fills it in.
    pub fn relocated_offset(&self, op: &Op) -> Option<ByteOffset> {
        self.of(op).filter(|old| old.relocated_bits != 0).and(op.origin)
    }

    /// Whether `word`, which `op` was encoded as, differs in bits that a relocation fills in.
    pub fn changes_relocated_bits(&self, op: &Op, word: Word) -> bool {
        self.relocated_offset(op).is_some_and(|offset| {
            let (old, bits) =
                (self.word(offset.index()), self.instructions[offset.index()].relocated_bits);
            // `assemble` can fill a section of zeros, whose words say nothing of the operand.
            old.0 != 0 && (old.0 ^ word.0) & bits != 0
        })
    }
}

/// Whether `op` is `old`, as far as scheduling goes. Immediates may differ, and so may how an
/// access is cached.
fn is_same(op: &Op, old: &Instruction) -> bool {
    let is_access = op.has_trait(Trait::InOrder);
    let is_alike =
        |it: &Instruction| it.row == old.row && (is_access || it.modifiers == old.modifiers);
    op.template().is_some_and(|it| is_alike(&it.instruction))
        && op.has(Role::Read, old.uses())
        && op.has(Role::Write, old.defs())
}

/// For each of `numbers`, whether it is in a longest increasing subsequence.
fn longest_increasing(numbers: &[u32]) -> Vec<bool> {
    // For each length, where the subsequence ends whose last number is the least.
    let mut ends = Vec::<usize>::new();
    let mut previous = Vec::with_capacity(numbers.len());
    for (at, &number) in numbers.iter().enumerate() {
        let length = ends.partition_point(|&end| numbers[end] < number);
        previous.push(length.checked_sub(1).map(|it| ends[it]));
        match ends.get_mut(length) {
            Some(end) => *end = at,
            None => ends.push(at),
        }
    }
    let mut is_member = vec![false; numbers.len()];
    std::iter::successors(ends.last().copied(), |&at| previous[at])
        .for_each(|at| is_member[at] = true);
    is_member
}
