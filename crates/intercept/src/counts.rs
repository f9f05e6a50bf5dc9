//! The counts that come back from a process.

use std::collections::BTreeMap;

use sass_common::ByteOffset;
use sass_rewrite::Counter;
use serde::Serialize;

/// What the threads of one function executed, in one process.
#[derive(Default, Serialize)]
pub struct Counts {
    pub instructions: u64,
    pub opcodes: BTreeMap<String, u64>,
    /// The blocks that were entered.
    pub blocks: Vec<BlockCount>,
}

#[derive(Serialize)]
pub struct BlockCount {
    offset: ByteOffset,
    threads: u64,
}

/// By load and function, for those that ran. `memory` is what lay at `address`.
pub fn read<'a>(
    counters: &'a [(u64, Counter)],
    address: u64,
    memory: &[u8],
) -> BTreeMap<(u64, &'a str), Counts> {
    let value = |at: u64| {
        let start = usize::try_from(at.checked_sub(address)?).ok()?;
        Some(u64::from_le_bytes(*memory.get(start..)?.first_chunk()?))
    };
    let mut all = BTreeMap::<_, Counts>::new();
    for (load, counter) in counters {
        let threads = counter.addresses().map_while(value).fold(0, u64::saturating_add);
        if threads == 0 {
            continue;
        }
        let counts = all.entry((*load, counter.function.as_str())).or_default();
        // A function has counters of its own in each substitute that holds it.
        match counts.blocks.binary_search_by_key(&counter.offset, |block| block.offset) {
            Ok(known) => add(&mut counts.blocks[known].threads, threads),
            Err(place) => {
                counts.blocks.insert(place, BlockCount { offset: counter.offset, threads })
            }
        }
        for (mnemonic, times) in &counter.opcodes {
            let executed = threads.saturating_mul((*times).into());
            add(&mut counts.instructions, executed);
            add(counts.opcodes.entry(mnemonic.clone()).or_default(), executed);
        }
    }
    all
}

/// A kernel that scribbles over the counters must not make us overflow.
pub fn add(total: &mut u64, more: u64) {
    *total = total.saturating_add(more);
}
