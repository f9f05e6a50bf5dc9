//! Links the unwinder into the executable, since loading it takes a fiftieth of a short scan.
//!
//! The Python module keeps the shared one, which must be able to unwind its frames when a thread ends.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-bins=-Wl,--whole-archive,-lgcc_eh,--no-whole-archive");
}
