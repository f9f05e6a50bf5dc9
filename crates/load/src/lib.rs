//! Presents a cubin's functions as the view that analyses and rules work on.
//!
//! The cubin reader knows no instruction and the analyses know no file. This is the one place where
//! the two meet. It decodes only what leads to an indirect branch.
#![forbid(unsafe_code)]

mod jump_tables;

use sass_analysis::{Encoded, Function, Link, Linked, Program, Subroutine};
use sass_common::ByteOffset;
use sass_cubin::{Cubin, FunctionKind, Relocation, Section};
use sass_isa::Table;

/// Every function of `cubin`, in the order of [`Cubin::functions`].
pub fn program<'a>(cubin: &'a Cubin<'a>, table: &'a Table) -> Program<'a> {
    let mut functions: Vec<_> = cubin.functions().map(|it| with_guesses(it, table)).collect();
    for section in cubin.sections().iter().filter(|section| holds_pointers(cubin, section)) {
        for relocation in cubin.relocations(section.index) {
            if let Some((target, _)) = cubin.code_target(section.index, &relocation) {
                functions[target.index()].is_address_taken = true;
            }
        }
    }
    Program { sm: cubin.sm(), functions }
}

/// One function on its own. Only [`program`] tells whether its address is taken.
///
/// Code must not be rewritten on a guess, so here a disputed branch has no jump table.
pub fn function<'a>(source: sass_cubin::Function<'a>, table: &'a Table) -> Function<'a> {
    let mut function = with_guesses(source, table);
    function.jump_tables.retain(|table| !table.is_disputed);
    function
}

fn with_guesses<'a>(source: sass_cubin::Function<'a>, table: &'a Table) -> Function<'a> {
    let mut function = Function::new(source.name(), Encoded::new(table, source.code()));
    function.bytes = source.code();
    function.is_kernel = source.kind() == FunctionKind::Kernel;
    function.subroutines =
        source.subroutines().map(|it| Subroutine { name: it.name, start: it.offset }).collect();
    function.jump_tables = jump_tables::jump_tables(source, &*function.code);
    function.links = source.relocations().filter_map(|it| link(source, &it)).collect();
    function.links.sort_by_key(|link| link.at);
    function
}

fn link<'a>(source: sass_cubin::Function<'a>, relocation: &Relocation) -> Option<Link<'a>> {
    let cubin = source.cubin();
    let at = ByteOffset::of_index(ByteOffset(relocation.offset.try_into().ok()?).index());
    let to = match cubin.code_target(source.section().index, relocation) {
        Some((function, offset)) => Linked::Code { function: function.index(), offset },
        None => match cubin.symbol(relocation.symbol)? {
            symbol if symbol.section.is_some() => Linked::Data(symbol.name),
            symbol => Linked::External(symbol.name),
        },
    };
    Some(Link { at, to, bits: relocation.kind.instruction_bits().unwrap_or(u128::MAX) })
}

/// Whether running code can read the section. Debug information names every function.
fn holds_pointers(cubin: &Cubin<'_>, section: &Section<'_>) -> bool {
    let is_debug = section.name.contains("debug") && !section.is_loaded();
    !is_debug && cubin.function_in(section.index).is_none()
}
