//! Tells from the text of a PTX module which rules cannot hold once it is compiled.
//!
//! The module's words bound the instructions that ptxas may emit. That bound then meets the test
//! by which a scan skips a function, so no rule needs a second description in terms of PTX.

mod statements;
mod tokens;
mod vocabulary;

use std::fmt;

use sass_analysis::{Census, Profile};
use sass_isa::semantics::{Kind, Scope, Semantics};

use self::{
    tokens::{Class, Tokens},
    vocabulary::Emitted,
};
use crate::{
    Rule, Rules,
    condition::{Condition, ConditionId, Trait},
    rules::Test,
};

/// A rule that may hold for a PTX module. Only compiling the module can tell.
#[derive(Debug)]
#[non_exhaustive]
pub struct Doubt<'a> {
    /// The rule.
    pub rule: &'a Rule,
    /// The first text that makes it possible, or `None` where any module may meet the rule.
    pub cause: Option<Excerpt>,
}

/// Some words of a PTX module. It displays as `` `membar.gl` at line 7 ``.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Excerpt {
    /// The words, cut short if they are long.
    pub text: String,
    /// Their line, from one.
    pub line: usize,
}

impl Excerpt {
    const LONGEST: usize = 80;

    fn new(module: &[u8], offset: usize, text: &[u8]) -> Self {
        Self {
            text: text[..text.len().min(Self::LONGEST)].escape_ascii().to_string(),
            line: 1 + memchr::memchr_iter(b'\n', &module[..offset]).count(),
        }
    }
}

impl fmt::Display for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` at line {}", self.text, self.line)
    }
}

impl Rules {
    /// The rules that may hold for the PTX `module`, whatever architectures they are meant for.
    /// With none, the module has no finding under any compiler.
    pub fn screen_ptx(&self, module: &[u8]) -> Vec<Doubt<'_>> {
        let (mut open, mut doubts) = (Vec::from_iter(self.rules()), Vec::new());
        let mut note_doubts = |emitted: Emitted, cause: Option<Excerpt>| {
            let screen = Screen { rules: self, profile: emitted.profile(), emitted };
            let possible = open.extract_if(.., |rule| screen.may_meet(rule));
            doubts.extend(possible.map(|rule| Doubt { rule, cause: cause.clone() }));
        };
        let mut emitted = Emitted::default();
        note_doubts(emitted, None);
        for statement in statements::distinct(module) {
            let more = emitted.union(Emitted::by(&statement));
            if more != emitted {
                emitted = more;
                note_doubts(more, Some(Excerpt::new(module, statement.offset, &statement.text())));
            }
        }
        doubts
    }
}

/// Whether the PTX `module` has a device function that another module can call.
pub fn ptx_exports_functions(module: &[u8]) -> bool {
    let mut is_exported = false;
    Tokens::new(module).filter(|token| token.class == Class::Dotted).any(|directive| {
        let is_linkage = matches!(directive.text, b"visible" | b"weak");
        std::mem::replace(&mut is_exported, is_linkage) && directive.text == b"func"
    })
}

/// Asks conditions about code of which only a bound is known.
struct Screen<'a> {
    rules: &'a Rules,
    emitted: Emitted,
    profile: Profile,
}

impl Screen<'_> {
    fn may_meet(&self, rule: &Rule) -> bool {
        let mut open = rule
            .cases
            .iter()
            .filter(|case| self.rules.is_open(case, &self.profile, &Census::default()));
        open.any(|case| match case.test {
            Test::When(id) => {
                self.profile.mnemonics.iter().any(|it| self.may_hold(id, it.any_form()))
            }
            Test::Hash(_) => true,
        })
    }

    /// Whether the condition may hold for an instruction with the mnemonic of `any_form`. What is
    /// not ruled out here may hold, so a new sort of condition is safe without a change.
    fn may_hold(&self, id: ConditionId, any_form: &Semantics) -> bool {
        let conditions = &self.rules.conditions;
        conditions.admits(id, any_form.id)
            && conditions.is_possible(id, &self.profile, &Census::default())
            && match conditions.get(id) {
                Condition::All(parts) => parts.iter().all(|&it| self.may_hold(it, any_form)),
                Condition::Any(parts) => parts.iter().any(|&it| self.may_hold(it, any_form)),
                Condition::Run { of, .. } => self.may_hold(*of, any_form),
                Condition::Is(Trait::Scope(scopes)) if any_form.is(Kind::Fence) => {
                    self.emitted.has_wide_fence || scopes.contains(Scope::Block)
                }
                _ => true,
            }
    }
}
