//! Calls and returns. A routine takes every slot that it touches, until the unused ones are pruned.

use std::ops::Range;

use sass_analysis::{Callee, Linked};
use sass_meaning::{
    Primitive,
    Width::{Long, Word},
};
use smallvec::SmallVec;

use super::{Raiser, Result, slots::Slot, step::Transfer};
use crate::{
    ir::{Effect, Ending, Import, RoutineId},
    value::{Object, Op, Value},
};

/// The registers in which the driver's functions take arguments, and give a result.
pub const IMPORT_ARGUMENTS: Range<u8> = 4..14;

static IMPORTS: [Import; 4] = [
    Import {
        name: "vprintf",
        parameters: &[Long, Long],
        result: Some(Word),
        cuda: "(unsigned)driver::vprintf((const char *)$0, (void *)$1)",
        declaration: "namespace driver {\nextern \"C\" __device__ int vprintf(const char *, void *);\n}\n",
    },
    Import {
        name: "malloc",
        parameters: &[Long],
        result: Some(Long),
        cuda: "(u64)malloc($0)",
        declaration: "",
    },
    Import {
        name: "free",
        parameters: &[Long],
        result: None,
        cuda: "free((void *)$0)",
        declaration: "",
    },
    Import {
        name: "__assertfail",
        parameters: &[Long, Long, Word, Long, Long],
        result: None,
        cuda: "driver::__assertfail((const char *)$0, (const char *)$1, $2, (const char *)$3, $4)",
        declaration: "namespace driver {\nextern \"C\" __device__ void \
                      __assertfail(const char *, const char *, unsigned, const char *, size_t);\n}\n",
    },
];

impl Raiser<'_> {
    pub(super) fn call(&mut self, callee: Callee, transfer: Transfer) -> Result<()> {
        let offset = self.values.origin.offset;
        let back = self.values.word(offset.next().0);
        if !Slot::words().any(|it| self.values.given(transfer.when, self.state[it]) == back) {
            return Err("it may not return to the next instruction".into());
        }
        self.state.forget(Slot::ACTIVE, self.values);
        let number = self.section.cfg.block_of(offset);
        if let Some(&id) = number.and_then(|it| self.outline.callees.get(&it)) {
            self.call_routine(id, transfer.when);
            return Ok(());
        }
        let name = match (callee, self.section.function.link(offset), transfer.to) {
            (Callee::Linked, Some(Linked::External(name)), _) => name,
            (Callee::Pointer, _, Some(to))
                if let Op::Address(Object::Import(it)) = self.values[to].op =>
            {
                self.launch.kernel.cubin().symbol(it).map_or("", |it| it.name)
            }
            _ => return Err("it calls through a pointer".into()),
        };
        let import = IMPORTS.iter().find(|it| it.name == name);
        self.call_import(import.ok_or("it calls a function of another module")?, transfer.when);
        Ok(())
    }

    fn call_routine(&mut self, id: RoutineId, when: Value) {
        let callee = &self.outlines.routines[id];
        let inputs = callee.arguments().map(|slot| self.values.given(when, self.state[slot]));
        let inputs = Vec::from_iter(inputs);
        let results = callee.results().map(|slot| self.values.variable(slot.width())).collect();
        let results = self.emit(Effect::Call(id), &inputs, results, when);
        for (slot, result) in callee.results().zip(results) {
            self.state[slot] = self.values.select(when, result, self.state[slot]);
        }
    }

    fn call_import(&mut self, import: &'static Import, when: Value) {
        let (mut next, mut inputs) = (IMPORT_ARGUMENTS.start, Vec::new());
        for &width in import.parameters {
            let count = (width.bits() / 32) as u8;
            next = next.next_multiple_of(count) + count;
            let words = [next - count, next - 1].map(|it| self.state[Slot::general(it)]);
            inputs.push(if count == 2 {
                self.values.apply(Primitive::Pair, &words)
            } else {
                words[0]
            });
        }
        let results = import.result.map(|it| self.values.variable(it)).into_iter().collect();
        let results = self.emit(Effect::Import(import), &inputs, results, when);
        let words: SmallVec<[Value; 4]> = self.words_of(&results);
        for (slot, word) in IMPORT_ARGUMENTS.map(Slot::general).zip(words) {
            self.state[slot] = self.values.select(when, word, self.state[slot]);
        }
    }

    pub(super) fn return_to_caller(&mut self) -> Result<()> {
        if self.id == 0 {
            return Err("a kernel has no caller to return to".into());
        }
        if self.state[Slot::STACK_POINTER] != self.top_of_stack {
            return Err("it returns with another stack pointer".into());
        }
        let results = self.outline.results().map(|slot| self.state[slot]).collect();
        self.end(Ending::Return(results));
        Ok(())
    }
}
