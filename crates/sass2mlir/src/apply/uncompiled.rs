//! PTX and other IR, which no pass can work on and which a driver may still compile and run.

use std::collections::{BTreeMap, HashSet};

use sass_common::{Sm, counted};
use sass_container::{Image, ImageKind, Removed, Selection};
use sass_rewrite::{Pipeline, Selector};
use sass_signatures::Rules;

/// Why `image` may hold code that an applied pass would change, if it may.
pub fn doubt(image: &Image, pipeline: &Pipeline, rules: &Rules) -> Option<String> {
    let can_use =
        |&gpu: &Sm| image.sm.is_none_or(|own| Selection::Gpu(gpu).admits_target(image.kind, own));
    let targets: Vec<_> = Sm::known().filter(can_use).flat_map(Sm::variants).collect();
    let mut passes: Vec<_> = pipeline.applied().collect();
    passes.retain(|pass| targets.iter().any(|&sm| pass.targets.matches(sm)));
    let unreadable = format!("{} cannot read this {}", passes.first()?.name, image.kind);
    let Some(Ok(text)) = (image.kind == ImageKind::Ptx).then(|| image.load()) else {
        return Some(unreadable);
    };

    let words = words(&text);
    passes.retain(|pass| words.iter().any(|word| pass.functions.matches(word)));
    if let Some(Selector { name, .. }) = passes.iter().find(|pass| !pass.uses_signatures) {
        return Some(format!("{name} cannot change PTX"));
    }
    passes.first()?;
    let mut possible = rules.screen_ptx(&text).into_iter().map(|doubt| doubt.rule);
    let rule = &possible.find(|rule| targets.iter().any(|&sm| rule.applies_to(sm)))?.id;
    Some(format!("it may match {rule} once compiled, which `sass2mlir scan --ptxas` can tell"))
}

/// Every identifier in `ptx`, and so the name of each function. Empty if it defines no function.
fn words(ptx: &[u8]) -> HashSet<&str> {
    let is_separator = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"_$%".contains(byte);
    let words: HashSet<_> = ptx.split(is_separator).flat_map(str::from_utf8).collect();
    if words.contains("entry") || words.contains("func") { words } else { HashSet::new() }
}

/// The uncompiled images of the input, by nested path.
#[derive(Default)]
pub struct Uncompiled(BTreeMap<String, Entry>);

#[derive(Default)]
struct Entry {
    /// An archive may hold several members of one name.
    images: usize,
    doubt: Option<String>,
}

impl Uncompiled {
    pub fn add(&mut self, path: String, doubt: Option<String>) {
        let place = self.0.entry(path).or_default();
        place.images += 1;
        place.doubt = place.doubt.take().or(doubt);
    }

    /// A warning about the doubtful images that the output still holds, if it holds any.
    pub fn warning(mut self, removed: &[Removed]) -> Option<String> {
        for Removed { location, .. } in removed {
            self.0
                .entry(location.to_string())
                .and_modify(|it| it.images = it.images.saturating_sub(1));
        }
        let left = self.0.iter().filter(|(_, place)| place.images > 0);
        let mut doubts = left.filter_map(|(path, place)| Some((path, place.doubt.as_ref()?)));
        let (path, doubt) = doubts.next()?;
        let images = counted(1 + doubts.count(), "PTX or IR image");
        Some(format!("{images} copied unjudged; first {path}: {doubt}"))
    }
}
