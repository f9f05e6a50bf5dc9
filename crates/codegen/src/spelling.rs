//! The spellings of older architectures. The facts are in `opcode-tables/codegen.toml`.

use std::sync::LazyLock;

use sass_common::Sm;
use serde::Deserialize;

static SPELLINGS: LazyLock<Vec<Spelling>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        spelling: Vec<Spelling>,
    }
    let text = include_str!("../../../opcode-tables/codegen.toml");
    toml::from_str::<File>(text).expect("the built-in spellings parse").spelling
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Spelling {
    before: u16,
    mnemonic: String,
    new: String,
    old: String,
}

/// `line` as `sm` spells it, if that differs from the newest architectures.
pub fn respell(line: &str, sm: Sm) -> Option<String> {
    let mnemonic = line.split([' ', '.']).find(|word| !word.starts_with('@'))?;
    let applies = |it: &&Spelling| sm.number < it.before && it.mnemonic == mnemonic;
    SPELLINGS.iter().find(applies).map(|it| line.replace(&it.new, &it.old))
}
