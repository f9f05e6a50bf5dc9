//! What the emulator cannot tell: how the source reads, and what it promises a GPU.

use sass_cubin::Cubin;
use sass_decompile::{Decompiler, Language, Module, Refusal, Source, Style};
use sass_isa::Catalog;

use crate::{build, decompile};

const SOURCE: &str = r#"
__global__ void saxpy(int n, float a, const float *x, float *y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + y[i];
}
struct alignas(16) Options { double scale; int *cells; short steps[9]; };
extern "C" __global__ void mixed(char tag, Options options, short more, long long *out) {
  out[threadIdx.x] = tag + options.scale * options.cells[more] + options.steps[threadIdx.x];
}
extern "C" __global__ void neighbours(int *cells) {
  __shared__ int staged[33];
  staged[threadIdx.x] = cells[threadIdx.x];
  __syncwarp();
  int next = staged[threadIdx.x + 1];
  if (threadIdx.x < 16 && next > 0) cells[next] = __shfl_down_sync(0xffff, cells[next], 1, 16);
}
extern "C" __global__ void hands_over(int *data, volatile int *flag) {
  while (!flag[0]) {}
  __threadfence();
  atomicAdd_block(data + threadIdx.x, data[99]);
}
__device__ unsigned pair[4] = {1, 2, 3, 4};
extern "C" __global__ void shadows(unsigned long long *out, unsigned high) {
  *out = ((unsigned long long)high << 32 | pair[threadIdx.x]) * *out;
}
extern "C" __global__ void samples(cudaTextureObject_t texture, float *out) {
  out[threadIdx.x] = tex1Dfetch<float>(texture, threadIdx.x);
}
"#;

fn source_of(name: &str, offsets: bool) -> Source {
    let image = build("text.cu", SOURCE, 80);
    let cubin = Cubin::parse(&image).unwrap();
    let (table, style) =
        (Catalog::builtin().table(cubin.sm()).unwrap(), Style { offsets, ..Style::default() });
    let kernel = cubin.functions().find(|it| it.name().contains(name)).unwrap();
    Decompiler::new(&cubin, table, style).decompile(kernel).unwrap()
}

fn assert_in_order(text: &str, pieces: &[&str]) {
    pieces.iter().fold(text, |rest, piece| {
        rest.split_once(piece).unwrap_or_else(|| panic!("no {piece} in {text}")).1
    });
}

#[test]
fn saxpy_reads_as_in_the_readme() {
    let readme = std::fs::read_to_string(sass_testkit::repository("README.md")).unwrap();
    let text = source_of("saxpy", false).text;
    assert!(readme.contains(&text), "{text}");
    assert_in_order(&source_of("saxpy", true).text, &["threadIdx.x;  // 00", "fmaf(", ");  // 00"]);
}

#[test]
fn lanes_meet_as_the_source_said() {
    let pieces = ["volatile", "] = ", "__syncwarp(0xffffffffu)", "= smem_", "0xffff"];
    assert_in_order(&source_of("neighbours", false).text, &pieces);
}

#[test]
fn accesses_keep_their_order_and_scope() {
    let pieces =
        ["do {", "(volatile unsigned *)arg1", "__threadfence();", "atomicAdd_block(", "arg0[99]"];
    assert_in_order(&source_of("hands_over", false).text, &pieces);
}

#[test]
fn parameters_stay_where_they_were() {
    let original = build("text.cu", SOURCE, 80);
    let rebuilt = build("rebuilt.cu", &decompile(&original, Language::Cuda).0, 80);
    let [old, new] = [&original, &rebuilt].map(|image| {
        let cubin = Cubin::parse(image).unwrap();
        cubin.function(cubin.indices_named("mixed")[0]).unwrap().parameters()
    });
    assert_eq!((old.len(), old), (4, new));
}

#[test]
fn an_instruction_with_no_meaning_is_refused_and_does_not_compile() {
    let source = source_of("samples", false);
    assert!(
        matches!(&source.refusals[0], Refusal::Instruction { text, .. } if text.starts_with("TLD"))
    );
    assert_in_order(
        &Module::new(Language::Cuda).add(&source).unwrap(),
        &["#error \"0x", "UNKNOWN(\"TLD"],
    );
}

#[test]
fn a_name_is_defined_once() {
    let (mut module, source) = (Module::new(Language::Cuda), source_of("saxpy", false));
    module.add(&source).unwrap();
    assert_eq!(module.add(&source), Err(Refusal::Clash(source.name.clone())));
}

#[test]
fn a_variable_that_is_named_like_a_helper_is_refused() {
    let added = Module::new(Language::Cuda).add(&source_of("shadows", false));
    assert_eq!(added, Err(Refusal::Clash("pair".into())));
}

#[test]
fn a_managed_variable_stays_managed() {
    let kernel = "__managed__ int both; __device__ int own; __global__ void k() { both = own++; }";
    let text = decompile(&build("managed.cu", kernel, 90), Language::Cuda).0;
    assert!(text.contains("__managed__ __align__(16) unsigned both[1];"), "{text}");
    assert!(text.contains("__device__ __align__(16) unsigned own[1];"), "{text}");
}

#[test]
fn a_variable_that_is_larger_than_its_section_is_refused() {
    let mut image = build("text.cu", SOURCE, 80);
    let cubin = Cubin::parse(&image).unwrap();
    let table = cubin.sections().iter().find(|it| it.name == ".symtab").unwrap().file_range();
    let index = cubin.symbols().iter().position(|it| it.name == "pair").unwrap();
    // An ELF symbol has 24 bytes, and its size is the last eight.
    image[table][24 * index + 16..][..8].copy_from_slice(&(1_u64 << 20).to_le_bytes());
    assert!(decompile(&image, Language::Mlir).1.contains(&"shadows".into()));
}
