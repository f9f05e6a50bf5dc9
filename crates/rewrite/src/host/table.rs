//! The functions of `SassHost`, in the order of the header that documents them.

use std::panic::{AssertUnwindSafe, catch_unwind};

use sass_cubin::FunctionKind;
use sass_ir::{BlockId, OpId, Role, Side, ValueId};
use sass_isa::{abi::Abi, semantics::Semantics};
use sass_pass_sdk::{
    Access, Float, Operand, Predicate, Register, Term,
    abi::{self, List, Slice, Text},
};
use sass_signatures::Level;

use super::{Call, HostError, control, facts, instructions};

/// Defines each function around a body that takes the [`Call`] and may fail. On failure the pass
/// gets zero, false or nothing.
macro_rules! host {
    ($call:ident; $($name:ident($($argument:ident: $kind:ty),*) -> $result:ty $body:block)*) => {
        pub static HOST: abi::Host = abi::Host { size: size_of::<abi::Host>(), $($name),* };
        $(
            unsafe extern "C" fn $name(context: abi::Context $(, $argument: $kind)*) -> $result {
                // SAFETY: `Call::enter` made the context, and the pass uses it only during that
                // call, on that thread.
                let call = unsafe { &mut *context.cast::<Call>() };
                let answer = |$call: &mut Call| -> Result<$result, HostError> { Ok($body) };
                let answer = catch_unwind(AssertUnwindSafe(|| answer(call)));
                let panicked = |_| Err(HostError::Misuse("sass2mlir itself panicked".into()));
                answer.unwrap_or_else(panicked).map_err(|error| call.note(error)).unwrap_or_default()
            }
        )*
    };
}

host! { call;
    report(line: Text) -> () { call.lines.push(copy(line)) }
    describe_change(summary: Text) -> () { call.summary = Some(copy(summary)) }
    refuse(reason: Text) -> () { call.refusal.get_or_insert(copy(reason)); }
    fail(cause: Text) -> () { call.failure.get_or_insert(copy(cause)); }
    last_error() -> Text { call.last_error.as_str().into() }

    is_applying() -> bool { call.entry.is_applying }
    option(key: Text, index: usize, item: *mut Text) -> bool {
        let key = copy(key);
        let found = call.entry.options.get(&key).and_then(|setting| setting.items.get(index));
        if !call.asked_keys.contains(&key) {
            call.asked_keys.push(key);
        }
        give(item, found.map(|text| text.as_str().into()))
    }
    reject_option(key: Text, cause: Text) -> () {
        call.rejected_key.get_or_insert(copy(key));
        call.failure.get_or_insert(copy(cause));
    }
    use_signatures() -> () { call.uses_signatures = true }

    function_name() -> Text { call.subject()?.source.name().into() }
    is_kernel() -> bool { call.subject()?.source.kind() == FunctionKind::Kernel }
    sm() -> u32 { call.subject()?.source.cubin().sm().number.into() }
    finding(index: usize, finding: *mut abi::Finding) -> bool {
        let found = call.subject()?.findings()?.get(index);
        give(finding, found.map(|it| abi::Finding {
            rule: it.rule.as_str().into(),
            name: it.name.as_str().into(),
            message: it.message.as_str().into(),
            is_match: it.level == Level::Match,
        }))
    }

    blocks() -> List {
        let blocks = call.editor()?.blocks();
        call.lend_handles(blocks.map(|it| it.0))
    }
    successors(of: u32) -> List {
        let blocks = call.editor()?.successors(block(of))?;
        call.lend_handles(blocks.iter().map(|it| it.0))
    }
    block_number(of: u32) -> u32 { call.editor()?.successors(block(of)).map(|_| block(of).0)? }
    loop_header(of: u32) -> u32 { handle(call.editor()?.loops_around(block(of))?.next().map(|it| it.0)) }
    loop_depth(of: u32) -> u32 { call.editor()?.loops_around(block(of))?.count() as u32 }

    ops(of: u32) -> List {
        let ops = call.editor()?.ops(block(of))?;
        call.lend_handles(ops.iter().map(|it| it.0))
    }
    block_of(of: u32) -> u32 { handle(Some(call.editor()?.block_of(op(of))?.0)) }
    mnemonic(of: u32) -> Text { call.editor()?.mnemonic(op(of))?.unwrap_or_default().as_str().into() }
    text(of: u32) -> Text {
        let text = call.editor()?.text(op(of))?;
        call.lend_text(text)
    }
    names_place(of: u32) -> bool { call.editor()?.names_place(op(of))? }
    accesses_memory(of: u32) -> bool {
        let semantics = call.editor()?.mnemonic(op(of))?.and_then(Semantics::of_mnemonic);
        semantics.is_none_or(Semantics::accesses_memory)
    }
    offset(of: u32) -> u32 { call.editor()?.offset(op(of))?.unwrap_or_default().0 }

    inputs(of: u32) -> List {
        let values = call.editor()?.inputs(op(of))?;
        call.lend_handles(values.iter().map(|it| it.0))
    }
    results(of: u32) -> List {
        let values = call.editor()?.results(op(of))?;
        call.lend_handles(values.iter().map(|it| it.0))
    }
    input_operand(of: u32, index: usize) -> i32 {
        match call.editor()?.role(op(of), index)? {
            Role::Guard => abi::GUARD,
            Role::Operand(operand) => operand as i32,
            Role::Implicit => abi::IMPLICIT,
        }
    }
    value_register(of: u32) -> Text {
        let name = call.editor()?.register(value(of))?;
        call.lend_text(name)
    }
    definition(of: u32) -> u32 { handle(call.editor()?.definition(value(of))?.map(|it| it.0)) }
    incoming(of: u32) -> List {
        let values = call.editor()?.incoming(value(of))?;
        call.lend_handles(values.iter().map(|it| it.0))
    }
    users(of: u32) -> List {
        let ops = call.editor()?.users(value(of))?;
        call.lend_handles(ops.iter().map(|it| it.0))
    }
    outgoing(of: u32) -> List {
        let values = call.editor()?.outgoing(value(of))?;
        call.lend_handles(values.iter().map(|it| it.0))
    }

    insert(place: u32, anchor: u32, assembly: Text, inputs: List) -> u32 {
        // SAFETY: the pass lends the list for this call.
        let inputs: Vec<_> = unsafe { inputs.items() }.iter().copied().map(value).collect();
        let (side, assembly) = (side(place)?, copy(assembly));
        handle(Some(call.editor()?.insert(side, op(anchor), &assembly, &inputs)?.0))
    }
    move_op(of: u32, place: u32, anchor: u32) -> bool {
        call.editor()?.move_op(op(of), side(place)?, op(anchor)).map(|()| true)?
    }
    erase(of: u32) -> bool { call.editor()?.erase(op(of)).map(|()| true)? }
    set_input(of: u32, index: usize, to: u32) -> bool {
        call.editor()?.set_input(op(of), index, value(to)).map(|()| true)?
    }
    replace_uses(old: u32, new: u32) -> bool {
        call.editor()?.replace_uses(value(old), value(new)).map(|()| true)?
    }
    replace_body_with_exit() -> u32 {
        handle(call.subject()?.replace_body_with_exit().ops(BlockId(0))?.first().map(|it| it.0))
    }

    reserve(bytes: usize) -> u64 { call.subject()?.reserve(bytes)? }
    add_counter(of: u32, address: u64) -> () { call.subject()?.add_counter(block(of), address, [1, 0])? }

    add_probe(place: u32, anchor: u32, code: Text, handler: Text) -> bool {
        let (side, handler) = (side(place)?, Some(copy(handler)).filter(|it| !it.is_empty()));
        call.editor()?.add_probe(side, op(anchor), copy(code), handler).map(|()| true)?
    }
    add_routine(name: Text, code: Text) -> bool {
        call.editor()?.add_routine(copy(name), copy(code)).map(|()| true)?
    }
    keep_registers() -> u32 {
        let source = call.subject()?.source;
        call.editor()?.keep_registers(source).map_or(abi::NONE, u32::from)
    }
    ledger() -> u64 { call.subject()?.ledger()? }
    add_site(of: u32, address: u64) -> () { call.subject()?.add_site(op(of), address, None)? }

    static_shared_memory() -> u32 {
        facts::static_shared_memory(call.subject()?.source).unwrap_or(u32::MAX)
    }
    linked_symbol(of: u32) -> Text {
        let (offset, source) = (call.editor()?.offset(op(of))?, call.subject()?.source);
        offset.and_then(|offset| facts::linked_symbol(source, offset)).unwrap_or_default().into()
    }
    constant_symbol(bank: u32, offset: u32) -> Text {
        facts::constant_symbol(call.subject()?.source, bank, offset).unwrap_or_default().into()
    }
    constant_object_size(bank: u32, offset: u32) -> u32 {
        facts::constant_object_size(call.subject()?.source, bank, offset).unwrap_or(0)
    }
    constant_bank_size(bank: u32) -> u32 {
        facts::constant_bank_size(call.subject()?.source, bank).unwrap_or(0)
    }

    has_modifier(of: u32, name: Text) -> bool {
        call.subject()?.instruction(op(of))?.is_some_and(|it| it.has_modifier(&copy(name)))
    }
    guard(of: u32, answer: *mut Predicate) -> bool {
        let guard = call.subject()?.instruction(op(of))?.map(|it| it.guard);
        give(answer, guard.filter(|it| !it.is_always()).map(instructions::predicate))
    }
    operands(of: u32) -> Slice<Operand> {
        let instruction = call.subject()?.instruction(op(of))?;
        call.operands = instruction.iter().flat_map(|it| it.operands()).map(instructions::operand).collect();
        Slice::of(&call.operands)
    }
    accesses(of: u32, answer: *mut Slice<Access>) -> bool {
        let accesses = call.subject()?.instruction(op(of))?.and_then(|it| instructions::accesses(&it));
        give(answer, accesses.map(|accesses| lend(&mut call.accesses, accesses)))
    }
    register_holding(of: u32, answer: *mut Register) -> bool {
        give(answer, call.subject()?.register_holding(value(of))?.map(instructions::register))
    }
    input_in(of: u32, file: u8, number: u8) -> u32 {
        let is_it = |it: Register| (it.file as u8, it.number) == (file, number);
        let mut inputs = call.subject()?.inputs_by_register(op(of))?.into_iter();
        handle(inputs.find(|&(it, _)| is_it(instructions::register(it))).map(|(_, it)| it.0))
    }
    computation(of: u32, answer: *mut Slice<Term>) -> u32 {
        let (kind, terms) = call.subject()?.computation(value(of))?.unwrap_or_default();
        give(answer, Some(lend(&mut call.terms, terms)));
        kind
    }

    driver_offset(name: Text, offset: *mut u32) -> bool {
        give(offset, Abi::of(call.subject()?.source.cubin().sm()).offset_of(&copy(name)))
    }
    can_assemble(assembly: Text) -> bool {
        call.subject()?.table.try_assemble(&copy(assembly), Default::default()).is_some()
    }

    control(of: u32, answer: *mut abi::Control) -> bool {
        give(answer, call.editor()?.control(op(of))?.map(control::to_abi))
    }
    set_control(of: u32, to: *const abi::Control) -> bool {
        // SAFETY: the pass lends the control for this call.
        let to = unsafe { to.as_ref() }.copied().map(control::from_abi);
        call.editor()?.set_control(op(of), to).map(|()| true)?
    }
    reuse_bit(of: u32, operand: usize) -> u8 { call.editor()?.reuse_bit(op(of), operand)?.unwrap_or(0) }

    add_striped_counter(of: u32, address: u64, stripes: u32, stride: u32) -> () {
        call.subject()?.add_counter(block(of), address, [stripes, stride])?
    }
    add_described_site(of: u32, address: u64, description: Text) -> () {
        call.subject()?.add_site(op(of), address, Some(copy(description)))?
    }
    join_block(of: u32) -> u32 { handle(call.editor()?.join_block(value(of))?.map(|it| it.0)) }
    routine_at(offset: u32) -> Text { facts::routine_at(call.subject()?.source, offset).into() }
    arithmetic(of: u32, floats: *mut Slice<Float>, results: *mut usize) -> u32 {
        let found = super::arithmetic::of(call.subject()?.instruction(op(of))?.as_ref());
        give(results, found.as_ref().map(|it| it.results.len()));
        give(floats, found.as_ref().map(|it| lend(&mut call.floats, [&it.results[..], &it.inputs].concat())));
        found.map_or(abi::NONE, |it| it.operation as u32)
    }

    use_condition(key: Text) -> () {
        call.asked_keys.push(copy(key));
        call.requests.condition = Some(copy(key));
    }
    use_device_function(file: Text, name: Text, types: Text, words: List) -> () {
        let keys = [file, name, types].map(copy);
        call.asked_keys.extend(keys.clone());
        // SAFETY: the pass lends the list for this call.
        call.requests.tool = Some((keys, unsafe { words.items() }.to_vec()));
    }
    has_selected_ops() -> bool { call.subject()?.has_selected_ops() }
    site_number(of: u32) -> u32 { call.subject()?.site_number(op(of))?.unwrap_or(u32::MAX) }
    transfers_control(of: u32) -> bool {
        let instruction = call.subject()?.instruction(op(of))?;
        instruction.as_ref().and_then(Semantics::of).is_none_or(|it| it.transfers_control())
    }
    add_linked_routine(name: Text, prologue: Text, floor: u32) -> bool {
        let code = call.subject()?.linked_routine(&copy(prologue), floor)?;
        call.editor()?.add_routine(copy(name), code).map(|()| true)?
    }
}

fn copy(text: Text) -> String {
    // SAFETY: this is called only on text that the pass lends for the call that is under way.
    unsafe { text.copied() }
}

/// Stores `answer` where the pass asked for it, and says whether there is one.
fn give<T>(place: *mut T, answer: Option<T>) -> bool {
    // SAFETY: the pass lends the place for this call.
    answer.map(|answer| (!place.is_null()).then(|| unsafe { place.write(answer) })).is_some()
}

/// Keeps `items` in `store`, so that they outlast the call.
fn lend<T>(store: &mut Vec<T>, items: Vec<T>) -> Slice<T> {
    *store = items;
    Slice::of(store)
}

pub(super) fn handle(number: Option<u32>) -> u32 {
    number.map_or(abi::NONE, |number| number + 1)
}

fn block(handle: u32) -> BlockId {
    BlockId(handle.wrapping_sub(1))
}

fn op(handle: u32) -> OpId {
    OpId(handle.wrapping_sub(1))
}

fn value(handle: u32) -> ValueId {
    ValueId(handle.wrapping_sub(1))
}

fn side(number: u32) -> Result<Side, HostError> {
    match number {
        abi::BEFORE => Ok(Side::Before),
        abi::AFTER => Ok(Side::After),
        _ => Err(HostError::Misuse(format!("{number} is no side"))),
    }
}
