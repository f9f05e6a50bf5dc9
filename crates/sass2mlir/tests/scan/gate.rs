//! An allow-list lets a gate pass on unanalysed code, and on no other code.

use crate::{Desk, rows};

const ELF_SM: usize = 0x31;
const ENTRY_FLAGS: usize = 16 + 40;

/// A way to be unanalysed, as a file, and the offset of a byte of its code.
fn unanalysed_files(desk: &Desk) -> Vec<(&'static str, Vec<u8>, usize)> {
    let mut old = desk.read("clean.cubin");
    old[ELF_SM] = 50;
    desk.pack("fatbin", &["clean.cubin"]);
    let mut obfuscated = desk.read("fatbin");
    obfuscated[ENTRY_FLAGS + 2] |= 1;
    // The entry ends inside its cubin, whose code lies after the fatbin.
    desk.prepare(
        "fatbinary -64 --compress=false --create plain --image3 kind=elf,sm=90,file=clean.cubin",
    );
    let mut overrun = desk.read("plain");
    let header = u64::from(overrun[20]);
    overrun[8..16].copy_from_slice(&(header + 256).to_le_bytes());
    overrun[24..32].copy_from_slice(&256_u64.to_le_bytes());
    desk.prepare("seq 20000 | gzip | head -c 9000 > cut.gz");
    let ptx = desk.read("infer.ptx");
    let in_ptx = ptx.windows(6).position(|it| it == b"kernel").unwrap();
    vec![
        ("old", old, 1000),
        ("obfuscated", obfuscated, 300),
        ("overrun", overrun, 1500),
        ("ptx", ptx, in_ptx),
        ("closed", [&b"7z\xbc\xaf\x27\x1c"[..], &[7; 100]].concat(), 90),
        ("ir", [&b"\xed\x43\x4e\x7f"[..], &[7; 100]].concat(), 90),
        ("cut", desk.read("cut.gz"), 8999),
    ]
}

#[test]
fn a_written_entry_accepts_the_bytes_that_were_seen_and_no_others() {
    let desk = Desk::new();
    for (name, mut bytes, code) in unanalysed_files(&desk) {
        let scan = |flag: &str, code| {
            desk.prepare(&format!("tar czf package {name} clean.cubin"));
            desk.scan(&format!("package {flag} {name}.toml"), code)
        };
        desk.write(name, &bytes);
        let unanalysed = scan("--write-allow", 3)["summary"]["unanalysed"].clone();
        let passed = scan("--allow", 0);
        assert_eq!(passed["summary"]["allowed_unanalysed"], unanalysed, "{name}");
        assert_eq!(rows(&passed["unused_allow"], "line").len(), 0, "{name}");
        bytes[code] ^= 1;
        desk.write(name, &bytes);
        assert_eq!(rows(&scan("--allow", 3)["unused_allow"], "line"), ["5"], "{name}");
    }
}

#[test]
fn an_image_stays_allowed_when_it_is_repacked_and_a_finding_is_never_written() {
    let desk = Desk::new();
    let run = desk.run("scan infer.ptx infer.cubin missing --write-allow allow");
    assert!(run.code == 1 && run.stderr.contains("no entry for 1 match"), "{run:?}");
    assert!(run.stderr.contains("no entry for 1 place"), "{run:?}");
    desk.scan("infer.cubin --allow allow", 1);
    desk.prepare("gzip < infer.ptx > other; tar cf package other clean.cubin");
    let allowed = &desk.scan("package --allow allow", 0)["allowed_unanalysed"];
    assert_eq!(rows(allowed, "kind path"), ["ptx package!other"]);
    for format in ["text", "jsonl", "markdown", "html"] {
        let run = desk.run(&format!("scan package --allow allow --format {format}"));
        assert!(run.code == 0 && run.stdout.contains("Accepted as it was"), "{run:?}");
    }
}

#[test]
fn an_existing_list_is_extended_and_no_other_file_is_touched() {
    let desk = Desk::new();
    let own = "[[unanalysed]]\nkind = 'tile-ir'\nreason = 'mine' # no line end";
    desk.write("allow", own);
    desk.scan("infer.ptx --allow allow --write-allow allow", 3);
    let extended = desk.read("allow");
    assert!(extended.starts_with(own.as_bytes()));
    desk.scan("infer.ptx --write-allow allow", 3);
    desk.scan("infer.ptx --allow allow", 0);
    assert_eq!(desk.read("allow"), extended);

    let cubin = desk.read("clean.cubin");
    for flags in ["--write-allow clean.cubin", "--write-allow new -o new", "--write-allow no/such"]
    {
        assert_eq!(desk.run(&format!("scan infer.ptx {flags}")).code, 2, "{flags}");
    }
    assert_eq!(desk.read("clean.cubin"), cubin);
}

#[test]
fn a_name_cannot_write_an_entry() {
    let desk = Desk::new();
    desk.prepare(
        r#"mkdir d; cp infer.ptx d/$'x\n[[unanalysed]]\nkind = "file"\nreason = "x"\n#\x7f'
           printf '7z\xbc\xaf\x27\x1c' > closed"#,
    );
    desk.scan("d --write-allow allow", 3);
    desk.scan("d --allow allow", 0);
    desk.scan("closed --allow allow", 3);
}

#[test]
fn a_kind_and_target_accept_no_other_and_no_error() {
    let desk = Desk::new();
    for sm in [50, 61] {
        let mut old = desk.read("clean.cubin");
        old[ELF_SM] = sm;
        desk.write(&sm.to_string(), old);
    }
    desk.write(
        "allow",
        format!(
            "[[unanalysed]]\nkind = 'cubin'\nsm = ['sm_5*', 'sm_90']\nreason = 'no Maxwell here'\n\
             [[unanalysed]]\nkind = 'file'\nreason = 'any'\n\
             [[allow]]\nrule = 'membar-loop'\ncode_hash = '{}'\nreason = 'gone'",
            "0".repeat(64)
        ),
    );
    let report = desk.scan("50 --allow allow", 0);
    assert_eq!(
        rows(&report["allowed_unanalysed"], "sm allowed_because"),
        ["sm_50 no Maxwell here"]
    );
    assert_eq!(rows(&report["unused_allow"], "file line reason"), ["allow 8 gone", "allow 5 any"]);
    for format in ["text", "sarif", "markdown", "html"] {
        let run = desk.run(&format!("scan 50 --allow allow --format {format}"));
        assert!(run.stdout.contains("allow:8: the entry matched nothing"), "{run:?}");
    }
    for (input, code) in [("61", 3), ("infer.ptx", 3), ("infer.cubin", 1), ("missing", 2)] {
        desk.scan(&format!("{input} --allow allow"), code);
    }
}

#[test]
fn several_gpus_take_what_any_of_them_would_load() {
    let desk = Desk::new();
    desk.copy(&crate::infer("sm_80"), "80.cubin");
    desk.pack("lib", &["80.cubin@80", "infer.cubin", "infer.ptx"]);
    let report = desk.scan("lib --gpu sm_86,sm_90", 1);
    assert_eq!(rows(&report["findings"], "sm"), ["sm_80", "sm_90"]);
    assert_eq!(report["summary"]["unanalysed"], 0);
    let report = desk.scan("lib --gpu sm_86 --gpu sm_120", 1);
    assert_eq!(rows(&report["findings"], "sm"), ["sm_80"]);
    assert_eq!(rows(&report["unanalysed"], "kind"), ["ptx"]);
    let compiled = desk.scan("infer.ptx --gpu sm_90,sm_120 --ptxas ptxas", 1);
    assert_eq!(rows(&compiled["findings"], "sm"), ["sm_90", "sm_120"]);
    let wrong = desk.run("scan lib --gpu sm_90,sm_91");
    assert!(wrong.code == 2 && wrong.stderr.contains("sm_91 is no architecture"), "{wrong:?}");
}
