//! Cuts one kernel out of a cubin, to run beside the module that it came from.
//!
//! An *excerpt* is a cubin of one kernel and the functions that it calls. It has no `__device__`
//! variables of its own: [`cut`] leaves them undefined, and [`bind`] fills in the addresses that
//! they have in the loaded module. [`survey`] tells for which kernels that gives the same behaviour.
#![forbid(unsafe_code)]

mod constants;
mod headers;
mod references;
mod role;
mod survey;
mod write;

use std::collections::{BTreeSet, HashMap};

use sass_cubin::{Cubin, Function, Section, SectionIndex, Symbol, SymbolIndex};
pub use survey::{Inseparable, survey};

use crate::{headers::Headers, role::Role, write::Selection};

/// One kernel, with what it needs.
#[derive(Debug)]
pub struct Excerpt {
    /// The cubin, which the driver takes only once it is [bound](bind).
    pub cubin: Vec<u8>,
    /// The variables that it leaves undefined.
    pub variables: Vec<String>,
}

/// The excerpt of `kernel`, whose cubin has passed the [`survey`]. It keeps the table of lines.
pub fn cut(kernel: Function) -> Excerpt {
    let (cubin, functions) = (kernel.cubin(), with_callees(kernel));
    let headers = Headers::of(cubin);
    let roles = Role::of_each(cubin, &headers);
    let is_kept = |section: &Section| match roles[section.index.0 as usize] {
        Role::Function(code) => functions.contains(&code),
        Role::Shared | Role::Lines => true,
        Role::Variables | Role::Unneeded | Role::Unknown => false,
    };
    let loaded = cubin.sections().iter().filter(|it| it.is_loaded() && is_kept(it));
    let named = loaded.flat_map(|it| cubin.relocations(it.index)).map(|it| it.symbol);
    let variables: BTreeSet<_> = named.filter(|&it| is_variable(cubin, it)).collect();

    let mut selection = Selection::new(cubin, headers, is_kept);
    variables.iter().for_each(|&variable| selection.leave_undefined(variable));
    let variables = variables.iter().filter_map(|&it| Some(cubin.symbol(it)?.name.to_owned()));
    Excerpt { cubin: selection.write(), variables: variables.collect() }
}

/// `excerpt` without its table of lines, and with each variable of `addresses` at its address.
pub fn bind(excerpt: &Cubin, addresses: &HashMap<&str, u64>) -> Vec<u8> {
    let headers = Headers::of(excerpt);
    let roles = Role::of_each(excerpt, &headers);
    let is_kept = |section: &Section| roles[section.index.0 as usize] != Role::Lines;
    let mut selection = Selection::new(excerpt, headers, is_kept);
    for symbol in excerpt.symbols().iter().filter(|it| it.section.is_none()) {
        if let Some(&address) = addresses.get(symbol.name) {
            selection.resolve(symbol.index, address);
        }
    }
    selection.write()
}

/// The code of `kernel` and of all that it may call by name.
fn with_callees(kernel: Function) -> BTreeSet<SectionIndex> {
    let (cubin, mut found, mut pending) = (kernel.cubin(), BTreeSet::new(), vec![kernel]);
    while let Some(function) = pending.pop() {
        if found.insert(function.section().index) {
            let homes = function.relocations().filter_map(|it| cubin.symbol(it.symbol)?.section);
            pending.extend(homes.filter_map(|home| cubin.function_in(home)));
        }
    }
    found
}

fn home_of<'a>(cubin: &'a Cubin, symbol: &Symbol) -> Option<&'a Section<'a>> {
    cubin.sections().get(symbol.section?.0 as usize)
}

fn is_variable(cubin: &Cubin, symbol: SymbolIndex) -> bool {
    cubin.symbol(symbol).and_then(|it| home_of(cubin, it)).is_some_and(Section::is_global_memory)
}
