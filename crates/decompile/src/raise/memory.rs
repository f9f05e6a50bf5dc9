//! Loads, stores, atomics, copies and fences.

use sass_isa::{
    memory::{Direction, Ordering},
    semantics::Scope,
};
use sass_meaning::{AddressSpace, Idiom, IdiomUse, NodeId, Primitive, Width};

use super::{
    Raiser, Result,
    code::Decoded,
    step::{Step, Words},
};
use crate::{
    ir::{Access, Effect, Space},
    ptx::{Ptx, list},
    value::{Object, Value},
};

/// The widest access that every architecture has.
const WIDEST: u32 = 16;
/// The scoreboard that counts groups of asynchronous copies.
const COPIES: u8 = 0;
pub const SHARED_WINDOW: &str = "cvta.shared.u64 =l, $l";

fn scope_name(scope: Option<Scope>, space: Space) -> &'static str {
    match scope {
        Some(Scope::Gpu) => "gpu",
        Some(Scope::Block) => "cta",
        _ if space == Space::Shared => "cta",
        _ => "sys",
    }
}

/// The modifiers of a strong access, and its address.
fn strong(access: &sass_meaning::Access, space: Space) -> Result<(String, &'static str)> {
    let (name, slot) = match space {
        Space::Global => (".global", "[$G]"),
        Space::Shared => (".shared", "[$S]"),
        Space::Generic => ("", "[$A]"),
        _ => return Err("PTX has no such access".into()),
    };
    let scope = if let Ordering::Strong(scope) = access.ordering { scope } else { None };
    Ok((format!("relaxed.{}{name}", scope_name(scope, space)), slot))
}

/// The type and the operand of a load or store in PTX.
fn transferred(bytes: u32, mark: char) -> Result<(String, String)> {
    Ok(match bytes {
        8 => ("u64".into(), format!("{mark}l")),
        WIDEST => ("v4.u32".into(), list(&format!("{mark}r"), 4)),
        ..8 => (format!("u{}", 8 * bytes), format!("{mark}r")),
        _ => return Err("it is too wide for a strong access".into()),
    })
}

impl Raiser<'_> {
    /// A wait in an instruction's control bits for the scoreboard of asynchronous copies is a
    /// `cp.async.wait_group 0`.
    pub(super) fn await_scoreboard(&mut self, index: usize, decoded: &Decoded) {
        let control = self.section.control(index).filter(|_| self.outlines.commits_copies);
        let Some(control) = control else { return };
        if decoded.has(Idiom::CommitCopies) && control.write_barrier.is_some_and(|it| it != COPIES)
        {
            self.refuse("it counts copies on an unusual scoreboard".into(), &[], &[]);
        }
        if control.wait_mask >> COPIES & 1 == 1 {
            let always = self.values.truth(true);
            self.perform(Effect::Ptx(Ptx::new("cp.async.wait_group 0")), &[], always);
        }
    }

    pub(super) fn plain_load(
        &mut self,
        space: Space,
        address: Value,
        bytes: u32,
        when: Value,
    ) -> Words {
        let bits = u64::MAX >> (64 - 8 * bytes.min(4));
        let mut words = Words::new();
        for offset in (0..bytes).step_by(WIDEST as usize) {
            let address = self.values.with(Primitive::Add, address, offset.into());
            let access = Access { space, bytes: bytes.min(WIDEST) };
            let results = (0..access.bytes.div_ceil(4))
                .map(|_| self.values.bounded_variable(Width::Word, bits));
            let results = results.collect();
            words.extend(self.emit(Effect::Load(access), &[address], results, when));
        }
        words
    }
}

impl Step<'_, '_> {
    /// The space and the address of an access. Registers keep the old kernel's shared addresses, so
    /// the new array's address is added only here.
    fn place(&mut self, access: &sass_meaning::Access) -> Result<(Space, Value)> {
        let address = self.value(access.address)?;
        Ok(match access.memory {
            AddressSpace::Global => (Space::Global, address),
            AddressSpace::Generic => (Space::Generic, address),
            AddressSpace::Local => {
                let (base, offset) = self.raiser.values.split_offset(address);
                if base == self.raiser.top_of_stack
                    && !self.raiser.outline.has_frame
                    && (offset as i32) < 0
                {
                    return Err("it reaches below the stack pointer".into());
                }
                (Space::Local, address)
            }
            AddressSpace::Shared => {
                let origin = self.shared_origin();
                (Space::Shared, self.raiser.values.apply(Primitive::Add, &[origin, address]))
            }
            AddressSpace::Constant(_) => return Err("it writes a constant".into()),
        })
    }

    /// Where the shared address zero lies in the new kernel.
    fn shared_origin(&mut self) -> Value {
        let array = self.raiser.values.address(Object::Shared);
        let start = u64::from(self.raiser.launch.shared_start);
        self.raiser.values.with(Primitive::Add, array, start.wrapping_neg())
    }

    pub(super) fn shared_window(&mut self) -> [Value; 2] {
        let array = self.raiser.values.address(Object::Shared);
        let array = self.raiser.values.zero_extend(array);
        let (generic, values) = (self.compute(SHARED_WINDOW, &[array]), &mut *self.raiser.values);
        let start = u64::from(self.raiser.launch.shared_start);
        let window = values.with(Primitive::Add, generic, start.wrapping_neg());
        values.halves(window)
    }

    pub(super) fn local_window(&mut self) -> [Value; 2] {
        let zero = self.raiser.values.number(0, Width::Long);
        let window = self.compute("cvta.local.u64 =l, $l", &[zero]);
        self.raiser.values.halves(window)
    }

    pub(super) fn is_in(&mut self, space: AddressSpace, address: NodeId) -> Result<Value> {
        let name = match space {
            AddressSpace::Shared => "shared",
            AddressSpace::Local => "local",
            _ => "global",
        };
        let address = self.value(address)?;
        Ok(self.compute(&format!("isspacep.{name} =p, $l"), &[address]))
    }

    pub(super) fn load(&mut self, access: &sass_meaning::Access) -> Result<Words> {
        if access.direction == Direction::Update {
            return self.found.clone().ok_or_else(|| MBARRIER.into());
        }
        let when = self.when(access.when)?;
        if let AddressSpace::Constant(bank) = access.memory {
            let address = self.value(access.address)?;
            return self.constant(bank, address, access.bytes, when);
        }
        let (space, address) = self.place(access)?;
        if access.ordering == Ordering::Weak || space == Space::Local {
            return Ok(self.raiser.plain_load(space, address, access.bytes, when));
        }
        let ((how, slot), (kind, result)) =
            (strong(access, space)?, transferred(access.bytes, '=')?);
        let load = Ptx::new(&format!("ld.{how}.{kind} {result}, {slot}"));
        Ok(self.raiser.perform(Effect::Ptx(load), &[address], when))
    }

    pub(super) fn store(&mut self, access: &sass_meaning::Access, ids: &[NodeId]) -> Result<()> {
        if access.direction == Direction::Update {
            return Err(MBARRIER.into());
        }
        let (when, (space, address), words) =
            (self.when(access.when)?, self.place(access)?, self.values(ids)?);
        if access.ordering != Ordering::Weak && space != Space::Local {
            let ((how, slot), (kind, input)) =
                (strong(access, space)?, transferred(access.bytes, '$')?);
            let store = Ptx::new(&format!("st.{how}.{kind} {slot}, {input}"));
            self.raiser.perform(Effect::Ptx(store), &[&[address], &words[..]].concat(), when);
            return Ok(());
        }
        for (words, offset) in words.chunks(4).zip((0..).step_by(WIDEST as usize)) {
            let address = self.raiser.values.with(Primitive::Add, address, offset);
            let store = Effect::Store(Access { space, bytes: access.bytes.min(WIDEST) });
            self.raiser.emit(store, &[&[address], words].concat(), Words::new(), when);
        }
        Ok(())
    }

    pub(super) fn effect(&mut self, call: &IdiomUse) -> Result<Words> {
        let ids = &call.inputs[..];
        let text = match call.idiom {
            Idiom::Atomic | Idiom::CompareAndSwap => {
                self.found = Some(self.atomic(call)?);
                return Ok(Words::new());
            }
            Idiom::LoadMatrices | Idiom::StoreMatrices => return self.matrices(call),
            Idiom::StartCopy => return self.start_copy(call),
            Idiom::Sleep => {
                let time = self.values(ids)?;
                return Ok(self.perform("nanosleep.u32 $r", &time));
            }
            Idiom::CommitCopies => "cp.async.commit_group".into(),
            Idiom::AwaitCopies
                if self.raiser.outlines.commits_copies && self.number(ids[0])? != 0 =>
            {
                format!("cp.async.wait_group {}", self.number(ids[1])?)
            }
            Idiom::AwaitCopies => return Ok(Words::new()),
            Idiom::Fence => {
                let order = if self.number(ids[0])? != 0 { "sc" } else { "acq_rel" };
                format!("fence.{order}.{}", scope_name(self.decoded.scope, Space::Global))
            }
            Idiom::Acquire if self.follows_fence() => return Ok(Words::new()),
            Idiom::Acquire => "fence.acq_rel.gpu".into(),
            Idiom::ProxyFence => "fence.proxy.async".into(),
            Idiom::AwaitGrid => "griddepcontrol.wait".into(),
            Idiom::ReleaseGrid => "griddepcontrol.launch_dependents".into(),
            _ => return Err("its entry is wrong".into()),
        };
        Ok(self.perform(&text, &[]))
    }

    /// Whether the last statement is a fence for more than the block. In PTX such a fence also
    /// acquires, so the invalidation of the cache after it needs no statement of its own.
    fn follows_fence(&self) -> bool {
        let last = self.raiser.routine.blocks[self.raiser.block].statements.last();
        last.filter(|it| it.guard.is_none_or(|guard| guard == self.guard)).is_some_and(|it| {
            matches!(it.effect, Effect::Ptx(ptx) if ptx.operation() == "fence"
                && [".gpu", ".sys"].iter().any(|scope| ptx.name().ends_with(scope)))
        })
    }

    fn atomic(&mut self, call: &IdiomUse) -> Result<Words> {
        let access = &call.accesses[0];
        let (space, address) = self.place(access)?;
        let (when, ids, operation, kind) = match call.names[..] {
            [operation, kind] => (self.guard, &call.inputs[..], operation, kind),
            _ => (self.when(call.inputs[0])?, &call.inputs[1..], "cas", "unsigned"),
        };
        let (bits, count) = (8 * access.bytes, access.bytes as usize / 4);
        let vector = if count > 1 { format!("v{count}.") } else { String::new() };
        let (kind, letter, count) = match (operation, kind, bits) {
            (_, "f16x2" | "bf16x2", _) => (format!("noftz.{vector}{kind}"), 'r', count),
            (_, "f32", _) => (format!("{vector}f32"), 'f', count),
            (_, "f64", _) => (kind.into(), 'd', 1),
            (_, _, ..32 | 65..) => return Err("PTX has no atomic of its width".into()),
            ("min" | "max", "signed", _) => (format!("s{bits}"), ['s', 'q'][count - 1], 1),
            ("add" | "min" | "max" | "inc" | "dec", ..) => {
                (format!("u{bits}"), ['r', 'l'][count - 1], 1)
            }
            _ => (format!("b{bits}"), ['r', 'l'][count - 1], 1),
        };
        let [result, input] = ['=', '$'].map(|mark| match count {
            1 => format!("{mark}{letter}"),
            _ => list(&format!("{mark}{letter}"), count),
        });
        let ((how, slot), operands) =
            (strong(access, space)?, if operation == "cas" { 2 } else { 1 });
        let text = format!(
            "atom.{how}.{operation}.{kind} {result}, {slot}{}",
            format!(", {input}").repeat(operands)
        );
        let inputs = [&[address], &self.values(ids)?[..]].concat();
        Ok(self.raiser.perform(Effect::Ptx(Ptx::new(&text)), &inputs, when))
    }

    fn matrices(&mut self, call: &IdiomUse) -> Result<Words> {
        let (ids, is_load) = (&call.inputs[..], call.idiom == Idiom::LoadMatrices);
        let mut inputs = vec![self.place(&call.accesses[0])?.1];
        let (count, is_transposed) = match is_load {
            true => (self.number(ids[0])? as usize, self.number(ids[1])?),
            false => (ids.len() - 1, self.number(ids[0])?),
        };
        let how = format!(
            "sync.aligned.m8n8.x{count}{}.shared.b16",
            if is_transposed != 0 { ".trans" } else { "" }
        );
        if is_load {
            return Ok(
                self.perform(&format!("ldmatrix.{how} {}, [$S]", list("=r", count)), &inputs)
            );
        }
        inputs.extend(self.values(&ids[1..])?);
        Ok(self.perform(&format!("stmatrix.{how} [$S], {}", list("$r", count)), &inputs))
    }

    fn start_copy(&mut self, call: &IdiomUse) -> Result<Words> {
        use Primitive::{And, Low, Subtract};
        let [(_, to), (_, mut from)] =
            [self.place(&call.accesses[0])?, self.place(&call.accesses[1])?];
        let (bytes, reads) = (call.accesses[0].bytes, self.value(call.inputs[0])?);
        let ends_in_zeros = self.number(call.inputs[1])? != 0;
        let values = &mut *self.raiser.values;
        let (whole, none) = (values.word(bytes), values.word(0));
        let mut size = whole;
        if ends_in_zeros {
            let low = values.apply(Low, &[from]);
            let zeros = values.with(And, low, (bytes - 1).into());
            size = values.apply(Subtract, &[whole, zeros]);
            from = values.with(And, from, u64::from(bytes).wrapping_neg());
        }
        let size = values.select(reads, size, none);
        let text = format!(
            "cp.async.{}.shared.global [$S], [$G], {bytes}",
            if bytes == WIDEST { "cg" } else { "ca" }
        );
        Ok(match size == whole {
            true => self.perform(&text, &[to, from]),
            false => self.perform(&format!("{text}, $r"), &[to, from, size]),
        })
    }
}

const MBARRIER: &str =
    "it works on an mbarrier, whose bits differ from one architecture to the next";
