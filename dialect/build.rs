//! Generates the dialect's classes from `Sass.td` and compiles them with the C++ beside it.

use std::{env, error::Error, fs, path::Path, process::Command};

const SOURCES: [&str; 6] =
    ["Dialect.cpp", "Operands.cpp", "Effects.cpp", "Parser.cpp", "Printer.cpp", "Bindings.cpp"];
/// What mlir-tblgen declares and defines.
const GENERATED: [&str; 4] = ["dialect", "attrdef", "typedef", "op"];

fn main() -> Result<(), Box<dyn Error>> {
    for file in SOURCES.iter().chain(&["Sass.td", "Sass.h"]) {
        println!("cargo::rerun-if-changed={file}");
    }
    let (prefix, out) = (env::var("DEP_MLIR_PREFIX")?, env::var("OUT_DIR")?);
    let (prefix, out) = (Path::new(&prefix), Path::new(&out));
    let include = prefix.join("include");
    for part in GENERATED.iter().flat_map(|it| [format!("{it}-decls"), format!("{it}-defs")]) {
        let mut tblgen = Command::new(prefix.join("bin/mlir-tblgen"));
        tblgen.arg(format!("--gen-{part}")).arg("-I").arg(&include).arg("Sass.td");
        if !tblgen.arg("-o").arg(out.join(format!("{part}.inc"))).status()?.success() {
            return Err(format!("{tblgen:?} failed").into());
        }
    }

    // MLIR's headers take longer to compile than our code does, so they are read once for all.
    let unit = out.join("Sass.cpp");
    fs::write(&unit, SOURCES.map(|file| format!("#include \"{file}\"\n")).concat())?;
    let mut build = cc::Build::new();
    build.cpp(true);
    // Loading the shared one takes a twentieth of a short scan. Some systems package the static one apart.
    if has_static_cpp_library(&build)? {
        build.cpp_link_stdlib("static:-bundle=stdc++");
    }
    build
        .std("c++17")
        .opt_level(2)
        .debug(false)
        .warnings(false)
        // Generated code asserts that an op has its model's name, which no row has.
        .define("NDEBUG", None)
        .flag("-fno-exceptions")
        .flag("-fvisibility-inlines-hidden")
        .flag("-fno-semantic-interposition")
        .includes([Path::new("."), out, &include])
        .file(unit)
        .compile("sass_dialect");
    Ok(())
}

fn has_static_cpp_library(build: &cc::Build) -> Result<bool, Box<dyn Error>> {
    let mut compiler = build.try_get_compiler()?.to_command();
    let answer = compiler.arg("-print-file-name=libstdc++.a").output()?.stdout;
    // For a file that it does not find, the compiler repeats the name.
    Ok(Path::new(str::from_utf8(&answer)?).is_absolute())
}
