//! Files that are built to cost too much are refused.

use sass_container::{Limits, Walk};

use crate::support::{Bench, cubin, describe, fatbin, input, listing, nest};

fn limited(bytes: &[u8], change: impl FnOnce(&mut Limits)) -> Vec<String> {
    let mut walk = Walk::default();
    change(&mut walk.limits);
    walk.iter(input(bytes)).map(describe).collect()
}

#[test]
fn nesting_ends_at_its_limit() {
    assert_eq!(listing(&nest(&cubin("sm_90"), &"zstd ".repeat(16))), ["f"]);
    let found = listing(&nest(&cubin("sm_90"), &"zstd ".repeat(17)));
    assert_eq!(found, ["f: over the limit of 16 nested containers"]);
}

#[test]
fn every_way_to_unpack_is_paid_for() {
    let zeros = vec![0; 3 << 20];
    let bombs = ["gzip", "zstd", "zip", "gzip noise", "zstd noise", "xz noise", "zip noise"];
    let more = ["zlib", "zlib noise", "bzip2 noise", "lzma noise", "lz4 noise", "squashfs"];
    let open_comments = b".version 7.0 .target sm_80 {/*".repeat(2000);
    let dump = format!("00000000 {}\n*\n00300000\n", " 01".repeat(16)).into_bytes();
    let magic_numbers = [&b"x"[..], &b"\x7fELF".repeat(1000)].concat();
    let bombs = bombs.into_iter().chain(more).map(|layers| nest(&zeros, layers));
    for bomb in bombs.chain([magic_numbers, open_comments, dump, fatbin("size").repeat(200)]) {
        let found = limited(&bomb, |limits| limits.unpacked = Some(1 << 20));
        let refusal = "over the limit of 1048576 unpacked bytes in one file";
        assert!(found.iter().any(|line| line.ends_with(refusal)), "{found:?}");
    }
}

#[test]
fn a_window_past_the_limit_is_no_damage() {
    let mut zstd = zstd::Encoder::new(Vec::new(), 1).unwrap();
    zstd.window_log(28).unwrap();
    std::io::Write::write_all(&mut zstd, &cubin("sm_90")).unwrap();
    // The window is byte 16 of an xz stream, and a checksum of bytes 12 to 19 follows.
    let mut xz = nest(&cubin("sm_90"), "xz");
    xz[16] = 32;
    let mut crc = flate2::Crc::new();
    crc.update(&xz[12..20]);
    xz[20..24].copy_from_slice(&crc.sum().to_le_bytes());
    for stream in [zstd.finish().unwrap(), xz] {
        let limit = "over the limit of 128 MiB for the window of a stream";
        assert_eq!(listing(&stream), [format!("f: {limit}")]);
        assert_eq!(listing(&nest(&stream, "noise")), [format!("f!+0x10: {limit}")]);
    }
}

#[test]
fn entries_are_counted_across_containers() {
    let found = limited(&nest(&fatbin("size").repeat(3), "tar"), |limits| limits.entries = 10);
    assert_eq!(found.len(), 7);
    assert_eq!(found[6], "f!in: over the limit of 10 entries in one file");
}

#[test]
fn a_zip_cannot_lie_about_its_members() {
    let lie = |change: &str| {
        let script = format!(
            "python3 -c \"import zipfile as z, copy\n\
             with z.ZipFile('out', 'w', z.ZIP_DEFLATED) as f: f.write('in'); m = f.filelist; {change}\""
        );
        listing(&Bench::convert(&[0; 100_000], &script)).join("\n")
    };
    assert!(lie("m[0].file_size = 1 << 50").starts_with("f!in: over the limit of"));
    assert!(lie("m[0].file_size = 10").ends_with("it does not unpack to the 10 bytes declared"));
    assert!(lie("m[0].CRC = 1").ends_with("its checksum is wrong"));
    let hide = "f.fp.write(b'x' * 64); f.start_dir += 64; m[0].compress_size += 64";
    assert!(lie(hide).ends_with("damaged deflate stream: 64 bytes follow its end"));
    assert_eq!(lie("m[0].flag_bits = 1"), "f!in: the member is encrypted");
    assert_eq!(lie("m.append(copy.copy(m[0]))"), "f: damaged zip: its members overlap");
}

#[test]
fn a_member_too_large_for_memory_is_read_from_disk() {
    let bytes = [vec![0; 9 << 20], cubin("sm_90"), vec![0; 5 << 20]].concat();
    assert_eq!(listing(&nest(&bytes, "zstd")), ["f!+0x900000"]);
}
