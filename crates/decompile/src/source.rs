//! Decompiled kernels, and the one text that several of them make.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use sass_analysis::Place;
use sass_common::printable;

use crate::{Language, Refusal};

/// One decompiled kernel.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Source {
    /// Its symbol.
    pub name: String,
    /// What it needs before it, and may share with other kernels.
    pub declarations: Vec<Declaration>,
    /// The kernel and the routines that it calls.
    pub text: String,
    /// For each line of the text, the instructions that it came from.
    pub origins: Vec<Vec<Place>>,
    /// The indices of the functions whose code it holds.
    pub callees: Vec<usize>,
    /// Why the text is only fit to be read. With none, it does what the code does.
    pub refusals: Vec<Refusal>,
}

/// A variable, a type or a helper function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Declaration {
    /// What it declares.
    pub name: String,
    /// Its text.
    pub text: Arc<str>,
}

/// Joins kernels into one text, in which each thing is declared once.
#[derive(Debug)]
pub struct Module {
    language: Language,
    declared: FxHashMap<String, Arc<str>>,
}

impl Module {
    /// A module with no kernel yet.
    pub fn new(language: Language) -> Self {
        Self { language, declared: FxHashMap::default() }
    }

    /// What stands before the first kernel.
    pub fn opening(&self) -> &'static str {
        match self.language {
            Language::Cuda => "typedef unsigned long long u64;\ntypedef long long i64;\n",
            Language::Mlir => "module attributes {gpu.container_module} {\ngpu.module @kernels {\n",
        }
    }

    /// What stands after the last.
    pub fn closing(&self) -> &'static str {
        if self.language == Language::Mlir { "}\n}\n" } else { "" }
    }

    /// The text that adds `source`. If that is refused, no compiler accepts the text.
    pub fn add(&mut self, source: &Source) -> Result<String, Refusal> {
        if let Some(name) = self.clash(source) {
            return Err(Refusal::Clash(name.into()));
        }
        self.declared.insert(source.name.clone(), "".into());
        let mut text = String::new();
        for Declaration { name, text: declaration } in &source.declarations {
            if self.declared.insert(name.clone(), declaration.clone()).is_none() {
                text.extend(["\n", declaration]);
            }
        }
        text.push('\n');
        for refusal in &source.refusals {
            text += &format!("#error {}\n", quoted(&refusal.to_string()));
        }
        Ok(text + &source.text)
    }

    /// A name that would have two meanings with `source` added. Both may be in `source` itself,
    /// where its kernel or one of its variables is named like a helper function.
    fn clash<'s>(&self, source: &'s Source) -> Option<&'s str> {
        let mut own = FxHashMap::default();
        let differing = source.declarations.iter().find(|it| {
            let known = own.insert(&it.name, &it.text).or_else(|| self.declared.get(&it.name));
            known.is_some_and(|text| *text != it.text)
        });
        let is_taken = own.contains_key(&source.name) || self.declared.contains_key(&source.name);
        differing.map(|it| &*it.name).or(is_taken.then_some(&source.name))
    }
}

/// A string literal that stays on one line.
pub(crate) fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(text).replace('\\', "\\\\").replace('"', "\\\""))
}

/// Text with the instructions of each line.
#[derive(Default)]
pub(crate) struct Listing {
    pub text: String,
    pub origins: Vec<Vec<Place>>,
    pub shows_offsets: bool,
}

impl Listing {
    pub fn line(&mut self, indent: usize, text: &str, mut origins: Vec<Place>) {
        origins.sort_unstable();
        origins.dedup();
        self.text.extend(std::iter::repeat_n("  ", indent));
        self.text += text;
        if self.shows_offsets && !origins.is_empty() {
            self.text += "  //";
            origins.iter().for_each(|it| self.text += &format!(" {:04x}", it.offset.0));
        }
        self.text.push('\n');
        self.origins.push(origins);
    }

    /// A line that comes from no instruction.
    pub fn plain(&mut self, indent: usize, text: &str) {
        self.line(indent, text, Vec::new());
    }

    /// A backslash at the end would make the next line a part of the comment.
    pub fn comment(&mut self, text: &str) {
        self.plain(0, &format!("// {}", printable(text).replace('\\', "/").replace("??", "? ?")));
    }
}
