//! How text names places: labels in the code, and the symbols that relocations fill in.

use std::{borrow::Cow, fmt::Write};

use rustc_hash::FxHashMap;
use sass_common::ByteOffset;
use sass_cubin::{Function, Relocation};

/// The start of the section, whatever is put before its first instruction.
pub const START: &str = ".start";
const LABEL_PREFIX: &str = ".L_";
/// What may stand before a name in parentheses, as in NVIDIA's listings.
const OPENINGS: [&str; 3] = ["`(", "32@lo(", "32@hi("];

/// The label of the instruction at `place`.
pub fn label(place: ByteOffset) -> String {
    format!("{LABEL_PREFIX}{:04x}", place.0)
}

/// Where a [`label`] stood when it was printed.
pub fn origin_of_label(name: &str) -> Option<ByteOffset> {
    let place = ByteOffset(u32::from_str_radix(name.strip_prefix(LABEL_PREFIX)?, 16).ok()?);
    (place.0.is_multiple_of(ByteOffset::STEP) && label(place) == name).then_some(place)
}

pub fn is_name_part(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || matches!(letter, '_' | '.' | '$')
}

/// `name` with `\xNN` for each byte that could mean something else.
pub fn escaped(name: &str) -> Cow<'_, str> {
    if name.chars().all(is_name_part) {
        return name.into();
    }
    let add = |mut text: String, byte: u8| {
        match is_name_part(byte.into()) {
            true => text.push(byte.into()),
            false => write!(text, "\\x{byte:02x}").expect("a string takes any text"),
        }
        text
    };
    name.bytes().fold(String::new(), add).into()
}

/// Undoes [`escaped`].
pub fn unescaped(text: &str) -> Option<String> {
    let mut pieces = text.split("\\x");
    let mut bytes = Vec::from(pieces.next().filter(|_| !text.contains(char::is_whitespace))?);
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    String::from_utf8(bytes).ok()
}

/// An instruction's text around the operand that names a place.
#[derive(Clone, Copy)]
pub struct Reference<'t> {
    pub before: &'t str,
    /// The name with its parentheses, if it has any.
    pub operand: &'t str,
    pub after: &'t str,
}

impl<'t> Reference<'t> {
    /// The operand of `text` that is a name in parentheses.
    pub fn find(text: &'t str) -> Option<Self> {
        let inside = text.find('(')? + 1;
        let before = OPENINGS.iter().find_map(|opening| text[..inside].strip_suffix(opening))?;
        let end = inside + text[inside..].find(')')? + 1;
        Some(Self { before, operand: &text[before.len()..end], after: &text[end..] })
    }

    /// The last operand of `text`, which may be a label with no marks around it.
    pub fn last_word(text: &'t str) -> Option<Self> {
        let (before, operand) = text.split_at(text.trim_end_matches(is_name_part).len());
        let is_operand = before.ends_with([' ', '\t', ',']) && !operand.is_empty();
        let has_mnemonic = before.split_whitespace().any(|word| !word.starts_with('@'));
        (is_operand && has_mnemonic).then_some(Self { before, operand, after: "" })
    }

    /// The name alone, unless only half of its address is taken.
    pub fn name(&self) -> &'t str {
        let inside = self.operand.strip_prefix(OPENINGS[0]).and_then(|it| it.strip_suffix(')'));
        inside.unwrap_or(self.operand)
    }

    /// The text with a number in its place.
    pub fn blanked(&self) -> String {
        [self.before, "0x0", self.after].concat()
    }
}

/// What a relocation puts into an instruction.
pub struct Filled {
    /// As `32@lo(table+0x8)`.
    pub symbol: String,
    pub bits: u128,
}

/// The instructions of `function` that get a symbol's address. Other relocations change an opcode.
pub fn filled(function: Function) -> FxHashMap<ByteOffset, Filled> {
    let entry = |relocation: Relocation| {
        let bits = relocation.kind.instruction_bits().unwrap_or(u128::MAX);
        let offset = ByteOffset(relocation.offset.try_into().ok()?);
        Some((offset, Filled { symbol: symbol(function, &relocation)?, bits }))
    };
    function.relocations().filter_map(entry).collect()
}

fn symbol(function: Function, relocation: &Relocation) -> Option<String> {
    let cubin = function.cubin();
    let name = escaped(cubin.symbol(relocation.symbol).filter(|it| !it.name.is_empty())?.name);
    let code = cubin.code_target(function.section().index, relocation);
    let addend = match (relocation.addend.unwrap_or(0), code) {
        (0, _) => String::new(),
        (_, Some((owner, place))) if owner.index() == function.index() => {
            format!("+{}", label(place))
        }
        (addend, _) => {
            format!("{}{:#x}", if addend < 0 { '-' } else { '+' }, addend.unsigned_abs())
        }
    };
    Some(format!("{}({name}{addend})", relocation.kind.half().unwrap_or("`")))
}
