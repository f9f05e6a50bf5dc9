//! As much of PTX's syntax as it takes to recognise a module.

use memchr::memmem;
use sass_common::Sm;

/// The first directive of every module.
pub(super) const MAGIC: &[u8] = b".version";

/// `text` without the white space and comments that it starts with.
fn skip_blanks(mut text: &[u8]) -> &[u8] {
    loop {
        text = text.trim_ascii_start();
        let closing: &[u8] = match text {
            [b'/', b'/', ..] => b"\n",
            [b'/', b'*', ..] => b"*/",
            _ => return text,
        };
        text = memmem::find(&text[2..], closing).map_or(&[], |at| &text[2 + at + closing.len()..]);
    }
}

/// Whether `text` holds nothing but white space and comments.
pub(super) fn is_blank(text: &[u8]) -> bool {
    // The mark tells a comment that ends from one that would swallow what follows.
    skip_blanks(&[text, b"."].concat()) == b"."
}

/// What follows the version number of the directive that `text` starts with.
pub(super) fn after_version(text: &[u8]) -> Option<&[u8]> {
    let number = skip_blanks(text.strip_prefix(MAGIC)?);
    let len = number.iter().take_while(|byte| byte.is_ascii_digit() || **byte == b'.').count();
    (len >= 3).then(|| &number[len..])
}

/// The target of the module that `text` starts with, if it starts with one.
pub(super) fn target(text: &[u8]) -> Option<Sm> {
    let list = skip_blanks(skip_blanks(after_version(text)?).strip_prefix(b".target")?);
    let words = list.split(|byte| !is_in_name(*byte)).filter(|word| !word.is_empty());
    words.take(4).find_map(|word| {
        let number = word.strip_prefix(b"sm_").or_else(|| word.strip_prefix(b"compute_"))?;
        str::from_utf8(number).ok()?.parse().ok()
    })
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'%')
}

/// Every word of `text` that could be a function's name, and many more.
pub(crate) fn names(text: &[u8]) -> impl Iterator<Item = &str> {
    let words = text.split(|byte| !is_in_name(*byte)).filter(|word| !word.is_empty());
    words.filter_map(|word| str::from_utf8(word).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_starts_with_its_version_and_target() {
        for (text, expected) in [
            (".version 9.0\n.target sm_90a\n.address_size 64", Some("sm_90a")),
            (".version\t8.4 // why\r\n/* so */ .target debug, sm_75", Some("sm_75")),
            (".version 9.0\n.target sm_%d", None),
            (".version = 3", None),
        ] {
            assert_eq!(target(text.as_bytes()).map(|sm| sm.to_string()).as_deref(), expected);
        }
        assert!(is_blank(b"//\n// Generated\n/* by */ \n"));
        assert!(!is_blank(b"// ") && !is_blank(b"ptx = '''"));
    }
}
