//! Which kernels would behave in an excerpt as they do in their own module.

use std::collections::{BTreeSet, HashSet};

use object::elf;
use sass_common::printable;
use sass_cubin::{Cubin, FunctionKind, Relocation, Section, Symbol};
use sass_isa::Table;

use crate::{
    constants,
    headers::{Headers, SHT_CUDA_CALLGRAPH},
    home_of, references,
    role::Role,
};

/// The kinds of relocation that fill in the target of a call.
const CALLS: [u32; 3] = [58, 75, 114];
/// The types of the symbols of texture, surface and sampler references.
const TEXTURE_TYPES: [u8; 3] = [10, 11, 12];
/// The prefix of the undefined symbols that the driver defines for each module. They are no imports.
const RESERVED_SHARED_MEMORY: &str = ".nv.reservedSmem.";
/// Set in `st_other` for a `__managed__` variable.
const STO_CUDA_MANAGED: u8 = 4;

/// Why no kernel of a cubin can run from an excerpt.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Inseparable {
    #[error("it is not linked")]
    Relocatable,
    #[error("its section {} is of an unknown kind", printable(.0))]
    UnknownSection(String),
    /// A pointer would lead to the function in the module that made the pointer, and not to the
    /// instrumented one in the excerpt.
    #[error("its code has pointers to functions")]
    FunctionPointers,
    #[error("it holds the device runtime")]
    DeviceRuntime,
    /// The driver sets it up for each module, in a way that an address does not convey.
    #[error("{} is managed, imported, or a texture or surface reference", printable(.0))]
    SpecialVariable(String),
    #[error("{} has no name of its own to be found by", printable(.0))]
    Ambiguous(String),
    #[error("{} is shared in a way that cannot be followed", printable(.0))]
    Entangled(String),
}

/// The kernels of `cubin` that must stay in their own module, since they read `__constant__`
/// variables that the host may change. All others can be [cut](crate::cut) out.
pub fn survey(cubin: &Cubin, table: &Table) -> Result<BTreeSet<String>, Inseparable> {
    if cubin.header().relocatable {
        return Err(Inseparable::Relocatable);
    }
    let headers = Headers::of(cubin);
    let roles = Role::of_each(cubin, &headers);
    let changeable = constants::changeable_bank(cubin);
    let surveyor = Surveyor { cubin, headers, roles, changeable };
    surveyor.check_symbols()?;
    cubin.sections().iter().try_for_each(|section| surveyor.check_section(section))?;

    let Some(bank) = changeable else { return Ok(BTreeSet::new()) };
    let readers = cubin.functions().filter(|&it| constants::may_read(it, bank, table));
    let users = readers.flat_map(|it| it.calling_kernels().chain([it]));
    Ok(users.filter(|it| it.kind() == FunctionKind::Kernel).map(|it| it.name().into()).collect())
}

struct Surveyor<'a> {
    cubin: &'a Cubin<'a>,
    headers: Headers,
    roles: Vec<Role>,
    changeable: Option<&'a Section<'a>>,
}

impl Surveyor<'_> {
    fn role(&self, section: &Section) -> Role {
        self.roles[section.index.0 as usize]
    }

    fn check_symbols(&self) -> Result<(), Inseparable> {
        let mut names = HashSet::new();
        for (symbol, raw) in self.cubin.symbols().iter().zip(&self.headers.symbols) {
            let home = home_of(self.cubin, symbol);
            let is_variable = home.is_some_and(Section::is_global_memory) && symbol.size > 0;
            let is_imported = home.is_none()
                && !symbol.is_function()
                && raw.st_bind() == elf::STB_GLOBAL
                && !symbol.name.starts_with(RESERVED_SHARED_MEMORY);
            let is_managed = is_variable && raw.st_other & STO_CUDA_MANAGED != 0;
            if symbol.name.starts_with("__cuda_syscall_cnp") {
                return Err(Inseparable::DeviceRuntime);
            } else if is_imported || is_managed || TEXTURE_TYPES.contains(&raw.st_type()) {
                return Err(Inseparable::SpecialVariable(symbol.name.into()));
            } else if (is_variable || symbol.is_kernel()) && !names.insert(symbol.name) {
                return Err(Inseparable::Ambiguous(symbol.name.into()));
            }
        }
        Ok(())
    }

    fn check_section(&self, section: &Section) -> Result<(), Inseparable> {
        let is_graph = self.headers.kind(section) == SHT_CUDA_CALLGRAPH;
        if self.role(section) == Role::Unknown {
            return Err(Inseparable::UnknownSection(section.name.into()));
        } else if is_graph && references::has_indirect_calls(section.data) {
            return Err(Inseparable::FunctionPointers);
        }
        let mut relocations = self.cubin.relocations(section.index).filter(|_| section.is_loaded());
        relocations.try_for_each(|relocation| match self.cubin.symbol(relocation.symbol) {
            Some(symbol) => self.check_reference(section, relocation, symbol),
            None => Ok(()),
        })
    }

    /// Checks that an excerpt can still fill in `relocation`, which puts the address of `symbol` into `section`.
    fn check_reference(
        &self,
        section: &Section,
        relocation: Relocation,
        symbol: &Symbol,
    ) -> Result<(), Inseparable> {
        let Some(home) = home_of(self.cubin, symbol) else { return Ok(()) };
        let (from, to) = (self.role(section), self.role(home));
        let is_call = CALLS.contains(&relocation.kind.0) && from == Role::Function(section.index);
        let is_changeable = self.changeable.is_some_and(|bank| bank.index == home.index);
        let can_fill = || relocation.fill(&mut [0; 16], 0, None).is_some();
        match to {
            Role::Function(_) if from == to => Ok(()),
            Role::Function(code) if code == home.index => {
                is_call.then_some(()).ok_or(Inseparable::FunctionPointers)
            }
            // The variables stay where they are, with the addresses that they hold.
            _ if from == Role::Variables => Ok(()),
            Role::Variables if symbol.size > 0 && can_fill() => Ok(()),
            Role::Shared if !(is_changeable && from == Role::Shared) => Ok(()),
            _ => Err(Inseparable::Entangled(symbol.name.into())),
        }
    }
}
