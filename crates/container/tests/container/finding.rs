//! Images are found wherever they are, and come out as they went in.

use std::os::unix::fs::symlink;

use sass_common::{Sm, SmGlobs};
use sass_container::{Entry, Fatbin, ImageKind, Input, Selection, Walk};

use crate::support::{Bench, cubin, describe, fatbin, input, listing, nest, ptx};

#[test]
fn a_cubin_is_found_through_any_nesting() {
    let cubin = cubin("sm_90");
    for (layers, location) in [
        ("", "f"),
        ("gzip zstd", "f"),
        ("noise", "f!+0x10"),
        ("object ar", "f!in!.rodata+0x40"),
        ("library zip", "f!in!.rodata+0x40"),
        ("zstd library", "f!.rodata+0x40"),
        ("tar xz", "f!in"),
        ("xz library", "f!.rodata+0x40"),
        ("gzip library", "f!.rodata+0x40"),
        ("tar zstd library", "f!.rodata+0x40!in"),
        ("zip library", "f!in"),
        ("zip noise", "f!in"),
        ("bzip2-zip lzma-zip", "f!in!in"),
        ("lzma-zip noise", "f!in"),
        ("library squashfs noise", "f!+0x10!in!.rodata+0x40"),
        ("tar gzip base64 literal zlib pickle library", "f!.rodata+0x59!+0x1!in"),
        ("library stored-zip tar gzip pax", "f!in!in!in!.rodata+0x40"),
    ] {
        let walk = Walk::default();
        let found: Vec<_> = walk.iter(input(&nest(&cubin, layers))).map(Result::unwrap).collect();
        let [image] = &found[..] else { panic!("{layers}: {found:?}") };
        assert_eq!(image.location.to_string(), location, "{layers}");
        assert_eq!((image.kind, image.sm), (ImageKind::Cubin, Some(Sm::new(90))), "{layers}");
        assert!(*image.load().unwrap() == cubin, "{layers}");
    }
}

#[test]
fn fatbins_open_with_every_compression() {
    for mode in ["none", "speed", "size"] {
        let bytes = fatbin(mode);
        let entries = Fatbin::parse(bytes.clone()).unwrap().entries;
        assert!(entries[0].load().unwrap() == cubin("sm_80"), "{mode}");
        assert!(entries[1].load().unwrap() == cubin("sm_90"), "{mode}");
        assert!(String::from_utf8(entries[2].load().unwrap()).unwrap().contains(".entry first"));
        assert!(Fatbin { entries }.to_bytes().unwrap() == bytes, "{mode}");
        assert_eq!(listing(&bytes), ["f!0.sm_80.cubin", "f!1.sm_90.cubin", "f!2.sm_90.ptx"]);
    }
}

#[test]
fn nvidias_tools_read_a_fatbin_that_we_built() {
    let old = Fatbin::parse(fatbin("size")).unwrap();
    let loaded: Vec<_> = old.loaded_by(Sm::new(86)).collect();
    let replaced = loaded[0].with_image(cubin("sm_80")).unwrap();
    let entries = vec![replaced, Entry::of_cubin("sm_90a".parse().unwrap(), cubin("sm_90a"))];
    let bench = Bench::new();
    bench.write("new.fatbin", &Fatbin { entries }.to_bytes().unwrap());
    bench.run("cuobjdump -xelf all new.fatbin");
    for (name, sm) in [("new.1.sm_80.cubin", "sm_80"), ("new.2.sm_90a.cubin", "sm_90a")] {
        assert!(std::fs::read(bench.path(name)).unwrap() == cubin(sm), "{name}");
    }
}

#[test]
fn nothing_hides_behind_an_image_or_an_index() {
    let cubin = cubin("sm_90");
    for first in [cubin.clone(), ptx(), fatbin("none"), nest(b"text", "tar"), nest(b"text", "zip")]
    {
        let found = listing(&[&first[..], &cubin].concat());
        assert_eq!(found.last(), Some(&format!("f!+{:#x}", first.len())), "{found:?}");
    }
    // The second directory is the one that counts, and it leaves the first member out.
    assert_eq!(listing(&[nest(&cubin, "zip"), nest(b"text", "zip")].concat()), ["f!in"]);
}

#[test]
fn a_magic_number_is_found_across_the_edge_of_a_read() {
    for offset in (128 << 10) - 5..=128 << 10 {
        let bytes = [vec![1; offset], cubin("sm_90")].concat();
        assert_eq!(listing(&bytes), [format!("f!+{offset:#x}")]);
    }
}

#[test]
fn ptx_is_found_as_a_file_and_as_a_string() {
    let walk = Walk::default();
    let image = walk.iter(input(&ptx())).next().unwrap().unwrap();
    assert_eq!((image.kind, image.load().unwrap().to_vec()), (ImageKind::Ptx, ptx()));
    assert_eq!(listing(&nest(&ptx(), "library")).len(), 1);
    assert_eq!(listing(&nest(b".version 9.0\n.target sm_90\n", "library")), [""; 0]);
}

#[test]
fn programs_that_only_know_the_magic_numbers_hold_nothing() {
    assert_eq!(listing(&std::fs::read(sass_testkit::tool("cuobjdump")).unwrap()), [""; 0]);
}

#[test]
fn a_selection_knows_the_letters_of_lone_cubins() {
    let bytes = [fatbin("size"), cubin("sm_90a")].concat();
    let lone = format!("f!+{:#x}", fatbin("size").len());
    let targets = |glob| Selection::Targets(SmGlobs::new(&[glob]).unwrap());
    for (selection, expected) in [
        (targets("sm_90"), &["f!1.sm_90.cubin", "f!2.sm_90.ptx", &lone][..]),
        (targets("sm_90a"), &[&lone]),
        (Selection::Gpu(Sm::new(89)), &["f!0.sm_80.cubin"]),
        (Selection::Gpu(Sm::new(90)), &["f!1.sm_90.cubin", &lone]),
        (Selection::Gpu(Sm::new(120)), &["f!2.sm_90.ptx"]),
    ] {
        let walk = Walk { selection, ..Walk::default() };
        let selected = walk.iter(input(&bytes)).flatten().filter(|it| it.problem().is_none());
        assert_eq!(selected.map(Ok).map(describe).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn a_folder_is_walked_in_order_and_its_links_cannot_loop() {
    let (bench, cubin) = (Bench::new(), cubin("sm_90"));
    for name in ["root/b/z", "root/a", "elsewhere/c"] {
        bench.write(name, &cubin);
    }
    for (target, link) in [("a", "twin"), (".", "loop"), ("../elsewhere/c", "c"), ("..", "up")] {
        symlink(target, bench.path("root").join(link)).unwrap();
    }
    bench.run("mkfifo root/pipe");
    let inputs = ["root", "missing"].map(|name| Input::Path(bench.path(name)));
    let prefix = bench.path("").display().to_string();
    let walk = Walk::default();
    let found: Vec<_> =
        walk.iter(inputs.into()).map(|it| describe(it).replace(&prefix, "")).collect();
    let up = "root/up: a link to a folder elsewhere is not followed";
    let missing = "missing: No such file or directory (os error 2)";
    assert_eq!(found, ["root/a", "root/b/z", "root/c", up, missing]);
}

#[test]
fn threads_change_neither_the_results_nor_their_order() {
    let many = nest(&fatbin("size").repeat(400), "library gzip");
    let inputs = || [input(&many), input(b"nothing"), input(&cubin("sm_90"))].concat();
    let walk = Walk::default();
    let (mut found, mut shares) = (Vec::new(), Vec::new());
    let consume = |line, done| {
        found.push(line);
        shares.push(done);
        Ok::<_, ()>(())
    };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
    let outcome = pool.install(|| walk.run(inputs(), describe, consume));
    assert_eq!((outcome, found.len()), (Ok(()), 1201));
    assert_eq!(found, walk.iter(inputs()).map(describe).collect::<Vec<_>>());
    assert!(shares.is_sorted_by(|a, b| *a <= b + 1e-9) && (shares[1200] - 1.0).abs() < 1e-9);
    let stopped = pool.install(|| walk.run(inputs(), describe, |line, _| Err(line)));
    assert_eq!(stopped, Err(found[0].clone()));
}
