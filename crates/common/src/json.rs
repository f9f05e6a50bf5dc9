//! JSON that is safe to print.

use crate::printable;

/// `json` with the same meaning, and with escapes for the characters that would steer a terminal.
/// JSON itself lets some of those stand as they are.
pub fn inert_json(json: &str) -> String {
    let steers = |c: char| c > '~' && printable(c.encode_utf8(&mut [0; 4])).is_ascii();
    let mut inert = String::with_capacity(json.len());
    for c in json.chars() {
        match steers(c) {
            true => inert += &format!("\\u{:04x}", u32::from(c)),
            false => inert.push(c),
        }
    }
    inert
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_steers_a_terminal_is_escaped() {
        assert_eq!(inert_json("\"é\u{9b}2J\u{202e}\x7f\"\n"), "\"é\\u009b2J\\u202e\\u007f\"\n");
    }
}
