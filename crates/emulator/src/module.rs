//! Loads a cubin as the driver does: gives its code and variables addresses, and relocates.

use std::{collections::HashMap, sync::OnceLock};

use sass_common::{ByteOffset, printable};
use sass_cubin::{Cubin, Function, Relocation, Section, SectionIndex, Symbol, SymbolIndex};
use sass_isa::{Table, Word};

use crate::{
    Cause, Device, Error,
    device::{BufferKind, CODE, WINDOW},
};

/// The bank of `__constant__` variables.
pub(crate) const VARIABLE_BANK: u8 = 3;
/// The compiler may widen a load past the end of a variable or a bank, up to a multiple of this.
pub(crate) const WIDEST_LOAD: u64 = 16;
const MOST_VARIABLE_BYTES: u64 = 1 << 31;
/// Each function has so many addresses to itself, which no section exceeds.
const FUNCTION_SPAN: u64 = 1 << 32;
/// A function that the cubin does not define gets an address below the code, by its symbol.
const IMPORTS: u64 = CODE - (1 << 36);

/// A cubin whose variables are in a [`Device`]. They keep their values from launch to launch.
#[derive(Debug)]
pub struct Module<'a> {
    pub(crate) cubin: &'a Cubin<'a>,
    pub(crate) table: &'a Table,
    /// The address of each variable in global memory, by section and then by offset.
    variables: Vec<((SectionIndex, u64), u64)>,
    /// Where the shared variables lie that no linker has placed, and where they end.
    shared_variables: HashMap<SymbolIndex, u64>,
    pub(crate) unlinked_shared_bytes: u64,
    /// The generic address of the `__constant__` variables.
    pub(crate) constants: u64,
    /// The relocated bytes of each section that has been used.
    contents: Vec<OnceLock<Result<Box<[u8]>, Cause>>>,
}

/// What a code address leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Destination<'a> {
    Instruction(Position),
    Import(&'a str),
}

/// An instruction, by the index of its function and its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    pub function: u32,
    pub index: u32,
}

impl Position {
    pub fn offset(self) -> ByteOffset {
        ByteOffset::of_index(self.index as usize)
    }

    /// The address of `offset` in its function.
    pub fn address_of(self, offset: i64) -> u64 {
        (CODE + u64::from(self.function) * FUNCTION_SPAN).wrapping_add_signed(offset)
    }

    pub fn address(self) -> u64 {
        self.address_of(self.offset().0.into())
    }

    pub fn start_of(function: Function<'_>) -> Self {
        Self { function: function.index() as u32, index: 0 }
    }
}

impl<'a> Module<'a> {
    /// Puts the variables of `cubin` in `device`. `table` must be that of its architecture.
    pub fn load(
        cubin: &'a Cubin<'a>,
        table: &'a Table,
        device: &mut Device,
    ) -> Result<Self, Error> {
        Self::load_sharing(cubin, table, device, |_| None)
    }

    /// Like [`load`](Self::load), but a variable for whose symbol `existing` gives an address is
    /// taken to be there already, and keeps its value.
    pub fn load_sharing(
        cubin: &'a Cubin<'a>,
        table: &'a Table,
        device: &mut Device,
        existing: impl Fn(&str) -> Option<u64>,
    ) -> Result<Self, Error> {
        if cubin.sm().is_before_turing() {
            let sm = cubin.sm();
            return Err(Error::Unsupported(format!(
                "we do not know what {sm} code computes; build it for sm_75 or later"
            )));
        }
        let mut module = Self {
            cubin,
            table,
            variables: Vec::new(),
            shared_variables: HashMap::new(),
            unlinked_shared_bytes: 0,
            constants: 0,
            contents: cubin.sections().iter().map(|_| OnceLock::new()).collect(),
        };
        module.place_shared_variables();
        let variables = module.allocate_variables(device, existing)?;
        let bank = cubin.sections().iter().find(|it| it.constant_bank() == Some(VARIABLE_BANK));
        let len = bank.map_or(0, |bank| bank.data.len() as u64).next_multiple_of(WIDEST_LOAD);
        module.constants =
            device.add("the __constant__ variables".into(), len, BufferKind::ReadOnly);
        let whole_bank = bank.map(|bank| (bank, 0..len, module.constants));
        for (section, range, address) in variables.into_iter().chain(whole_bank) {
            let unsupported = |cause| Error::Unsupported(format!("{section}: {cause}"));
            let bytes = module.relocated(section).map_err(unsupported)?;
            let initial = bytes.get(range.start as usize..).unwrap_or_default();
            device.fill(address, &initial[..initial.len().min((range.end - range.start) as usize)]);
        }
        Ok(module)
    }

    /// The address of the `__device__` variable whose symbol is `name`.
    pub fn variable(&self, name: &str) -> Option<u64> {
        let symbol = self.cubin.symbols().iter().find(|symbol| symbol.name == name)?;
        self.variable_at(symbol.section?, symbol.value)
    }

    /// Gives each variable a buffer of its own, so that an access past it is noticed.
    fn allocate_variables(
        &mut self,
        device: &mut Device,
        existing: impl Fn(&str) -> Option<u64>,
    ) -> Result<Vec<Initial<'a>>, Error> {
        let in_global_memory = |symbol: &'a Symbol<'a>| {
            let section = self.section(symbol.section?).filter(|it| it.is_global_memory())?;
            (symbol.size > 0).then_some((section, symbol))
        };
        let mut symbols = Vec::from_iter(self.cubin.symbols().iter().filter_map(in_global_memory));
        symbols.sort_by_key(|(section, symbol)| (section.index, symbol.value, !symbol.size));
        symbols.dedup_by_key(|(section, symbol)| (section.index, symbol.value));
        let sizes = symbols.iter().map(|(_, symbol)| symbol.size);
        if sizes.fold(0, u64::saturating_add) > MOST_VARIABLE_BYTES {
            let most = MOST_VARIABLE_BYTES >> 30;
            return Err(Error::Refused(format!("its variables take more than {most} GiB")));
        }
        let allocate = |(section, symbol): (&'a Section<'a>, &Symbol<'_>)| {
            if let Some(address) = existing(symbol.name) {
                self.variables.push(((section.index, symbol.value), address));
                return None;
            }
            let name = format!("the variable {}", printable(symbol.name));
            let address = device.allocate_zeroed(name, symbol.size.next_multiple_of(WIDEST_LOAD));
            self.variables.push(((section.index, symbol.value), address));
            Some((section, symbol.value..symbol.value.saturating_add(symbol.size), address))
        };
        Ok(symbols.into_iter().filter_map(allocate).collect())
    }

    /// Gives offsets to the shared variables of relocatable code, as a linker would, but in one layout
    /// for all kernels. The dynamic array comes last.
    fn place_shared_variables(&mut self) {
        let symbols = self.cubin.symbols().iter().filter(|symbol| symbol.awaits_shared_memory());
        let (dynamic, fixed): (Vec<&Symbol>, Vec<_>) =
            symbols.partition(|symbol| symbol.section.is_none());
        let mut end = 0_u64;
        for symbol in fixed {
            let start = end.next_multiple_of(symbol.value.clamp(1, WINDOW));
            self.shared_variables.insert(symbol.index, start);
            end = start + symbol.size.min(WINDOW);
        }
        self.unlinked_shared_bytes = end.next_multiple_of(WIDEST_LOAD);
        self.shared_variables
            .extend(dynamic.iter().map(|it| (it.index, self.unlinked_shared_bytes)));
    }

    fn section(&self, index: SectionIndex) -> Option<&'a Section<'a>> {
        self.cubin.sections().get(index.0 as usize)
    }

    fn variable_at(&self, section: SectionIndex, offset: u64) -> Option<u64> {
        let after = self.variables.partition_point(|(start, _)| *start <= (section, offset));
        let &((own_section, start), address) = self.variables[..after].last()?;
        (own_section == section).then(|| address.wrapping_add(offset - start))
    }

    /// The bytes of `section`, with its relocations filled in.
    pub(crate) fn relocated(&self, section: &Section<'_>) -> Result<&[u8], Cause> {
        let contents = self.contents[section.index.0 as usize].get_or_init(|| {
            let mut bytes = section.data.to_vec();
            bytes.resize(bytes.len().next_multiple_of(WIDEST_LOAD as usize), 0);
            for relocation in self.cubin.relocations(section.index) {
                let symbol = self.cubin.symbol(relocation.symbol);
                if let Some(variable) = symbol.filter(|it| it.is_imported_variable()) {
                    return Err(Cause::Undefined(variable.name.into()));
                }
                let filled = self.relocate(&relocation, &mut bytes);
                filled.ok_or(Cause::UnknownRelocation(relocation.kind.0))?;
            }
            Ok(bytes.into())
        });
        contents.as_deref().map_err(Cause::clone)
    }

    fn relocate(&self, relocation: &Relocation, bytes: &mut [u8]) -> Option<()> {
        let symbol = self.cubin.symbol(relocation.symbol)?;
        let section = symbol.section.and_then(|index| self.section(index));
        let bank = section.and_then(Section::constant_bank);
        let address = match section {
            _ if let Some(&offset) = self.shared_variables.get(&symbol.index) => offset,
            Some(section) if let Some(function) = self.cubin.function_in(section.index) => {
                Position::start_of(function).address_of(symbol.value.cast_signed())
            }
            // A section's own symbol leads to a variable only with the addend.
            Some(section) if section.is_global_memory() => {
                let addend =
                    relocation.addend.filter(|_| symbol.size == 0).unwrap_or(0).cast_unsigned();
                self.variable_at(section.index, symbol.value.wrapping_add(addend))?
                    .wrapping_sub(addend)
            }
            Some(_) if bank.is_some() && relocation.kind.is_generic() => {
                self.constants.wrapping_add(symbol.value)
            }
            None if symbol.is_function() => IMPORTS + u64::from(symbol.index.0 * ByteOffset::STEP),
            _ => symbol.value,
        };
        relocation.fill(bytes.get_mut(usize::try_from(relocation.offset).ok()?..)?, address, bank)
    }

    pub(crate) fn function(&self, position: Position) -> Function<'a> {
        self.cubin.function(position.function as usize).expect("a position is in a function")
    }

    /// The relocated word at `position`.
    pub(crate) fn word(&self, position: Position) -> Result<Word, Cause> {
        let code = self.relocated(self.function(position).section())?;
        let rest = code.get(position.offset().0 as usize..).unwrap_or_default();
        Word::all(rest).next().ok_or(Cause::Jump(position.address()))
    }

    pub(crate) fn destination(&self, address: u64) -> Option<Destination<'a>> {
        let step = u64::from(ByteOffset::STEP);
        let distance = address.checked_sub(IMPORTS).filter(|it| it.is_multiple_of(step))?;
        let Some(distance) = address.checked_sub(CODE) else {
            let symbol = self.cubin.symbol(SymbolIndex((distance / step) as u32))?;
            return (symbol.is_function() && symbol.section.is_none())
                .then_some(Destination::Import(symbol.name));
        };
        let (function, offset) = (distance / FUNCTION_SPAN, distance % FUNCTION_SPAN);
        let position = Position { function: function as u32, index: (offset / step) as u32 };
        let code = self.cubin.function(function as usize)?.code();
        (offset + step <= code.len() as u64).then_some(Destination::Instruction(position))
    }
}

/// The part of a section that the buffer at an address starts out as.
type Initial<'a> = (&'a Section<'a>, std::ops::Range<u64>, u64);
