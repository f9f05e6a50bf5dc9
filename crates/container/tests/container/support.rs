//! Builds containers, and sums up what a walk finds in them.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::Command,
};

use sass_container::{Bytes, Found, Input, Location, Walk};
use sass_testkit::{nvcc_text, output_of};
use tempfile::TempDir;

const SOURCE: &str = r#"
extern "C" __global__ void first(int *p) { *p = 0x11111111; }
extern "C" __global__ void second(int *p) { *p = 0x22222222; }
"#;

fn compile(flags: &[&str]) -> Vec<u8> {
    fs::read(nvcc_text("pair.cu", SOURCE, flags)).unwrap()
}

pub fn cubin(sm: &str) -> Vec<u8> {
    compile(&["-cubin", "-arch", sm])
}

pub fn ptx() -> Vec<u8> {
    compile(&["-ptx", "-arch", "sm_90"])
}

/// A folder to run tools in.
pub struct Bench(TempDir);

impl Bench {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: &[u8]) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }

    /// Runs a shell script here, with NVIDIA's tools at hand, and returns what it printed.
    pub fn run(&self, script: &str) -> String {
        let tools = sass_testkit::tool("fatbinary");
        let script = format!("PATH=\"$0:$PATH\"; {script}");
        let mut shell = Command::new("sh");
        output_of(shell.current_dir(&self.0).args(["-ec", &script]).arg(tools.parent().unwrap()))
    }

    /// The file `out` that `script` makes of the file `in`.
    pub fn convert(input: &[u8], script: &str) -> Vec<u8> {
        let bench = Self::new();
        bench.write("in", input);
        bench.run(script);
        fs::read(bench.path("out")).unwrap()
    }
}

/// A fatbin of cubins for sm_80 and sm_90 and PTX, from NVIDIA's packer with `--compress-mode`.
pub fn fatbin(mode: &str) -> Vec<u8> {
    let bench = Bench::new();
    bench.write("80", &cubin("sm_80"));
    bench.write("90", &cubin("sm_90"));
    bench.write("ptx", &ptx());
    let compress = if mode == "none" { "--compress=false" } else { "--compress-all" };
    bench.run(&format!(
        "fatbinary -64 --create out {compress} --compress-mode {mode} \
         --image3 kind=elf,sm=80,file=80 --image3 kind=elf,sm=90,file=90 \
         --image3 kind=ptx,sm=90,file=ptx"
    ));
    fs::read(bench.path("out")).unwrap()
}

/// `bytes` in one more container of the kind that `layer` names.
pub fn wrap(bytes: &[u8], layer: &str) -> Vec<u8> {
    const OBJECT: &str = r#"printf '.section .rodata\n.fill 64\n.incbin "in"\n.fill 8\n' | as -o"#;
    let zip = |method| {
        format!(
            "python3 -c \"import zipfile as z\nwith z.ZipFile('out', 'w', z.ZIP_{method}) as f: f.write('in')\""
        )
    };
    let python = |expression| {
        format!(
            "python3 -c \"import base64, bz2, lzma, pickle, zlib\n\
             it = open('in', 'rb').read(); open('out', 'wb').write({expression})\""
        )
    };
    let script = match layer {
        "zstd" => return zstd::bulk::compress(bytes, 3).unwrap(),
        "gzip" => return gzip(bytes),
        "noise" => return [b"#!/bin/sh\nexit\n\0", bytes, b"\0the end"].concat(),
        "padding" => return [bytes, &[0; 5001]].concat(),
        "zip" => &zip("DEFLATED"),
        "stored-zip" => &zip("STORED"),
        "bzip2-zip" => &zip("BZIP2"),
        "lzma-zip" => &zip("LZMA"),
        "tar" => "tar cf out in",
        "pax" => "tar cf out --format=pax in",
        "ar" => "ar rc out in",
        "object" => &format!("{OBJECT} out"),
        "library" => &format!("{OBJECT} o; ld -shared -z noexecstack o -o out"),
        "xz" => &python("lzma.compress(it)"),
        "lzma" => &python("lzma.compress(it, lzma.FORMAT_ALONE)"),
        "bzip2" => &python("bz2.compress(it)"),
        "zlib" => &python("zlib.compress(it)"),
        "base64" => &python("base64.encodebytes(it)"),
        "literal" => &python("repr(it).encode()"),
        "array" => &python("repr(list(it)).encode()"),
        "pickle" => &python("pickle.dumps(it, 2)"),
        "lz4" => "lz4 -q in out",
        "old-lz4" => "lz4 -ql in out",
        "squashfs" => "mksquashfs in out -quiet -no-progress",
        other => panic!("no layer is called {other}"),
    };
    Bench::convert(bytes, script)
}

/// `bytes` in each of `layers`, innermost first.
pub fn nest(bytes: &[u8], layers: &str) -> Vec<u8> {
    layers.split_whitespace().fold(bytes.to_vec(), |bytes, layer| wrap(&bytes, layer))
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn input(bytes: &[u8]) -> Vec<Input> {
    vec![Input::Bytes(Location::of_file("f"), Bytes::new(bytes.to_vec()))]
}

/// An image's location, or a location and what cannot be read there.
pub fn describe(found: Found) -> String {
    match found.map(|image| (image.load(), image.location)) {
        Ok((Ok(_), location)) => location.to_string(),
        Ok((Err(problem), location)) => format!("{location}: {problem}"),
        Err(unread) => unread.to_string(),
    }
}

pub fn listing(bytes: &[u8]) -> Vec<String> {
    Walk::default().iter(input(bytes)).map(describe).collect()
}

/// The bytes of every image in the file at `path`.
pub fn images(path: &Path) -> Vec<Vec<u8>> {
    let walk = Walk::default();
    walk.iter(vec![Input::Path(path.into())])
        .map(|it| it.unwrap().load().unwrap().to_vec())
        .collect()
}
