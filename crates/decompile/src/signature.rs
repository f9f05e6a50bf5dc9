//! A kernel's parameters: their layout from the cubin, and their types from its mangled name.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use sass_common::demangle;
use sass_cubin::Function;
use sass_isa::abi::Abi;

use crate::{Refusal, ir::RoutineId, ptx::Scalar, types::Type};

/// The most alignment that a parameter gets, unless the gap before it needs more.
const USUAL_ALIGNMENT: u32 = 16;
/// A kernel with so few registers can get twice as many, and still run in the largest block.
const FEW_REGISTERS: u32 = 32;
/// The registers that each of a multiprocessor's four schedulers has for each lane.
const REGISTERS_PER_LANE: u32 = 512;

pub struct Parameter {
    /// Where it is in constant bank 0.
    pub offset: u32,
    pub bytes: u32,
    pub alignment: u32,
    pub declared: Declared,
}

/// What the mangled name says of a parameter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Declared {
    Nothing,
    /// It points to something that is no number.
    Pointer,
    Type(Type),
    /// Any other type, such as a class or an enum.
    Class,
}

impl Parameter {
    /// Whether it is passed as a struct of bytes.
    pub fn is_aggregate(&self) -> bool {
        self.bytes != self.alignment || self.bytes > 8
    }
}

/// The kernel's parameters, each with an alignment that makes a compiler put it at the same offset.
pub fn parameters(kernel: Function<'_>) -> Result<Vec<Parameter>, Refusal> {
    let (stated, base) = (kernel.parameters(), Abi::of(kernel.cubin().sm()).parameters);
    let signature = demangle(kernel.name());
    let names = parameter_list(&signature).filter(|it| it.len() == stated.len());
    let (mut parameters, mut end) = (Vec::new(), 0_u32);
    for (nth, parameter) in stated.iter().enumerate() {
        let (offset, bytes) = (parameter.offset.wrapping_sub(base), parameter.size);
        let greatest = 1 << (offset | bytes | 1 << 12).trailing_zeros();
        let alignment = [greatest.min(USUAL_ALIGNMENT), greatest]
            .into_iter()
            .find(|&it| end.next_multiple_of(it) == offset && bytes > 0)
            .ok_or(Refusal::Function("its parameters have a gap that no alignment explains"))?;
        let declared =
            names.as_ref().map_or(Declared::Nothing, |names| declared(names[nth], bytes));
        parameters.push(Parameter { offset: parameter.offset, bytes, alignment, declared });
        end = offset + bytes;
    }
    Ok(parameters)
}

/// The types between the last parentheses of a signature.
fn parameter_list(signature: &str) -> Option<Vec<&str>> {
    let inner = signature.strip_suffix(')')?;
    let (mut depth, mut end, mut names) = (0, inner.len(), Vec::new());
    for (at, letter) in inner.char_indices().rev() {
        match letter {
            ')' | '>' | ']' => depth += 1,
            '(' | '<' | '[' if depth > 0 => depth -= 1,
            ',' | '(' if depth == 0 => {
                names.insert(0, inner[at + 1..end].trim());
                if letter == '(' {
                    return Some(names);
                }
                end = at;
            }
            _ => {}
        }
    }
    None
}

fn declared(name: &str, bytes: u32) -> Declared {
    let name = name.trim_end_matches(" restrict").trim_end_matches(" const");
    let Some(pointee) = name.strip_suffix('*').filter(|_| bytes == 8) else {
        return scalar(name)
            .filter(|it| it.bytes() == bytes)
            .map_or(Declared::Class, |it| Declared::Type(Type::Scalar(it)));
    };
    let (element, is_const) =
        pointee.strip_suffix(" const").map_or((pointee, false), |it| (it, true));
    scalar(element)
        .map_or(Declared::Pointer, |element| Declared::Type(Type::Pointer { element, is_const }))
}

/// A type of less than a word is taken to have no sign, since the code extends it.
fn scalar(name: &str) -> Option<Scalar> {
    Some(match name {
        "bool" | "char" | "signed char" | "unsigned char" => Scalar::U8,
        "short" | "unsigned short" => Scalar::U16,
        "int" => Scalar::I32,
        "unsigned int" => Scalar::U32,
        "long" | "long long" => Scalar::I64,
        "unsigned long" | "unsigned long long" => Scalar::U64,
        "float" => Scalar::F32,
        "double" => Scalar::F64,
        _ => return None,
    })
}

/// The largest block to build `kernel` for, so that it can be launched wherever the original can.
pub fn most_threads(kernel: Function<'_>) -> Option<u32> {
    let bounds = kernel.launch_bounds();
    let declared = bounds.required_threads.or(bounds.max_threads);
    let by_registers = kernel.register_count().filter(|&it| it > FEW_REGISTERS).map(|registers| {
        let warps = REGISTERS_PER_LANE / registers.min(255).next_multiple_of(8);
        (warps * 4 * 32).min(1024)
    });
    declared.map(|it| it.into_iter().fold(1, u32::saturating_mul)).or(by_registers)
}

/// The name of a routine of `kernel`, unlike that of any other kernel's.
pub fn routine_name(kernel: Function<'_>, id: RoutineId, symbol: &str) -> String {
    let signature = demangle(symbol);
    let name = signature.split(['(', '<']).next().and_then(|it| it.rsplit([':', ' ', '$']).next());
    let hash = FxBuildHasher.hash_one((kernel.name(), id)) as u32;
    format!("{}_{hash:08x}", identifier(name.unwrap_or_default()))
}

pub fn is_identifier(name: &str) -> bool {
    name.starts_with(|it: char| !it.is_ascii_digit())
        && name.bytes().all(|it| it == b'_' || it.is_ascii_alphanumeric())
}

/// The letters and digits of `name`, with one `_` between their runs.
pub fn identifier(name: &str) -> String {
    let runs = name.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
    let joined = Vec::from_iter(runs).join("_");
    if is_identifier(&joined) { joined } else { format!("x{joined}") }
}
