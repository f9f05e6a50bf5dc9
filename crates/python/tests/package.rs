//! Runs the tests in `python/tests` on the package, with the module that cargo has just built.

use std::{env, fs, os::unix::fs::symlink, process::Command};

use sass_testkit::{repository, tool};

#[test]
fn the_package_passes_its_tests() {
    let site = tempfile::tempdir().unwrap();
    let package = site.path().join("sass2mlir");
    fs::create_dir(&package).unwrap();
    for file in fs::read_dir(repository("python/sass2mlir")).unwrap().map(Result::unwrap) {
        if file.path().extension().is_some_and(|extension| extension == "py") {
            symlink(file.path(), package.join(file.file_name())).unwrap();
        }
    }
    let module = env::current_exe().unwrap().with_file_name("libsass_python.so");
    symlink(module, package.join("_native.abi3.so")).unwrap();

    let status = Command::new("python3")
        .args(["-B", "-W", "error", "-m", "unittest", "discover", "-s"])
        .arg(repository("python/tests"))
        .env("PYTHONPATH", env::join_paths([site.path(), &repository(".tools/numpy")]).unwrap())
        .env("NVCC", tool("nvcc"))
        .status();
    assert!(status.unwrap().success());
}
