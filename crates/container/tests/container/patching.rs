//! Patched copies hold the new code and none of the old, or are not written.

use std::{fs, path::PathBuf};

use sass_container::{Entry, Fatbin, Image, Limits, PatchError, Patched, patch};

use crate::support::{Bench, cubin, fatbin, images, nest, ptx};

const OLD: [u8; 4] = [0x11; 4];

fn holds_old_code(image: &[u8]) -> bool {
    image.windows(4).any(|window| window == OLD)
}

/// `cubin` with another constant in the kernel `first`, and `growth` bytes that do not compress.
fn edited(cubin: &[u8], growth: usize) -> Option<Vec<u8>> {
    let at = cubin.windows(4).position(|window| window == OLD)?;
    let mut cubin = cubin.to_vec();
    cubin[at..at + 4].fill(0x33);
    let mut random = fastrand::Rng::with_seed(1);
    cubin.extend((0..growth).map(|_| random.u8(..)));
    Some(cubin)
}

/// Edits the cubins of `bytes` for the `targets`.
fn patched(
    bench: &Bench,
    bytes: &[u8],
    targets: &[u16],
    growth: usize,
) -> Result<(Patched, PathBuf), PatchError> {
    let (input, output) = (bench.write("in", bytes), bench.path("out"));
    let edit = |image: &Image, cubin: &[u8]| {
        Ok(edited(cubin, growth).filter(|_| targets.contains(&image.sm.unwrap().number)))
    };
    let outcome = patch(&input, &output, Limits::default(), edit);
    assert_eq!(output.exists(), outcome.is_ok());
    assert!(fs::read(input).unwrap() == bytes);
    outcome.map(|patched| (patched, output))
}

fn refusal(bytes: &[u8], targets: &[u16], growth: usize) -> String {
    patched(&Bench::new(), bytes, targets, growth).unwrap_err().cause
}

#[test]
fn every_container_is_put_together_again() {
    let expected = ["sm_80", "sm_90"].map(|sm| edited(&cubin(sm), 0).unwrap());
    for (mode, layers, check) in [
        ("none", "", "cp out out.fatbin; cuobjdump -elf out.fatbin"),
        ("speed", "library", "readelf -a out"),
        ("size", "object ar", "ar x out"),
        ("size", "library tar gzip", "tar xzf out"),
        ("none", "zlib bzip2-zip gzip padding", "gzip -t < out"),
        ("none", "pax xz", "python3 -m tarfile -t out"),
        ("none", "zstd library stored-zip zip", "python3 -m zipfile -t out"),
    ] {
        let bench = Bench::new();
        let (patched, output) =
            patched(&bench, &nest(&fatbin(mode), layers), &[80, 90], 0).unwrap();
        assert_eq!((patched.replaced.len(), patched.removed.len()), (2, 1), "{layers}");
        let images = images(&output);
        assert_eq!(images.len(), 2, "{layers}");
        assert!(images.iter().zip(&expected).all(|(image, it)| image.starts_with(it)), "{layers}");
        bench.run(check);
    }
}

#[test]
fn cuobjdump_steps_over_a_fatbin_that_shrank() {
    let bench = Bench::new();
    let section = r#"printf '.section .nv_fatbin,"a"\n.incbin "in"\n.incbin "in"\n' | as -o out"#;
    patched(&bench, &Bench::convert(&fatbin("size"), section), &[80, 90], 0).unwrap();
    assert_eq!(bench.run("cuobjdump -lelf out").lines().count(), 4);
    assert_eq!(bench.run("cuobjdump -sass -arch sm_90 out").matches("0x33333333").count(), 2);
}

#[test]
fn other_versions_of_a_changed_function_are_removed() {
    let bench = Bench::new();
    let (patched, output) = patched(&bench, &fatbin("size"), &[90], 0).unwrap();
    let removed = patched.removed.iter().map(|it| (it.location.steps()[0], &*it.function));
    assert!(removed.eq([("0.sm_80.cubin", "first"), ("2.sm_90.ptx", "first")]));
    assert!(matches!(&images(&output)[..], [only] if !holds_old_code(only)));
}

#[test]
fn a_version_that_cannot_be_removed_is_a_refusal() {
    let only_sm_80 = Entry::of_cubin("sm_80".parse().unwrap(), cubin("sm_80"));
    let only_sm_80 = Fatbin { entries: vec![only_sm_80] }.to_bytes().unwrap();
    for other in [ptx(), cubin("sm_80"), only_sm_80] {
        let cause = refusal(&[cubin("sm_90"), other].concat(), &[90], 0);
        assert!(cause.contains("still holds first unchanged"), "{cause}");
    }
}

#[test]
fn another_function_of_the_same_name_stays() {
    let mut namesake = cubin("sm_90");
    let at = namesake.windows(4).position(|window| window == OLD).unwrap();
    namesake[at] = 0x44;
    let bench = Bench::new();
    let (_, output) =
        patched(&bench, &[cubin("sm_90"), namesake.clone()].concat(), &[90], 0).unwrap();
    assert!(images(&output)[1] == namesake);
}

#[test]
fn cubins_grow_as_far_as_their_place_allows() {
    let bench = Bench::new();
    let (_, output) = patched(&bench, &cubin("sm_90"), &[90], 50_000).unwrap();
    assert!(fs::read(output).ok() == edited(&cubin("sm_90"), 50_000));
    for (bytes, growth) in
        [(nest(&fatbin("size"), "tar zstd zip"), 50_000), (nest(&fatbin("none"), "library"), 2_000)]
    {
        let bench = Bench::new();
        let (_, output) = patched(&bench, &bytes, &[80, 90], growth).unwrap();
        let expected = edited(&cubin("sm_90"), growth).unwrap();
        assert!(images(&output).last().unwrap().starts_with(&expected));
    }
    for inner in [cubin("sm_90"), fatbin("size")] {
        assert!(refusal(&nest(&inner, "object"), &[80, 90], 50_000).contains("now needs"));
    }
}

#[test]
fn a_linked_program_finds_its_fatbins_after_they_grew() {
    for flags in ["-pie -fPIE", "-no-pie", "-pie -fPIE -Wl,-z,pack-relative-relocs"] {
        let bench = Bench::new();
        bench.write("fatbin", &fatbin("size"));
        bench.write("print.c", include_bytes!("print_fatbins.c"));
        bench.run(&format!("cc {flags} print.c -o program"));
        bench.run("cp -p program in");
        let program = fs::read(bench.path("program")).unwrap();
        let (_, output) = patched(&bench, &program, &[80, 90], 50_000).unwrap();
        // Another test's child may still hold `out` open for writing, and so keep it from running.
        bench.run("cp -p out copy; ./copy > seen");
        let expected = ["sm_80", "sm_90", "sm_80", "sm_90"].map(|sm| edited(&cubin(sm), 50_000));
        for path in [bench.path("seen"), output] {
            assert!(images(&path).into_iter().map(Some).eq(expected.clone()), "{flags}");
        }
        assert_eq!(bench.run("cuobjdump -lelf out").lines().count(), 4, "{flags}");
    }
}

#[test]
fn a_wheel_gets_a_true_record() {
    let bench = Bench::new();
    bench.write("lib.so", &nest(&fatbin("size"), "library"));
    bench.write("wheel.py", include_bytes!("wheel.py"));
    bench.run("python3 wheel.py pack old.whl lib.so");
    let (_, output) =
        patched(&bench, &fs::read(bench.path("old.whl")).unwrap(), &[80, 90], 0).unwrap();
    assert!(!images(&output).iter().any(|image| holds_old_code(image)));
    bench.run("python3 wheel.py check out old.whl");
}

#[test]
fn what_would_not_verify_or_is_damaged_is_refused() {
    let image = Bench::convert(&cubin("sm_90"), "echo {} > oci-layout; tar cf out in oci-layout");
    assert!(refusal(&image, &[90], 0).contains("container image"));
    let gzip = nest(&cubin("sm_90"), "gzip");
    assert!(refusal(&gzip[..gzip.len() - 4], &[90], 0).contains("damaged gzip"));
}

#[test]
fn a_packaging_that_we_only_read_is_refused() {
    for layers in
        ["lzma", "lz4", "lzma-zip", "squashfs", "array", "zip base64", "literal zip", "pickle"]
    {
        let cause = refusal(&nest(&cubin("sm_90"), layers), &[90], 100);
        assert!(cause.contains("cannot be written back"), "{layers}: {cause}");
    }
}

#[test]
fn a_zip_keeps_more_members_than_its_old_format_can_count() {
    let many = "python3 -c \"import zipfile\nwith zipfile.ZipFile('out', 'w') as f:\n \
                f.write('in'); [f.writestr(str(n), '') for n in range(1 << 16)]\"";
    let bench = Bench::new();
    patched(&bench, &Bench::convert(&cubin("sm_90"), many), &[90], 0).unwrap();
    assert_eq!(bench.run("python3 -m zipfile -l out").lines().count(), 2 + (1 << 16));
}

#[test]
fn what_was_not_read_is_listed_and_an_untouched_file_is_copied() {
    let bytes = [cubin("sm_90"), b"7z\xbc\xaf\x27\x1c\0\x04".to_vec()].concat();
    let bench = Bench::new();
    let (patched, output) = patched(&bench, &bytes, &[], 0).unwrap();
    assert_eq!((patched.replaced.len(), patched.unread.len()), (0, 1));
    assert!(fs::read(&output).unwrap() == bytes);
    let onto_itself = patch::<PatchError>(&output, &output, Limits::default(), |_, _| Ok(None));
    assert_eq!(onto_itself.unwrap_err().cause, "the output would replace an input");
}
