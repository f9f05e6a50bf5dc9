//! One condition on its own, for a pass that acts on each instruction that meets it.

use std::collections::BTreeSet;

use rayon::prelude::*;
use sass_analysis::{Body, Calls, Place, Program, Summaries};
use sass_common::{Diagnostic, Source};
use serde::Deserializer;

use crate::{
    condition::{Condition, ConditionId, Conditions},
    matcher::Matcher,
    rules,
};

/// Selects instructions, in the language of a rule's `when`.
#[derive(Debug)]
pub struct Selector {
    conditions: Conditions,
    root: ConditionId,
}

impl Selector {
    /// One that selects every instruction that can run.
    pub fn all() -> Self {
        let mut conditions = Conditions::default();
        Self { root: conditions.add(Condition::All(Vec::new())), conditions }
    }

    /// The condition that `value` spells, which is a part of the TOML in `source`.
    pub fn parse<'de>(
        source: &Source,
        value: impl Deserializer<'de, Error = toml::de::Error>,
    ) -> Result<Self, Diagnostic> {
        let mut conditions = Conditions::default();
        Ok(Self { root: rules::lone_condition(source, value, &mut conditions)?, conditions })
    }

    /// The instructions that it holds for or may hold for, in the functions whose index is `wanted`.
    pub fn select(&self, program: &Program<'_>, wanted: impl Fn(usize) -> bool) -> BTreeSet<Place> {
        let calls = Calls::new(program);
        let is_wanted = |&it: &usize| calls.start(it).is_some_and(|start| wanted(start.function));
        let routines = Vec::from_iter((0..calls.routines().len()).filter(is_wanted));
        let summaries = Summaries::new(&calls, routines.iter().copied());
        let select = |&routine: &usize| {
            Matcher::new(&self.conditions, &Body::new(&calls, routine), &summaries).all(self.root)
        };
        let places: Vec<_> = routines.par_iter().with_max_len(1).map(select).collect();
        places.into_iter().flatten().filter(|place| wanted(place.function)).collect()
    }
}
