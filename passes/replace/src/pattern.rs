//! Instruction patterns: assembly with `{name}` in place of parts of operands.

use std::collections::BTreeMap;

/// What each name of a pattern stood for.
pub type Captures<'a> = BTreeMap<&'a str, &'a str>;

/// A line of assembly with names in it.
#[derive(Debug)]
pub struct Pattern(Vec<Piece>);

#[derive(Debug)]
enum Piece {
    Text(String),
    Name(String),
}

/// One spelling for each instruction: a space after the mnemonic, and no other.
pub fn normalize(assembly: &str) -> String {
    let mut words = assembly.trim().trim_end_matches(';').split_whitespace();
    let mnemonic = words.next().unwrap_or_default();
    format!("{mnemonic} {}", words.collect::<String>().replace(".reuse", ""))
}

impl Pattern {
    pub fn new(mut text: &str) -> Result<Self, String> {
        let mut pieces = Vec::new();
        while let Some((before, rest)) = text.split_once('{') {
            let (name, after) = rest.split_once('}').ok_or("a `{` is not closed")?;
            if name.is_empty() || !name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_') {
                return Err(format!("`{{{name}}}` is no name; use letters and digits"));
            }
            if before.is_empty() && !pieces.is_empty() {
                return Err(format!(
                    "something must stand between `{{{name}}}` and the name before"
                ));
            }
            pieces.extend([Piece::Text(before.into()), Piece::Name(name.into())]);
            text = after;
        }
        pieces.push(Piece::Text(text.into()));
        Ok(Self(pieces))
    }

    /// The names, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Name(name) => Some(name.as_str()),
            Piece::Text(_) => None,
        })
    }

    /// Matches the whole of a [normalized](normalize) instruction. A name never spans a comma or a
    /// space, and stands for the same text wherever it is repeated.
    pub fn captures<'a>(&'a self, text: &'a str) -> Option<Captures<'a>> {
        let mut captures = Captures::new();
        matches(&self.0, text, &mut captures).then_some(captures)
    }

    /// The text, with what `value` gives for each name.
    pub fn fill<'a>(&'a self, mut value: impl FnMut(&'a str) -> &'a str) -> String {
        let text = |piece: &'a Piece| match piece {
            Piece::Text(text) => text.as_str(),
            Piece::Name(name) => value(name),
        };
        self.0.iter().map(text).collect()
    }
}

fn matches<'a>(pieces: &'a [Piece], text: &'a str, captures: &mut Captures<'a>) -> bool {
    let Some((first, rest)) = pieces.split_first() else { return text.is_empty() };
    let (Piece::Text(key) | Piece::Name(key)) = first;
    let literal = if let Piece::Text(_) = first {
        Some(key.as_str())
    } else {
        captures.get(key.as_str()).copied()
    };
    if let Some(literal) = literal {
        return text.strip_prefix(literal).is_some_and(|text| matches(rest, text, captures));
    }
    let longest = text.find([',', ' ']).unwrap_or(text.len());
    for (value, text) in (1..=longest).filter_map(|length| text.split_at_checked(length)) {
        captures.insert(key, value);
        if matches(rest, text, captures) {
            return true;
        }
    }
    captures.remove(key.as_str());
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stand_for_parts_of_one_operand() {
        for (pattern, instruction, expected) in [
            ("FMUL {d}, {a}, {a}", "FMUL R0, R2.reuse, R2", Some("a=R2 d=R0")),
            ("FMUL {d}, {a}, {a}", "FMUL R0, R2, R3", None),
            ("FMUL {d}, {a}", "FMUL R0, R2, R3", None),
            ("FMUL {d}, {a}, {b}", "FMUL.FTZ R0, R2, R3", None),
            ("MEMBAR.{kind}.GPU;", "MEMBAR.SC.GPU", Some("kind=SC")),
            ("LDS {d}, [{a}+{at}]", "LDS R1, [R4.X4+0x10]", Some("a=R4.X4 at=0x10 d=R1")),
        ] {
            let (pattern, text) =
                (Pattern::new(&normalize(pattern)).unwrap(), normalize(instruction));
            let show =
                |all: Captures| all.iter().map(|(k, v)| format!("{k}={v}")).collect::<Vec<_>>();
            assert_eq!(
                pattern.captures(&text).map(|it| show(it).join(" ")).as_deref(),
                expected,
                "{text}"
            );
        }
    }

    #[test]
    fn malformed_names_are_errors() {
        assert!(
            ["MOV {d", "MOV {}", "MOV {a b}", "MOV {a}{b}"]
                .iter()
                .all(|it| Pattern::new(it).is_err())
        );
    }
}
