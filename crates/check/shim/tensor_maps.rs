//! Holds each tensor map to its allocation, where the driver encodes it. The hardware then keeps
//! every copy within the map.

use std::{collections::BTreeMap, ffi::c_uint, iter, sync::Mutex};

use sass_shim::gpus;

use crate::{faults, lock, table::table, variables};

/// `CUtensorMap`.
pub type TensorMap = [u8; 128];

/// The bits of an element, by its `CUtensorMapDataType`.
const ELEMENT_BITS: [u64; 16] = [8, 16, 32, 32, 64, 64, 16, 32, 64, 16, 32, 32, 32, 4, 4, 6];
/// Some programs encode a map for each launch.
const MOST_MAPS: usize = 1 << 16;

/// How many bytes each map spans. A map is opaque and may be copied, so it goes by its contents.
static SPANS: Mutex<BTreeMap<TensorMap, u64>> = Mutex::new(BTreeMap::new());

/// The bytes from a tensor's first element to the end of its last. `strides` starts with
/// the second dimension.
pub fn span(element: c_uint, sizes: &[u64], strides: &[u64]) -> u64 {
    let Some((row, others)) = sizes.split_first() else { return 0 };
    let bits = ELEMENT_BITS.get(element as usize).unwrap_or(&1);
    let steps = iter::zip(others, strides).map(|(size, stride)| stride.saturating_mul(size - 1));
    steps.fold((row * bits).div_ceil(8), u64::saturating_add)
}

/// The driver has encoded `map`, for `span` bytes from `start`.
pub fn encoded(call: &str, map: &TensorMap, start: u64, span: u64) {
    let mut spans = lock(&SPANS);
    if spans.len() == MOST_MAPS {
        spans.clear();
    }
    spans.insert(*map, span);
    drop(spans);
    // A map with no address is a template, whose address a kernel will fill in.
    if start == 0 {
        return;
    }
    if let context @ 1.. = gpus::current_context() {
        variables::enter_libraries(context);
    }
    let found = table().holding(start);
    if found.is_none_or(|it| it.is_freed || span > it.end - start) {
        faults::tell_of_call(call, start, found, Some(span));
    }
}

/// How many bytes `map` spans, if we saw it encoded.
pub fn span_of(map: &TensorMap) -> Option<u64> {
    lock(&SPANS).get(map).copied()
}
