//! Sections of code, and what a cubin says about each.

use std::fmt;

use sass_common::{ByteOffset, printable};

use crate::{
    Attribute, AttributeKind, Cubin, Relocation, Section, SectionIndex, Symbol, SymbolIndex,
    attribute::Attributes, error::Result, section::SHT_CUDA_INFO,
};

/// Who calls a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FunctionKind {
    /// The host launches it.
    Kernel,
    /// The program's GPU code calls it.
    Device,
    /// The compiler added it, for work such as division.
    Helper,
}

impl FunctionKind {
    fn of_callee(name: &str) -> Self {
        let helper = ["__cuda_", "__internal_"].iter().any(|prefix| name.starts_with(prefix));
        if helper { Self::Helper } else { Self::Device }
    }

    /// `kernel`, `device` or `helper`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Kernel => "kernel",
            Self::Device => "device",
            Self::Helper => "helper",
        }
    }
}

/// A function that shares its caller's section.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Subroutine<'a> {
    /// Its name, without the `$caller$` that the symbol starts with.
    pub name: &'a str,
    /// Whether it is the program's or the compiler's.
    pub kind: FunctionKind,
    /// Its symbol.
    pub symbol: SymbolIndex,
    /// Where it starts, which is inside the section.
    pub offset: ByteOffset,
    /// Its length in bytes, as the symbol gives it.
    pub size: u64,
}

/// What the cubin's index holds for each section of code.
#[derive(Debug)]
pub(crate) struct Slot<'data> {
    pub section: SectionIndex,
    name: &'data str,
    kind: FunctionKind,
    /// The function symbols in the section, by offset. Its own comes first.
    symbols: Vec<SymbolIndex>,
}

impl<'data> Slot<'data> {
    /// A section is code if its name, its flags or any symbol says so.
    pub fn find_all(sections: &[Section<'data>], symbols: &[Symbol<'data>]) -> Result<Vec<Self>> {
        let mut defined: Vec<_> =
            symbols.iter().filter(|it| it.is_function() && it.section.is_some()).collect();
        defined.sort_by_key(|symbol| (symbol.section, symbol.value));
        let mut groups = defined.chunk_by(|a, b| a.section == b.section).peekable();
        let mut slots = Vec::with_capacity(defined.len());
        for section in sections {
            let inside = groups.next_if(|group| group[0].section == Some(section.index));
            if inside.is_some() || section.claims_code() {
                slots.push(Self::new(section, inside.unwrap_or_default().to_vec())?);
            }
        }
        Ok(slots)
    }

    fn new(section: &Section<'data>, mut symbols: Vec<&Symbol<'data>>) -> Result<Self> {
        let size = section.data.len() as u64;
        if size != section.size() || size > u64::from(u32::MAX) {
            return Err(section.damaged("it is code, but the file does not hold its bytes"));
        }
        if section.is_table() {
            return Err(section.damaged("it is both code and a table"));
        }
        for symbol in symbols.iter().filter(|symbol| symbol.value != 0) {
            // Scans and patches take a kernel to start where its section does.
            if symbol.is_kernel() || symbol.value >= size {
                let (name, start) = (printable(symbol.name), symbol.value);
                return Err(section.damaged(format!("function {name} starts at {start:#x}")));
            }
        }
        let suffix = section.name.strip_prefix(".text.").unwrap_or(section.name);
        symbols.sort_by_key(|it| (it.value, !it.is_kernel(), it.name != suffix));
        let own = symbols.first().filter(|symbol| symbol.value == 0);
        let name = own.map_or(suffix, |symbol| symbol.name);
        let is_kernel = own.is_some_and(|symbol| symbol.is_kernel());
        Ok(Self {
            section: section.index,
            name,
            kind: if is_kernel { FunctionKind::Kernel } else { FunctionKind::of_callee(name) },
            symbols: symbols.iter().map(|symbol| symbol.index).collect(),
        })
    }
}

/// One section of code: a kernel or a device function, with its subroutines.
#[derive(Clone, Copy)]
pub struct Function<'a> {
    pub(crate) cubin: &'a Cubin<'a>,
    pub(crate) index: usize,
}

impl<'a> Function<'a> {
    pub(crate) fn slot(self) -> &'a Slot<'a> {
        &self.cubin.slots[self.index]
    }

    /// The cubin that holds it.
    pub fn cubin(self) -> &'a Cubin<'a> {
        self.cubin
    }

    /// Its position in [`Cubin::functions`]. Unlike its name, this is unique.
    pub fn index(self) -> usize {
        self.index
    }

    /// The name of its symbol, or of its section where it has none.
    pub fn name(self) -> &'a str {
        self.slot().name
    }

    /// Which of the functions of its name it is, from zero, unless it is the only one. A linker keeps
    /// each object's local functions, the compiler's helpers among them.
    pub fn namesake(self) -> Option<usize> {
        let named = self.cubin.indices_named(self.name());
        named.binary_search(&self.index).ok().filter(|_| named.len() > 1)
    }

    /// Who calls it. A helper is known by its name alone, so this is no reason to trust one.
    pub fn kind(self) -> FunctionKind {
        self.slot().kind
    }

    /// Its section.
    pub fn section(self) -> &'a Section<'a> {
        &self.cubin.sections[self.slot().section.get()]
    }

    /// The bytes of its section. In a damaged file their number may be any.
    pub fn code(self) -> &'a [u8] {
        self.section().data
    }

    /// The symbols that name its start: its own, then any aliases.
    pub fn symbols(self) -> impl Iterator<Item = &'a Symbol<'a>> {
        self.symbols_from(0).take_while(|symbol| symbol.value == 0)
    }

    fn symbols_from(self, offset: u32) -> impl Iterator<Item = &'a Symbol<'a>> {
        let all = &self.slot().symbols;
        let symbol = move |&index: &SymbolIndex| self.cubin.symbol(index);
        let is_before = |index: &_| symbol(index).is_some_and(|it| it.value < offset.into());
        all[all.partition_point(is_before)..].iter().filter_map(symbol)
    }

    /// The other functions in its section, by offset.
    pub fn subroutines(self) -> impl Iterator<Item = Subroutine<'a>> {
        self.subroutines_from(ByteOffset(0))
    }

    /// Those of its [subroutines](Self::subroutines) that start at `offset` or later.
    pub fn subroutines_from(self, offset: ByteOffset) -> impl Iterator<Item = Subroutine<'a>> {
        self.symbols_from(offset.0.max(1)).map(|symbol| {
            let callee = symbol.name.strip_prefix('$').and_then(|name| name.split_once('$'));
            let name = callee.map_or(symbol.name, |(_, name)| name);
            Subroutine {
                name,
                kind: FunctionKind::of_callee(name),
                symbol: symbol.index,
                offset: ByteOffset(symbol.value as u32),
                size: symbol.size,
            }
        })
    }

    /// The relocations that fill in its instructions, in no particular order.
    pub fn relocations(self) -> impl Iterator<Item = Relocation> {
        self.cubin.relocations(self.slot().section)
    }

    pub(crate) fn attached(self) -> impl Iterator<Item = &'a Section<'a>> + Clone {
        self.cubin.attached_to(self.slot().section)
    }

    /// The records of its own `.nv.info` section.
    pub fn attributes(self) -> impl Iterator<Item = Attribute<'a>> {
        let sections = self.attached().filter(|section| section.kind() == SHT_CUDA_INFO);
        sections.flat_map(|section| Attributes { rest: section.data })
    }

    pub(crate) fn attribute(self, kind: AttributeKind) -> Option<Attribute<'a>> {
        self.attributes().find(|attribute| attribute.kind == kind)
    }

    /// The section that `c[bank][…]` reads: the function's own, or else the cubin's.
    pub fn constant_bank(self, bank: u8) -> Option<&'a Section<'a>> {
        self.attached().find(|section| section.constant_bank() == Some(bank)).or_else(|| {
            let (_, shared) = self.cubin.shared_banks.iter().find(|(number, _)| *number == bank)?;
            self.cubin.sections.get(shared.get())
        })
    }
}

impl fmt::Debug for Function<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Function({})", printable(self.name()))
    }
}
