//! `.nv_debug_info_reg_sass`, which says where each PTX register lives and over which code.

use std::collections::HashMap;

use gimli::Reader as _;

use super::{Moved, Unreadable, reader};
use crate::{Section, bytes::put};

/// The section with the ranges of moved functions changed. Its length stays the same.
pub(super) fn follow(moved: &Moved, section: &Section) -> Result<Vec<u8>, Unreadable> {
    let by_name = moved.code.iter().filter_map(|(&section, moves)| {
        Some((moved.cubin.function_in(section)?.name().as_bytes(), moves))
    });
    let by_name: HashMap<_, _> = by_name.collect();
    let whole = reader(section);
    let (mut rest, mut data) = (whole, section.data.to_vec());
    while !rest.is_empty() {
        let moves = by_name.get(rest.read_null_terminated_slice()?.slice());
        for _ in 0..rest.read_u32()? {
            let (_part, _name, _location) =
                (rest.read_u32()?, rest.read_null_terminated_slice()?, rest.read_u32()?);
            for _bound in ["start", "end"] {
                let (position, offset) = (rest.offset_from(whole), rest.read_u32()?);
                put(&mut data, position, 4, moves.map_or(offset, |it| it.address(offset)).into());
            }
        }
    }
    Ok(data)
}
