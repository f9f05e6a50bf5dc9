//! Links the part of MLIR that the dialect needs, statically: the executable then runs without
//! LLVM installed, and commands that lift nothing do not pay for loading it.

use std::{env, error::Error, path::Path};

/// Each library comes before those that it depends on.
const LIBRARIES: [&str; 11] = [
    "MLIRCAPIIR",
    "MLIRControlFlowInterfaces",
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

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-search=native={}/lib", env::var("DEP_MLIR_PREFIX")?);
    for library in LIBRARIES {
        println!("cargo::rustc-link-lib=static:-bundle={library}");
    }
    // Loading the shared one is a good part of a short run. Some systems package this one apart.
    if has_static_cpp_library()? {
        println!("cargo::rustc-link-lib=static:-bundle=stdc++");
    }
    Ok(())
}

fn has_static_cpp_library() -> Result<bool, Box<dyn Error>> {
    let mut compiler = cc::Build::new().cpp(true).try_get_compiler()?.to_command();
    let answer = compiler.arg("-print-file-name=libstdc++.a").output()?.stdout;
    // For a file that it does not find, the compiler repeats the name.
    Ok(Path::new(str::from_utf8(&answer)?).is_absolute())
}
