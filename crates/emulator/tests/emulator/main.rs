//! Kernels that nvcc builds, run on the CPU.

mod hostile;
mod mishaps;
mod programs;

use std::sync::Mutex;

use sass_cubin::Cubin;
use sass_emulator::{Device, Error, Host, Launch, Module};
use sass_isa::Catalog;

#[derive(Default)]
struct Printed(Mutex<Vec<u8>>);

impl Host for Printed {
    fn print(&self, text: &[u8]) {
        self.0.lock().unwrap().extend(text);
    }
}

/// Runs a kernel that takes `buffers` and then `n`. Returns the last buffer, and what it printed.
fn run(
    image: &[u8],
    kernel: &str,
    buffers: &[&[u8]],
    n: i32,
    mut launch: Launch,
) -> Result<(Vec<u8>, String), Error> {
    let (cubin, mut device, printed) =
        (Cubin::parse(image).unwrap(), Device::default(), Printed::default());
    let module = Module::load(&cubin, Catalog::builtin().table(cubin.sm()).unwrap(), &mut device)?;
    let addresses = Vec::from_iter(buffers.iter().map(|bytes| device.allocate("cells", bytes)));
    launch.arguments.extend(addresses.iter().map(|address| address.to_le_bytes().into()));
    launch.arguments.push(n.to_le_bytes().into());
    let kernel = cubin.functions().find(|function| function.name() == kernel).unwrap();
    module.launch(kernel, &launch, &mut device, &printed)?;
    let text = String::from_utf8_lossy(&printed.0.into_inner().unwrap()).into();
    Ok((device.contents(addresses[addresses.len() - 1]).unwrap(), text))
}

fn launch(blocks: u32, threads: u32) -> Launch {
    Launch::new([blocks, 1, 1], [threads, 1, 1], Vec::new())
}
