//! What the words of PTX may compile to. The facts are in `opcode-tables/ptx.toml`.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use sass_analysis::Profile;
use sass_isa::semantics::{Kind, Mnemonics, Scope, Semantics, Set};
use serde::Deserialize;

use super::statements::{Role, Statement, Word};

/// A bound on the code that ptxas emits, beyond what any module may compile to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Emitted {
    /// The traced kinds that may occur.
    kinds: Set<Kind>,
    /// Whether a fence may have more than a block's scope.
    pub has_wide_fence: bool,
}

impl Emitted {
    pub fn by(statement: &Statement) -> Self {
        let anything = Self { kinds: VOCABULARY.traced, has_wide_fence: true };
        let (mut kinds, mut scope) = (Set::default(), None);
        for &word in &statement.words {
            let Some(bound) = VOCABULARY.bound(word) else { return anything };
            (kinds, scope) = (kinds.union(bound.kinds), scope.max(bound.scope));
            if bound.any_modifiers {
                break;
            }
        }
        Self { kinds, has_wide_fence: kinds.contains(Kind::Fence) && scope != Some(Scope::Block) }
    }

    pub fn union(self, other: Self) -> Self {
        Self {
            kinds: self.kinds.union(other.kinds),
            has_wide_fence: self.has_wide_fence || other.has_wide_fence,
        }
    }

    /// All that such code may contain.
    pub fn profile(self) -> Profile {
        let absent = VOCABULARY.traced.without(self.kinds);
        let kinds = Semantics::all().fold(Set::default(), |all, (_, it)| all.union(it.kinds));
        let mut profile = Profile::default();
        profile.kinds = kinds.without(absent);
        // `S2R` reads a clock in only one of its forms, so it may occur where no clock is read.
        profile.mnemonics = Mnemonics::all_where(|it| it.has_forms || !it.kinds.intersects(absent));
        profile
    }
}

#[derive(Clone, Copy, Default)]
struct Bound {
    kinds: Set<Kind>,
    scope: Option<Scope>,
    any_modifiers: bool,
}

struct Vocabulary {
    traced: Set<Kind>,
    words: FxHashMap<(Role, Vec<u8>), Bound>,
}

impl Vocabulary {
    fn bound(&self, (role, text): Word) -> Option<Bound> {
        match role {
            Role::DeclaredRegister => {
                Some(self.bound((Role::SpecialRegister, text)).unwrap_or_default())
            }
            _ => self.words.get(&(role, text.to_vec())).copied(),
        }
    }
}

#[derive(Deserialize)]
struct File {
    traced: Set<Kind>,
    group: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Group {
    opcodes: String,
    modifiers: String,
    selectors: String,
    registers: String,
    directives: String,
    pragmas: String,
    functions: String,
    kinds: Set<Kind>,
    scope: Option<Scope>,
    any_modifiers: bool,
}

static VOCABULARY: LazyLock<Vocabulary> = LazyLock::new(|| {
    let text = include_str!("../../../../opcode-tables/ptx.toml");
    let file: File = toml::from_str(text).expect("the built-in vocabulary parses");
    let mut words = FxHashMap::default();
    for group in file.group {
        let Group { kinds, scope, any_modifiers, .. } = group;
        for (role, list) in [
            (Role::Opcode, group.opcodes),
            (Role::Modifier, group.modifiers),
            (Role::Selector, group.selectors),
            (Role::SpecialRegister, group.registers),
            (Role::Directive, group.directives),
            (Role::Pragma, group.pragmas),
            (Role::Function, group.functions),
        ] {
            for word in list.split_ascii_whitespace() {
                let old = words.insert((role, word.into()), Bound { kinds, scope, any_modifiers });
                assert!(old.is_none(), "{word} is in two groups");
            }
        }
    }
    Vocabulary { traced: file.traced, words }
});
