//! Streams, text and file systems give up their images, and what only looks like them gives nothing.

use std::fs;

use sass_container::{Input, Walk};

use crate::support::{Bench, cubin, describe, input, listing, nest, ptx};

/// The packagings of `image` in which a walk finds anything but one image that `is_right`.
fn failures(image: &[u8], kind: &str, is_right: impl Fn(&[u8]) -> bool) -> Vec<String> {
    let bench = Bench::new();
    bench.write("in", image);
    bench.write("packagings.py", include_bytes!("packagings.py"));
    bench.run(&format!("python3 packagings.py {kind}"));
    let paths: Vec<_> =
        fs::read_dir(bench.path("out")).unwrap().map(|it| it.unwrap().path()).collect();
    assert!(paths.len() > 20);
    let failure = |path: &std::path::PathBuf| {
        let found: Vec<_> = Walk::default().iter(vec![Input::Path(path.clone())]).collect();
        let holds = matches!(&found[..], [Ok(image)] if image.load().is_ok_and(|it| is_right(&it)));
        (!holds).then(|| format!("{path:?}: {:?}", Vec::from_iter(found.into_iter().map(describe))))
    };
    paths.iter().filter_map(failure).collect()
}

#[test]
fn a_cubin_comes_out_of_every_packaging() {
    let cubin = cubin("sm_90");
    let failures = failures(&cubin, "binary", |found| found.starts_with(&cubin));
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn ptx_comes_out_with_nothing_after_it() {
    let ptx = ptx();
    let module = &ptx[memchr::memmem::find(&ptx, b".version").unwrap()..];
    let is_right = |found: &[u8]| found.trim_ascii_end().ends_with(module.trim_ascii_end());
    let failures = failures(&ptx, "text", is_right);
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn ptx_ends_after_its_last_function_and_hides_nothing() {
    let head = ".version 8.0\n.target sm_80\n.entry a() { /* } */ ret; }\n";
    let first = |text: &str| {
        let image = Walk::default().iter(input(text.as_bytes())).next().unwrap().unwrap();
        String::from_utf8(image.load().unwrap().to_vec()).unwrap()
    };
    for more in
        [".file 1 \"a;}.cu\", 0, 0\n", "#line 3\n.entry b() { ret; }\n", ".global .b8 c[1] = {1};"]
    {
        assert_eq!(first(&format!("{head}{more}")), format!("{head}{more}"));
        assert_eq!(first(&format!("{head}{more}\0{head}")), format!("{head}{more}"));
    }
    assert_eq!(first(&head.repeat(2)), head);
    assert_eq!(first(&format!("{head}\"\"\"\nk = \"\"\"{head}")), head);
    // A header in a comment neither ends a module nor stands in for its real one.
    let ending =
        format!("{head}.global .b8 c[1] = {{1}}, d; // .version 9.0\n.entry b() {{ ret; }}");
    assert_eq!(first(&ending), ending);
    let decoy = format!("// .version 9.0 .target sm_80 /*\n{head}// */ .entry z() {{ ret; }}\n");
    let walk = Walk::default();
    let mut images = walk.iter(input(decoy.as_bytes()));
    assert!(images.any(|it| *it.unwrap().load().unwrap() == *decoy.as_bytes()));
    let script = [b"'''", head.as_bytes(), b"'''\n", &nest(&cubin("sm_90"), "base64")].concat();
    assert_eq!(listing(&script).len(), 2);
}

#[test]
fn a_stream_is_found_at_any_offset_and_hides_nothing() {
    let cubin = cubin("sm_90");
    for coding in ["zlib", "gzip", "bzip2", "lzma", "xz", "zstd", "lz4", "old-lz4"] {
        let stream = nest(&cubin, coding);
        assert_eq!(listing(&nest(&stream, "padding")), ["f"], "{coding}");
        assert_eq!(listing(&nest(&stream, "library")), ["f!.rodata+0x40"], "{coding}");
        let after = format!("f!+{:#x}", stream.len());
        assert_eq!(listing(&[&stream[..], &cubin].concat()), ["f", &after], "{coding}");
    }
}

#[test]
fn a_wrong_checksum_hides_nothing() {
    let mut zlib = nest(&cubin("sm_90"), "zlib");
    *zlib.last_mut().unwrap() ^= 1;
    let found = listing(&nest(&zlib, "noise"));
    assert!(found[0] == "f!+0x10" && found[1].starts_with("f!+0x10: damaged zlib"), "{found:?}");
}

#[test]
fn chance_and_harmless_data_give_nothing() {
    let mut random = fastrand::Rng::with_seed(7);
    let noise: Vec<_> = (0..200_000).map(|_| random.u8(..16)).collect();
    // As a PNG file does, this cuts a zlib stream into chunks.
    let zlib = nest(&noise, "zlib");
    let png: Vec<_> = zlib.chunks(80_000).flat_map(|it| [b"\0\0\0\0IDAT", it].concat()).collect();
    let fragment = nest(&[b"\x1f\x8b\x08\0", &noise[..200]].concat(), "literal");
    for bytes in
        [png, fragment, nest(&zlib, "base64"), b"x^2 + y^2\n".to_vec(), b"CISO and BZh9".to_vec()]
    {
        assert_eq!(listing(&bytes), [""; 0]);
    }
}

#[test]
fn squashfs_opens_with_every_compressor() {
    let (bench, cubin) = (Bench::new(), cubin("sm_90"));
    bench.write("root/a/small", &cubin);
    bench.write("root/b/sparse", &[vec![0; 300_000], cubin.clone(), vec![1; 9000], cubin].concat());
    // Enough files to make tables of several blocks, and an extended directory.
    for number in 0..700 {
        bench.write(&format!("root/a/file-{number}"), number.to_string().as_bytes());
    }
    bench.run("ln root/a/small root/hard; ln -s a root/soft");
    let compressors = ["gzip", "xz", "zstd", "lz4", "lzo", "lzma"].map(|it| format!("-comp {it}"));
    let layouts = ["-b 4096", "-no-fragments", "-always-use-fragments", "-noI -noD -noF"];
    for options in compressors.iter().map(String::as_str).chain(layouts) {
        bench.run(&format!("mksquashfs root out -noappend -quiet -no-progress {options}"));
        let image = fs::read(bench.path("out")).unwrap();
        let found = listing(&image);
        assert_eq!(found[..2], ["f!a/small", "f!b/sparse!+0x493e0"], "{options}");
        assert!(found.len() == 3 && !found[2].contains(": "), "{options}: {found:?}");
        let cut = listing(&image[..image.len() / 2]);
        assert_eq!(cut[0], "f: damaged SquashFS image: it is cut short", "{options}");
    }
}

#[test]
fn a_closed_format_is_reported_at_any_offset() {
    let erofs =
        [&b"\xe2\xe1\xf5\xe0abcd\x03\0\0\0\x0c\0\x24\0\x02"[..], &[0; 19], b"\x01"].concat();
    for (header, format) in [
        (&b"7z\xbc\xaf\x27\x1c\0\x04"[..], "7z"),
        (b"Rar!\x1a\x07\0\xcf\x90\x73\0\0\x0d\0", "RAR"),
        (b"\x37\xe4\x53\x96\xc9\xdb\xd6\x07\0\x10\0\0\x04\x0f", "compressed ISO"),
        (b"CISO\x18\0\0\0\0\0\x10\0\0\0\0\0\0\x08\0\0\x01", "compressed ISO"),
        (&erofs, "EROFS"),
    ] {
        let reason = format!("the {format} format cannot be opened");
        assert_eq!(listing(header), [format!("f: {reason}")]);
        assert_eq!(listing(&nest(header, "library")), [format!("f!.rodata+0x40: {reason}")]);
        // A program that reads the format holds no more than its magic number.
        assert_eq!(listing(&nest(&header[..6], "library")), [""; 0], "{format}");
    }
}

#[test]
fn ir_is_reported_at_any_offset() {
    let lto =
        Bench::convert(b"__global__ void k() {}", "nvcc -x cu -dlto -ltoir -arch sm_90 in -o out");
    for (ir, format) in [(&lto[..], "LTO IR"), (b"\x7fTileIR\0\x0d\x01\0\0\x82", "Tile IR")] {
        let reason = format!("f!+0x10: the {format} format cannot be opened");
        assert_eq!(listing(&nest(ir, "noise")), [reason]);
        // A compiler holds the magic number among its instructions.
        assert_eq!(listing(&nest(&[&ir[..8], &[0x48; 32]].concat(), "noise")), [""; 0]);
    }
}

#[test]
fn only_bitcode_for_nvptx_is_reported() {
    let bitcode = |triple| {
        let source = format!("target triple = \"{triple}\"\ndefine void @nvptx() {{ ret void }}");
        let own = concat!(env!("CARGO_MANIFEST_DIR"), "/../../.tools/mlir/bin");
        let tools = format!("PATH=\"$MLIR_SYS_220_PREFIX/bin:{own}:/usr/lib/llvm-22/bin:$PATH\"");
        Bench::convert(source.as_bytes(), &format!("{tools} llvm-as in -o out"))
    };
    let found = listing(&nest(&bitcode("nvptx64-nvidia-cuda"), "library"));
    assert_eq!(found, ["f!.rodata+0x40: the NVPTX bitcode format cannot be opened"]);
    assert_eq!(listing(&bitcode("amdgcn-amd-amdhsa")), [""; 0]);
}
