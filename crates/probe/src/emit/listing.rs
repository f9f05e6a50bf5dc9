//! A text for each setting of some variables, made as small as it can be.

use std::collections::BTreeMap;

use sass_isa::{
    Word,
    encoding::{Bits, Selector},
};

use crate::learn::model::{Factor, Variable};

/// Longer lists are written once, under a name, since many forms have the same.
const LONGEST_INLINE: usize = 40;

/// The lists that have a name, by name.
pub(crate) type NamedLists = BTreeMap<String, String>;

#[derive(Clone)]
pub(super) struct Listing<T> {
    /// Only its variables count.
    space: Factor,
    /// `None` where the setting never occurs, so that any entry would do.
    entries: Vec<Option<T>>,
}

impl<T: Clone + PartialEq> Listing<T> {
    /// Lists `entry` for each setting of `variables`, and drops those that make no difference.
    pub fn new(variables: &[Variable], entry: impl FnMut(usize) -> Option<T>) -> Self {
        let space = Factor::of(variables.to_vec());
        let mut listing = Self { entries: (0..space.size()).map(entry).collect(), space };
        for variable in (0..variables.len()).rev() {
            for class in (1..variables[variable].class_count()).rev() {
                listing.drop_class(variable, class);
            }
        }
        listing.space.variables.retain(|variable| variable.class_count() > 1);
        listing.space = Factor::of(listing.space.variables);
        listing
    }

    /// Combines listings over different variables, or the same ones of one factor.
    pub fn product<U: Clone + PartialEq>(
        parts: &[Listing<U>],
        combine: impl Fn(Vec<&U>) -> T,
    ) -> Self {
        let mut variables: Vec<Variable> = Vec::new();
        for variable in parts.iter().flat_map(|part| &part.space.variables) {
            match variables.iter_mut().find(|known| known.bits() == variable.bits()) {
                None => variables.push(variable.clone()),
                Some(known) => {
                    let classes = &mut known.classifier.classes;
                    let new = variable.classifier.classes.iter().filter(|it| !classes.contains(it));
                    classes.extend(new.cloned().collect::<Vec<_>>());
                }
            }
        }
        let space = Factor::of(variables);
        Self::new(&space.variables, |index| {
            let word = space.set(Word(0), index);
            parts.iter().map(|part| part.get(word)).collect::<Option<_>>().map(&combine)
        })
    }

    pub fn get(&self, word: Word) -> Option<&T> {
        self.entries[self.space.index(word)].as_ref()
    }

    /// Merges `class` of a variable into class 0, unless their entries differ in some setting.
    fn drop_class(&mut self, variable: usize, class: usize) {
        let stride: usize =
            self.space.variables[..variable].iter().map(Variable::class_count).product();
        let count = self.space.variables[variable].class_count();
        let class_of = |index: usize| index / stride % count;
        let mut kept = Vec::new();
        for (index, entry) in
            self.entries.iter().enumerate().filter(|(index, _)| class_of(*index) != class)
        {
            let twin =
                if class_of(index) == 0 { &self.entries[index + class * stride] } else { &None };
            if entry.is_some() && twin.is_some() && entry != twin {
                return;
            }
            kept.push(entry.as_ref().or(twin.as_ref()));
        }
        self.entries = kept.into_iter().map(Option::<&T>::cloned).collect();
        self.space.variables[variable].classifier.classes.remove(class - 1);
    }

    /// Whether every setting has the entry `value`.
    pub fn is_always(&self, value: &T) -> bool {
        self.entries.iter().flatten().all(|entry| entry == value)
    }

    /// The bits that the entry depends on.
    pub fn mask(&self) -> u128 {
        self.space.mask()
    }

    /// The lookup as a table spells it. `text` is also given the settings that never occur.
    pub fn spell(&self, lists: &mut NamedLists, text: impl Fn(Option<&T>) -> String) -> String {
        if self.space.variables.is_empty() {
            return format!("\"{}\"", text(self.entries[0].as_ref()));
        }
        let mut variables = self.space.variables.clone();
        variables.sort_by_key(|variable| (!variable.is_plain(), variable.bits().mask()));
        let (plain, wide): (Vec<_>, Vec<_>) = variables.iter().partition(|it| it.is_plain());
        let positions =
            plain.iter().flat_map(|variable| Bits::positions_in(variable.bits().mask()));
        let selector = Selector {
            bits: Bits::new(positions).expect("a factor has few bits, each once"),
            classifiers: wide.iter().map(|variable| variable.classifier.clone()).collect(),
        };
        let sorted = Factor::of(variables);
        let entries = (0..sorted.size()).map(|index| text(self.get(sorted.set(Word(0), index))));
        let list = format!("\"{}\"", entries.collect::<Vec<_>>().join(";"));
        if list.len() <= LONGEST_INLINE {
            return format!("{selector}:{list}");
        }
        // A name that follows from the contents stays the same when other rows change.
        let name = format!("@{}", &blake3::hash(list.as_bytes()).to_hex()[..10]);
        lists.entry(name.clone()).or_insert(list);
        format!("{selector}:{name}")
    }
}

impl Listing<bool> {
    pub fn spell_flags(&self, lists: &mut NamedLists) -> String {
        self.spell(lists, |flag| u8::from(flag == Some(&true)).to_string())
    }
}
