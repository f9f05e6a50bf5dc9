//! As much of PTX's syntax as it takes to recognise a module.

use memchr::memmem;
use sass_common::Sm;

use crate::window::Window;

/// The first directive of every module.
pub(super) const MAGIC: &[u8] = b".version";

/// How many bytes it takes at most to name a version and a target, without blanks.
const LONGEST_HEADER: usize = 64;

/// `text` without the white space, comments and line marks of a preprocessor that it starts with.
fn skip_blanks(mut text: &[u8]) -> &[u8] {
    loop {
        text = text.trim_ascii_start();
        let (rest, closing): (_, &[u8]) = match text {
            [b'/', b'/', rest @ ..] => (rest, b"\n"),
            [b'/', b'*', rest @ ..] => (rest, b"*/"),
            [b'#', rest @ ..] if is_line_mark(rest.trim_ascii_start()) => (rest, b"\n"),
            // ptxas passes over the end-of-file mark of DOS.
            [0x1a, rest @ ..] => (rest, b""),
            _ => return text,
        };
        text = memmem::find(rest, closing).map_or(&[], |at| &rest[at + closing.len()..]);
    }
}

fn is_line_mark(text: &[u8]) -> bool {
    text.starts_with(b"line") || text.first().is_some_and(u8::is_ascii_digit)
}

/// Whether `text` holds nothing but white space and comments.
pub(super) fn is_blank(text: &[u8]) -> bool {
    // An unclosed comment would swallow the added dot, and does not count as blank.
    skip_blanks(&[text, b"."].concat()) == b"."
}

/// What follows the version number of the directive that `text` starts with.
pub(super) fn after_version(text: &[u8]) -> Option<&[u8]> {
    let minor = after_digits(skip_blanks(text.strip_prefix(MAGIC)?))?.strip_prefix(b".")?;
    after_digits(minor)
}

fn after_digits(text: &[u8]) -> Option<&[u8]> {
    let len = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    (len > 0).then(|| &text[len..])
}

/// The target of the module that `head` starts with, if it starts with one. It is sm_0, which
/// nothing knows, where comments carry the header past the end of `head`.
pub(super) fn target(head: &[u8]) -> Option<Sm> {
    named_target(head).or_else(|| is_padded(head).then_some(Sm::new(0)))
}

fn named_target(head: &[u8]) -> Option<Sm> {
    let mut list = skip_blanks(after_version(head)?).strip_prefix(b".target")?;
    loop {
        list = skip_blanks(list);
        let (name, rest) = list.split_at(list.iter().take_while(|it| is_in_name(**it)).count());
        if let Some(number) = name.strip_prefix(b"sm_").or(name.strip_prefix(b"compute_")) {
            return str::from_utf8(number).ok()?.parse().ok();
        }
        list = skip_blanks(rest).strip_prefix(b",")?;
    }
}

/// Whether blanks and comments fill so much of `head` that a header could go on past its end.
fn is_padded(head: &[u8]) -> bool {
    let after = |rest: &[u8]| skip_blanks(rest).len().checked_sub(1).map(|left| head.len() - left);
    let mut ends = std::iter::successors(Some(0), |&at| after(&head[at..]));
    head.len() >= Window::AHEAD && ends.nth(LONGEST_HEADER).is_none()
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
            (".version 9.0.target/* sm_120a */sm_80", Some("sm_80")),
            (".version 9.0\n#line 1 \"k\"\n\x1a.target compute_80", Some("sm_80")),
            (&format!(".version 9.0 .target /*{}", "x".repeat(Window::AHEAD)), Some("sm_0")),
            (&format!(".version 9.0 /* */ {}", "x".repeat(Window::AHEAD)), None),
        ] {
            assert_eq!(target(text.as_bytes()).map(|sm| sm.to_string()).as_deref(), expected);
        }
        assert!(is_blank(b"//\n// Generated\n/* by */ \n"));
        assert!(!is_blank(b"// ") && !is_blank(b"ptx = '''"));
    }
}
