//! Which values differ between the threads of a block, and between blocks.

use sass_isa::{
    Instruction,
    semantics::{Kind, Space},
};

use crate::{
    Dataflow, Node,
    values::{ByValue, Operator, ValueId, special_register},
};

/// Special registers, by how their names start, that are the same for all threads of a block.
const PER_BLOCK: [&str; 6] =
    ["SR_CTAID", "SR_CgaCtaId", "SR_CLUSTER", "SR_VIRTUALSMID", "SR_SMID", "SR_GpcLocalCgaId"];
/// Those that are the same in the whole grid. All others are taken to differ by thread.
const PER_GRID: [&str; 7] =
    ["SR_NTID", "SR_SWIN", "SR_LWIN", "SR_SMEMSZ", "SR_LMEM", "SR_CgaSize", "SR_NLATC"];

/// What a value depends on, by data or by control. With nothing set, all threads agree on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Variance {
    /// It may differ between the threads of a block.
    pub by_thread: bool,
    /// It depends on which block this is.
    pub by_block: bool,
    /// It depends on what memory holds.
    pub by_memory: bool,
}

impl Variance {
    pub(super) fn union(self, other: Self) -> Self {
        Self {
            by_thread: self.by_thread || other.by_thread,
            by_block: self.by_block || other.by_block,
            by_memory: self.by_memory || other.by_memory,
        }
    }
}

impl Dataflow<'_> {
    /// What the address that `node` accesses depends on, if it has one.
    pub fn address_variance(&self, node: Node) -> Option<Variance> {
        self.address(node).map(|address| self.variance(address))
    }

    /// What the value that `store` writes depends on.
    pub fn stored_variance(&self, store: Node) -> Variance {
        let parts = self.stored_values(store).map(|value| self.variance(value));
        parts.fold(Variance::default(), Variance::union)
    }

    pub(super) fn variance(&self, value: ValueId) -> Variance {
        self.variances.get_or_init(|| {
            let mut scratch = Instruction::default();
            let own: ByValue<_> =
                self.values.all().map(|it| self.own_variance(it, &mut scratch)).collect();
            let spread = |is_set: fn(&Variance) -> bool| {
                self.values.forward(self.values.all().filter(|&it| is_set(&own[it])), |_, _| true)
            };
            let sets =
                [spread(|it| it.by_thread), spread(|it| it.by_block), spread(|it| it.by_memory)];
            let of = |it: ValueId| Variance {
                by_thread: sets[0][it],
                by_block: sets[1][it],
                by_memory: sets[2][it],
            };
            self.values.all().map(of).collect()
        })[value]
    }

    /// What `value` depends on even where its inputs are the same everywhere.
    fn own_variance(&self, value: ValueId, scratch: &mut Instruction) -> Variance {
        let by_thread = Variance { by_thread: true, ..Variance::default() };
        let it = self.values.get(value);
        let (Some(node), Some(semantics)) = (it.node, self.values.semantics(value)) else {
            // A kernel's registers hold nothing at its start; a device function's hold arguments.
            let varies = it.op == Operator::StackPointer
                || (it.op == Operator::Entry && !self.body.is_kernel());
            return if varies { by_thread } else { Variance::default() };
        };
        if semantics.is(Kind::Special) {
            let name =
                self.body.instruction(node, scratch).and_then(special_register).unwrap_or_default();
            let among = |names: &[&str]| names.iter().any(|start| name.starts_with(start));
            let by_block = among(&PER_BLOCK);
            return Variance {
                by_thread: !by_block && !among(&PER_GRID),
                by_block,
                by_memory: false,
            };
        }
        if semantics.is(Kind::Load) && !semantics.is(Kind::Collective) {
            let generic =
                semantics.reads.contains(Space::Generic).then(|| self.generic_space(node));
            let reads = |space| semantics.reads.contains(space) || generic == Some(space);
            return Variance {
                by_thread: reads(Space::Local),
                by_block: reads(Space::Shared),
                by_memory: true,
            };
        }
        match semantics.is_pure()
            || (semantics.transfers_control() && self.body.call(node).is_none())
        {
            true => Variance::default(),
            false => Variance { by_memory: semantics.accesses_memory(), ..by_thread },
        }
    }
}
