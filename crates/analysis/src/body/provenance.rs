//! Shows that a generic address is global by following it back along one path.
//!
//! An address counts as global unless it is made from the stack pointer, or from the window of shared
//! memory, on every path. So one path without either settles it, at a fraction of what def-use costs.

use sass_isa::{
    Effect, Instruction, OperandKind, Origin, Value,
    semantics::{Kind, Semantics},
};

use crate::{
    Body, Budget, Node, RegisterSet,
    dataflow::{SHARED_WINDOW, SHARED_WINDOW_REGISTER},
    registers::STACK_POINTER,
    values::{special_register, stack_offsets},
};

/// The registers and stack slots that an address depends on, at one point of a path.
struct Sources {
    registers: RegisterSet,
    /// Words of the stack, by their offset from the stack pointer.
    slots: Vec<i64>,
}

impl Body<'_> {
    /// Whether one path shows that the address at `node` is global.
    ///
    /// Where this holds, [`Dataflow::generic_space`](crate::Dataflow::generic_space) says so too.
    pub fn is_plainly_global(&self, node: Node, budget: &Budget) -> bool {
        self.trace_address(node, budget).is_some()
    }

    fn trace_address(&self, node: Node, budget: &Budget) -> Option<()> {
        let mut scratch = Instruction::default();
        let registers = address_registers(self.instruction(node, &mut scratch)?);
        let (mut sources, mut path) =
            (Sources { registers, slots: vec![] }, self.path_before(node));
        while !sources.registers.is_empty() || !sources.slots.is_empty() {
            budget.spend(1).filter(|()| !sources.registers.contains(STACK_POINTER))?;
            sources.step_back(self.instruction(path.next()?, &mut scratch)?)?;
        }
        Some(())
    }

    /// The instructions on one path from the start to `node`, from the last to the first.
    fn path_before(&self, node: Node) -> impl Iterator<Item = Node> {
        let earliest = |&block: &usize| self.graph.predecessors(block).iter().copied().min();
        let blocks = std::iter::successors(Some(self.block(node)), earliest);
        blocks.flat_map(|block| self.nodes_of(block).rev()).filter(move |&at| at < node)
    }
}

impl Sources {
    /// Moves to the point before `instruction`, which is taken to run whatever its guard. Gives
    /// `None` where the address may not be global.
    fn step_back(&mut self, instruction: &Instruction) -> Option<()> {
        let results: RegisterSet = instruction.defs().collect();
        let is_source = !(results & self.registers).is_empty();
        if instruction.guard.is_never() || (!is_source && self.slots.is_empty()) {
            return Some(());
        }
        let semantics = Semantics::of(instruction).filter(|_| !results.contains(STACK_POINTER))?;
        let slots = stack_offsets(instruction, &semantics);
        if semantics.is(Kind::Store) && self.slots.iter().any(|it| slots.contains(it)) {
            self.slots.retain(|it| !slots.contains(it));
            let data = instruction.effects().filter(|it| it.origin == last_term(instruction));
            self.registers.extend(data.flat_map(Effect::reads));
        }
        if is_source {
            self.registers = self.registers - results;
            self.slots.extend(slots);
            if semantics.is_pure() || semantics.is(Kind::Special) {
                self.registers = self.registers | numbers(instruction);
            }
        }
        (!is_source || !may_read_shared_window(instruction)).then_some(())
    }
}

fn last_term(instruction: &Instruction) -> Origin {
    Origin::Term(instruction.terms.len().saturating_sub(1) as u8)
}

/// The registers that `instruction` reads, without the predicates.
fn numbers(instruction: &Instruction) -> RegisterSet {
    instruction.uses().filter(|it| !it.file.is_predicate()).collect()
}

/// The registers that add up to the addresses of `instruction`.
fn address_registers(instruction: &Instruction) -> RegisterSet {
    let terms = instruction.operands().flat_map(|operand| match operand.kind() {
        OperandKind::Address(address) => [address.base, address.uniform],
        _ => [None; 2],
    });
    let firsts: RegisterSet = terms.filter_map(|term| term?.register()).collect();
    let named = instruction.effects().filter(|it| matches!(it.origin, Origin::Term(_)));
    named.filter(|it| firsts.contains(it.first)).flat_map(|it| it.reads()).collect()
}

fn may_read_shared_window(instruction: &Instruction) -> bool {
    let [.., last] = SHARED_WINDOW;
    special_register(instruction) == Some(SHARED_WINDOW_REGISTER)
        || instruction.operands().any(|operand| match operand.kind() {
            OperandKind::Constant(it) if it.bank == Value::Integer(0) => {
                it.index.is_some() || it.offset <= i64::from(last)
            }
            _ => false,
        })
}
