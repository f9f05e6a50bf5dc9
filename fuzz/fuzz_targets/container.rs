//! Any file can be searched for GPU code, and patched or refused.
#![no_main]

use std::fs;

use sass_container::{Input, Limits, PatchError, Walk, patch};
use sass_cubin::{Cubin, Editor};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let [input, output] = ["input", "output"].map(|name| folder.path().join(name));
    fs::write(&input, bytes).unwrap();
    // The default allows a gigabyte, which would make the slowest inputs the only ones tried.
    let mut limits = Limits::default();
    limits.unpacked = Some(4 << 20);

    let walk = Walk { limits, ..Walk::default() };
    let images = walk.iter(vec![Input::Path(input.clone())]).flatten();
    if images.filter_map(|image| image.load().ok()).count() > 0 {
        let _refusal = patch(&input, &output, limits, |_, image| Ok::<_, PatchError>(blank(image)));
    }
});

/// `image` without the code of its first function.
fn blank(image: &[u8]) -> Option<Vec<u8>> {
    let cubin = Cubin::parse(image).ok()?;
    let mut editor = Editor::new(&cubin);
    editor.replace(cubin.function(0)?, &[], [0; 16]).ok()?;
    Some(editor.finish())
}
