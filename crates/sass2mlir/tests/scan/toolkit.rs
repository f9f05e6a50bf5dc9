//! The rarer formats that NVIDIA's toolkit writes.

use crate::{Desk, infer, rows};

const NEUTRALIZE: &str = "[[pass]]\nname = 'blacklist'\nmode = 'apply'";

fn entry_header(kind: u16, header_len: usize, len: usize, sm: u32) -> Vec<u8> {
    let mut header = vec![0; 64];
    header[..4].copy_from_slice(&(0x0101_0000 | u32::from(kind)).to_le_bytes());
    header[4..8].copy_from_slice(&(header_len as u32).to_le_bytes());
    header[8..16].copy_from_slice(&len.to_le_bytes());
    header[28..32].copy_from_slice(&sm.to_le_bytes());
    header[40] = 0x11;
    header
}

/// What `nvcc -fatbin --concat` writes for these cubins. The nvcc of the tests is too old for it.
fn concatenated(cubins: &[(u32, Vec<u8>)]) -> Vec<u8> {
    let (mut frame, table_len) = (Vec::new(), 8 + 64 * cubins.len());
    let mut table = [cubins.len() as u32, table_len as u32].map(u32::to_le_bytes).concat();
    for (sm, cubin) in cubins {
        table.extend(entry_header(2, frame.len(), cubin.len(), *sm));
        frame.extend(cubin);
    }
    let mut stored = zstd::bulk::compress(&frame, 3).unwrap();
    let mut header = entry_header(0x100, 64 + table_len, stored.len().next_multiple_of(8), 0);
    header[16..20].copy_from_slice(&(stored.len() as u32).to_le_bytes());
    (header[20], header[41]) = (64, 0x80);
    header[56..].copy_from_slice(&frame.len().to_le_bytes());
    stored.resize(stored.len().next_multiple_of(8), 0);
    let entry = [header, table, stored].concat();
    [&b"\x50\xed\x55\xba\x01\0\x10\0"[..], &entry.len().to_le_bytes(), &entry].concat()
}

#[test]
fn concatenated_cubins_are_scanned_selected_and_patched() {
    let desk = Desk::new();
    desk.write("apply.toml", NEUTRALIZE);
    let cubins = [(80, std::fs::read(infer("sm_80")).unwrap()), (90, desk.read("infer.cubin"))];
    desk.write("k", concatenated(&cubins));
    let found = |flags| rows(&desk.scan(&format!("k {flags}"), 1)["findings"], "path");
    assert_eq!(found(""), ["k!0.sm_80.cubin", "k!1.sm_90.cubin"]);
    assert_eq!(found("--sm sm_90"), ["k!1.sm_90.cubin"]);
    assert_eq!(found("--gpu sm_86"), ["k!0.sm_80.cubin"]);

    desk.prepare("sass2mlir apply k --config apply.toml -o patched");
    assert_eq!(desk.scan("patched", 0)["summary"]["functions"], 12);
    assert_eq!(desk.prepare("cuobjdump -sass patched | grep -c 'Function : infer_kernel'"), "2\n");
}

#[test]
fn a_concatenated_entry_that_lies_is_unanalysed() {
    const TABLE: usize = 16 + 64;
    let desk = Desk::new();
    let cubin = (90, desk.read("clean.cubin"));
    let fatbin = concatenated(&[cubin.clone(), cubin]);
    for (offset, value, reason) in [
        (TABLE, 1, "unknown layout"),
        (TABLE + 3, 0xff, "over the limit"),
        (TABLE + 8 + 64 + 5, 0, "overlap"),
        (TABLE + 8 + 64 + 11, 1, "overrun"),
    ] {
        let mut odd = fatbin.clone();
        odd[offset] = value;
        desk.write("odd", odd);
        let found = rows(&desk.scan("odd --sm sm_90", 3)["unanalysed"], "reason");
        assert!(found.len() == 1 && found[0].contains(reason), "{found:?}");
    }
}

#[test]
fn relocatable_ptx_is_ptx() {
    const KIND: usize = 16;
    let desk = Desk::new();
    for name in ["clean", "infer"] {
        desk.pack(name, &[&format!("{name}.ptx")]);
        let mut fatbin = desk.read(name);
        fatbin[KIND] = 0x40;
        desk.write(name, fatbin);
    }
    desk.scan("clean", 0);
    assert_eq!(rows(&desk.scan("infer", 3)["unanalysed"], "kind sm"), ["ptx sm_90"]);
    desk.scan("infer --ptxas ptxas", 1);
}

#[test]
fn a_cubin_with_no_calling_convention_is_scanned_and_patched() {
    let desk = Desk::new();
    desk.write("apply.toml", NEUTRALIZE);
    // A function with two results makes ptxas give up the convention.
    desk.write(
        "k.ptx",
        ".version 7.8\n.target sm_75\n.address_size 64
        .func (.reg .u32 a, .reg .u32 b) both() { mov.u32 a, 1; mov.u32 b, 2; ret; }
        .visible .entry spin() { .reg .u32 %a, %b; call (%a, %b), both; top: membar.gl; bra top; }",
    );
    desk.prepare("ptxas -arch sm_80 k.ptx -o k");
    assert!(!sass_cubin::Header::sniff(&desk.read("k")).unwrap().has_stack_pointer());
    assert_eq!(rows(&desk.scan("k --gpu sm_86", 1)["findings"], "function sm"), ["spin sm_80"]);
    desk.prepare("sass2mlir apply k --config apply.toml -o patched; nvdisasm patched");
    assert!(!desk.prepare("sass2mlir disasm patched").contains("MEMBAR"));
}

#[test]
fn a_static_kernel_goes_by_its_own_name() {
    let desk = Desk::new();
    let source =
        "static __global__ void hidden(int *p) { *p = 1; } void go() { hidden<<<1, 1>>>(0); }";
    desk.copy(&sass_testkit::nvcc_text("k.cu", source, &["-cubin", "-rdc=true"]), "k");
    assert!(desk.prepare("sass2mlir disasm k -C --fn hidden").contains("hidden(int*)"));
}
