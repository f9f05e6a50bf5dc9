//! What a pass can ask of a function's cubin.

use sass_common::ByteOffset;
use sass_cubin::{Function, FunctionKind, Relocation, Section};

pub fn static_shared_memory(function: Function) -> Option<u32> {
    let is_plain =
        function.kind() == FunctionKind::Kernel && !function.uses_reserved_shared_memory();
    let least = function.cubin().reserved_shared_memory();
    function.shared_memory_size().max(least).try_into().ok().filter(|_| is_plain)
}

pub fn routine_at(function: Function<'_>, offset: u32) -> &str {
    let earlier = function.subroutines().take_while(|it| it.offset.0 <= offset);
    earlier.last().map_or(function.name(), |it| it.name)
}

pub fn linked_symbol(function: Function<'_>, offset: ByteOffset) -> Option<&str> {
    symbol_at(function, function.relocations(), offset.0)
}

pub fn constant_symbol(function: Function<'_>, bank: u32, offset: u32) -> Option<&str> {
    let relocations = function.cubin().relocations(constant_bank(function, bank)?.index);
    symbol_at(function, relocations, offset)
}

pub fn constant_object_size(function: Function, bank: u32, offset: u32) -> Option<u32> {
    let bank = Some(constant_bank(function, bank)?.index);
    let symbols = function.cubin().symbols().iter();
    let here = symbols.filter(|it| it.section == bank && it.value == u64::from(offset));
    here.map(|symbol| symbol.size).max()?.try_into().ok()
}

pub fn constant_bank_size(function: Function, bank: u32) -> Option<u32> {
    constant_bank(function, bank)?.size().try_into().ok()
}

fn constant_bank(function: Function<'_>, bank: u32) -> Option<&Section<'_>> {
    function.constant_bank(bank.try_into().ok()?)
}

fn symbol_at(
    function: Function<'_>,
    mut relocations: impl Iterator<Item = Relocation>,
    offset: u32,
) -> Option<&str> {
    let relocation = relocations.find(|it| it.offset == u64::from(offset))?;
    Some(function.cubin().symbol(relocation.symbol)?.name)
}
