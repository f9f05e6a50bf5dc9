//! `--sm` and `--gpu` narrow a command, and hide nothing.

use crate::{Desk, infer, rows};

#[test]
fn a_selection_narrows_the_scan_and_a_wrong_one_is_an_error() {
    let desk = Desk::new();
    desk.copy(&infer("sm_80"), "80.cubin");
    desk.copy(&infer("sm_90a"), "90a.cubin");
    desk.prepare("tar cf all 80.cubin infer.cubin 90a.cubin");
    let found = |flags| rows(&desk.scan(&format!("all {flags}"), 1)["findings"], "sm");
    assert_eq!(found(""), ["sm_80", "sm_90", "sm_90a"]);
    assert_eq!(found("--sm sm_90"), ["sm_90", "sm_90a"]);
    assert_eq!(found("--sm sm_90a"), ["sm_90a"]);
    assert_eq!(found("--gpu sm_86"), ["sm_80"]);
    for flags in ["--sm sm_09", "--gpu sm_91"] {
        let wrong = desk.run(&format!("scan infer.cubin {flags}"));
        assert!(wrong.code == 2 && wrong.stderr.contains("no architecture"), "{wrong:?}");
    }
}

#[test]
fn a_file_of_which_nothing_is_selected_is_incomplete() {
    let desk = Desk::new();
    desk.compile_clean("80.cubin", &["-cubin", "-arch", "sm_80"]);
    desk.pack("80", &["80.cubin@80"]);
    for arguments in ["80.cubin --gpu sm_90", "80 --sm sm_90", "80 clean.cubin --gpu sm_90"] {
        assert_eq!(rows(&desk.scan(arguments, 3)["unanalysed"], "kind sm"), ["cubin sm_80"]);
        for format in ["text", "jsonl", "sarif"] {
            let run = desk.run(&format!("scan {arguments} --format {format}"));
            assert!(run.code == 3 && run.stdout.contains("leaves it out"), "{run:?}");
        }
        for command in ["disasm", "crosscheck", "extract --list", "harvest -o ir"] {
            let run = desk.run(&format!("{command} {arguments}"));
            assert!(run.code == 3 && run.stderr.contains("none of its GPU code"), "{run:?}");
        }
    }
    desk.prepare("cat 80 clean.cubin 80 > lib");
    for command in ["scan", "disasm", "crosscheck", "extract --list"] {
        assert_eq!(desk.run(&format!("{command} lib --sm sm_90")).code, 0, "{command}");
    }
}

#[test]
fn code_that_a_selected_gpu_would_run_is_not_left_out_in_silence() {
    let desk = Desk::new();
    desk.compile_clean("120.cubin", &["-cubin", "-arch", "sm_120"]);
    desk.pack("ptx", &["infer.ptx"]);
    desk.prepare("cat 120.cubin ptx > lib");
    assert_eq!(rows(&desk.scan("lib --sm sm_120", 3)["unanalysed"], "kind sm"), ["ptx sm_90"]);
    desk.pack("both", &["120.cubin@120", "infer.ptx"]);
    desk.scan("both --sm sm_120", 0);
    assert_eq!(rows(&desk.scan("both --sm sm_100,sm_120", 3)["unanalysed"], "kind"), ["ptx"]);
}

#[test]
fn an_image_of_unknown_kind_or_target_is_always_selected() {
    const KIND: usize = 16;
    const ELF_SM: usize = 0x31;
    let desk = Desk::new();
    desk.pack("fatbin", &["infer.cubin"]);
    for (source, offset) in [("fatbin", KIND), ("infer.cubin", ELF_SM)] {
        let mut odd = desk.read(source);
        odd[offset] = 3;
        desk.write("odd", odd);
        desk.compile_clean("80.cubin", &["-cubin", "-arch", "sm_80"]);
        desk.prepare("tar cf lib odd 80.cubin");
        for flags in ["--sm sm_80", "--gpu sm_80"] {
            assert_eq!(desk.scan(&format!("lib {flags}"), 3)["summary"]["unanalysed"], 1);
            assert_eq!(desk.run(&format!("disasm lib {flags}")).code, 3);
        }
    }
}

#[test]
fn every_command_names_a_target_with_its_letter() {
    let desk = Desk::new();
    desk.copy(&infer("sm_90a"), "k");
    for command in ["scan", "disasm", "disasm --format json", "extract --list", "extract -o out"] {
        let run = desk.run(&format!("{command} k"));
        assert!(run.stdout.contains("sm_90a"), "{command}: {run:?}");
    }
}

#[test]
fn the_one_function_of_a_fatbin_is_not_called_undecodable() {
    let desk = Desk::new();
    desk.pack("one", &["clean.cubin"]);
    let text = desk.prepare("sass2mlir inspect one");
    assert!(text.contains("  clean\n") && !text.contains("cannot decode"), "{text}");
}
