//! Writes the entries that accept what a scan left unanalysed.

use std::collections::{BTreeSet, HashSet};

use sass_common::printable;

use super::{AllowList, VERSION};
use crate::{Record, Sha256, Unanalysed, report::unanalysed};

/// What to add to an allow-list.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Additions {
    /// The entries, as TOML that can follow the list's own text.
    pub text: String,
    /// How many digests they name.
    pub digests: usize,
    /// How many unanalysed things get no entry, since their bytes could not be read.
    pub unread: usize,
}

impl AllowList {
    /// The text of a list with no entry.
    pub fn empty_text() -> String {
        format!(
            "# What `sass2mlir scan --allow` accepts. Write your own reason into each entry.\n\
             version = {VERSION}\n"
        )
    }

    /// Entries for the unanalysed among `records` that neither this list nor the scan's own accept.
    /// Each names digests, and so accepts those bytes and no others. A finding never gets one.
    pub fn additions(&self, records: &[Record]) -> Additions {
        let (mut additions, mut written) = (Additions::default(), HashSet::new());
        let is_open = |gap: &Unanalysed| {
            gap.allowed_because.is_none() && self.accepting(gap).next().is_none()
        };
        for mut group in unanalysed::groups(records) {
            group.retain(|(_, gap)| is_open(gap));
            additions.unread += group.extract_if(.., |(_, gap)| gap.sha256.is_none()).count();
            group.retain(|(_, gap)| written.insert((gap.kind, gap.sha256)));
            let Some(&(location, first)) = group.first() else { continue };
            let digests: BTreeSet<_> = group.iter().filter_map(|(_, gap)| gap.sha256).collect();
            additions.digests += digests.len();
            let comment = format!("{}: {}", location.holder(), unanalysed::describe(&group));
            additions.text += &entry(&comment, first, &digests);
        }
        additions
    }
}

/// The reason comes last, so that an entry which is cut short does not parse.
fn entry(comment: &str, gap: &Unanalysed, digests: &BTreeSet<Sha256>) -> String {
    let digests = String::from_iter(digests.iter().map(|digest| format!("  \"{digest}\",\n")));
    let reason = format!("Accepted as it was, although {}", printable(&gap.reason));
    format!(
        "\n# {}\n[[unanalysed]]\nkind = \"{}\"\nsha256 = [\n{digests}]\nreason = {}\n",
        printable(comment),
        gap.kind,
        toml::Value::from(reason),
    )
}
