//! Reads of constant banks and relocations: parameters, what the driver tells a kernel, and variables.

use sass_common::ByteOffset;
use sass_cubin::Section;
use sass_isa::abi::{Abi, DriverValue};
use sass_meaning::{
    Primitive::{self, *},
    Width,
};

use super::{
    Raiser, Result,
    step::{Step, Words},
};
use crate::{
    data::{Extent, VARIABLE_BANK},
    ir::{Effect, Space},
    value::{Data, Field, Object, Op, Value},
};

/// The most words that a [`DriverValue`] has.
const DRIVER_WORDS: u32 = 3;

impl Raiser<'_> {
    fn bank(&self, number: u8) -> Option<&Section<'_>> {
        self.section
            .source
            .constant_bank(number)
            .or_else(|| self.launch.kernel.constant_bank(number))
    }

    /// The index with which `address` was loaded from a table of exactly these targets.
    pub(super) fn table_index(&mut self, address: Value, targets: &[ByteOffset]) -> Option<Value> {
        let (entry, _) = self.values.extended(address)?;
        let mut statements = self.routine.blocks[self.block].statements.iter().rev();
        let load = statements.find(|it| it.results[..] == [entry] && it.guard.is_none())?;
        let (Effect::Load(_), [bank, offset]) =
            (&load.effect, self.values.inputs_of(Add, load.inputs[0])?)
        else {
            return None;
        };
        let Op::Address(Object::Data(Data::Bank(bank))) = self.values[bank].op else { return None };
        let (scaled, start) = self.values.split_offset(self.values.extended(offset)?.0);
        let (index, _) = self.values.as_multiple(scaled).filter(|it| it.1 == 4)?;
        let bytes =
            self.launch.kernel.cubin().sections()[bank.0 as usize].data.get(start as usize..)?;
        let entries = bytes.as_chunks().0.iter().map(|&it| ByteOffset(u32::from_le_bytes(it)));
        entries.take(targets.len()).eq(targets.iter().copied()).then_some(index)
    }
}

impl Step<'_, '_> {
    pub(super) fn constant(
        &mut self,
        bank: u8,
        address: Value,
        bytes: u32,
        when: Value,
    ) -> Result<Words> {
        let Some(first) = self.raiser.values.as_number(address).map(|it| it as u32) else {
            let address = self
                .locate(&self.extents(bank), address)
                .ok_or("it reads a constant bank at a place that is not fixed")?;
            return Ok(self.raiser.plain_load(Space::Constant, address, bytes, when));
        };
        let variables = if bank == VARIABLE_BANK { self.extents(bank) } else { Vec::new() };
        if variables.iter().any(|it| it.overlaps(first, bytes)) {
            return Ok(self.variable_words(&variables, first, bytes));
        }
        let offsets = (0..bytes).step_by(4).map(|it| first.wrapping_add(it));
        offsets
            .map(|at| {
                if bank == 0 {
                    Ok(self.launch_word(at, bytes.min(4)))
                } else {
                    self.stored_word(bank, at, bytes.min(4))
                }
            })
            .collect()
    }

    /// The objects of a bank that code may index into, by ascending offset.
    fn extents(&self, bank: u8) -> Vec<Extent> {
        let launch = self.raiser.launch;
        match (bank, self.raiser.bank(bank)) {
            (0, _) => launch
                .parameters
                .iter()
                .enumerate()
                .filter(|(_, it)| it.is_aggregate())
                .map(|(nth, it)| Extent {
                    start: it.offset,
                    bytes: it.bytes,
                    object: Object::Parameter(nth),
                })
                .collect(),
            (VARIABLE_BANK, Some(section)) => launch.decompiler.data.extents(section),
            (_, Some(section)) => vec![Extent::of_bank(section)],
            (_, None) => Vec::new(),
        }
    }

    /// The new address of an offset in a bank. The new module may lay the objects out in another way.
    fn locate(&mut self, extents: &[Extent], offset: Value) -> Option<Value> {
        let values = &mut *self.raiser.values;
        let (most, (rest, added)) = (values.bounds(offset).most, values.split_offset(offset));
        let least = if values.bounds(rest).most + added <= u32::MAX.into() { added } else { 0 };
        let first = extents.iter().rposition(|it| u64::from(it.start) <= least).unwrap_or(0);
        let reached = extents
            .iter()
            .enumerate()
            .skip(first)
            .take_while(|(nth, it)| *nth == first || u64::from(it.start) <= most);
        reached.fold(None, |below, (_, extent)| {
            let inside = values.with(Add, offset, u64::from(extent.start).wrapping_neg());
            let inputs = [values.address(extent.object), values.zero_extend(inside)];
            let (address, is_below) =
                (values.apply(Add, &inputs), values.with(Less, offset, extent.start.into()));
            Some(below.map_or(address, |below| values.select(is_below, below, address)))
        })
    }

    /// The host may change a variable, so it is read when the kernel runs.
    fn variable_words(&mut self, variables: &[Extent], first: u32, bytes: u32) -> Words {
        let always = self.raiser.values.truth(true);
        let load = |raiser: &mut Raiser<'_>, variable: &Extent, at: u32, bytes| {
            let start = raiser.values.address(variable.object);
            let address = raiser.values.with(Add, start, (at - variable.start).into());
            raiser.plain_load(Space::Constant, address, bytes, always)
        };
        let holder = |at: u32, bytes: u32| {
            variables.iter().find(|it| it.holds(at, bytes) && (at - it.start).is_multiple_of(bytes))
        };
        if let Some(variable) = holder(first, bytes) {
            return load(self.raiser, variable, first, bytes);
        }
        if bytes > 4 {
            return (first..first + bytes)
                .step_by(4)
                .map(|at| self.variable_words(variables, at, 4)[0])
                .collect();
        }
        let pieces = (first..first + bytes)
            .filter_map(|at| Some((load(self.raiser, holder(at, 1)?, at, 1)[0], at - first)));
        let pieces = Vec::from_iter(pieces);
        [self.joined(&pieces)].into_iter().collect()
    }

    /// Puts pieces together into a word. Each comes with its offset in bytes.
    fn joined(&mut self, pieces: &[(Value, u32)]) -> Value {
        let values = &mut *self.raiser.values;
        let zero = values.word(0);
        pieces.iter().fold(zero, |word, &(piece, at)| {
            let placed = values.with(ShiftLeft, piece, (8 * at).into());
            values.apply(Or, &[word, placed])
        })
    }

    /// Up to four bytes of a bank that the compiler filled: a number, or half of a relocated address.
    fn stored_word(&mut self, bank: u8, at: u32, bytes: u32) -> Result<Value> {
        let data = &self.raiser.launch.decompiler.data;
        let section =
            self.raiser.bank(bank).ok_or("it reads a constant bank that its cubin lacks")?;
        if let Some((start, target)) = data.pointer_at(section, at.into()) {
            let values = &mut *self.raiser.values;
            let pointer = match target {
                Ok((object, offset)) if bytes == 4 => {
                    let address = values.address(object);
                    values.with(Add, address, offset)
                }
                other => values.unknown(other.err().unwrap_or("a part of an address"), Width::Long),
            };
            return Ok(values.halves(pointer)[usize::from(u64::from(at) > start)]);
        }
        let stored = section.data.iter().skip(at as usize).take(bytes as usize).rev();
        let word = stored.fold(0, |word, &byte| word << 8 | u32::from(byte));
        Ok(self.raiser.values.word(word))
    }

    /// Up to four bytes of bank 0, which holds the driver's values and then the kernel's parameters.
    fn launch_word(&mut self, at: u32, bytes: u32) -> Value {
        let launch = self.raiser.launch;
        let abi = Abi::of(launch.kernel.cubin().sm());
        if at < abi.parameters {
            let nearest =
                abi.bank.iter().filter(|&(_, &start)| start <= at && at - start < 4 * DRIVER_WORDS);
            let known = nearest.max_by_key(|(_, start)| **start).filter(|_| bytes == 4);
            let word = known.and_then(|(&value, start)| {
                self.driver_words(value).get((at - start) as usize / 4).copied()
            });
            return word.unwrap_or_else(|| {
                self.raiser.values.unknown("a value of the driver's that PTX lacks", Width::Word)
            });
        }
        let mut pieces = Vec::new();
        for (nth, parameter) in launch.parameters.iter().enumerate() {
            let (start, end) = (
                at.max(parameter.offset),
                at.saturating_add(bytes).min(parameter.offset + parameter.bytes),
            );
            let (offset, count) = (start - parameter.offset, end.saturating_sub(start));
            let is_aligned = count.is_power_of_two()
                && offset.is_multiple_of(count)
                && count <= parameter.alignment;
            let step = if is_aligned { count } else { 1 };
            for by in (0..count).step_by(step as usize) {
                pieces.push((
                    self.field(Field { parameter: nth, offset: offset + by, bytes: step }),
                    start + by - at,
                ));
            }
        }
        self.joined(&pieces)
    }

    fn field(&mut self, field: Field) -> Value {
        let (parameter, values) =
            (&self.raiser.launch.parameters[field.parameter], &mut *self.raiser.values);
        if parameter.is_aggregate() {
            return values.node(Op::Parameter(field), Width::Word, &[]);
        }
        let whole = Op::Parameter(Field { offset: 0, bytes: parameter.bytes, ..field });
        let word = match parameter.bytes {
            8 => {
                let long = values.node(whole, Width::Long, &[]);
                values.halves(long)[field.offset as usize / 4]
            }
            _ => values.node(whole, Width::Word, &[]),
        };
        let shifted = values.with(ShiftRight, word, (field.offset % 4 * 8).into());
        values.with(And, shifted, (1 << (8 * field.bytes)) - 1)
    }

    fn driver_words(&mut self, value: DriverValue) -> Words {
        let names: &[&str] = match value {
            DriverValue::BlockSize => &["ntid.x", "ntid.y", "ntid.z"],
            DriverValue::GridSize => &["nctaid.x", "nctaid.y", "nctaid.z"],
            DriverValue::ClusterSize => {
                &["cluster_nctaid.x", "cluster_nctaid.y", "cluster_nctaid.z"]
            }
            DriverValue::Clusters => &["nclusterid.x", "nclusterid.y", "nclusterid.z"],
            DriverValue::BlocksInCluster => &["cluster_nctarank"],
            DriverValue::DynamicSharedMemory => &["dynamic_smem_size"],
            DriverValue::Multiprocessors => &["nsmid"],
            DriverValue::GridBarrier => &["envreg1", "envreg2"],
            DriverValue::TopOfStack if self.raiser.id == 0 => {
                return [self.raiser.top_of_stack][..].into();
            }
            DriverValue::SharedWindow => return self.shared_window()[..].into(),
            DriverValue::LocalWindow => return self.local_window()[..].into(),
            DriverValue::GridId => {
                let id = self.compute("mov.u64 =l, %gridid", &[]);
                return self.raiser.words_of(&[id]);
            }
            DriverValue::Bank0Address => return self.bank_address(0, 0),
            DriverValue::Bank3Address => return self.bank_address(VARIABLE_BANK, 0),
            DriverValue::ParametersAddress => {
                return self
                    .bank_address(0, Abi::of(self.raiser.launch.kernel.cubin().sm()).parameters);
            }
            _ => &[],
        };
        names.iter().map(|name| self.special_register(name)).collect()
    }

    /// The generic address of an offset in a bank, if the bank has only one thing to point to.
    fn bank_address(&mut self, bank: u8, offset: u32) -> Words {
        let extents = self.extents(bank);
        let values = &mut *self.raiser.values;
        let address = match extents[..] {
            [only] => {
                let start = values.address(only.object);
                values.with(Add, start, u64::from(offset).wrapping_sub(only.start.into()))
            }
            _ => {
                values.unknown("the address of one of several constants or parameters", Width::Long)
            }
        };
        self.raiser.words_of(&[address])
    }

    /// `value`, or the half of an address that a loader puts in its place.
    pub(super) fn relocated(&mut self, value: Value) -> Result<Value> {
        let Raiser { section, values, launch, .. } = &mut *self.raiser;
        let Some(relocation) = section.relocations.get(&values.origin.offset.0.into()) else {
            return Ok(value);
        };
        let stated = values.as_number(value).ok_or(UNLINKED)?;
        let addend = relocation.addend.map_or(stated, i64::cast_unsigned);
        let own = launch
            .kernel
            .cubin()
            .symbol(relocation.symbol)
            .filter(|it| it.section == Some(section.source.section().index));
        let address = match (
            own.map(|it| it.value.wrapping_add(addend)),
            launch.decompiler.data.target(relocation.symbol, addend),
        ) {
            // A return address. The upper half of one may have no addend of its own.
            (Some(offset), _) if offset != 0 || relocation.kind.is_upper_half() => {
                values.number(offset & u64::from(u32::MAX), Width::Long)
            }
            (_, Ok((object, offset))) if !launch.decompiler.data.is_constant(object) => {
                let start = values.address(object);
                values.with(Add, start, offset)
            }
            (_, other) => values.unknown(
                other.err().unwrap_or("a constant that no linker has placed"),
                Width::Long,
            ),
        };
        let half: Primitive = if relocation.kind.is_upper_half() { High } else { Low };
        Ok(values.apply(half, &[address]))
    }

    /// A relocation is understood only where it gives a register its value, or a call its target.
    pub(super) fn check_relocation(&self) -> Result<()> {
        let is_relocated = self
            .raiser
            .section
            .relocations
            .contains_key(&self.raiser.values.origin.offset.0.into());
        let is_plain = match self.meaning.actions() {
            [sass_meaning::Action::Write { value, .. }] => self.number(*value).is_ok(),
            [sass_meaning::Action::Jump { .. } | sass_meaning::Action::Yield] => true,
            _ => false,
        };
        if is_relocated && !is_plain { Err(UNLINKED.into()) } else { Ok(()) }
    }
}

const UNLINKED: &str = "a linker has yet to fill it in";
