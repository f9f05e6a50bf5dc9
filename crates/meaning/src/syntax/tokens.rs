//! Cuts the table's text into tokens.

/// Longer ones first.
const PUNCTUATION: &[&str] = &[
    "==", "!=", "<=", ">=", "<<", ">>", "&&", "||", "=>", "..", "(", ")", "{", "}", "[", "]", ",",
    ";", "=", "<", ">", "+", "-", "*", "&", "|", "^", "~", "!", "?", ":", "@",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Token {
    /// A name, with any marks that follow it: `a`, `a.H0_H0`. It is empty before modifiers: `.F16.F32`.
    Name(&'static str, &'static str),
    Number(i64),
    Punctuation(&'static str),
    /// A character that starts no token, or the end of the text.
    Stop,
}

/// The first token of `text` and the text after it, comments aside.
pub(super) fn next(mut text: &'static str) -> (Token, &'static str) {
    text = text.trim_ascii_start();
    while text.starts_with('#') {
        text = text.split_once('\n').map_or("", |(_, rest)| rest).trim_ascii_start();
    }
    if let Some(&mark) = PUNCTUATION.iter().find(|mark| text.starts_with(**mark)) {
        return (Token::Punctuation(mark), &text[mark.len()..]);
    }
    let is_part = |letter: char| letter.is_ascii_alphanumeric() || matches!(letter, '_' | '.');
    let word = &text[..text.find(|letter| !is_part(letter)).unwrap_or(text.len())];
    let word = word.split_once("..").map_or(word, |(before, _)| before);
    let token = if word.starts_with(|letter: char| letter.is_ascii_digit()) {
        let (digits, radix) = word.strip_prefix("0x").map_or((word, 10), |digits| (digits, 16));
        let number = u64::from_str_radix(&digits.replace('_', ""), radix);
        number.map_or(Token::Stop, |number| Token::Number(number.cast_signed()))
    } else if word.is_empty() {
        Token::Stop
    } else {
        let (name, marks) = word.split_once('.').unwrap_or((word, ""));
        Token::Name(name, marks)
    };
    (token, &text[word.len()..])
}
