//! Kernels that nvcc builds, decompiled and built again. The emulator runs both.

mod text;

use std::{fs, process::Command};

use sass_cubin::{Cubin, FunctionKind};
use sass_decompile::{Decompiler, Language, Module, Style};
use sass_emulator::{Device, Host, Launch};
use sass_isa::Catalog;
use sass_testkit::{nvcc_text, output_of, program, repository};

/// The text of all kernels that are not refused, and the names of those that are.
fn decompile(image: &[u8], language: Language) -> (String, Vec<String>) {
    let cubin = Cubin::parse(image).unwrap();
    let table = Catalog::builtin().table(cubin.sm()).unwrap();
    let (decompiler, mut module) =
        (Decompiler::new(&cubin, table, Style { language, offsets: false }), Module::new(language));
    let (mut text, mut refused) = (module.opening().to_owned(), Vec::new());
    for kernel in cubin.functions().filter(|it| it.kind() == FunctionKind::Kernel) {
        match decompiler.decompile(kernel) {
            Ok(source)
                if source.refusals.is_empty()
                    && let Ok(added) = module.add(&source) =>
            {
                text += &added
            }
            _ => refused.push(kernel.name().into()),
        }
    }
    (text + module.closing(), refused)
}

fn build(name: &str, text: &str, sm: u32) -> Vec<u8> {
    fs::read(nvcc_text(name, text, &["-cubin", "-w", &format!("-arch=sm_{sm}")])).unwrap()
}

#[derive(Default)]
struct Printed(std::sync::Mutex<Vec<u8>>);

impl Host for Printed {
    fn print(&self, text: &[u8]) {
        self.0.lock().unwrap().extend(text);
    }
}

/// What a kernel with the signature of `kernels/programs` writes, and what it prints.
fn results(cubin: &Cubin<'_>, name: &str) -> (Vec<u8>, Vec<u8>) {
    let (mut device, mut input, printed) = (Device::default(), [0; 4 * 4096], Printed::default());
    fastrand::Rng::with_seed(15).fill(&mut input);
    let table = Catalog::builtin().table(cubin.sm()).unwrap();
    let module = sass_emulator::Module::load(cubin, table, &mut device).unwrap();
    let buffers = [device.allocate("in", &input), device.allocate("out", &[0; 2048])];
    let arguments =
        buffers.iter().map(|it| it.to_le_bytes().into()).chain([37_u32.to_le_bytes().into()]);
    let launch = Launch::new([2, 1, 1], [128, 1, 1], arguments.collect());
    let kernel = cubin.function(cubin.indices_named(name)[0]).unwrap();
    module
        .launch(kernel, &launch, &mut device, &printed)
        .unwrap_or_else(|error| panic!("{name}: {error}"));
    (device.contents(buffers[1]).unwrap(), printed.0.into_inner().unwrap())
}

fn assert_same_results(original: &[u8], rebuilt: &[u8], refused: &[String]) {
    let [old, new] = [original, rebuilt].map(|image| Cubin::parse(image).unwrap());
    let kernels = old.functions().filter(|it| it.kind() == FunctionKind::Kernel);
    for name in kernels.map(|it| it.name()).filter(|&name| !refused.iter().any(|it| it == name)) {
        assert!(
            results(&old, name) == results(&new, name),
            "{name}, from {} to {}",
            old.sm(),
            new.sm()
        );
    }
}

fn moves(name: &str, from: u32, to: u32, expected_refusals: &[&str]) {
    let original = fs::read(program(name, &[&format!("-arch=sm_{from}")])).unwrap();
    let (text, refused) = decompile(&original, Language::Cuda);
    assert_eq!(refused, expected_refusals);
    assert!(!text.contains("goto "));
    assert_same_results(&original, &build("rebuilt.cu", &text, to), &refused);
}

#[test]
fn everyday_kernels_move_between_generations() {
    moves("everyday", 75, 90, &[]);
    moves("everyday", 120, 80, &[]);
}

#[test]
fn threads_that_work_together_keep_their_order() {
    moves("cooperative", 80, 90, &["exact_async_barrier"]);
}

#[test]
fn rarer_arithmetic_keeps_its_bits() {
    moves("numeric", 120, 90, &["exact_calls_through_pointers"]);
}

#[test]
fn awkward_kernels_keep_their_results() {
    let source = fs::read_to_string(repository("kernels/awkward.cu")).unwrap();
    let original = build("awkward.cu", &source, 90);
    let (text, refused) = decompile(&original, Language::Cuda);
    assert_eq!(refused, [""; 0]);
    assert_same_results(&original, &build("rebuilt.cu", &text, 120), &refused);
}

#[test]
fn a_loop_with_two_entries_keeps_its_gotos() {
    let original =
        fs::read(sass_testkit::cubin("two_entries.ptx", "sm_90", &["-Xptxas", "-O0"])).unwrap();
    let (text, refused) = decompile(&original, Language::Cuda);
    assert!(refused.is_empty() && text.contains("goto "));
    assert_same_results(&original, &build("rebuilt.cu", &text, 90), &refused);
}

#[test]
fn damaged_code_is_printed_or_refused() {
    let (original, mut random) =
        (fs::read(program("everyday", &["-arch=sm_90"])).unwrap(), fastrand::Rng::with_seed(15));
    let sections = Vec::from_iter(
        Cubin::parse(&original).unwrap().functions().map(|it| it.section().file_range()),
    );
    let mut outcomes = [0, 0];
    for turn in 0..200 {
        let (mut image, index) = (original.clone(), random.usize(..sections.len()));
        for _ in 0..3 {
            image[random.usize(sections[index].clone())] ^= 1 << random.u8(..8);
        }
        let cubin = Cubin::parse(&image).unwrap();
        let style = Style { language: [Language::Cuda, Language::Mlir][turn % 2], offsets: true };
        let decompiler =
            Decompiler::new(&cubin, Catalog::builtin().table(cubin.sm()).unwrap(), style);
        let source = decompiler.decompile(cubin.function(index).unwrap());
        outcomes[usize::from(source.is_ok_and(|it| it.refusals.is_empty()))] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 20), "{outcomes:?}");
}

/// The command is that of `docs/decompiling.md`.
#[test]
fn stock_mlir_lowers_to_ptx_with_the_same_results() {
    let original = fs::read(program("everyday", &["-arch=sm_90"])).unwrap();
    let (text, refused) = decompile(&original, Language::Mlir);
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    // Only Debian's `mlir-opt` has its version in its name.
    let script = "PATH=$PATH:$MLIR_SYS_220_PREFIX/bin:$1; \"$(command -v mlir-opt-22 || echo mlir-opt)\" \"$0\" \
                  --convert-scf-to-cf --convert-gpu-to-nvvm --reconcile-unrealized-casts \
                  --nvvm-attach-target='chip=sm_90 features=+ptx87' --gpu-module-to-binary=format=isa";
    let lowered = output_of(
        Command::new("sh").args(["-c", script]).arg(file.path()).arg(repository(".tools/mlir/bin")),
    );
    let escaped = lowered.split_once("assembly = \"").unwrap().1.split('"').next().unwrap();
    let unescape =
        |it: &str| format!("{}{}", char::from(u8::from_str_radix(&it[..2], 16).unwrap()), &it[2..]);
    let mut pieces = escaped.trim_end_matches("\\00").split('\\');
    let ptx = pieces.next().unwrap().to_owned() + &String::from_iter(pieces.map(unescape));
    assert_eq!(refused, [""; 0]);
    assert_same_results(&original, &build("lowered.ptx", &ptx, 90), &refused);
}
