//! What stands before a kernel: small functions, wrappers of PTX, and variables.

use std::collections::BTreeMap;

use super::syntax::{scalar_name, vector_name};
use crate::{
    Declaration,
    data::{Definition, POINTER_BYTES, Variables},
    ptx::{Ptx, Scalar, Slot},
    signature::identifier,
};

/// How many numbers of a variable's value stand on one line.
const NUMBERS_PER_LINE: usize = 8;

#[derive(Clone, Copy)]
pub struct Helper {
    pub name: &'static str,
    pub text: &'static str,
}

pub const BYTES: Helper = Helper {
    name: "Bytes",
    text: "template <int SIZE, int ALIGNMENT> struct alignas(ALIGNMENT) Bytes { unsigned char bytes[SIZE]; };\n",
};
pub const FIELD: Helper = Helper {
    name: "field",
    text: "template <class T, class S> __device__ __forceinline__ T field(const S &from, int offset) {\n  \
           T value;\n  memcpy(&value, from.bytes + offset, sizeof value);\n  return value;\n}\n",
};
pub const SHARED: Helper = Helper {
    name: "shared",
    text: "template <class T> __device__ __forceinline__ T *shared(unsigned address) { return (T *)__cvta_shared_to_generic(address); }\n",
};
pub const LOCAL: Helper = Helper {
    name: "local",
    text: "template <class T> __device__ __forceinline__ T *local(unsigned address) { return (T *)__cvta_local_to_generic(address); }\n",
};
pub const PAIR: Helper = Helper {
    name: "pair",
    text: "__device__ __forceinline__ u64 pair(unsigned low, unsigned high) { return (u64)high << 32 | low; }\n",
};
pub const EXIT: Helper = Helper {
    name: "exit_thread",
    text: "[[noreturn]] __device__ __forceinline__ void exit_thread() {\n  asm volatile(\"exit;\");\n  __builtin_unreachable();\n}\n",
};
const ARRAY: Helper = Helper {
    name: "Array",
    text: "template <class T, int COUNT> struct Array { T at[COUNT]; };\n",
};

/// The helpers that a kernel needs. They are sorted by name, which puts the types, with their
/// capitals, before the functions that use them.
#[derive(Default)]
pub struct Helpers {
    texts: BTreeMap<String, String>,
    wrappers: rustc_hash::FxHashMap<Ptx, String>,
}

impl Helpers {
    pub fn need(&mut self, helper: Helper) {
        if !helper.text.is_empty() && !self.texts.contains_key(helper.name) {
            self.texts.insert(helper.name.into(), helper.text.into());
        }
    }

    /// The name of a function that gives the results of `ptx`.
    pub fn wrapper(&mut self, ptx: Ptx, is_ordered: bool) -> &str {
        if !self.wrappers.contains_key(&ptx) {
            // Numbers among the operands go into the name. Wrappers that still share a name are
            // overloads, which differ in how many inputs they take.
            let operands = ptx.text().split([' ', ',']).enumerate().skip(1);
            let numbers = operands
                .filter(|it| it.1.parse::<u32>().is_ok())
                .map(|(nth, it)| format!(" {nth} {it}"));
            let name = identifier(&format!("ptx {}{}", ptx.name(), String::from_iter(numbers)));
            let text = self.wrapper_text(ptx, &name, is_ordered);
            self.texts.insert(format!("{name}/{}", ptx.inputs().count()), text);
            self.wrappers.insert(ptx, name);
        }
        &self.wrappers[&ptx]
    }

    fn wrapper_text(&mut self, ptx: Ptx, name: &str, is_ordered: bool) -> String {
        let results = Vec::from_iter(ptx.results());
        let (returned, members) = tuple(results[0].scalar(), results.len());
        if returned.starts_with(ARRAY.name) {
            self.need(ARRAY);
        }
        let held = if returned == "bool" { "unsigned" } else { &returned };
        let inputs = || ptx.inputs().enumerate().map(|(nth, slot)| (slot, format!("a{nth}")));
        let parameters = Vec::from_iter(
            inputs().map(|(slot, it)| format!("{} {it}", scalar_name(slot.scalar()))),
        );
        let outputs = Vec::from_iter(
            results
                .iter()
                .zip(members)
                .map(|(&slot, it)| operand(slot, "=", &format!("result{it}"))),
        );
        let assembly = assembly(
            ptx,
            is_ordered,
            &outputs,
            &Vec::from_iter(inputs().map(|(slot, it)| operand(slot, "", &it))),
        );
        let parameters = parameters.join(", ");
        format!(
            "__device__ __forceinline__ {returned} {name}({parameters}) {{\n  {held} result;\n  {assembly};\n  return result;\n}}\n"
        )
    }

    pub fn into_declarations(self) -> Vec<Declaration> {
        self.texts.into_iter().map(|(name, text)| Declaration { name, text: text.into() }).collect()
    }
}

/// A type for so many values, and how each is reached.
pub fn tuple(scalar: Scalar, count: usize) -> (String, Vec<String>) {
    match vector_name(scalar, count) {
        _ if count == 1 => (scalar_name(scalar).into(), vec![String::new()]),
        Some(vector) => {
            (vector, [".x", ".y", ".z", ".w"][..count].iter().map(|&it| it.into()).collect())
        }
        None => (
            format!("Array<{}, {count}>", scalar_name(scalar)),
            (0..count).map(|nth| format!(".at[{nth}]")).collect(),
        ),
    }
}

pub fn operand(slot: Slot, mode: &str, text: &str) -> String {
    match slot.scalar() {
        Scalar::Bool if mode.is_empty() => format!("\"r\"((unsigned)({text}))"),
        _ => format!("\"{mode}{}\"({text})", slot.constraint()),
    }
}

pub fn assembly(ptx: Ptx, is_ordered: bool, outputs: &[String], inputs: &[String]) -> String {
    let list = |operands: &[String]| {
        String::from_iter(
            operands
                .iter()
                .enumerate()
                .map(|(nth, it)| format!("{} {it}", if nth > 0 { "," } else { "" })),
        )
    };
    let (volatile, clobbers) = if is_ordered { (" volatile", " : \"memory\"") } else { ("", "") };
    let inputs = if inputs.is_empty() && !is_ordered {
        String::new()
    } else {
        format!(" :{}", list(inputs))
    };
    format!("asm{volatile}(\"{}\" :{}{inputs}{clobbers})", ptx.assembly('%'), list(outputs))
}

/// An array with the variable's symbol, size and first value.
pub fn variable(definition: &Definition<'_>, variables: &Variables<'_>) -> String {
    let (element, bytes) = match definition.size {
        _ if !definition.pointers.is_empty() => ("void *", POINTER_BYTES),
        size if size.is_multiple_of(4) => ("unsigned ", 4),
        _ => ("unsigned char ", 1),
    };
    let mut numbers = Vec::from_iter(definition.numbers(bytes as usize).map(|it| match bytes {
        POINTER_BYTES => format!("(void *){it:#x}"),
        _ => format!("{it:#x}"),
    }));
    for (at, &(target, offset)) in &definition.pointers {
        let nth = (at / POINTER_BYTES) as usize;
        numbers.resize(numbers.len().max(nth + 1), "nullptr".into());
        numbers[nth] = format!("(char *){} + {}", variables.name(target), offset.cast_signed());
    }
    let lines = Vec::from_iter(numbers.chunks(NUMBERS_PER_LINE).map(|it| it.join(", ")));
    let value = match &lines[..] {
        [] => String::new(),
        [only] => format!(" = {{{only}}}"),
        _ => format!(" = {{\n  {}\n}}", lines.join(",\n  ")),
    };
    let linkage = if definition.is_named { "" } else { "static " };
    let space = match definition {
        Definition { is_constant: true, .. } => "__constant__",
        Definition { is_managed: true, .. } => "__managed__",
        _ => "__device__",
    };
    let count = definition.size.div_ceil(bytes).max(1);
    format!("{linkage}{space} __align__(16) {element}{}[{count}]{value};\n", definition.name)
}
