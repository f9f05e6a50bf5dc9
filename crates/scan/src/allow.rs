//! Findings that someone has looked at and accepted.

use std::collections::BTreeMap;

use sass_common::{Diagnostic, Source};
use sass_signatures::CodeHash;
use serde::Deserialize;
use toml::Spanned;

const VERSION: u32 = 1;

/// Accepted findings, each a rule and a code hash with the reason. Names and paths play no part,
/// since whoever makes a file chooses them.
#[derive(Clone, Debug, Default)]
pub struct AllowList {
    reasons: BTreeMap<(CodeHash, String), String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    allow: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    rule: String,
    code_hash: CodeHash,
    reason: Spanned<String>,
}

impl AllowList {
    /// The entries of all of `sources`.
    pub fn parse(sources: &[Source]) -> Result<Self, Diagnostic> {
        let mut list = Self::default();
        for source in sources {
            for Entry { rule, code_hash, reason } in
                source.toml::<File>("allow-lists", VERSION)?.allow
            {
                if reason.get_ref().trim().is_empty() {
                    return Err(source.error(reason.span(), "say why this code is allowed"));
                }
                list.reasons.insert((code_hash, rule), reason.into_inner());
            }
        }
        Ok(list)
    }

    /// Why `rule` may hold for this code, if it may.
    pub fn reason(&self, rule: &str, code: CodeHash) -> Option<&str> {
        self.reasons.get(&(code, rule.to_owned())).map(String::as_str)
    }

    pub(crate) fn hash_into(&self, hasher: &mut blake3::Hasher) {
        for ((code, rule), reason) in &self.reasons {
            hasher.update(format!("{code}{rule:?}{reason:?}").as_bytes());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<AllowList, Diagnostic> {
        let text = text.replace("HASH", &"ab".repeat(32));
        AllowList::parse(&[Source::decode("allow.toml", text.as_bytes())?])
    }

    #[test]
    fn an_entry_needs_both_its_rule_and_its_hash() {
        let list = parse("[[allow]]\nrule = 'r'\ncode_hash = 'HASH'\nreason = 'a probe'").unwrap();
        let hash = |pair: &str| pair.repeat(32).parse().unwrap();
        assert_eq!(list.reason("r", hash("ab")), Some("a probe"));
        assert_eq!(list.reason("s", hash("ab")), None);
        assert_eq!(list.reason("r", hash("cd")), None);
    }

    #[test]
    fn mistakes_are_named_with_their_place() {
        for (text, line, cause) in [
            ("version = 2\n[[permit]]", 1, "version 1 only"),
            ("[[allow]]\nrule = 'r'\ncode_hash = 'HASH'\nreason = ' '", 4, "say why"),
            ("[[allow]]\nrule = 'r'\ncode_hash = 'ab'\nreason = 'x'", 3, "64 hexadecimal"),
            ("[[allow]]\nrule = 'r'\nhash = 'HASH'", 3, "`code_hash`"),
        ] {
            let message = parse(text).unwrap_err().to_string();
            let place = format!("allow.toml:{line}:");
            assert!(message.contains(&place) && message.contains(cause), "{message}");
        }
    }
}
