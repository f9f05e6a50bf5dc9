//! Builds test kernels and runs NVIDIA's tools for the workspace's tests.
//!
//! No compiled GPU code is committed, so tests compile theirs. Results are cached by content,
//! because one run of `nvcc` takes longer than most tests.

use std::{
    env,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

/// The path of `relative` in the repository.
pub fn repository(relative: &str) -> PathBuf {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the crate has a parent");
    crates.with_file_name(relative)
}

/// The path of one of NVIDIA's programs, as `make tools` installs them.
pub fn tool(name: &str) -> PathBuf {
    let path = repository(".tools/cuda/nvidia/cu13/bin").join(name);
    assert!(path.exists(), "{} is missing: run `make tools`", path.display());
    path
}

/// Runs `command`, which must succeed, and returns what it printed.
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Compiles the repository's file `source` with `nvcc` and returns the path of the result.
pub fn nvcc(source: &str, flags: &[&str]) -> PathBuf {
    let path = repository(source);
    let text = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{source}: {error}"));
    nvcc_text(path.file_name().and_then(OsStr::to_str).expect("a file name"), &text, flags)
}

/// Compiles `text` as if it were the file `name`, whose extension tells CUDA C++ from PTX.
pub fn nvcc_text(name: &str, text: &str, flags: &[&str]) -> PathBuf {
    let key = blake3::hash(format!("{name}\0{text}\0{flags:?}").as_bytes()).to_hex();
    let cache = repository(".tools/kernels");
    let folder = cache.join(&key[..24]);
    let kind = ["-cubin", "-fatbin", "-ptx"].into_iter().find(|kind| flags.contains(kind));
    let product = Path::new(name).with_extension(kind.map_or("out", |kind| &kind[1..]));
    let product = if product == Path::new(name) { product.with_extension("out") } else { product };
    if !folder.exists() {
        fs::create_dir_all(&cache).expect("the cache can be made");
        let draft = tempfile::tempdir_in(&cache).expect("the cache is writable");
        fs::write(draft.path().join(name), text).expect("the cache is writable");
        let mut command = Command::new(tool("nvcc"));
        command.current_dir(draft.path()).arg(name).arg("-o").arg(&product).args(flags);
        output_of(command.arg("-L").arg(repository(".tools/cuda/nvidia/cu13/lib")));
        // Tests race to build the same kernel, and any winner will do.
        let renamed = fs::rename(draft.path(), &folder);
        assert!(renamed.is_ok() || folder.exists(), "{renamed:?}");
    }
    folder.join(product)
}

/// Compiles `kernels/<name>` to a cubin for `sm`, such as `"sm_90"`.
pub fn cubin(name: &str, sm: &str, flags: &[&str]) -> PathBuf {
    nvcc(&format!("kernels/{name}"), &[&["-cubin", "-arch", sm], flags].concat())
}

/// Compiles `kernels/programs/<name>.cu` to a cubin.
pub fn program(name: &str, flags: &[&str]) -> PathBuf {
    let folder = repository("kernels/programs");
    let read = |name: &str| fs::read_to_string(folder.join(name)).expect("the program exists");
    let text =
        read(&format!("{name}.cu")).replace("#include \"program.cuh\"", &read("program.cuh"));
    nvcc_text("program.cu", &text, &[&["-cubin", "-w"], flags].concat())
}

/// Compiles `ptx`, which is for sm_75, to a cubin for `sm_70` or `sm_72`. That takes the ptxas of CUDA 12.
pub fn volta_cubin_of_ptx(ptx: &str, sm: &str) -> Vec<u8> {
    let is_heading = |line: &&str| line.starts_with(".version") || line.starts_with(".target");
    let body = Vec::from_iter(ptx.lines().filter(|line| !is_heading(line))).join("\n");
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let [source, product] = ["k.ptx", "k.cubin"].map(|name| folder.path().join(name));
    fs::write(&source, format!(".version 8.8\n.target {sm}\n{body}")).expect("it is writable");
    let mut ptxas = Command::new(repository(".tools/ptxas-12/nvidia/cuda_nvcc/bin/ptxas"));
    output_of(ptxas.args(["-arch", sm]).arg(source).arg("-o").arg(&product));
    fs::read(product).expect("ptxas has written it")
}

/// Compiles `kernels/<name>` for `sm_70` or `sm_72`.
pub fn volta_cubin(name: &str, sm: &str) -> Vec<u8> {
    let ptx = nvcc(&format!("kernels/{name}"), &["-ptx", "-arch=sm_75"]);
    volta_cubin_of_ptx(&fs::read_to_string(ptx).expect("nvcc has written it"), sm)
}
