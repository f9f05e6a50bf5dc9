//! The code offsets in `.nv.info`.

use sass_common::ByteOffset;

use super::unreadable;
use crate::{
    Attribute, AttributeKind, Cubin, Function, Section, SectionIndex,
    attribute::{Attributes, Layout, SPILL},
    edit::{Refusal, moves::Moves},
    section::SHT_CUDA_INFO,
};

/// The new contents of the function's own `.nv.info` sections.
pub(in crate::edit) fn attributes(
    function: Function,
    moves: &Moves,
    mut new_exits: &[ByteOffset],
) -> Result<Vec<(SectionIndex, Vec<u8>)>, Refusal> {
    let mut sections = Vec::new();
    for section in function.attached().filter(|section| section.kind() == SHT_CUDA_INFO) {
        let mut data = Vec::with_capacity(section.data.len());
        let groups = Attributes { rest: section.data };
        let groups = groups.filter(|it| it.kind == AttributeKind::COOP_GROUP_INSTR_OFFSETS);
        let mut group_offsets = groups.flat_map(|it| it.words());
        for attribute in (Attributes { rest: section.data }) {
            let refuse = |why| unreadable(section, format!("its {:?} is {why}", attribute.kind));
            let layout = attribute.kind.layout().ok_or_else(|| refuse("unknown"))?;
            if layout == Layout::Plain {
                data.extend(attribute.record);
                continue;
            }
            let words = follow(attribute, layout, moves, &mut group_offsets);
            let mut words = words.ok_or_else(|| refuse("in an unknown form"))?;
            if attribute.kind == AttributeKind::EXIT_INSTR_OFFSETS {
                words.extend(std::mem::take(&mut new_exits).iter().map(|exit| exit.0));
                words.sort_unstable();
            }
            if !words.is_empty() {
                data.extend(attribute.kind.record(&words).ok_or_else(|| refuse("too long"))?);
            }
        }
        sections.push((section.index, data));
    }
    Ok(sections)
}

/// The value of `attribute` after the move, without the entries of erased instructions.
fn follow(
    attribute: Attribute,
    layout: Layout,
    moves: &Moves,
    group_offsets: &mut impl Iterator<Item = u32>,
) -> Option<Vec<u32>> {
    let mut old: Vec<_> = attribute.words().collect();
    if size_of_val(&*old) != attribute.value.len() {
        return None;
    }
    match layout {
        Layout::Plain => Some(old),
        Layout::Instructions { stride } => instructions(&old, stride, 0, moves),
        Layout::Annotations if old.iter().step_by(2).all(|&kind| kind == SPILL) => {
            instructions(&old, 2, 1, moves)
        }
        Layout::Annotations => None,
        Layout::KindAndInstructions => {
            let (&kind, offsets) = old.split_first()?;
            Some([kind].into_iter().chain(instructions(offsets, 1, 0, moves)?).collect())
        }
        Layout::GroupMasks => {
            old.retain(|_| group_offsets.next().is_none_or(|it| moves.instruction(it).is_some()));
            Some(old)
        }
        Layout::BranchTargets => branch_targets(&old, moves),
    }
}

/// Follows records of `stride` words, each with an instruction's offset at `position`.
fn instructions(old: &[u32], stride: usize, position: usize, moves: &Moves) -> Option<Vec<u32>> {
    let mut new = Vec::with_capacity(old.len());
    for record in old.chunks(stride) {
        if record.len() != stride || !moves.covers(record[position]) {
            return None;
        }
        if let Some(offset) = moves.instruction(record[position]) {
            let start = new.len();
            new.extend(record);
            new[start + position] = offset;
        }
    }
    Some(new)
}

fn branch_targets(mut old: &[u32], moves: &Moves) -> Option<Vec<u32>> {
    let mut new = Vec::with_capacity(old.len());
    while !old.is_empty() {
        let (&[branch, flags, count], rest) = old.split_first_chunk()?;
        let targets;
        (targets, old) = rest.split_at_checked(count as usize)?;
        if let Some(branch) = moves.instruction(branch) {
            new.extend([branch, flags, count]);
            new.extend(targets.iter().map(|&target| moves.entry(target)));
        }
    }
    Some(new)
}

/// Refuses an attribute that may hold offsets in a section that belongs to no function, since nothing says
/// whose offsets they are.
pub(super) fn check_shared(cubin: &Cubin, section: &Section) -> Result<(), Refusal> {
    if section.info() != 0 && cubin.function_in(SectionIndex(section.info())).is_some() {
        return Ok(());
    }
    match (Attributes { rest: section.data }).find(|it| it.kind.layout() != Some(Layout::Plain)) {
        Some(other) => Err(unreadable(section, format!("its {:?} is unknown there", other.kind))),
        None => Ok(()),
    }
}
