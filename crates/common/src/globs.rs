//! Selections of architectures and functions.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::{Sm, Variant, demangle, sm::bare_name};

/// A pattern that is no glob, or that could never name an architecture.
#[derive(Clone, Debug, thiserror::Error)]
pub enum GlobError {
    /// The pattern's syntax is wrong.
    #[error(transparent)]
    Syntax(#[from] globset::Error),
    /// The pattern has letters that no architecture's name has.
    #[error("{0:?} can match no architecture; write a glob such as sm_90* or sm_1??")]
    NoArchitecture(String),
}

fn compile(patterns: impl IntoIterator<Item = String>) -> Result<GlobSet, GlobError> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        set.add(GlobBuilder::new(&pattern).backslash_escape(true).build()?);
    }
    Ok(set.build()?)
}

/// Globs over architecture names. `sm_9*`, `SM_9*` and `9*` mean the same.
#[derive(Clone, Debug)]
pub struct SmGlobs {
    /// `None` matches everything.
    set: Option<GlobSet>,
    gpus: Vec<Sm>,
}

impl SmGlobs {
    /// Every architecture.
    pub const ALL: Self = Self { set: None, gpus: Vec::new() };

    /// The architectures that any of `patterns` matches.
    pub fn new(patterns: &[impl AsRef<str>]) -> Result<Self, GlobError> {
        let mut bare = Vec::new();
        for pattern in patterns {
            let text = bare_name(pattern.as_ref());
            if text.is_empty() || text.contains(|c: char| c.is_alphabetic() && !"af".contains(c)) {
                return Err(GlobError::NoArchitecture(pattern.as_ref().to_owned()));
            }
            bare.push(text);
        }
        // Compiling a glob costs more than scanning a small cubin.
        if bare.iter().any(|text| text == "*") {
            return Ok(Self::ALL);
        }
        let globs = Self { set: Some(compile(bare)?), gpus: Vec::new() };
        Ok(Self { gpus: Sm::known().filter(|&gpu| globs.names(gpu)).collect(), ..globs })
    }

    /// Whether some target of `gpu` is selected, with whatever letter.
    pub fn names(&self, gpu: Sm) -> bool {
        gpu.variants().any(|sm| self.matches(sm))
    }

    /// The known GPUs that it [names](Self::names), unless it matches everything.
    pub fn gpus(&self) -> &[Sm] {
        &self.gpus
    }

    /// Whether `sm` is selected, with or without its letter and under any of its names. So `sm_90`
    /// takes in `sm_90a`, and `sm_110` takes in `sm_101`.
    pub fn matches(&self, sm: Sm) -> bool {
        let mut names = sm.names().flat_map(|name| [name, name.with(Variant::Base)]);
        self.set.as_ref().is_none_or(|set| names.any(|it| set.is_match(bare_name(&it.to_string()))))
    }
}

/// Globs over function names, mangled or demangled.
#[derive(Clone, Debug)]
pub struct NameGlobs(Option<GlobSet>);

impl NameGlobs {
    /// Every function.
    pub const ALL: Self = Self(None);

    /// The functions that any of `patterns` matches.
    pub fn new(patterns: &[impl AsRef<str>]) -> Result<Self, GlobError> {
        if patterns.iter().any(|pattern| pattern.as_ref() == "*") {
            return Ok(Self::ALL);
        }
        compile(patterns.iter().map(|text| text.as_ref().to_owned())).map(|set| Self(Some(set)))
    }

    /// Whether `symbol` is selected: as it stands, demangled, or by its qualified name alone.
    pub fn matches(&self, symbol: &str) -> bool {
        self.0.as_ref().is_none_or(|set| {
            set.is_match(symbol)
                || set.is_match(&*demangle(symbol))
                || set.is_match(&*crate::names::qualified_name(symbol))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn architecture_globs_ignore_case_and_prefix() {
        let globs = SmGlobs::new(&["SM_90*", "8.7"]).unwrap();
        let selected = |name: &str| globs.matches(name.parse().unwrap());
        assert!(selected("sm_90") && selected("sm_90a") && selected("sm_87"));
        assert!(!selected("sm_80"));
        assert!(SmGlobs::new(&["hopper"]).is_err());
    }

    #[test]
    fn a_plain_name_takes_in_its_letters_and_its_former_name() {
        let globs = SmGlobs::new(&["sm_90", "sm_100f", "sm_110"]).unwrap();
        let selected = |name: &str| globs.matches(name.parse().unwrap());
        assert!(["90", "90a", "100f", "110a", "101", "101f"].into_iter().all(selected));
        assert!(!["100", "100a", "103f"].into_iter().any(selected));
    }

    #[test]
    fn function_globs_see_each_spelling_of_a_name() {
        for pattern in ["_ZN2nn4gemmEPf", "nn::gemm", "nn::gemm(float*)", "*gemm*"] {
            assert!(NameGlobs::new(&[pattern]).unwrap().matches("_ZN2nn4gemmEPf"), "{pattern}");
        }
        assert!(!NameGlobs::new(&["gemm"]).unwrap().matches("_ZN2nn4gemmEPf"));
    }
}
