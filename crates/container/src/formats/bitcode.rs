//! Tells LLVM bitcode for NVIDIA's GPUs from bitcode for other targets.

use std::io::BufRead;

use super::{Parts, carve::Candidate, closed};
use crate::{
    blob::{Blob, number},
    problem::Result,
};

pub(super) const MAGIC: &[u8] = b"BC\xc0\xde";

/// The low bits of the word that opens a block of the top level: two say so, and eight say which.
const IDENTIFICATION_BLOCK: u64 = 13 << 2 | 1;
const MODULE_BLOCK: u64 = 8 << 2 | 1;

pub(super) fn recognize(parts: &mut Parts, at: &Candidate) -> Result<Option<u64>> {
    let mut start = MAGIC.len() as u64;
    for _ in 0..2 {
        let header = at.bytes.read(start, 8)?;
        let block = at.bytes.slice(start + 8..start + 8 + 4 * number(&header, 4, 4));
        match number(&header, 0, 4) & 0x3ff {
            IDENTIFICATION_BLOCK => start += 8 + block.len(),
            MODULE_BLOCK => {
                parts.budget.take_bytes(block.len())?;
                if names_nvptx(&block)? {
                    return at.add(parts, 0, closed::content("NVPTX bitcode"));
                }
                break;
            }
            _ => break,
        }
    }
    Ok(None)
}

/// Whether `module` holds `nvptx` as LLVM writes a target: at any bit, with each letter as two
/// groups of five bits and a flag that says whether another group follows.
fn names_nvptx(module: &Blob) -> Result<bool> {
    const BITS: u32 = 5 * 12;
    let letter = |letter: &u8| u128::from(letter & 31 | 32) | u128::from(letter >> 5) << 6;
    let wanted = b"nvptx".iter().rev().fold(0, |bits, it| bits << 12 | letter(it));
    let (mut reader, mut recent) = (module.reader(), 0_u128);
    while let bytes @ [_, ..] = reader.fill_buf()? {
        for &byte in bytes {
            recent = recent >> 8 | u128::from(byte) << 64;
            if (0..8).any(|shift| recent >> shift & ((1 << BITS) - 1) == wanted) {
                return Ok(true);
            }
        }
        let len = bytes.len();
        reader.consume(len);
    }
    Ok(false)
}
