//! Checks a rule file, and turns it into what the matcher reads.

use std::{collections::BTreeMap, ops::Range};

use sass_analysis::Timing;
use sass_common::{Diagnostic, OneOrMany, SmGlobs, Source};
use toml::Spanned;

use super::{
    Case, DEFAULT_RULESET, Example, Expectation, Rule, Test,
    spelling::{Speller, suggestion},
    syntax::{self, Clauses, Many, NameOrClauses, Timed},
};
use crate::{
    Level,
    condition::{Condition, ConditionId, Conditions, Fact, Trait},
    message::Template,
};

const VERSION: u32 = 1;
/// The matcher recurses as deeply as conditions nest, through their names too.
const DEEPEST: usize = 32;

type Result<T> = std::result::Result<T, Diagnostic>;

/// Adds the rules of `source` to `rules`.
pub(super) fn file(
    source: &Source,
    speller: Speller,
    rules: &mut Vec<Rule>,
    conditions: &mut Conditions,
) -> Result<()> {
    let file: syntax::File = source.toml("rule files", VERSION)?;
    if file.rule.is_empty() {
        return Err(source.error(0..0, "this file has no [[rule]]"));
    }
    let mut compiler =
        Compiler { source, speller, conditions, defined: &file.define, named: BTreeMap::new() };
    for (name, condition) in &file.define {
        compiler.named(name, condition.span(), 0)?;
    }
    let mut taken: BTreeMap<_, _> =
        rules.iter().map(|it| (it.id.clone(), it.source.clone())).collect();
    for rule in &file.rule {
        if let Some(other) = taken.insert(rule.id.get_ref().clone(), source.name.clone()) {
            return Err(
                source.error(rule.id.span(), format!("{other} already has a rule with this id"))
            );
        }
        rules.push(compiler.rule(rule)?);
    }
    Ok(())
}

/// Adds a condition that belongs to no rule file, and so can use no names.
pub(crate) fn lone_condition<'de>(
    source: &Source,
    value: impl serde::Deserializer<'de, Error = toml::de::Error>,
    conditions: &mut Conditions,
) -> Result<ConditionId> {
    let condition: syntax::Condition = serde::Deserialize::deserialize(value)
        .map_err(|error| source.error(error.span().unwrap_or(0..0), error.message().trim()))?;
    let (speller, defined) =
        (Speller { catalog: Some(sass_isa::Catalog::builtin()) }, &BTreeMap::new());
    let mut compiler = Compiler { source, speller, conditions, defined, named: BTreeMap::new() };
    Ok(compiler.condition(&condition, 0)?.id)
}

struct Compiler<'a> {
    source: &'a Source,
    speller: Speller,
    conditions: &'a mut Conditions,
    defined: &'a BTreeMap<String, syntax::Condition>,
    /// The names compiled so far. One that is being compiled has no entry yet.
    named: BTreeMap<&'a str, Option<Compiled>>,
}

#[derive(Clone, Copy)]
struct Compiled {
    id: ConditionId,
    /// How many levels it has.
    height: usize,
}

impl Compiler<'_> {
    fn rule(&mut self, rule: &syntax::Rule) -> Result<Rule> {
        if rule.case.is_empty() {
            return Err(self.source.error(rule.id.span(), "this rule has no [[rule.case]]"));
        }
        let sm = rule.sm.as_ref().map_or(Ok(SmGlobs::ALL), |globs| {
            let globs_or_error = SmGlobs::new(self.not_empty(globs)?);
            globs_or_error.map_err(|error| self.source.error(globs.span(), error))
        })?;
        Ok(Rule {
            id: self.word(&rule.id)?,
            description: rule.description.clone(),
            reference: rule.reference.clone(),
            ruleset: rule
                .ruleset
                .as_ref()
                .map_or(Ok(DEFAULT_RULESET.into()), |it| self.word(it))?,
            source: self.source.name.clone(),
            examples: rule.example.iter().map(example).collect(),
            sm,
            cases: rule.case.iter().map(|case| self.case(case)).collect::<Result<_>>()?,
        })
    }

    /// A name that is safe on a command line and in any report.
    fn word(&self, name: &Spanned<String>) -> Result<String> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        match name.get_ref() {
            text if !text.is_empty() && text.chars().all(is_plain) => Ok(text.clone()),
            _ => Err(self
                .source
                .error(name.span(), "write a name of letters, digits, `-`, `_` and `.`")),
        }
    }

    fn not_empty<'l>(&self, list: &'l Spanned<OneOrMany>) -> Result<&'l [String]> {
        let items = Some(&*list.get_ref().0).filter(|items| !items.is_empty());
        items.ok_or_else(|| self.source.error(list.span(), "this list is empty"))
    }

    fn case(&mut self, case: &syntax::Case) -> Result<Case> {
        let in_message = |why: &str| self.source.error(case.message.span(), why);
        let message = Template::parse(case.message.get_ref()).map_err(|why| in_message(&why))?;
        let test = match (&case.when, &case.code_hash) {
            (None, Some(_)) if message.has_fields() => {
                return Err(in_message(
                    "a code hash names no instruction, so its message has no fields",
                ));
            }
            (None, Some(Many(hashes))) => {
                let mut hashes = hashes.clone();
                hashes.sort_unstable();
                Test::Hash(hashes)
            }
            (Some(condition), None) => Test::When(self.condition(condition, 0)?.id),
            _ => {
                return Err(self
                    .source
                    .error(case.level.span(), "a case needs either `when` or `code-hash`"));
            }
        };
        Ok(Case { level: *case.level.get_ref(), message, test })
    }

    fn condition(&mut self, condition: &syntax::Condition, depth: usize) -> Result<Compiled> {
        let compiled = match condition.get_ref() {
            _ if depth > DEEPEST => None,
            NameOrClauses::Name(name) => Some(self.named(name, condition.span(), depth)?),
            NameOrClauses::Clauses(clauses) => {
                Some(self.clauses(clauses, condition.span(), depth)?)
            }
        };
        compiled.filter(|it| it.height <= DEEPEST).ok_or_else(|| {
            self.source
                .error(condition.span(), format!("conditions nest more than {DEEPEST} deep here"))
        })
    }

    fn named(&mut self, name: &str, span: Range<usize>, depth: usize) -> Result<Compiled> {
        let Some((name, condition)) = self.defined.get_key_value(name) else {
            let hint = suggestion(name, self.defined.keys().map(String::as_str));
            return Err(self
                .source
                .error(span, format!("[define] has no condition `{name}`{hint}")));
        };
        match self.named.get(name.as_str()) {
            Some(&Some(compiled)) => Ok(compiled),
            Some(None) => Err(self.source.error(span, format!("`{name}` is defined by itself"))),
            None => {
                self.named.insert(name, None);
                let compiled = self.condition(condition, depth + 1)?;
                self.named.insert(name, Some(compiled));
                Ok(compiled)
            }
        }
    }

    /// The clauses of one table, cheapest first, since evaluation stops at the first that fails.
    fn clauses(&mut self, table: &Clauses, span: Range<usize>, depth: usize) -> Result<Compiled> {
        let mut parts = self.own_clauses(table)?;
        let mut height = 0;
        let mut inner = |this: &mut Self, condition| {
            let compiled = this.condition(condition, depth + 1)?;
            height = height.max(compiled.height);
            Ok(compiled.id)
        };
        for condition in table.is.iter().chain(table.all.iter().flatten()) {
            parts.push(inner(self, condition)?);
        }
        let mut later = Vec::new();
        if let Some(conditions) = &table.any {
            later.push(Condition::Any(
                conditions.iter().map(|it| inner(self, it)).collect::<Result<_>>()?,
            ));
        }
        if let Some(it) = &table.run {
            let (of, broken_by) = (inner(self, &it.of)?, inner(self, &it.broken_by)?);
            later.push(Condition::Run { of, count: it.count.get().into(), broken_by });
        }
        for (wanted, fact) in [(table.used, Fact::Used), (table.masks, Fact::Masks)] {
            parts
                .extend(wanted.map(|it| self.conditions.add_or_negate(Condition::Value(fact), it)));
        }
        later.extend(facts(table).map(Condition::Value));
        let quantifiers: [(_, fn(_) -> _); 8] = [
            (&table.updates, Condition::Updates),
            (&table.changed_by, Condition::ChangedBy),
            (&table.parted_by, Condition::PartedBy),
            (&table.loop_has, Condition::LoopHas),
            (&table.function_has, Condition::FunctionHas),
            (&table.line_accessed_by, Condition::LineAccessedBy),
            (&table.line_accessed_next_by, Condition::LineAccessedNextBy),
            (&table.not, Condition::Not),
        ];
        for (condition, make) in quantifiers {
            later.extend(condition.as_ref().map(|it| inner(self, it)).transpose()?.map(make));
        }
        if let Some(it) = &table.followed_by {
            later.push(Condition::FollowedBy {
                among: inner(self, &it.among)?,
                is: inner(self, &it.is)?,
            });
        }
        if let Some(it) = &table.may_follow {
            later.push(Condition::MayFollow {
                among: inner(self, &it.among)?,
                is: inner(self, &it.is)?,
            });
        }
        parts.extend(later.into_iter().map(|condition| self.conditions.add(condition)));
        let id = match parts[..] {
            [] => {
                return Err(self
                    .source
                    .error(span, "this condition is empty, so it would always hold"));
            }
            [only] => only,
            _ => self.conditions.add(Condition::All(parts)),
        };
        Ok(Compiled { id, height: height + 1 })
    }

    /// The clauses that look at the instruction alone.
    fn own_clauses(&mut self, table: &Clauses) -> Result<Vec<ConditionId>> {
        let mut clauses = Vec::new();
        if let Some(words) = &table.mnemonic {
            let mnemonics = self.spell(words, Speller::mnemonic)?;
            clauses.push((Condition::Is(Trait::Mnemonic(mnemonics)), true));
        }
        let kinds = table.kind.iter().map(|it| Trait::Kind(it.0.iter().copied().collect()));
        let scopes = table.scope.iter().map(|it| Trait::Scope(it.0.iter().copied().collect()));
        clauses.extend(kinds.chain(scopes).map(|it| (Condition::Is(it), true)));
        clauses.extend(table.strong.map(|wanted| (Condition::Is(Trait::Strong), wanted)));
        if let Some(words) = &table.modifier {
            clauses.push((Condition::Modifier(self.spell(words, Speller::modifier)?), true));
        }
        if let Some(words) = &table.operand {
            clauses.push((Condition::Operand(self.spell(words, Speller::operand)?), true));
        }
        clauses.extend(table.in_loop.map(|wanted| (Condition::InLoop, wanted)));
        for (list, reads, writes) in
            [(&table.space, true, true), (&table.reads, true, false), (&table.writes, false, true)]
        {
            let spaces = list.iter().map(|it| it.0.iter().copied().collect());
            clauses.extend(
                spaces.map(|spaces| (Condition::Is(Trait::Access { spaces, reads, writes }), true)),
            );
        }
        let add = |(condition, is_wanted)| self.conditions.add_or_negate(condition, is_wanted);
        Ok(clauses.into_iter().map(add).collect())
    }

    /// Each of `words` as `read` takes it, with any mistake underlined.
    fn spell<T, C: FromIterator<T>>(
        &self,
        words: &Spanned<Many<String>>,
        read: fn(Speller, &str) -> std::result::Result<T, String>,
    ) -> Result<C> {
        let underline = |why| self.source.error(words.span(), why);
        words.get_ref().0.iter().map(|word| read(self.speller, word).map_err(underline)).collect()
    }
}

fn example(example: &syntax::Example) -> Example {
    let lists = [
        (&example.r#match, Some(Level::Match)),
        (&example.suspect, Some(Level::Suspect)),
        (&example.clean, None),
    ];
    let expectations = lists.into_iter().flat_map(|(globs, level)| {
        globs.0.iter().map(move |glob| Expectation { glob: glob.clone(), level })
    });
    Example { file: example.file.clone(), expectations: expectations.collect() }
}

fn facts(table: &Clauses) -> impl Iterator<Item = Fact> {
    let timing = table.timed.map(|timed| match timed {
        Timed::Difference => Timing::Difference,
        Timed::Readings => Timing::Readings,
        Timed::Outcome => Timing::Outcome,
    });
    let facts = [
        table.decides.map(Fact::Decides),
        timing.map(Fact::Timed),
        table.address.map(Fact::Address),
        table.stores.map(Fact::Stores),
        table.run_by.map(Fact::RunBy),
    ];
    facts.into_iter().flatten()
}
