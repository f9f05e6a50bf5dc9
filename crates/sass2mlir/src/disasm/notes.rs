//! What a cubin says of an instruction beside its bits, and the comments that show it.

use std::{
    fmt::{self, Write},
    sync::OnceLock,
};

use sass_analysis::RegisterSet;
use sass_common::{ByteOffset, printable};
use sass_cubin::{Cubin, Function, Relocation, SectionIndex};
use sass_isa::{Control, Register, RegisterFile, Texts};

use super::{
    Options,
    layout::{Line, Listing},
};

/// Linked code reads the addresses of variables and functions from this constant bank.
const ADDRESS_BANK: u8 = 4;
/// How an operand in that bank starts. Looking for it is far quicker than decoding each word.
const ADDRESS_OPERAND: &str = "c[0x4][";

/// Something that is said of one instruction.
#[derive(Clone, PartialEq, Eq)]
pub enum Note {
    /// It spills or refills a register.
    Spill,
    /// A relocation puts this address into it, or into the constant that it reads.
    Relocation(String),
}

impl Note {
    pub fn relocation(&self) -> Option<&str> {
        if let Self::Relocation(address) = self { Some(address) } else { None }
    }
}

/// The notes of one function.
pub struct Notes {
    /// The spills and the relocations of its own code, sorted by offset.
    own: Vec<(ByteOffset, Note)>,
    address_bank: Option<SectionIndex>,
    /// The relocations of that bank, sorted by offset.
    addresses: OnceLock<Vec<Relocation>>,
}

impl Notes {
    pub fn new(function: Function<'_>) -> Self {
        let spills = function.spills().into_iter().flatten().map(|offset| (offset, Note::Spill));
        let relocated = function.relocations().filter_map(|it| {
            Some((
                ByteOffset(it.offset.try_into().ok()?),
                address(function.cubin(), &it, it.kind.half())?,
            ))
        });
        let mut own: Vec<_> = spills.chain(relocated).collect();
        own.sort_by_key(|&(offset, _)| offset);
        let address_bank = function.constant_bank(ADDRESS_BANK).map(|bank| bank.index);
        Self { own, address_bank, addresses: OnceLock::new() }
    }

    /// Whether no instruction has a note, among those with these `texts`.
    pub fn are_none_for(&self, texts: &Texts) -> bool {
        self.own.is_empty() && !(self.address_bank.is_some() && texts.may_contain(ADDRESS_OPERAND))
    }

    /// Makes `notes` those of the instruction at `offset`, which reads as `text`.
    #[inline]
    pub fn find(
        &self,
        function: Function<'_>,
        offset: ByteOffset,
        text: &str,
        notes: &mut Vec<Note>,
    ) {
        notes.clear();
        let later = &self.own[self.own.partition_point(|(at, _)| *at < offset)..];
        notes
            .extend(later.iter().take_while(|(at, _)| *at == offset).map(|(_, note)| note.clone()));
        if let Some(bank) = self.address_bank.filter(|_| text.contains(ADDRESS_OPERAND)) {
            notes.extend(self.read_address(function.cubin(), bank, text));
        }
    }

    fn read_address(&self, cubin: &Cubin<'_>, bank: SectionIndex, text: &str) -> Option<Note> {
        let place = match text.split_once(ADDRESS_OPERAND)?.1.split_once(']')?.0 {
            "RZ" | "URZ" => 0,
            number => u64::from_str_radix(number.strip_prefix("0x")?, 16).ok()?,
        };
        let all = self.addresses.get_or_init(|| {
            let mut all = Vec::from_iter(cubin.relocations(bank));
            all.sort_by_key(|it| it.offset);
            all
        });
        let relocation = all[..all.partition_point(|it| it.offset <= place)].last()?;
        match place - relocation.offset {
            0 => address(cubin, relocation, None),
            4 => address(cubin, relocation, Some("32@hi")),
            _ => None,
        }
    }
}

/// As `32@lo(table+0x8)`. A relocation with no symbol changes an opcode, and gets no note.
fn address(cubin: &Cubin<'_>, relocation: &Relocation, half: Option<&str>) -> Option<Note> {
    let name = cubin.symbol(relocation.symbol).map(|it| it.name).filter(|it| !it.is_empty())?;
    let sum = match relocation.addend.unwrap_or(0) {
        0 => name.into(),
        addend => {
            format!("{name}{}{:#x}", if addend < 0 { '-' } else { '+' }, addend.unsigned_abs())
        }
    };
    Some(Note::Relocation(half.map_or_else(|| sum.clone(), |half| format!("{half}({sum})"))))
}

/// Appends a comment for the control and the live registers if they are wanted, and one for each note.
pub fn remarks(options: &Options, listing: &Listing, line: &Line, out: &mut String) -> fmt::Result {
    let mut remark = |text: fmt::Arguments| {
        write!(out, "{}// {text}", if out.ends_with(' ') { "" } else { " " })
    };
    if options.control {
        remark(format_args!("{}", Control::of(line.word)))?;
    }
    if options.live {
        remark(format_args!("{}", Live(listing.live(line.offset))))?;
    }
    line.notes.iter().try_for_each(|note| {
        remark(format_args!("{}", printable(note.relocation().unwrap_or("spill"))))
    })
}

/// Displays as `live   3: R2-R3 R5 P0`, with the number of general registers first.
struct Live(RegisterSet);

impl fmt::Display for Live {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "live {:3}:", self.0.count(RegisterFile::General))?;
        let follows =
            |one: &Register, next: &Register| Register::new(one.file, one.index + 1) == *next;
        Vec::from_iter(self.0.iter()).chunk_by(follows).try_for_each(|run| match run {
            [first, .., last] => write!(f, " {first}-{last}"),
            _ => write!(f, " {}", run[0]),
        })
    }
}
