//! A function's identity follows what it refers to, and nothing else in its cubin.

use std::{collections::BTreeMap, fs};

use sass_cubin::Cubin;
use sass_diff::{Cause, Digest, Module, Verdict};
use sass_isa::Catalog;
use sass_testkit::nvcc_text;

const SOURCE: &str = r#"
__constant__ int factor = 11, offset = 12;
__device__ int table[4] = {21, 22, 23, 24}, hits, misses;
__device__ int *pointer = &hits;
extern "C" {
__device__ __noinline__ int helper(int x) { return x * 31; }
__global__ void scales(int *x) { *x *= factor; }
__global__ void looks_up(int *x) { *x = table[*x]; }
__global__ void counts(int *x) { misses = *x; }
__global__ void follows(int *x) { *pointer = *x; }
__global__ void calls(int *x) { *x = helper(*x); }
__global__ void literal(double *x) { *x = *x * 1.2345678 + 2.3456789; }
__global__ void __launch_bounds__(64) bounded(int *x) { *x = 0; }
}"#;

fn identities(source: &str, flags: &[&str]) -> BTreeMap<String, Digest> {
    let bytes =
        fs::read(nvcc_text("data.cu", source, &[&["-cubin", "-w"], flags].concat())).unwrap();
    let cubin = Cubin::parse(&bytes).unwrap();
    let module = Module::new(&cubin, Catalog::builtin().table(cubin.sm()).ok());
    cubin.functions().map(|it| (it.name().into(), module.identity(it))).collect()
}

#[test]
fn only_the_users_of_what_changed_are_changed() {
    let first =
        [("= 11", "= 13"), ("&hits", "&misses"), ("2.3456789", "2.3456788"), ("(64)", "(96)")];
    let second = [("24}", "25}"), ("misses = *x", "hits = *x"), ("* 31", "* 33")];
    for flags in [&["-arch=sm_80"][..], &["-arch=sm_90", "-rdc=true"]] {
        let old = identities(SOURCE, flags);
        for (edits, expected) in
            [(&first[..], "bounded follows literal scales"), (&second, "calls counts looks_up")]
        {
            let source =
                edits.iter().fold(SOURCE.to_owned(), |text, (old, new)| text.replace(old, new));
            let new = identities(&source, flags);
            let changed = old.keys().filter(|&name| name != "helper" && old[name] != new[name]);
            assert_eq!(Vec::from_iter(changed.cloned()).join(" "), expected, "{flags:?}");
        }
    }
}

#[test]
fn the_way_in_which_clusters_are_launched_is_part_of_the_interface() {
    let fingerprint = |directive: &str| {
        let text = format!(
            ".version 9.0\n.target sm_90\n.address_size 64\n\
             .visible .entry k() .reqntid 64 .reqnctapercluster 2 {directive} {{ ret; }}"
        );
        let bytes = fs::read(nvcc_text("k.ptx", &text, &["-cubin", "-arch=sm_90"])).unwrap();
        let cubin = Cubin::parse(&bytes).unwrap();
        let module = Module::new(&cubin, Catalog::builtin().table(cubin.sm()).ok());
        module.fingerprint(cubin.function(0).unwrap())
    };
    for directive in [".blocksareclusters", ".explicitcluster"] {
        let verdict = fingerprint("").compare(&fingerprint(directive));
        assert_eq!(verdict, Verdict::Changed(Cause::Interface), "{directive}");
    }
}
