//! NVIDIA's tables that name symbols by their index. An excerpt drops the records of the symbols
//! that it lacks, and gives the others their new index.

use std::iter;

/// The format of an attribute whose length follows its kind. All others take one word.
const SIZED: u8 = 4;
/// The attributes whose first word is a symbol: those of textures and samplers, `PARAM_CBANK`, the
/// sizes of frames and stacks, `LOAD_CACHE_REQUEST` and `REGCOUNT`.
const ABOUT_A_SYMBOL: [u8; 14] =
    [0x02, 0x06, 0x07, 0x08, 0x09, 0x0a, 0x11, 0x12, 0x13, 0x14, 0x23, 0x26, 0x2f, 0x3b];
/// The attribute that lists the undefined functions which a function calls.
const EXTERNS: u8 = 0x0f;
/// `.nv.callgraph` is several lists of pairs, each headed by a zero and its kind. This kind lists
/// direct calls.
const DIRECT_CALLS: u32 = -1_i32 as u32;

/// The new index of a symbol, if it has one.
pub type Renumber<'a> = &'a dyn Fn(u32) -> Option<u32>;

/// The records of an `.nv.info` section, renumbered.
pub fn attributes(mut data: &[u8], renumber: Renumber) -> Vec<u8> {
    let records = iter::from_fn(|| {
        let &[format, _, low, high] = data.first_chunk()?;
        let value = if format == SIZED { usize::from(u16::from_le_bytes([low, high])) } else { 0 };
        data.split_off(..data.len().min(4 + value.next_multiple_of(4)))
    });
    let renumbered = |record: &[u8]| {
        let symbols = match record[..2] {
            [SIZED, EXTERNS] => usize::MAX,
            [SIZED, kind] => ABOUT_A_SYMBOL.contains(&kind).into(),
            _ => 0,
        };
        let mut record = record.to_vec();
        for word in record.as_chunks_mut().0.iter_mut().skip(1).take(symbols) {
            *word = renumber(u32::from_le_bytes(*word))?.to_le_bytes();
        }
        Some(record)
    };
    records.filter_map(renumbered).flatten().collect()
}

/// Whether a call graph lists a function whose address is taken, or a call through a pointer.
pub fn has_indirect_calls(data: &[u8]) -> bool {
    let mut others = pairs(data).skip_while(|&[first, list]| first != 0 || list == DIRECT_CALLS);
    others.any(|[first, _]| first != 0)
}

/// `.nv.callgraph`, renumbered. It must list no indirect calls.
pub fn call_graph(data: &[u8], renumber: Renumber) -> Vec<u8> {
    bytes_of(pairs(data).filter_map(|pair| match pair {
        [0, _] => Some(pair),
        [caller, callee] => Some([renumber(caller)?, renumber(callee)?]),
    }))
}

/// `.nv.prototype`, renumbered. Each record is a function's symbol and the offset of its prototype in the
/// string table. `keep` copies that string, and gives its new offset.
pub fn prototypes(data: &[u8], renumber: Renumber, mut keep: impl FnMut(u32) -> u32) -> Vec<u8> {
    bytes_of(pairs(data).filter_map(|[symbol, text]| Some([renumber(symbol)?, keep(text)])))
}

fn pairs(data: &[u8]) -> impl Iterator<Item = [u32; 2]> {
    data.as_chunks().0.as_chunks().0.iter().map(|pair| pair.map(u32::from_le_bytes))
}

fn bytes_of(pairs: impl Iterator<Item = [u32; 2]>) -> Vec<u8> {
    pairs.flatten().flat_map(u32::to_le_bytes).collect()
}
