//! Tests of the rules and the matcher.

mod compiled;
mod language;
mod metadata;
mod written;

use sass_common::Source;
use sass_signatures::Rules;

fn all_builtin_rules() -> Rules {
    Rules::parse(&Rules::builtin_sources()).unwrap()
}

fn source(text: &str) -> Source {
    Source { name: "rules.toml".into(), text: text.into() }
}
