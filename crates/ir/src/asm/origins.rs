//! Tells which instruction of the target each line was, where no line has its offset.

use sass_common::ByteOffset;
use sass_isa::{Instruction, Table, Word};
use similar::{Algorithm, DiffOp};

use super::{Printer, line::Line};

/// Comparing costs the product of the length and the number of differences.
const LONGEST_COMPARED: usize = 1 << 14;

/// Pairs `lines` with the instructions of `target` that read the same, and those between two such
/// pairs if there are as many on both sides.
pub fn recover(lines: &mut [Line], table: &Table, target: sass_cubin::Function) {
    let old = printed(table, target);
    let old: Vec<_> = old.lines().filter_map(|it| Line::read(0, it.trim(), |_| ())).collect();
    let (before, after) = (words(&old), words(lines));
    let same = |(old, new): &(&String, &String)| old == new;
    let head = before.iter().zip(&after).take_while(same).count();
    let tail = before[head..].iter().rev().zip(after[head..].iter().rev()).take_while(same).count();
    let (old_len, new_len) = (before.len() - head - tail, after.len() - head - tail);
    let steps = match old_len.max(new_len) {
        ..=LONGEST_COMPARED => similar::capture_diff_slices(Algorithm::Myers, &before, &after),
        _ => vec![
            DiffOp::Equal { old_index: 0, new_index: 0, len: head },
            DiffOp::Replace { old_index: head, old_len, new_index: head, new_len },
            DiffOp::Equal { old_index: head + old_len, new_index: head + new_len, len: tail },
        ],
    };
    for step in steps.iter().filter(|it| it.old_range().len() == it.new_range().len()) {
        for (old, new) in step.old_range().zip(step.new_range()) {
            lines[new].origin = Some(ByteOffset::of_index(old));
        }
    }
    // The back end takes a function with no origin at all for one whose offsets were lost.
    if lines.iter().all(|line| line.origin.is_none()) {
        lines[0].origin = Some(ByteOffset(0));
    }
}

fn printed(table: &Table, target: sass_cubin::Function) -> String {
    let (printer, mut text) = (Printer::new(table, target), String::new());
    for (index, word) in Word::all(target.code()).enumerate() {
        let offset = ByteOffset::of_index(index);
        let decoded = table.decode(word, offset);
        let plain = decoded.as_ref().map(Instruction::to_string);
        let known = decoded.as_ref().zip(plain.as_deref());
        printer.line(table, offset, word, known, &mut text).expect("a string takes any text");
        text.push('\n');
    }
    text
}

/// The instruction of each line, without its spaces.
fn words(lines: &[Line]) -> Vec<String> {
    lines.iter().map(|line| line.text.split_whitespace().collect()).collect()
}
