//! Pairs the instructions of two functions, whatever their registers and offsets are.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use sass_common::ByteOffset;
use sass_isa::{Control, Instruction, Register, Value};
use serde::Serialize;
use similar::{Algorithm, DiffOp};

use crate::{Digest, Version};

/// Myers's algorithm is quadratic for unlike functions. After this long it settles for a coarse pairing.
const TIME_LIMIT: Duration = Duration::from_secs(5);

/// An instruction of the old function, of the new one, or of both.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Row {
    /// How the two differ.
    pub mark: Mark,
    /// The old instruction.
    pub old: Option<Line>,
    /// The new one.
    pub new: Option<Line>,
}

/// One instruction.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Line {
    /// Where it is.
    pub offset: ByteOffset,
    /// How it reads.
    pub text: String,
}

/// How the instructions of a [`Row`] differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mark {
    /// Not at all.
    Same,
    /// In the names of registers, the offset of a target, or the control bits.
    Rescheduled,
    /// They look alike, but read the results of other instructions, or other data.
    Inputs,
    /// In more than that.
    Changed,
    /// There is only a new one.
    Added,
    /// There is only an old one.
    Removed,
}

/// One function's instructions.
#[derive(Default)]
struct Listing {
    texts: Vec<String>,
    controls: Vec<Option<Control>>,
    /// The text of each without its registers and its target.
    shapes: Vec<String>,
    /// For each, the index of the last writer above it of each register that it reads, and then the
    /// index of its branch target.
    inputs: Vec<Vec<Option<usize>>>,
    references: HashMap<usize, Vec<Digest>>,
}

/// The instructions of both functions, side by side. [`Mark::Inputs`] is given only if `traces_inputs`.
/// Turn that off for a rescheduled function, where a moved instruction may be paired with a look-alike.
pub fn align(old: &Version<'_>, new: &Version<'_>, traces_inputs: bool) -> Vec<Row> {
    let (old, new) = (Listing::new(old), Listing::new(new));
    let deadline = Some(Instant::now() + TIME_LIMIT);
    let edits =
        similar::capture_diff_slices_deadline(Algorithm::Myers, &old.shapes, &new.shapes, deadline);
    let mut pairs = Vec::new();
    for (_, mut left, mut right) in edits.iter().map(DiffOp::as_tag_tuple) {
        pairs.extend((0..left.len().max(right.len())).map(|_| (left.next(), right.next())));
    }
    let alike = pairs.iter().filter_map(|&(left, right)| left.zip(right));
    let partners: HashMap<_, _> = alike.filter(|&(a, b)| old.shapes[a] == new.shapes[b]).collect();
    let has_other_inputs = |left: usize, right: usize| {
        let mut inputs = old.inputs[left].iter().zip(&new.inputs[right]);
        let is_other = |(old, new): (&Option<usize>, &Option<usize>)| {
            old.and_then(|it| partners.get(&it)).is_some_and(|&partner| Some(partner) != *new)
        };
        old.references.get(&left) != new.references.get(&right) || inputs.any(is_other)
    };
    let row = |(left, right): (Option<usize>, Option<usize>)| {
        let mark = match (left, right) {
            (None, _) => Mark::Added,
            (_, None) => Mark::Removed,
            (Some(a), Some(b)) if old.shapes[a] != new.shapes[b] => Mark::Changed,
            (Some(a), Some(b)) if traces_inputs && has_other_inputs(a, b) => Mark::Inputs,
            (Some(a), Some(b))
                if (&old.texts[a], old.controls[a]) == (&new.texts[b], new.controls[b]) =>
            {
                Mark::Same
            }
            _ => Mark::Rescheduled,
        };
        Row { mark, old: left.map(|it| old.line(it)), new: right.map(|it| new.line(it)) }
    };
    pairs.into_iter().map(row).collect()
}

impl Listing {
    fn new(version: &Version<'_>) -> Self {
        let (mut listing, mut scratch, mut writers) =
            (Self::default(), Instruction::default(), HashMap::new());
        let code = &version.function.code;
        for index in 0..code.count() {
            let instruction = code.instruction(index, &mut scratch);
            let unknown = || format!("UNKNOWN {}", code.word(index).unwrap_or_default());
            listing.texts.push(instruction.map_or_else(unknown, Instruction::to_string));
            listing.shapes.push(instruction.map_or_else(unknown, shape));
            listing.controls.push(instruction.map(|it| it.control));
            let target = instruction
                .and_then(Instruction::target)
                .map(|it| Some(ByteOffset(it as u32).index()));
            let read = instruction.into_iter().flat_map(Instruction::uses);
            listing.inputs.push(read.map(|it| writers.get(&it).copied()).chain(target).collect());
            writers
                .extend(instruction.into_iter().flat_map(Instruction::defs).map(|it| (it, index)));
        }
        for &(offset, digest) in &version.references {
            listing.references.entry(offset.index()).or_default().push(digest);
        }
        // The padding at the end only shows that the length has changed.
        let padding = listing.texts.iter().rev().take_while(|text| *text == "NOP").count();
        listing.shapes.truncate(code.count() - padding);
        listing
    }

    fn line(&self, index: usize) -> Line {
        Line { offset: ByteOffset::of_index(index), text: self.texts[index].clone() }
    }
}

fn shape(instruction: &Instruction) -> String {
    let anonymous = |it: Register| if it.is_constant() { it } else { Register::new(it.file, 0) };
    let mut bare = instruction.clone();
    bare.guard.predicate = anonymous(bare.guard.predicate);
    for term in &mut bare.terms {
        term.reuse = None;
        term.value = match term.value {
            Value::Register(register) => Value::Register(anonymous(register)),
            Value::Target(_) => Value::Target(0),
            other => other,
        };
    }
    bare.to_string()
}
