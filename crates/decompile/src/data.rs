//! A cubin's variables and constant banks, and the addresses that a loader puts in them.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::BuildHasher,
    sync::{Arc, Mutex, PoisonError},
};

use rustc_hash::{FxBuildHasher, FxHashMap};
use sass_cubin::{Cubin, Relocation, Section, SectionIndex, Symbol, SymbolIndex};

use crate::{
    Declaration, Refusal,
    signature::{identifier, is_identifier},
    value::{Data, Object, Op, Values},
};

/// The bank of `__constant__` variables.
pub const VARIABLE_BANK: u8 = 3;
pub const POINTER_BYTES: u64 = 8;

/// What an address points to: an object and an offset in it, or else the words for a refusal.
pub type Target = Result<(Object, u64), &'static str>;

pub struct Variables<'a> {
    cubin: &'a Cubin<'a>,
    /// Those of each section of data, by offset.
    symbols: FxHashMap<SectionIndex, Vec<&'a Symbol<'a>>>,
    namesakes: FxHashMap<&'a str, usize>,
    pointers: FxHashMap<SectionIndex, BTreeMap<u64, Relocation>>,
    /// The text of each declaration so far. Some tables have megabytes, and many kernels use each.
    printed: Mutex<FxHashMap<Data, Arc<str>>>,
}

/// Where an object lies in a constant bank.
#[derive(Clone, Copy)]
pub struct Extent {
    pub start: u32,
    pub bytes: u32,
    pub object: Object,
}

pub struct Definition<'a> {
    pub data: Data,
    pub name: String,
    pub is_constant: bool,
    pub is_managed: bool,
    /// Whether the host can find it by its name.
    pub is_named: bool,
    pub size: u64,
    /// What it starts out with. All after these is zero.
    pub bytes: &'a [u8],
    /// The addresses in it, by offset.
    pub pointers: BTreeMap<u64, (Data, u64)>,
}

impl Extent {
    pub fn of_bank(section: &Section<'_>) -> Self {
        let object = Object::Data(Data::Bank(section.index));
        Self { start: 0, bytes: section.data.len() as u32, object }
    }

    pub fn overlaps(self, at: u32, bytes: u32) -> bool {
        at < self.start.saturating_add(self.bytes) && self.start < at.saturating_add(bytes)
    }

    pub fn holds(self, at: u32, bytes: u32) -> bool {
        self.start <= at && (at - self.start).saturating_add(bytes) <= self.bytes
    }
}

impl<'a> Variables<'a> {
    pub fn new(cubin: &'a Cubin<'a>) -> Self {
        let is_data = |it: &&Section<'_>| {
            it.is_global_memory() || it.constant_bank().is_some_and(|it| it != 0)
        };
        let (mut symbols, mut namesakes, mut pointers) =
            (FxHashMap::default(), FxHashMap::default(), FxHashMap::default());
        for section in cubin.sections().iter().filter(is_data) {
            symbols.insert(section.index, Vec::new());
            pointers.insert(
                section.index,
                cubin.relocations(section.index).map(|it| (it.offset, it)).collect(),
            );
        }
        for symbol in cubin.symbols().iter().filter(|it| it.size > 0) {
            *namesakes.entry(symbol.name).or_default() += 1;
            symbol
                .section
                .and_then(|it| symbols.get_mut(&it))
                .into_iter()
                .for_each(|it| it.push(symbol));
        }
        for inside in symbols.values_mut() {
            inside.sort_by_key(|it| (it.value, !it.size));
            inside.dedup_by_key(|it| it.value);
        }
        Self { cubin, symbols, namesakes, pointers, printed: Mutex::default() }
    }

    fn section(&self, index: SectionIndex) -> &'a Section<'a> {
        &self.cubin.sections()[index.0 as usize]
    }

    pub fn extents(&self, section: &Section<'_>) -> Vec<Extent> {
        let extent = |it: &&Symbol<'_>| Extent {
            start: it.value as u32,
            bytes: it.size as u32,
            object: Object::Data(Data::Variable(it.index)),
        };
        self.symbols.get(&section.index).into_iter().flatten().map(extent).collect()
    }

    /// What the address of a symbol, plus `addend`, points to.
    pub fn target(&self, symbol: SymbolIndex, addend: u64) -> Target {
        let symbol = self.cubin.symbol(symbol).ok_or("an address of no symbol")?;
        let inside = match symbol.section {
            None if symbol.is_function() => return Ok((Object::Import(symbol.index), addend)),
            _ if symbol.is_function() => return Err("the address of a function"),
            section => section
                .and_then(|it| self.symbols.get(&it))
                .ok_or("a variable that no linker has placed")?,
        };
        // A section's own symbol leads to a variable only with the addend.
        let at = symbol.value.wrapping_add(addend);
        let start = if symbol.size == 0 { at } else { symbol.value };
        let variable = inside[..inside.partition_point(|it| it.value <= start)]
            .last()
            .ok_or("an address outside all variables")?;
        Ok((Object::Data(Data::Variable(variable.index)), at.wrapping_sub(variable.value)))
    }

    /// Where the address starts that covers the byte `at` of `section`, and what it points to.
    pub fn pointer_at(&self, section: &Section<'_>, at: u64) -> Option<(u64, Target)> {
        let (&start, relocation) = self.pointers.get(&section.index)?.range(..=at).next_back()?;
        (at - start < POINTER_BYTES).then(|| (start, self.pointer(section, relocation)))
    }

    fn pointer(&self, section: &Section<'_>, relocation: &Relocation) -> Target {
        let target =
            self.target(relocation.symbol, relocation.addend_in(section.data).cast_unsigned())?;
        let is_generic = relocation.kind.is_generic() || !self.is_constant(target.0);
        let is_whole = relocation.kind.data_width() == Some(8)
            && relocation.offset.is_multiple_of(POINTER_BYTES);
        if is_generic && is_whole { Ok(target) } else { Err("an address that is not generic") }
    }

    pub fn is_constant(&self, object: Object) -> bool {
        matches!(object, Object::Data(data) if self.home(data).0.constant_bank().is_some())
    }

    fn home(&self, data: Data) -> (&'a Section<'a>, Option<&'a Symbol<'a>>) {
        match data {
            Data::Bank(section) => (self.section(section), None),
            Data::Variable(symbol) => {
                let symbol = self.cubin.symbol(symbol);
                (
                    self.section(
                        symbol.and_then(|it| it.section).expect("a variable is in a section"),
                    ),
                    symbol,
                )
            }
        }
    }

    /// The symbol, where source code can have that. Any other name is made unlike those of other cubins.
    pub fn name(&self, data: Data) -> String {
        let (section, symbol) = self.home(data);
        match symbol {
            Some(it) if is_identifier(it.name) && self.namesakes[it.name] == 1 => it.name.into(),
            _ => {
                let bytes = self.bytes(data);
                let hash = FxBuildHasher.hash_one((
                    section.name,
                    symbol.map(|it| it.index),
                    &bytes[..bytes.len().min(1 << 12)],
                ));
                format!(
                    "{}_{:08x}",
                    identifier(symbol.map_or("constants", |it| it.name)),
                    hash as u32
                )
            }
        }
    }

    fn bytes(&self, data: Data) -> &'a [u8] {
        let (section, symbol) = self.home(data);
        let Some(symbol) = symbol else { return section.data };
        let rest = section.data.get(symbol.value as usize..).unwrap_or_default();
        &rest[..rest.len().min(symbol.size as usize)]
    }

    fn definition(&self, data: Data) -> Result<Definition<'a>, Refusal> {
        let ((section, symbol), name) = (self.home(data), self.name(data));
        let (start, size) = symbol.map_or((0, section.size()), |it| (it.value, it.size));
        let mut pointers = BTreeMap::new();
        for (at, relocation) in
            self.pointers[&section.index].range(start..start.saturating_add(size))
        {
            match self.pointer(section, relocation) {
                Ok((Object::Data(target), offset)) if start.is_multiple_of(POINTER_BYTES) => {
                    pointers.insert(at - start, (target, offset))
                }
                other => {
                    return Err(Refusal::Variable {
                        name,
                        what: other.err().unwrap_or("the address of a function"),
                    });
                }
            };
        }
        // A first value is printed in full, so the file must bound its size.
        let has_value = !section.data.is_empty() || !pointers.is_empty();
        if has_value && size > section.data.len() as u64 {
            return Err(Refusal::Variable { name, what: "more bytes than its section" });
        }
        let (is_constant, is_named) =
            (section.constant_bank().is_some(), symbol.is_some_and(|it| it.name == name));
        Ok(Definition {
            data,
            name,
            is_constant,
            is_managed: symbol.is_some_and(Symbol::is_managed),
            is_named,
            size,
            bytes: self.bytes(data),
            pointers,
        })
    }

    /// The variables that the code reaches, also through pointers in others. Each comes after those
    /// that it points to.
    pub fn reached_by(
        &self,
        values: &Values,
        is_used: &[bool],
    ) -> Result<Vec<Definition<'a>>, Refusal> {
        let named =
            values.all().filter(|it| is_used[it.index()]).filter_map(|it| match values[it].op {
                Op::Address(Object::Data(data)) => Some(data),
                _ => None,
            });
        let (mut wanted, mut done, mut ordered) =
            (BTreeSet::from_iter(named), BTreeSet::new(), Vec::new());
        let mut path: Vec<Definition<'_>> = Vec::new();
        loop {
            let next = match path.last() {
                Some(last) => last
                    .pointers
                    .values()
                    .map(|it| it.0)
                    .find(|it| !done.contains(it) && *it != last.data),
                None => std::iter::from_fn(|| wanted.pop_first()).find(|it| !done.contains(it)),
            };
            match next {
                Some(data) if path.iter().any(|it| it.data == data) => {
                    return Err(Refusal::Variable {
                        name: self.name(data),
                        what: "a cycle of addresses",
                    });
                }
                Some(data) => path.push(self.definition(data)?),
                None => {
                    let Some(finished) = path.pop() else { return Ok(ordered) };
                    done.insert(finished.data);
                    ordered.push(finished);
                }
            }
        }
    }

    /// The declaration of a variable, which `print` is asked for only once.
    pub fn declaration(
        &self,
        definition: &Definition<'_>,
        print: impl FnOnce() -> String,
    ) -> Declaration {
        let mut printed = self.printed.lock().unwrap_or_else(PoisonError::into_inner);
        let text = printed.entry(definition.data).or_insert_with(|| print().into()).clone();
        Declaration { name: definition.name.clone(), text }
    }
}

impl Definition<'_> {
    /// Its value as numbers of so many bytes, without the zeros at the end.
    pub fn numbers(&self, bytes: usize) -> impl Iterator<Item = u64> {
        let end = self.bytes.iter().rposition(|&it| it != 0).map_or(0, |last| last + 1);
        self.bytes[..end]
            .chunks(bytes)
            .map(|it| it.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }
}
