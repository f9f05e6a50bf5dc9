//! `sass2mlir disasm`, from outside.

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
};

use sass_cubin::Cubin;
use sass_testkit::{cubin, nvcc, nvcc_text, output_of, tool};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

fn command(path: &Path, flags: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sass2mlir"));
    command.arg("disasm").arg(path).args(flags);
    command
}

fn disasm(path: &Path, flags: &[&str]) -> String {
    output_of(&mut command(path, flags))
}

/// The exit code, the output and the messages.
fn attempt(path: &Path, flags: &[&str]) -> (i32, String, String) {
    let Output { status, stdout, stderr } = command(path, flags).output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (status.code().unwrap(), stdout, stderr)
}

fn functions(path: &Path, flags: &[&str]) -> Vec<Value> {
    let lines = disasm(path, &[flags, &["--format", "json"]].concat());
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn shapes() -> PathBuf {
    cubin("shapes.cu", "sm_90", &[])
}

/// A kernel of more than 64 KiB, which takes several jobs to print.
fn long_kernel() -> PathBuf {
    let stores = "st.volatile.global.u32 [%address], 1;\n".repeat(5000);
    let text = format!(
        ".version 8.0\n.target sm_75\n.address_size 64\n.visible .entry long(.param .u64 cell) {{
        .reg .u64 %address; ld.param.u64 %address, [cell];\n{stores}ret; }}"
    );
    nvcc_text("long.ptx", &text, &["-cubin", "-arch", "sm_90"])
}

/// A copy of `path` that `change` has been at.
fn changed(path: &Path, change: impl FnOnce(&mut [u8])) -> NamedTempFile {
    let (mut image, copy) = (fs::read(path).unwrap(), NamedTempFile::new().unwrap());
    change(&mut image);
    fs::write(&copy, image).unwrap();
    copy
}

/// The lines of names, instructions and encodings, without white space.
fn essence(listing: &str) -> Vec<String> {
    let lines = listing
        .lines()
        .map(|line| line.split(" // ").take(1).flat_map(str::split_whitespace).collect::<String>());
    lines.filter(|line| line.starts_with("/*") || line.starts_with("Function:")).collect()
}

#[test]
fn text_reads_as_cuobjdump_s() {
    for path in [shapes(), long_kernel(), cubin("shapes.cu", "sm_90", &["-rdc=true", "-lineinfo"])]
    {
        let expected = essence(&output_of(Command::new(tool("cuobjdump")).arg("-sass").arg(&path)));
        let actual = essence(&disasm(&path, &["--encoding"]));
        assert_eq!(expected.len(), actual.len());
        expected.iter().zip(actual).for_each(|(expected, actual)| assert_eq!(*expected, actual));
    }
}

#[test]
fn output_is_the_same_on_any_number_of_threads() {
    for format in ["text", "json", "dot"] {
        let with = |jobs| disasm(&long_kernel(), &["--format", format, "--jobs", jobs]);
        assert!(with("1") == with("5"), "{format}");
    }
    assert!(functions(&long_kernel(), &[])[0]["instructions"].as_array().unwrap().len() > 5000);
}

#[test]
fn text_shows_kinds_lines_and_control() {
    let path = cubin("shapes.cu", "sm_90", &["-rdc=true", "-lineinfo"]);
    let listing = disasm(&path, &["--fn", "twice", "--fn", "rotates", "--control", "-C"]);
    assert_eq!(listing.matches("Function : ").count(), 2);
    for part in ["// device function twice(int)", "// kernel rotates, ", "shapes.cu\", line 8\n"] {
        assert!(listing.contains(part), "{part} is not in {listing}");
    }
    assert_eq!(listing.matches(" // stall=").count(), listing.matches(" ;").count());
    assert!(disasm(&shapes(), &[]).contains("\t// compiler helper __cuda_sm20_rem_s64\n"));
}

/// The offset of each line that holds `part`.
fn offsets_with(listing: &str, part: &str) -> Vec<String> {
    let lines =
        listing.lines().map(str::trim).filter(|line| line.contains(';') && line.contains(part));
    lines.map(|line| line[.."/*0000*/".len()].into()).collect()
}

#[test]
fn spills_and_relocations_are_where_nvdisasm_shows_them() {
    let unlinked = cubin("shapes.cu", "sm_90", &["-rdc=true", "-lineinfo"]);
    for (path, theirs, ours) in [
        (&cubin("crowded.cu", "sm_90", &[]), "SpillRefill", "// spill"),
        (&unlinked, "32@lo(operations)", "// 32@lo(operations)"),
        (&unlinked, "32@hi((calls_printf + ", "// 32@hi(calls_printf+0x"),
        (&unlinked, "`(vprintf)", "// vprintf"),
    ] {
        let expected = offsets_with(&output_of(Command::new(tool("nvdisasm")).arg(path)), theirs);
        assert!(!expected.is_empty(), "{theirs}");
        assert_eq!(offsets_with(&disasm(path, &[]), ours), expected, "{ours}");
    }
}

#[test]
fn a_read_of_the_address_bank_names_its_symbol() {
    let function = functions(&shapes(), &["--fn", "calls_through_pointer"]).remove(0);
    let mut instructions = function["instructions"].as_array().unwrap().iter();
    let read = instructions.find(|it| it["relocations"] == json!(["operations"])).unwrap();
    assert!(read["text"].as_str().unwrap().contains("c[0x4]["));
}

#[test]
fn live_registers_are_counted_and_named() {
    let listing = disasm(&shapes(), &["--fn", "rotates", "--live"]);
    let store = listing.lines().find(|line| line.contains("STG")).unwrap();
    assert!(store.ends_with("// live   3: R2-R3 R5 UR4-UR5"), "{listing}");
    let function = functions(&shapes(), &["--fn", "rotates", "--live"]).remove(0);
    assert_eq!(function["instructions"][0]["live"], json!(["R1"]));
    let listing = disasm(&shapes(), &["--fn", "calls_printf", "--live"]);
    let call = listing.lines().find(|line| line.contains("CALL")).unwrap();
    assert!(call.contains(": R1 R4-R") && call.contains(" R20-R21"), "{listing}");
}

#[test]
fn json_has_registers_and_blocks() {
    let [function] = &functions(&cubin("jump_table.ptx", "sm_90", &[]), &["--control"])[..] else {
        panic!("not one function")
    };
    assert_eq!((&function["kind"], &function["sm"]), (&json!("kernel"), &json!("sm_90")));
    let instructions = function["instructions"].as_array().unwrap();
    let find = |start| {
        instructions.iter().find(|it| it["text"].as_str().unwrap().starts_with(start)).unwrap()
    };
    let load = find("LDG");
    assert_eq!(
        (&load["defs"], &load["uses"]),
        (&json!(["R0"]), &json!(["R2", "R3", "UR4", "UR5"]))
    );
    assert!(load["control"]["write_barrier"].is_u64());
    let blocks = function["blocks"].as_array().unwrap();
    let table = blocks.iter().find(|block| block["last"] == find("BRX")["offset"]).unwrap();
    assert_eq!(table["successors"].as_array().unwrap().len(), 4);
}

#[test]
fn json_keeps_apart_the_registers_that_life_ranges_omit() {
    let function = functions(&cubin("jump_table.ptx", "sm_87", &[]), &[]).remove(0);
    let first = &function["instructions"][0];
    assert_eq!(first["text"], "ISETP.NE.U32.AND P0, PT, RZ, UR2, PT");
    assert_eq!((&first["uses"], &first["implicit_uses"]), (&json!([]), &json!(["UR2"])));
}

#[test]
fn dot_has_the_blocks_and_edges_of_the_json() {
    let flags = ["--fn", "divides"];
    let function = functions(&shapes(), &flags).remove(0);
    let blocks = function["blocks"].as_array().unwrap();
    let edges: usize = blocks.iter().map(|it| it["successors"].as_array().unwrap().len()).sum();
    let graph = disasm(&shapes(), &[&flags[..], &["--format", "dot"]].concat());
    let calls = graph.matches("[style=dashed]").count();
    assert_eq!(graph.matches(" [label=\"bb").count(), blocks.len());
    assert_eq!((graph.matches(" -> ").count(), calls), (edges + calls, 2));
}

#[test]
fn a_fatbin_is_listed_by_architecture() {
    let targets = ["-gencode=arch=compute_90,code=sm_90", "-gencode=arch=compute_90a,code=sm_90a"];
    let path = nvcc("kernels/jump_table.ptx", &[&["-fatbin"][..], &targets].concat());
    let listed =
        |flags| functions(&path, flags).iter().map(|it| it["sm"].clone()).collect::<Value>();
    assert_eq!(listed(&[]), json!(["sm_90", "sm_90a"]));
    assert_eq!(listed(&["--sm", "sm_90a"]), json!(["sm_90a"]));
}

#[test]
fn an_unknown_word_is_listed_and_makes_the_result_incomplete() {
    let copy = changed(&shapes(), |image| {
        let code =
            Cubin::parse(image).unwrap().section_named(".text.rotates").unwrap().file_range();
        image[code][0x10..0x30].fill(0);
    });
    for (format, shown) in [("text", "UNKNOWN 0x0000"), ("json", "\"unknown\":true")] {
        let (code, output, messages) = attempt(copy.path(), &["--format", format]);
        assert_eq!((code, output.matches(shown).count()), (3, 2));
        assert!(messages.contains("rotates at 0x0010: an unknown sm_90 word, and 1 more"));
    }
}

#[test]
fn what_cannot_be_listed_is_an_error_that_names_the_file() {
    let older = changed(&shapes(), |image| image[0x31] = 61);
    let damaged = changed(&shapes(), |image| image[0x2c] = 1);
    let other = changed(&shapes(), |image| image.fill(b'x'));
    for (path, flags, cause) in [
        (older.path(), &[][..], "sm_61"),
        (damaged.path(), &[], "truncated"),
        (other.path(), &[], "not a cubin"),
        (&shapes(), &["--fn", "absent*"], "no function matches --fn absent*"),
    ] {
        let (code, output, message) = attempt(path, flags);
        assert_eq!((code, &*output, message.lines().count()), (2, "", 1), "{message}");
        assert!(message.contains(cause) && message.contains(path.to_str().unwrap()), "{message}");
    }
}

#[test]
fn a_name_stays_text() {
    let name = "\x1b\n\"\\\u{9b}x";
    let copy = changed(&shapes(), |image| {
        let starts: Vec<_> =
            (0..image.len()).filter(|&at| image[at..].starts_with(b"rotates")).collect();
        starts.into_iter().for_each(|at| image[at..at + 7].copy_from_slice(name.as_bytes()));
    });
    for format in ["text", "json", "dot"] {
        assert!(!disasm(copy.path(), &["--format", format]).contains(['\x1b', '\u{9b}']));
    }
    assert!(functions(copy.path(), &[]).iter().any(|function| function["function"] == name));
}

#[test]
fn a_closed_pipe_ends_the_listing_quietly() {
    let mut command = command(&long_kernel(), &[]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    let Output { status, stderr, .. } = child.wait_with_output().unwrap();
    assert_eq!((status.code(), stderr), (Some(0), Vec::new()));
}
