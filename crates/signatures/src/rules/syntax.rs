//! Rule files as TOML spells them.

use std::{collections::BTreeMap, fmt, marker::PhantomData};

use sass_common::OneOrMany;
use sass_isa::semantics::{Kind, Scope, Space};
use serde::{
    Deserialize, Deserializer,
    de::{
        self, IntoDeserializer, MapAccess, SeqAccess, Visitor,
        value::{MapAccessDeserializer, SeqAccessDeserializer},
    },
};
use toml::Spanned;

use crate::{
    CodeHash, Level,
    condition::{Address, Agreement, Decision, Threads},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    #[serde(default)]
    pub define: BTreeMap<String, Condition>,
    #[serde(default)]
    pub rule: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Rule {
    pub id: Spanned<String>,
    pub description: String,
    pub reference: String,
    pub ruleset: Option<Spanned<String>>,
    pub sm: Option<Spanned<OneOrMany>>,
    pub case: Vec<Case>,
    #[serde(default)]
    pub example: Vec<Example>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Case {
    pub level: Spanned<Level>,
    pub message: Spanned<String>,
    pub when: Option<Condition>,
    pub code_hash: Option<Many<CodeHash>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Example {
    pub file: String,
    #[serde(default)]
    pub r#match: OneOrMany,
    #[serde(default)]
    pub suspect: OneOrMany,
    #[serde(default)]
    pub clean: OneOrMany,
}

pub(super) type Condition = Spanned<NameOrClauses>;

/// The name of a condition under `[define]`, or a table of clauses that must all hold.
pub(super) enum NameOrClauses {
    Name(String),
    Clauses(Box<Clauses>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Clauses {
    pub mnemonic: Option<Spanned<Many<String>>>,
    pub modifier: Option<Spanned<Many<String>>>,
    pub operand: Option<Spanned<Many<String>>>,
    pub kind: Option<Many<Kind>>,
    pub scope: Option<Many<Scope>>,
    pub strong: Option<bool>,
    pub space: Option<Many<Space>>,
    pub reads: Option<Many<Space>>,
    pub writes: Option<Many<Space>>,
    pub is: Option<Condition>,
    pub all: Option<Vec<Condition>>,
    pub any: Option<Vec<Condition>>,
    pub not: Option<Condition>,
    pub in_loop: Option<bool>,
    pub loop_has: Option<Condition>,
    pub function_has: Option<Condition>,
    pub followed_by: Option<Neighbour>,
    pub may_follow: Option<Neighbour>,
    pub run: Option<Run>,
    pub used: Option<bool>,
    pub masks: Option<bool>,
    pub decides: Option<Decision>,
    pub timed: Option<Timed>,
    pub address: Option<Address>,
    pub stores: Option<Agreement>,
    pub line_accessed_by: Option<Condition>,
    pub line_accessed_next_by: Option<Condition>,
    pub updates: Option<Condition>,
    pub changed_by: Option<Condition>,
    pub parted_by: Option<Condition>,
    pub run_by: Option<Threads>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Neighbour {
    pub among: Condition,
    pub is: Condition,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Run {
    pub of: Condition,
    pub count: std::num::NonZeroU16,
    pub broken_by: Condition,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Timed {
    Difference,
    Readings,
    Outcome,
}

impl<'de> Deserialize<'de> for NameOrClauses {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ConditionVisitor)
    }
}

struct ConditionVisitor;

impl<'de> Visitor<'de> for ConditionVisitor {
    type Value = NameOrClauses;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a condition: a table such as { kind = \"load\" }, or a name from [define]")
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<Self::Value, E> {
        Ok(NameOrClauses::Name(name.to_owned()))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        Box::deserialize(MapAccessDeserializer::new(map)).map(NameOrClauses::Clauses)
    }
}

/// A list that is not empty, for which a lone string may stand.
pub(super) struct Many<T>(pub Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Many<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ManyVisitor(PhantomData))
    }
}

struct ManyVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ManyVisitor<T> {
    type Value = Many<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or a list of strings")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Many<T>, E> {
        T::deserialize(text.into_deserializer()).map(|only| Many(vec![only]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Many<T>, A::Error> {
        let items = Vec::deserialize(SeqAccessDeserializer::new(items))?;
        if items.is_empty() {
            Err(de::Error::custom("this list is empty"))
        } else {
            Ok(Many(items))
        }
    }
}
