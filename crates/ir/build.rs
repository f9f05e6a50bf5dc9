//! Links the part of MLIR that the dialect needs, statically: the executable then runs without
//! LLVM installed, and commands that lift nothing do not pay for loading it.

use std::env;

/// Each library comes before those that it depends on.
const LIBRARIES: [&str; 12] = [
    "MLIRCAPIIR",
    "MLIRControlFlowInterfaces",
    "MLIRSideEffectInterfaces",
    "MLIRParser",
    "MLIRBytecodeReader",
    "MLIRBytecodeWriter",
    "MLIRAsmParser",
    "MLIRBytecodeOpInterface",
    "MLIRIR",
    "MLIRSupport",
    "LLVMSupport",
    "LLVMDemangle",
];

fn main() -> Result<(), env::VarError> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-search=native={}/lib", env::var("DEP_MLIR_PREFIX")?);
    for library in LIBRARIES {
        println!("cargo::rustc-link-lib=static:-bundle={library}");
    }
    Ok(())
}
