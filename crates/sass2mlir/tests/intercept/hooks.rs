//! The shim's hooks, held against the newest `cuda.h`.

use std::{collections::BTreeMap, process::Command};

use sass_testkit::{output_of, repository};

use crate::rig::{Rig, exports_of};

/// A call with one of these in its name may load code, launch it, or change what a graph launches.
const TELLING_WORDS: [&str; 7] =
    ["Load", "Launch", "Instantiate", "GraphExec", "AddNode", "BeginCapture", "BeginRecapture"];

/// So may one that takes an image, or gives a handle on the way to a kernel.
const TELLING_PARAMETERS: [&str; 7] =
    ["*image", "*code", "CUmodule *", "CUlibrary *", "CUfunction *", "CUkernel *", "CUgraphExec *"];

/// The calls that look so and need no hook, by how their names start.
const HARMLESS: [(&str, &[&str]); 4] = [
    ("runs a function on the host", &["cuLaunchHostFunc"]),
    ("finishes the lazy load of judged code", &["cuFuncLoad"]),
    (
        "only asks",
        &[
            "cuFuncIsLoaded",
            "cuFuncGetModule",
            "cuKernelGetLibrary",
            "cuModuleGetLoadingMode",
            "cuGraphExecGet",
        ],
    ),
    (
        "changes a node that runs no kernel",
        &[
            "cuGraphExecBatchMemOpNode",
            "cuGraphExecEvent",
            "cuGraphExecExternalSemaphores",
            "cuGraphExecHostNode",
            "cuGraphExecMemcpyNode",
            "cuGraphExecMemsetNode",
        ],
    ),
];

/// First versions that `check` would follow, had the header not replaced them by CUDA 6.5.
const OBSOLETE: [&str; 9] = [
    "cuCtxDestroy",
    "cuGraphicsResourceGetMappedPointer",
    "cuMemAlloc",
    "cuMemAllocHost",
    "cuMemAllocPitch",
    "cuMemFree",
    "cuMemHostRegister",
    "cuMemcpyDtoH",
    "cuStreamDestroy",
];

/// The parameters of each call by its symbol, in every version and for both default streams.
fn declarations() -> BTreeMap<String, String> {
    let header = repository(".tools/cuda-newest/nvidia/cu13/include/cuda.h");
    assert!(header.exists(), "{} is missing: run `make tools`", header.display());
    let mut calls = BTreeMap::new();
    for macro_name in
        ["NOTHING", "CUDA_API_PER_THREAD_DEFAULT_STREAM", "__CUDA_API_VERSION_INTERNAL"]
    {
        let text = output_of(Command::new("cc").args(["-E", "-P", "-D", macro_name]).arg(&header));
        calls.extend(text.split(';').filter_map(|declaration| {
            let (name, parameters) = declaration.split_once("CUresult ")?.1.split_once('(')?;
            let name = name.trim();
            (name.starts_with("cu") && !declaration.contains("static"))
                .then(|| (name.to_owned(), parameters.replace("* ", " *")))
        }));
    }
    calls
}

#[test]
fn each_call_that_loads_or_launches_is_hooked_in_each_version() {
    let calls = declarations();
    let rig = Rig::new();
    let mut hooks = exports_of(rig.file("shim.so", sass_check::SHIM).as_ref());
    hooks.retain(|name| !name.contains("Nvtx"));
    let stem = |name: &'_ str| name.split('_').next().unwrap().to_owned();
    let needs_hook = |(name, parameters): &(&String, &String)| {
        let is_telling = TELLING_WORDS.iter().any(|word| name.contains(word))
            || TELLING_PARAMETERS.iter().any(|parameter| parameters.contains(parameter));
        let mut harmless = HARMLESS.iter().flat_map(|(_why, starts)| *starts);
        is_telling && !harmless.any(|start| name.starts_with(start))
            || hooks.iter().any(|hook| stem(hook) == stem(name)) && !OBSOLETE.contains(&&name[..])
    };
    let needed = calls.iter().filter(needs_hook).map(|(name, _)| name);
    let missing: Vec<_> = needed.filter(|name| !hooks.contains(name)).collect();
    let unknown: Vec<_> = hooks.iter().filter(|hook| !calls.contains_key(*hook)).collect();
    assert!(
        missing.is_empty() && unknown.is_empty(),
        "not hooked: {missing:?}; not in cuda.h: {unknown:?}"
    );
}
