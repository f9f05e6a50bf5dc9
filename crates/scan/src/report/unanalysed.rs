//! Sums up what is unanalysed, since one library may hold thousands of images with the same fate.

use std::collections::{BTreeMap, BTreeSet};

use sass_common::counted;
use sass_container::Location;

use crate::{Record, Unanalysed};

/// Unanalysed things that share their innermost file, kind and reason, and are allowed alike.
pub(crate) type Group<'a> = Vec<(&'a Location, &'a Unanalysed)>;

/// The unanalysed among `records`.
pub(crate) fn groups(records: &[Record]) -> Vec<Group<'_>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for record in records {
        if let Record::Unanalysed(location, gap) = record {
            let holder = (location.file(), location.holder().steps());
            let key = (holder, &gap.allowed_because, gap.kind, &gap.reason);
            groups.entry(key).or_default().push((location, gap));
        }
    }
    groups.into_values().collect()
}

/// `12 ptx images (sm_75, sm_90): why; the first at .rodata+0x40!0.sm_75.ptx`
pub(crate) fn describe(group: &[(&Location, &Unanalysed)]) -> String {
    let (location, first) = group[0];
    let targets: BTreeSet<_> = group.iter().filter_map(|(_, gap)| gap.sm).collect();
    let targets: Vec<_> = targets.iter().map(ToString::to_string).collect();
    let mut text = match (first.kind, group.len()) {
        ("file", 1) => String::new(),
        ("file", count) => format!("{count} places: "),
        (kind, count) => {
            let images = counted(count, &format!("{kind} image"));
            let targets = if targets.is_empty() { "no target".into() } else { targets.join(", ") };
            format!("{images} ({targets}): ")
        }
    };
    text += &first.reason;
    let inner = location.steps().split_off(location.holder().steps().len());
    let places = Some(inner.join("!")).filter(|it| !it.is_empty()).into_iter();
    let places: Vec<_> = places.chain(first.detail.clone()).collect();
    if !places.is_empty() {
        text += if group.len() > 1 { "; the first in " } else { "; in " };
        text += &places.join(", ");
    }
    text
}
