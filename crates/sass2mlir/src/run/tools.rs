//! Gives a kernel the memory that the tools which `apply` has linked into it expect.

use std::sync::{Arc, atomic::AtomicU32};

use sass_cubin::Cubin;
use sass_emulator::Device;
use sass_link::{Manifest, Records, Results, ring};

/// How long a kernel waits for room in the ring. Sleeping takes no time in the emulator, and the
/// limit on steps ends any wait, so it never gives up.
const PATIENCE: u32 = u32::MAX;

pub fn load(cubin: &Cubin, device: &mut Device, records: Records) -> sass_link::Result<Results> {
    let (manifest, mut results) = (Manifest::of(cubin)?, Results::new(records.into(), None));
    let zeros = |words: usize| Arc::from_iter((0..words).map(|_| AtomicU32::new(0)));
    for (variable, address) in manifest.variables() {
        let name = format!("the tool's variable {}", sass_common::printable(&variable.name));
        device.share(name, address, zeros(variable.size.div_ceil(4) as usize));
        device.fill(address, &variable.initial);
        results.place(variable, || Ok(address))?;
    }
    results.number(manifest.sites());
    if let Some(address) = manifest.ring_address() {
        let words: Arc<[_]> = zeros(ring::WORDS);
        device.share("the ring of records", address, words.clone());
        results.listen(words, PATIENCE)?;
    }
    Ok(results)
}
