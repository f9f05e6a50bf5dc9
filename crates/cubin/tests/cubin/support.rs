//! Sample cubins, ways to bend them, and NVIDIA's view of them.

use std::{fs, process::Command};

use sass_cubin::{Cubin, Function};
use sass_testkit::{output_of, tool};

pub const EXIT: [u8; 16] = 0x000fea0003800000_000000000000794d_u128.to_le_bytes();
pub const NOP: [u8; 16] = 0x000fc00000000000_0000000000007918_u128.to_le_bytes();

/// A source file, a target and compiler flags.
pub type Build = (&'static str, &'static str, &'static [&'static str]);

pub const PLAIN: Build = ("shapes.cu", "sm_90", &[]);
pub const DEBUG: Build = ("shapes.cu", "sm_80", &["-G"]);
pub const RELOCATABLE: Build = ("shapes.cu", "sm_90", &["-rdc=true", "-lineinfo"]);
pub const BLACKWELL: Build = ("shapes.cu", "sm_100", &[]);
pub const JUMP_TABLE: Build = ("jump_table.ptx", "sm_90", &[]);
pub const BOUNDED: Build = ("bounded.ptx", "sm_80", &[]);
pub const BUILDS: [Build; 5] = [PLAIN, DEBUG, RELOCATABLE, BLACKWELL, JUMP_TABLE];

pub fn build((source, sm, flags): Build) -> Vec<u8> {
    fs::read(sass_testkit::cubin(source, sm, flags)).unwrap()
}

pub fn named<'a>(cubin: &'a Cubin, name: &str) -> Function<'a> {
    cubin.functions().find(|function| function.name() == name).expect(name)
}

/// What one of NVIDIA's programs prints for `image`. It must accept the file.
pub fn nvidia(program: &str, flags: &[&str], image: &[u8]) -> String {
    let file = tempfile::Builder::new().suffix(".cubin").tempfile().unwrap();
    fs::write(&file, image).unwrap();
    output_of(Command::new(tool(program)).args(flags).arg(file.path()))
}

/// The offset and width of a field in a section's header.
pub type Field = (usize, usize);

pub const NAME: Field = (0, 4);
pub const TYPE: Field = (4, 4);
pub const FLAGS: Field = (8, 8);
pub const OFFSET: Field = (24, 8);
pub const SIZE: Field = (32, 8);

pub fn get(image: &[u8], (offset, width): Field) -> u64 {
    image[offset..][..width].iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

pub fn set(image: &mut [u8], (offset, width): Field, value: u64) {
    image[offset..][..width].copy_from_slice(&value.to_le_bytes()[..width]);
}

/// Where in `image` a field of the header of `section` is.
pub fn field(image: &[u8], section: &str, (offset, width): Field) -> Field {
    let index = Cubin::parse(image).unwrap().section_named(section).expect(section).index;
    (get(image, (0x28, 8)) as usize + 64 * index.0 as usize + offset, width)
}

/// Where in `image` the contents of `section` start.
pub fn start(image: &[u8], section: &str) -> usize {
    get(image, field(image, section, OFFSET)) as usize
}

/// Where in `image` the entry of the function `name` in the symbol table starts.
pub fn symbol(image: &[u8], name: &str) -> usize {
    let cubin = Cubin::parse(image).unwrap();
    let index = named(&cubin, name).symbols().next().unwrap().index;
    start(image, ".symtab") + 24 * index.0 as usize
}

/// `image` with each field set to its value.
pub fn with(image: &[u8], changes: &[(Field, u64)]) -> Vec<u8> {
    let mut image = image.to_vec();
    changes.iter().for_each(|&(field, value)| set(&mut image, field, value));
    image
}

/// `image` with new contents for some sections, which go at its end.
pub fn with_contents<const N: usize>(image: &[u8], sections: [(&str, Vec<u8>); N]) -> Vec<u8> {
    let mut longer = image.to_vec();
    for (section, data) in sections {
        let end = longer.len() as u64;
        set(&mut longer, field(image, section, OFFSET), end);
        set(&mut longer, field(image, section, SIZE), data.len() as u64);
        longer.extend(data);
    }
    longer
}
