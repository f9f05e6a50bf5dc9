//! Reads instructions as NVIDIA's disassembler writes them.

use crate::{
    Access, Float, FloatFormat, Guard, Instruction, Joint, Register, RowId, Symbol, Term, Value,
};

/// Text that is not SASS.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SyntaxError(String);

fn expected(what: &str, rest: &str) -> SyntaxError {
    SyntaxError(match rest.trim() {
        "" => format!("expected {what} at the end"),
        rest => format!("expected {what} at {rest:?}"),
    })
}

impl Instruction {
    /// Reads a line such as `@P0 IADD3 R1, R2, 0x1, RZ ;`, with no table.
    ///
    /// The opcode, the control and what registers are accessed stay at their defaults.
    /// [`Table::assemble`](crate::Table::assemble) fills those in.
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        let (mut head, mut rest) = first_word(text.trim().trim_end_matches(';'));
        let mut guard = Guard::ALWAYS;
        if let Some(condition) = head.strip_prefix('@') {
            let name = condition.strip_prefix('!');
            let predicate = name.unwrap_or(condition).parse::<Register>().ok();
            let predicate = predicate.filter(|register| register.file.is_predicate());
            let predicate = predicate.ok_or_else(|| expected("a predicate", head))?;
            guard = Guard { predicate, negated: name.is_some() };
            (head, rest) = first_word(rest);
        }
        if !head.split('.').all(|word| !word.is_empty() && word.chars().all(is_name_part)) {
            return Err(expected("a mnemonic and its modifiers", head));
        }
        let mut words = head.split('.').map(Symbol::from);
        Ok(Self {
            row: RowId { mnemonic: words.next().unwrap_or_default(), ..RowId::default() },
            guard,
            modifiers: words.collect(),
            terms: parse_terms(rest)?,
            ..Self::default()
        })
    }
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace)
        .map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

fn is_name_part(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '?')
}

/// The length of the longest start of `text` that is all `wanted`.
fn span(text: &str, wanted: impl Fn(char) -> bool) -> usize {
    text.find(|c| !wanted(c)).unwrap_or(text.len())
}

/// Parses operands as NVIDIA prints them, such as `R2, desc[UR4][R2.64+0x8]`.
///
/// Text alone cannot tell a target from an integer, nor a float's format: the encoder takes a
/// [`Value::Integer`] for a target, and a float of any format. A NaN with a payload is written
/// `+QNAN(0x7fc12345)`, as `{:#}` prints it. Numbers may also be written as in C and in PTX.
pub fn parse_terms(text: &str) -> Result<Vec<Term>, SyntaxError> {
    let (mut terms, mut rest, mut joint) = (Vec::new(), text.trim(), Joint::Comma);
    while !rest.is_empty() {
        let (prefix, after) = rest.split_at(prefix_length(rest));
        let after = if prefix.ends_with('[') { after.trim_start() } else { after };
        let (value, after) = split_value(after).ok_or_else(|| expected("an operand", after))?;
        let (suffix, after) = after.split_at(suffix_length(after));
        let is_inside = (prefix.ends_with('[') || joint == Joint::Plus) && !suffix.contains(']');
        let (suffix, reuse) = without_reuse(suffix);
        let (suffix, after, is_inside) = match after.trim_start().strip_prefix(']') {
            Some(after) if is_inside => (format!("{suffix}]").into(), after, false),
            _ => (suffix, after, is_inside),
        };
        let access = Access::default();
        terms.push(Term { joint, prefix: prefix.into(), value, suffix, reuse, access });

        let next = after.trim_start();
        (joint, rest) = match next.as_bytes().first() {
            None => break,
            Some(b',') => (Joint::Comma, next[1..].trim_start()),
            Some(b'+') => (Joint::Plus, next[1..].trim_start()),
            Some(b'-') if is_inside => (Joint::Plus, next),
            Some(b'[') => (Joint::Bracket, next),
            Some(_) if next.len() < after.len() => (Joint::Space, next),
            Some(_) => return Err(expected("a comma", next)),
        };
        if rest.is_empty() {
            return Err(expected("an operand", rest));
        }
    }
    Ok(terms)
}

/// A suffix without its `.reuse`, and where that stood.
pub(crate) fn without_reuse(suffix: &str) -> (Symbol, Option<u8>) {
    match suffix.find(".reuse").and_then(|at| u8::try_from(at).ok()) {
        Some(at) => (suffix.replacen(".reuse", "", 1).into(), Some(at)),
        None => (suffix.into(), None),
    }
}

fn prefix_length(text: &str) -> usize {
    let mut marks = span(text, |c| matches!(c, '-' | '~' | '!' | '|'));
    // A minus before a number is the number's own.
    if text[..marks].ends_with('-') && split_number(&text[marks - 1..]).is_some() {
        marks -= 1;
    }
    let space = marks + span(&text[marks..], |c| c.is_ascii_alphabetic());
    if text[space..].starts_with('[') { space + 1 } else { marks }
}

fn suffix_length(text: &str) -> usize {
    if !text.starts_with(['.', '|', ']']) {
        return 0;
    }
    let length = span(text, |c| is_name_part(c) || matches!(c, '.' | '|' | ']'));
    // Some instructions put a space between their two pairs of brackets.
    length + usize::from(text[..length].ends_with(']') && text[length..].starts_with(" ["))
}

/// Splits off the value that `text` starts with.
pub(crate) fn split_value(text: &str) -> Option<(Value, &str)> {
    if let Some(number) = split_number(text) {
        return Some(number);
    }
    let (word, rest) = text.split_at(span(text, is_name_part));
    if let Ok(register) = word.parse() {
        return Some((Value::Register(register), rest));
    }
    let length = match word {
        "" if text.starts_with('{') => text.find('}')? + 1,
        "" => return None,
        _ => span(text, |c| is_name_part(c) || c == '.'),
    };
    Some((Value::Name(text[..length].into()), &text[length..]))
}

fn split_number(text: &str) -> Option<(Value, &str)> {
    let negative = text.starts_with('-');
    let unsigned = text.strip_prefix(['-', '+']).map_or(text, str::trim_start);
    let (value, rest) = match split_hex(unsigned) {
        Some((magnitude, rest)) if negative => {
            (Value::Integer(0i64.checked_sub_unsigned(magnitude)?), rest)
        }
        Some((bits, rest)) => (i64::try_from(bits).map_or(Value::Wide(bits), Value::Integer), rest),
        None => {
            let (float, rest) = split_float(unsigned, negative)?;
            let padded = float.is_spelt_out() && rest.starts_with(" .");
            (Value::Float(float), &rest[usize::from(padded)..])
        }
    };
    // `2D` is a name.
    (!rest.starts_with(is_name_part)).then_some((value, rest))
}

fn split_hex(text: &str) -> Option<(u64, &str)> {
    let digits = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"))?;
    let (digits, rest) = digits.split_at(span(digits, |c| c.is_ascii_hexdigit()));
    Some((u64::from_str_radix(digits, 16).ok()?, rest))
}

fn split_float(text: &str, negative: bool) -> Option<(Float, &str)> {
    let signed = |magnitude: f64| Float::from(if negative { -magnitude } else { magnitude });
    if let Some(rest) = text.strip_prefix("INF").or_else(|| text.strip_prefix("inf")) {
        return Some((signed(f64::INFINITY), rest));
    }
    if let Some(rest) = ["NAN", "NaN", "nan"].iter().find_map(|name| text.strip_prefix(name)) {
        return Some((FloatFormat::F64.plain_nan(negative, true), rest));
    }
    if let Some(float) = split_ptx_float(text).filter(|_| !negative) {
        return Some(float);
    }
    if let Some(rest) = text.strip_prefix("QNAN").or_else(|| text.strip_prefix("SNAN")) {
        let Some(payload) = rest.strip_prefix('(') else {
            return Some((FloatFormat::F64.plain_nan(negative, text.starts_with('Q')), rest));
        };
        let (bits, rest) = split_hex(payload)?;
        let format = FloatFormat::ALL.into_iter().find(|it| bits.unbounded_shr(it.width()) == 0)?;
        return Some((Float { format, bits }, rest.strip_prefix(')')?));
    }
    let digits = |from: usize| span(&text[from..], |c| c.is_ascii_digit());
    let whole = digits(0);
    if whole == 0 && !text.starts_with('.') {
        return None;
    }
    let mut end = whole;
    for lead in [".", "e+", "e-", "e", "E+", "E-", "E"] {
        if text[end..].starts_with(lead) && digits(end + lead.len()) > 0 && (end > 0 || lead == ".")
        {
            end += lead.len() + digits(end + lead.len());
        }
    }
    let rest = text[end..].strip_prefix('f').filter(|_| end > whole).unwrap_or(&text[end..]);
    Some((signed(text[..end].parse().ok()?), rest))
}

/// The bits of a float as PTX writes them, such as `0f3F800000`.
fn split_ptx_float(text: &str) -> Option<(Float, &str)> {
    let (format, rest) = match text.split_at_checked(2)? {
        ("0f", rest) => (FloatFormat::F32, rest),
        ("0d", rest) => (FloatFormat::F64, rest),
        _ => return None,
    };
    let (digits, rest) = rest.split_at_checked(format.width() as usize / 4)?;
    Some((Float { format, bits: u64::from_str_radix(digits, 16).ok()? }, rest))
}

/// The first number in a line that is written with a decimal point.
pub(crate) fn with_point(line: &str) -> Option<f64> {
    let operands = line.trim_start().split_once(char::is_whitespace)?.1;
    let words = operands.contains('.').then(|| operands.split(|c| !is_name_part(c) && c != '.'))?;
    let mut numbers = words.filter(|it| it.starts_with(|c: char| c.is_ascii_digit()));
    numbers.find_map(|it| it.trim_end_matches('f').parse().ok().filter(|_| it.contains('.')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn printing_undoes_parsing() {
        for text in [
            "EXIT",
            "@!UP1 UIADD3 UR4, -UR5, -0x1, URZ",
            "LDG.E.64 R2, desc[UR4][R2.64+-0x10]",
            "HFMA2 R1, -|R2|.reuse.H0_H0, -|c[0x0] [0x10].H1_H1|, +INF , -0.0",
            "F2IP.U8.F32 R1, R2, R3, -QNAN .H1",
            "FADD R0, R0, -3.00000010240000000000e+10",
            "RET.REL.NODEC R20 0x0",
            "TEX.LL R0, R1, 2D, 0xf",
            "S2R R0, SR_TID.X",
            "DEPBAR.LE SB0, 0x1, {3,1}",
            "MOV.64 R2, 0xffffffffffffffff",
        ] {
            assert_eq!(Instruction::parse(text).unwrap().to_string(), text);
        }
    }

    #[test]
    fn a_payload_is_read_back() {
        let nan = Value::Float(Float { format: FloatFormat::F32, bits: 0x7fc1_2345 });
        assert_eq!(parse_terms(&format!("{nan:#}")).unwrap()[0].value, nan);
    }

    #[test]
    fn a_mistake_is_quoted() {
        for (text, message) in [
            ("@R0 NOP", "expected a predicate at \"@R0\""),
            ("MOV R0,", "expected an operand at the end"),
            ("MOV R0, $1", "expected an operand at \"$1\""),
            ("MOV R0;R1", "expected a comma at \";R1\""),
            ("", "expected a mnemonic and its modifiers at the end"),
        ] {
            assert_eq!(Instruction::parse(text).unwrap_err().to_string(), message);
        }
    }
}
