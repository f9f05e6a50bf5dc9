//! The least cubin for which the disassembler prints life ranges, which it does not for raw words.

use sass_common::Sm;
use sass_isa::Word;

/// Ends each function. It is the same on every architecture that has 128-bit words.
const EXIT: Word = Word(0x000fea0003800000_000000000000794d);

const HEADER_SIZE: usize = 64;
const SYMBOL_SIZE: usize = 24;
/// The null section, the names and the symbols come before the code.
const FIRST_CODE_SECTION: usize = 3;

/// Appends each number in little-endian order, at the width of its type.
macro_rules! put {
    ($bytes:expr; $($number:expr),+) => {{ $($bytes.extend($number.to_le_bytes());)+ }};
}

/// A cubin with one kernel for each body, named by its index.
pub(super) fn wrap<'a>(sm: Sm, bodies: impl Iterator<Item = &'a [Word]>) -> Vec<u8> {
    let dress = Dress::of(sm);
    let mut names = b"\0.shstrtab\0.symtab\0".to_vec();
    let mut symbols = vec![0; SYMBOL_SIZE];
    let mut file = vec![0; HEADER_SIZE];
    let mut code_headers = Vec::new();
    for (index, body) in bodies.enumerate() {
        let name = names.len() as u32;
        names.extend(format!(".text.k{index}\0").bytes());
        let code: Vec<_> = body.iter().chain([&EXIT]).flat_map(|word| word.to_bytes()).collect();
        let (global_function, entry, section) =
            (0x12u8, 0x10u8, (FIRST_CODE_SECTION + index) as u16);
        put!(symbols; name + ".text.".len() as u32, global_function, entry, section, 0u64, code.len() as u64);
        let registers_and_symbol = dress.registers << 24 | (index as u32 + 1);
        let text =
            Section { name, kind: 1, flags: 6, link: 2, info: registers_and_symbol, entry: 0 };
        code_headers.extend(text.append(&mut file, &code));
    }
    let strings = Section { name: 1, kind: 3, flags: 0, link: 0, info: 0, entry: 0 };
    let table =
        Section { name: 11, kind: 2, flags: 0, link: 1, info: 1, entry: SYMBOL_SIZE as u64 };
    let mut headers = vec![0; HEADER_SIZE];
    headers.extend(strings.append(&mut file, &names));
    headers.extend(table.append(&mut file, &symbols));
    headers.extend(code_headers);

    let mut header = [&b"\x7fELF\x02\x01\x01"[..], &dress.abi, &[0; 7]].concat();
    let (executable, cuda) = (2u16, 190u16);
    put!(header; executable, cuda, dress.version, 0u64, 0u64, file.len() as u64, dress.flags);
    put!(header; 64u16, 56u16, 0u16, 64u16, (headers.len() / HEADER_SIZE) as u16, 1u16);
    file[..HEADER_SIZE].copy_from_slice(&header);
    file.extend(headers);
    file
}

/// What a disassembler expects of a cubin before it analyses the code.
struct Dress {
    /// The OS ABI and its version.
    abi: [u8; 2],
    version: u32,
    flags: u32,
    /// The most that a kernel may ask for.
    registers: u32,
}

impl Dress {
    /// CUDA 12.9 is the last that knows the targets before sm_75, and writes ELF ABI 7 for them.
    fn of(sm: Sm) -> Self {
        match u32::from(sm.number) {
            old if sm.is_before_turing() => Self {
                abi: [0x33, 7],
                version: 129,
                flags: old << 16 | 0x500 | old,
                registers: 254,
            },
            new => {
                Self { abi: [0x41, 8], version: 1, flags: 0x600_0004 | new << 8, registers: 255 }
            }
        }
    }
}

struct Section {
    name: u32,
    kind: u32,
    flags: u64,
    link: u32,
    info: u32,
    entry: u64,
}

impl Section {
    /// Appends `contents` to `file` and returns the section's header.
    fn append(&self, file: &mut Vec<u8>, contents: &[u8]) -> Vec<u8> {
        const ALIGNMENT: usize = 128;
        file.resize(file.len().next_multiple_of(ALIGNMENT), 0);
        let mut header = Vec::new();
        put!(header; self.name, self.kind, self.flags, 0u64, file.len() as u64, contents.len() as u64);
        put!(header; self.link, self.info, ALIGNMENT as u64, self.entry);
        file.extend(contents);
        header
    }
}
