//! Sets of rules.

mod compile;
mod spelling;
mod syntax;

use sass_analysis::{Census, Profile, Program};
use sass_common::{Diagnostic, GlobError, NameGlobs, Sm, SmGlobs, Source};
use sass_isa::Catalog;
use spelling::Speller;

pub(crate) use self::compile::lone_condition;

use crate::{
    CodeHash, Level, Verdict,
    condition::{ConditionId, Conditions},
    message::Template,
};

/// The built-in rule files. The first holds just the default set, so a plain scan reads no other.
const BUILTIN: [(&str, &str); 2] = [
    ("signatures/channels.toml", include_str!("../../../signatures/channels.toml")),
    ("signatures/memory-model.toml", include_str!("../../../signatures/memory-model.toml")),
];
const DEFAULT_RULESET: &str = "default";

/// The rules that a scan applies. By default there are none.
#[derive(Debug, Default)]
pub struct Rules {
    rules: Vec<Rule>,
    pub(crate) conditions: Conditions,
    fingerprint: blake3::Hasher,
}

/// One signature.
#[derive(Debug)]
#[non_exhaustive]
pub struct Rule {
    /// Its name, such as `membar-loop`.
    pub id: String,
    /// What it finds, in a sentence.
    pub description: String,
    /// Where to read more.
    pub reference: String,
    /// The set that it belongs to. Only `default` is on unless another is asked for.
    pub ruleset: String,
    /// The name of the [`Source`] that it came from.
    pub source: String,
    /// Code that shows what it finds and what it leaves alone.
    pub examples: Vec<Example>,
    sm: SmGlobs,
    pub(crate) cases: Vec<Case>,
}

/// A file of kernels, and what a rule should say of them.
#[derive(Debug)]
#[non_exhaustive]
pub struct Example {
    /// A cubin, or CUDA or PTX source, relative to the rule's file.
    pub file: String,
    /// What is expected of its functions.
    pub expectations: Vec<Expectation>,
}

/// The verdict that some functions of an [`Example`] should get.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Expectation {
    /// A glob over their names, mangled or demangled.
    pub glob: String,
    /// The level of their finding, or `None` for no finding.
    pub level: Option<Level>,
}

impl Rule {
    /// Whether the rule is meant for code of this architecture.
    pub fn applies_to(&self, sm: Sm) -> bool {
        self.sm.matches(sm)
    }
}

impl Expectation {
    /// The indices of the `symbols` that it speaks of.
    pub fn select(&self, symbols: &[impl AsRef<str>]) -> Result<Vec<usize>, GlobError> {
        // Compiling a glob costs more than scanning a small cubin, so it waits until now.
        let globs = NameGlobs::new(&[&self.glob])?;
        Ok((0..symbols.len()).filter(|&index| globs.matches(symbols[index].as_ref())).collect())
    }
}

/// One way for a rule to hold.
#[derive(Debug)]
pub(crate) struct Case {
    pub level: Level,
    pub message: Template,
    pub test: Test,
}

#[derive(Debug)]
pub(crate) enum Test {
    /// Some instruction meets the condition.
    When(ConditionId),
    /// The function has one of these hashes, which are sorted.
    Hash(Vec<CodeHash>),
}

/// Rules that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RulesError {
    /// A rule file has a mistake.
    #[error(transparent)]
    Invalid(#[from] Diagnostic),
    /// No rule belongs to a set that was asked for.
    #[error("there is no ruleset {name:?}; there are: {}", known.join(", "))]
    UnknownRuleset {
        /// What was asked for.
        name: String,
        /// The sets that have rules.
        known: Vec<String>,
    },
}

impl Rules {
    /// The built-in rules and those in `sources`: the `default` set, and each of `rulesets`.
    pub fn load(sources: &[Source], rulesets: &[String]) -> Result<Self, RulesError> {
        let mut all = Self::default();
        // Every start would be slowed by reading sets that stay off, or by checking the spelling of
        // built-in rules, which tests do.
        let needed = if sources.is_empty() && rulesets.is_empty() { 1 } else { BUILTIN.len() };
        all.add(&Self::builtin_sources()[..needed], Speller { catalog: None })?;
        all.add(sources, Speller { catalog: Some(Catalog::builtin()) })?;
        let mut known: Vec<_> = all.rules.iter().map(|rule| rule.ruleset.clone()).collect();
        known.sort();
        known.dedup();
        if let Some(name) = rulesets.iter().find(|name| !known.contains(name)) {
            return Err(RulesError::UnknownRuleset { name: name.clone(), known });
        }
        all.rules
            .retain(|rule| rule.ruleset == DEFAULT_RULESET || rulesets.contains(&rule.ruleset));
        Ok(all)
    }

    /// Every rule in `sources`, whatever its set, and no other.
    pub fn parse<'a>(sources: impl IntoIterator<Item = &'a Source>) -> Result<Self, RulesError> {
        let mut all = Self::default();
        all.add(sources, Speller { catalog: Some(Catalog::builtin()) })?;
        Ok(all)
    }

    fn add<'a>(
        &mut self,
        sources: impl IntoIterator<Item = &'a Source>,
        speller: Speller,
    ) -> Result<(), RulesError> {
        for source in sources {
            compile::file(source, speller, &mut self.rules, &mut self.conditions)?;
            self.fingerprint.update(source.text.as_bytes()).update(&[0xff]);
        }
        Ok(())
    }

    /// The texts of the rules that are compiled in.
    pub fn builtin_sources() -> Vec<Source> {
        BUILTIN
            .iter()
            .map(|&(name, text)| Source { name: name.into(), text: text.into() })
            .collect()
    }

    /// The rules, built-in ones first.
    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// A hash that changes whenever the rules do, for a cache key.
    pub fn fingerprint(&self) -> [u8; 32] {
        let mut hasher = self.fingerprint.clone();
        self.rules.iter().for_each(|rule| _ = hasher.update(rule.id.as_bytes()).update(&[0xfe]));
        hasher.finalize().into()
    }

    /// Whether `profile` and `census` leave it open that `case` holds. It says nothing about a code hash.
    pub(crate) fn is_open(&self, case: &Case, profile: &Profile, census: &Census<'_>) -> bool {
        match case.test {
            Test::When(id) => self.conditions.is_possible(id, profile, census),
            Test::Hash(_) => true,
        }
    }

    /// Applies the rules to every function of `program`, on the current thread pool.
    pub fn scan(&self, program: &Program<'_>) -> Verdict {
        crate::scan::scan(self, program)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_built_in_file_holds_just_the_default_set() {
        for rule in Rules::parse(&Rules::builtin_sources()).unwrap().rules {
            assert_eq!(rule.ruleset == DEFAULT_RULESET, rule.source == BUILTIN[0].0, "{}", rule.id);
        }
    }
}
