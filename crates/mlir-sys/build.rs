//! Finds MLIR, declares its C API, and tells dependents where it is through `DEP_MLIR_PREFIX`.

use std::{
    env,
    error::Error,
    fs,
    path::{Path, PathBuf},
};

const VARIABLE: &str = "MLIR_SYS_220_PREFIX";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed={VARIABLE}");
    let Some(prefix) = candidates().into_iter().find(|prefix| holds_mlir_22(prefix)) else {
        println!(
            "cargo::error=MLIR 22 was not found. Install it (Debian: libmlir-22-dev, \
             mlir-22-tools, llvm-22-dev and libclang-22-dev; conda-forge: mlir=22, libclang=22 \
             and clang-22), or set {VARIABLE} to its prefix."
        );
        return Ok(());
    };
    println!("cargo::metadata=prefix={}", prefix.display());
    prefer_libclang_in(&prefix.join("lib"));

    let include = prefix.join("include");
    let mut headers = Vec::new();
    for folder in ["mlir-c", "mlir-c/Dialect"] {
        for entry in fs::read_dir(include.join(folder))? {
            headers.push(entry?.path().display().to_string());
        }
    }
    headers.retain(|path| path.ends_with(".h"));
    headers.sort();
    let bindings = bindgen::builder()
        .clang_arg(format!("-I{}", include.display()))
        // conda's libclang does not find its own headers.
        .clang_arg(format!("-idirafter{}", prefix.join("lib/clang/22/include").display()))
        .headers(headers)
        .allowlist_item("([mM]lir|LLVM).*")
        .generate_comments(false)
        .layout_tests(false)
        .merge_extern_blocks(true)
        .formatter(bindgen::Formatter::None)
        .generate()?;
    Ok(bindings.write_to_file(Path::new(&env::var("OUT_DIR")?).join("bindings.rs"))?)
}

/// The variable alone where it is set, else wherever MLIR's packages put it.
fn candidates() -> Vec<PathBuf> {
    if let Some(prefix) = env::var_os(VARIABLE) {
        return vec![prefix.into()];
    }
    let checkout = Path::new("../../.tools/mlir");
    let packaged = ["/usr/lib/llvm-22", "/usr/lib64/llvm22", "/usr/lib/llvm22", "/usr/lib/llvm/22"];
    let path = env::var_os("PATH").unwrap_or_default();
    let beside_path = env::split_paths(&path).filter_map(|bin| Some(bin.parent()?.to_owned()));
    (checkout.canonicalize().into_iter())
        .chain(packaged.map(PathBuf::from))
        .chain(env::var_os("CONDA_PREFIX").map(PathBuf::from))
        .chain(beside_path)
        .collect()
}

fn holds_mlir_22(prefix: &Path) -> bool {
    let config = fs::read_to_string(prefix.join("include/llvm/Config/llvm-config.h"));
    config.is_ok_and(|text| text.lines().any(|line| line == "#define LLVM_VERSION_MAJOR 22"))
        && ["include/mlir-c/IR.h", "bin/mlir-tblgen"].iter().all(|file| prefix.join(file).exists())
}

fn prefer_libclang_in(folder: &Path) {
    let is_libclang = |name: &str| name.starts_with("libclang.so") || name == "libclang-22.so";
    let mut files = fs::read_dir(folder).into_iter().flatten().flatten();
    if env::var_os("LIBCLANG_PATH").is_none()
        && files.any(|file| is_libclang(&file.file_name().to_string_lossy()))
    {
        // SAFETY: a build script has one thread.
        unsafe { env::set_var("LIBCLANG_PATH", folder) };
    }
}
