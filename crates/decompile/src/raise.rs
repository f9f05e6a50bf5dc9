//! Turns a kernel's instructions, and those of all that it calls, into SSA form.
//!
//! It works from each instruction's [`Meaning`](sass_meaning::Meaning), and knows no mnemonic. What
//! cannot be raised becomes an [`Effect::Unknown`] or an [`Op::Unknown`](crate::value::Op::Unknown).

mod calls;
mod code;
mod constants;
mod floats;
mod logic;
mod memory;
mod outline;
mod slots;
mod step;
mod warp;

use std::rc::Rc;

use rustc_hash::FxHashMap;
use sass_analysis::{Ending as CodeEnding, Place};
use sass_common::ByteOffset;
use sass_meaning::Primitive;
use smallvec::SmallVec;

pub(crate) use self::{code::Meanings, memory::SHARED_WINDOW};
use self::{
    code::Section,
    outline::{Outline, Outlines},
    slots::{Slot, State},
    step::Transfer,
};
use crate::{
    Launch,
    ir::{Block, BlockId, Edge, Effect, Ending, Kernel, Routine, RoutineId, Statement},
    value::{Object, Value, Values},
};

/// Why an instruction cannot be raised.
type Result<T, E = String> = std::result::Result<T, E>;

/// The kernel, and the address that is to replace each routine's placeholder for its top of stack.
pub(crate) fn raise(launch: &Launch<'_>) -> (Kernel, FxHashMap<Value, Value>) {
    let outlines = Outlines::new(launch);
    let (mut kernel, mut replaced) = (Kernel::default(), FxHashMap::default());
    for id in 0..outlines.routines.len() {
        let mut raiser = Raiser::new(launch, &outlines, id, &mut kernel.values);
        raiser.raise_blocks();
        if raiser.outline.has_frame || id == 0 {
            replaced.insert(raiser.top_of_stack, raiser.placed_top_of_stack());
        }
        kernel.routines.push(raiser.routine);
    }
    (kernel, replaced)
}

/// Raises one routine.
struct Raiser<'a> {
    launch: &'a Launch<'a>,
    outlines: &'a Outlines<'a>,
    outline: &'a Outline,
    section: &'a Section<'a>,
    id: RoutineId,
    values: &'a mut Values,
    routine: Routine,
    /// For each block of the code, the edges to it so far.
    arrivals: FxHashMap<usize, Arrivals>,
    block: BlockId,
    state: State,
    /// Stands for the stack pointer at the entry, until the size of the frame is known.
    top_of_stack: Value,
    /// Whether the stack pointer has only moved by numbers.
    has_fixed_frame: bool,
    gather: Option<warp::Gather>,
}

struct Arrivals {
    block: BlockId,
    /// The edges that wait for the block to be raised, as their blocks and positions.
    waiting: Vec<(BlockId, usize, Rc<State>)>,
    /// Once it is raised, the slots that are its parameters.
    slots: Option<Vec<Slot>>,
}

impl<'a> Raiser<'a> {
    fn new(
        launch: &'a Launch<'a>,
        outlines: &'a Outlines<'a>,
        id: RoutineId,
        values: &'a mut Values,
    ) -> Self {
        let outline = &outlines.routines[id];
        let section = outlines.section(outline.function);
        let (mut state, mut entry) = (State::undefined(values), Block::default());
        let mut top_of_stack = values.variable(Slot::STACK_POINTER.width());
        let mut results = Vec::new();
        if id == 0 {
            state[Slot::LANES] = values.word(u32::MAX);
        } else {
            for slot in outline.arguments() {
                state[slot] = values.variable(slot.width());
                entry.parameters.push(state[slot]);
            }
            match outline.has_frame {
                true => state[Slot::STACK_POINTER] = top_of_stack,
                false => top_of_stack = state[Slot::STACK_POINTER],
            }
            results.extend(outline.results().map(Slot::width));
        }
        let name = section.function.name_at(section.cfg.blocks()[outline.order[0]].start()).into();
        Self {
            launch,
            outlines,
            outline,
            section,
            id,
            values,
            routine: Routine {
                name,
                is_kernel: id == 0,
                function: outline.function,
                blocks: vec![entry],
                results,
                frame: 0,
            },
            arrivals: FxHashMap::default(),
            block: 0,
            state,
            top_of_stack,
            has_fixed_frame: true,
            gather: None,
        }
    }

    fn raise_blocks(&mut self) {
        self.jump(self.outline.order[0]);
        for &number in &self.outline.order {
            if !self.enter(number) {
                continue;
            }
            let instructions = self.section.cfg.blocks()[number].instructions.clone();
            let mut transfer = None;
            for index in instructions {
                let offset = ByteOffset::of_index(index);
                self.values.origin = Place { function: self.outline.function, offset };
                transfer = self.instruction(index);
            }
            if let Err(why) = self.leave(number, transfer) {
                self.refuse(why, &[], &[]);
            }
        }
        if self.arrivals.values().any(|it| !it.waiting.is_empty()) {
            self.refuse("a loop is only entered in its middle".into(), &[], &[]);
        }
    }

    fn placed_top_of_stack(&mut self) -> Value {
        if !self.has_fixed_frame {
            let what = "a stack frame whose size is not fixed";
            return self.values.unknown(what, Slot::STACK_POINTER.width());
        }
        self.routine.frame = self.routine.frame.next_multiple_of(16);
        let frame = self.values.address(Object::Frame(self.id));
        self.values.with(Primitive::Add, frame, self.routine.frame.into())
    }

    /// Starts a block of the code, with a parameter for each slot that its edges may differ in.
    /// Says whether any edge leads to it.
    fn enter(&mut self, number: usize) -> bool {
        let Some(arrivals) = self.arrivals.get_mut(&number) else { return false };
        let waiting = std::mem::take(&mut arrivals.waiting);
        let (first, changed) = (&waiting[0].2, self.outline.changed_in_loop.get(&number));
        (self.block, self.state, self.gather) = (arrivals.block, State::clone(first), None);
        let mut slots = changed.copied().unwrap_or_default();
        for (_, _, state) in &waiting[1..] {
            slots.extend(Slot::all().filter(|&slot| state[slot] != first[slot]));
        }
        let (kept, lost): (Vec<_>, Vec<_>) = slots.iter().partition(|slot| slot.is_merged());
        for slot in lost.into_iter().chain(changed.map(|_| Slot::ACTIVE)) {
            self.state.forget(slot, self.values);
        }
        for &slot in &kept {
            self.state[slot] = self.values.variable(slot.width());
            self.routine.blocks[self.block].parameters.push(self.state[slot]);
        }
        for (from, nth, state) in waiting {
            let arguments = kept.iter().map(|&slot| state[slot]).collect();
            self.routine.blocks[from].ending.edges_mut()[nth].arguments = arguments;
        }
        arrivals.slots = Some(kept);
        true
    }

    /// Edge number `nth` of the current block, to a block of the code.
    fn edge(&mut self, nth: usize, number: usize) -> Edge {
        let arrivals = self.arrivals.entry(number).or_insert_with(|| Arrivals {
            block: self.routine.add(Block::default()),
            waiting: Vec::new(),
            slots: None,
        });
        let slots = arrivals.slots.iter().flatten();
        let edge =
            Edge { to: arrivals.block, arguments: slots.map(|&it| self.state[it]).collect() };
        if arrivals.slots.is_none() {
            arrivals.waiting.push((self.block, nth, Rc::new(self.state.clone())));
        }
        edge
    }

    fn end(&mut self, ending: Ending) {
        let block = &mut self.routine.blocks[self.block];
        (block.ending, block.origin) = (ending, Some(self.values.origin));
    }

    fn jump(&mut self, number: usize) {
        let edge = self.edge(0, number);
        self.end(Ending::Jump(edge));
    }

    /// Goes to a block of the code where `condition` holds, and else on in a new block.
    fn branch(&mut self, condition: Value, number: usize) {
        self.state.forget(Slot::ACTIVE, self.values);
        // The compiler often guards the last instructions before a branch with its condition.
        let (whole, opposite) = (self.state.clone(), self.values.not(condition));
        self.state.assume(condition, self.values);
        let edges = [self.edge(0, number), Edge::to(self.routine.add(Block::default()))];
        self.state = whole;
        self.state.assume(opposite, self.values);
        let next = edges[1].to;
        self.end(Ending::Branch(condition, edges));
        self.block = next;
    }

    /// Ends a block of the code. `transfer` is what its last instruction does.
    fn leave(&mut self, number: usize, transfer: Option<Transfer>) -> Result<()> {
        let ending = self.section.cfg.blocks()[number].ending;
        let next = self.outline.graph.successors(number).iter().find(|&&it| it == number + 1);
        let next = next.copied().ok_or("the code runs past its end");
        let is_taken = |it: &Transfer| self.values.as_number(it.when) != Some(0);
        let transfer = transfer.filter(is_taken).filter(|_| ending != CodeEnding::FallThrough);
        let Some(transfer) = transfer else {
            self.jump(next?);
            return Ok(());
        };
        if let CodeEnding::Call(callee) = ending {
            self.call(callee, transfer).unwrap_or_else(|why| self.refuse(why, &[], &[]));
            // A call that is the last instruction never returns.
            next.into_iter().for_each(|next| self.jump(next));
            return Ok(());
        }
        if self.values.as_number(transfer.when).is_none() {
            let skips = self.values.not(transfer.when);
            self.branch(skips, next?);
        }
        match ending {
            CodeEnding::Jump(target) => self.jump(target),
            CodeEnding::IndirectJump => self.switch(transfer)?,
            CodeEnding::Return => self.return_to_caller()?,
            CodeEnding::Exit => self.end(Ending::Exit),
            CodeEnding::Trap => self.end(Ending::Trap),
            _ => return Err("where it goes is not known".into()),
        }
        Ok(())
    }

    /// Compares the index of a jump table with each of its entries.
    fn switch(&mut self, transfer: Transfer) -> Result<()> {
        let targets = self.section.function.jump_table(self.values.origin.offset);
        let (targets, address) = targets.zip(transfer.to).ok_or("its jump table is not known")?;
        let index = self.table_index(address, targets);
        let chosen = index.unwrap_or(address);
        for (nth, &target) in targets.iter().enumerate() {
            let number = self.section.cfg.block_of(target).ok_or("it leaves its function")?;
            if nth + 1 == targets.len() {
                self.jump(number);
                break;
            }
            let case = if index.is_some() { nth as u64 } else { target.0.into() };
            let is_taken = self.values.with(Primitive::Equal, chosen, case);
            self.branch(is_taken, number);
        }
        Ok(())
    }

    /// Adds a statement to the current block, and gives its results.
    fn emit(
        &mut self,
        effect: Effect,
        inputs: &[Value],
        results: SmallVec<[Value; 4]>,
        guard: Value,
    ) -> SmallVec<[Value; 4]> {
        let guard = Some(guard).filter(|&it| self.values.as_number(it) != Some(1));
        let (mark, origin) = (self.values.variable(sass_meaning::Width::Bit), self.values.origin);
        let statement = Statement {
            effect,
            inputs: inputs.into(),
            results: results.clone(),
            guard,
            mark,
            origin,
        };
        self.routine.blocks[self.block].statements.push(statement);
        results
    }

    /// Marks the current instruction as one that cannot be raised.
    fn refuse(&mut self, why: String, inputs: &[Value], results: &[Value]) {
        let effect = Effect::Unknown { text: self.section.text(self.values.origin.offset), why };
        let always = self.values.truth(true);
        self.emit(effect, inputs, results.into(), always);
    }
}
