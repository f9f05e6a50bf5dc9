//! Why a kernel's source would not do what its code does.

use sass_common::{ByteOffset, printable};
use sass_meaning::Primitive;

use crate::{
    Launch,
    ir::{Access, Effect, Kernel, Space},
    value::{Object, Op},
};

/// Why a function is not decompiled.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// A cubin does not record which registers a device function takes and gives.
    #[error(
        "it is no kernel, and a device function is only decompiled with a kernel that calls it"
    )]
    NoKernel,
    /// One of its instructions cannot be raised.
    #[error("{offset} {}: {why}", printable(text))]
    #[allow(missing_docs, reason = "the message shows each field")]
    Instruction { offset: ByteOffset, text: String, why: String },
    /// It uses a value that source code cannot name.
    #[error("{offset}: it needs {what}")]
    #[allow(missing_docs, reason = "the message shows each field")]
    Value { offset: ByteOffset, what: &'static str },
    /// Something about the function as a whole.
    #[error("{0}")]
    Function(&'static str),
    /// A variable that it reaches starts out with something that source code cannot name.
    #[error("the variable {} holds {what}", printable(name))]
    #[allow(missing_docs, reason = "the message shows each field")]
    Variable { name: String, what: &'static str },
    /// The text that it would join gives this name another meaning.
    #[error("the name {} is taken, by one of our helper functions or by another cubin; `sass2mlir extract` takes cubins apart", printable(.0))]
    Clash(String),
}

/// All that stands in the way of an optimized kernel, which has no unused value.
pub(crate) fn all(kernel: &Kernel, launch: &Launch<'_>) -> Vec<Refusal> {
    let (values, mut refusals) = (&kernel.values, Vec::new());
    for statement in kernel.statements() {
        let offset = statement.origin.offset;
        match &statement.effect {
            Effect::Unknown { text, why } => {
                refusals.push(Refusal::Instruction {
                    offset,
                    text: text.clone(),
                    why: why.clone(),
                });
            }
            Effect::Load(Access { space: Space::Local, .. })
            | Effect::Store(Access { space: Space::Local, .. }) => {
                let address = statement.inputs[0];
                let (base, at) =
                    values.with_number(Primitive::Add, address).unwrap_or((address, 0));
                if let Op::Address(Object::Frame(id)) = values[base].op
                    && at >= kernel.routines[id].frame.into()
                {
                    refusals.push(Refusal::Value { offset, what: "stack outside its own frame" });
                }
            }
            _ => {}
        }
    }
    for value in values.all().filter(|it| kernel.is_used[it.index()]) {
        let what = match values[value].op {
            Op::Unknown(what) => what.as_str(),
            Op::Address(Object::Import(_)) => "the address of a function",
            _ => continue,
        };
        refusals.push(Refusal::Value { offset: values.origin_of(value).offset, what });
    }
    if launch.kernel.uses_reserved_shared_memory() {
        refusals.push(Refusal::Function("it uses the shared memory that the system reserves"));
    }
    refusals
}
