//! Text files that people edit, and messages that point into them.

use std::{fmt, ops::Range};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde::de::{
    self, Deserialize, DeserializeOwned, Deserializer, IntoDeserializer, SeqAccess, Visitor,
};
use toml::de::DeTable;

use crate::printable;

/// Parsing TOML can take a hundred times the text's size in memory.
const LONGEST_TOML: usize = 4 << 20;

/// A config, rule or IR file, decoded to UTF-8 with Unix line ends.
#[derive(Clone, Debug)]
pub struct Source {
    /// What messages call the file.
    pub name: String,
    /// Its contents.
    pub text: String,
}

/// A rendered message that names a file, a place in it and a cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Diagnostic(String);

/// Decodes UTF-8, or UTF-16 after a byte-order mark, and gives it Unix line ends.
pub fn decode_text(name: &str, bytes: &[u8]) -> Result<String, Diagnostic> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n")
    } else {
        text.into()
    };
    match is_malformed {
        true => Err(not_text(name, &text, text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0))),
        false => Ok(text),
    }
}

fn not_text(name: &str, text: &str, at: usize) -> Diagnostic {
    let (name, line) = (printable(name), text[..at].split('\n').count());
    Diagnostic(format!(
        "{name}: line {line} is not text in UTF-8, or in UTF-16 with a byte-order mark; \
         if this is the right file, save it as UTF-8"
    ))
}

impl Source {
    /// As [`decode_text`], and refuses a zero byte, which none of our formats holds.
    pub fn decode(name: impl Into<String>, bytes: &[u8]) -> Result<Self, Diagnostic> {
        let name = name.into();
        let text = decode_text(&name, bytes)?;
        match text.find('\0') {
            Some(at) => Err(not_text(&name, &text, at)),
            None => Ok(Self { name, text }),
        }
    }

    /// Parses the text as TOML. It may state the `version` of its format, which `T` does not see.
    ///
    /// That is checked first, so that a newer file is refused for its version and not for a new
    /// key. `kind` is what the refusal calls such files.
    pub fn toml<T: DeserializeOwned>(&self, kind: &str, version: u32) -> Result<T, Diagnostic> {
        if self.text.len() > LONGEST_TOML {
            let (name, limit) = (printable(&self.name), LONGEST_TOML >> 20);
            return Err(Diagnostic(format!("{name}: over the limit of {limit} MiB of TOML")));
        }
        let explain = |error: toml::de::Error| {
            self.error(error.span().unwrap_or(0..0), error.message().trim())
        };
        let mut table = DeTable::parse(&self.text).map_err(explain)?;
        if let Some(stated) = table.get_mut().remove("version") {
            let span = stated.span();
            if u32::deserialize(stated.into_deserializer()).map_err(explain)? != version {
                let cause = format!("this release reads {kind} of version {version} only");
                return Err(self.error(span, cause));
            }
        }
        T::deserialize(table.into_deserializer()).map_err(explain)
    }

    /// A message that underlines the bytes `span` of the text.
    pub fn error(&self, span: Range<usize>, message: impl fmt::Display) -> Diagnostic {
        let [start, end] = [span.start, span.end].map(|at| self.text.floor_char_boundary(at));
        let mut message = message.to_string();
        let near = self.text.floor_char_boundary(start.saturating_sub(1))
            ..self.text.ceil_char_boundary(end.max(start) + 1);
        if let Some((code, like)) = self.text[near].chars().find_map(lookalike) {
            message += &format!("; U+{code:04X} is here, which is no plain {like}");
        }
        let snippet = Snippet::source(&self.text)
            .path(printable(&self.name))
            .annotation(AnnotationKind::Primary.span(start..end.max(start)));
        let report = [Level::ERROR.no_name().primary_title(printable(&message)).element(snippet)];
        let rendered = Renderer::plain().render(&report);
        Diagnostic(rendered.lines().map(printable).collect::<Vec<_>>().join("\n"))
    }
}

/// The code of a character that comes with text copied from a web page, and what it passes for.
fn lookalike(character: char) -> Option<(u32, &'static str)> {
    let like = match character {
        '\u{2018}' | '\u{2019}' | '\u{201c}' | '\u{201d}' => "quote",
        '\u{2010}'..='\u{2015}' | '\u{2212}' => "hyphen",
        '\u{200b}' | '\u{feff}' => "space",
        _ if character.is_whitespace() && !character.is_ascii() => "space",
        _ => return None,
    };
    Some((character.into(), like))
}

/// A list of strings, for which people also write a lone string or number.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OneOrMany(pub Vec<String>);

impl<'de> Deserialize<'de> for OneOrMany {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(OneOrManyVisitor)
    }
}

struct OneOrManyVisitor;

impl<'de> Visitor<'de> for OneOrManyVisitor {
    type Value = OneOrMany;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or a list of strings")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<OneOrMany, E> {
        Ok(OneOrMany(vec![text.to_owned()]))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<OneOrMany, E> {
        Ok(OneOrMany(vec![number.to_string()]))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<OneOrMany, E> {
        Ok(OneOrMany(vec![format!("{number:?}")]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<OneOrMany, A::Error> {
        let mut all = Vec::new();
        while let Some(OneOrMany(some)) = items.next_element()? {
            all.extend(some);
        }
        Ok(OneOrMany(all))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(unit).collect()
    }

    #[test]
    fn reads_text_as_editors_save_it() {
        for bytes in [
            "a = 1\r".into(),
            "\u{feff}a = 1\r\n".into(),
            utf16("\u{feff}a = 1\r\n", u16::to_le_bytes),
            utf16("\u{feff}a = 1\n", u16::to_be_bytes),
        ] {
            assert_eq!(Source::decode("f", &bytes).unwrap().text, "a = 1\n");
        }
    }

    #[test]
    fn what_is_not_text_is_called_so() {
        for (bytes, line) in [
            (&b"a\r\xe9"[..], 2),
            (b"\x7fELF\x02\x01\x01\0", 1),
            (b"\xff\xfea\0\n\0\0\xd8", 2),
            (&utf16("a = 1\n", u16::to_le_bytes), 1),
        ] {
            let message = Source::decode("f", bytes).unwrap_err().to_string();
            assert!(message.starts_with(&format!("f: line {line} is not text")), "{message}");
        }
    }

    #[test]
    fn a_lone_value_is_a_list_of_one() {
        let source = Source::decode("f", b"version = 1\na = 'x'\nb = 90\nc = ['x', 9.0]").unwrap();
        let lists: BTreeMap<String, OneOrMany> = source.toml("lists", 1).unwrap();
        let lists: Vec<_> = lists.into_values().map(|list| list.0.join(" ")).collect();
        assert_eq!(lists, ["x", "90", "x 9.0"]);
    }

    #[test]
    fn characters_that_only_look_right_are_named() {
        for (text, code) in [("a =\u{a0}'x'", "U+00A0"), ("a = \u{201c}x\u{201d}", "U+201C")] {
            let source = Source::decode("f", text.as_bytes()).unwrap();
            let message = source.toml::<toml::Table>("tables", 1).unwrap_err().to_string();
            assert!(message.contains(code), "{message}");
        }
    }

    #[test]
    fn a_mistake_is_named_by_file_line_and_column() {
        let source = Source::decode("f.toml", b"a = 'x'\nb = true").unwrap();
        let message =
            source.toml::<BTreeMap<String, OneOrMany>>("lists", 1).unwrap_err().to_string();
        assert!(message.contains("f.toml:2:5") && message.contains("^^^^"), "{message}");
    }
}
