//! Sorts records into the sections of a page.

use sass_container::Location;
use sass_signatures::Level;

use super::unanalysed::{self, Group};
use crate::{Finding, Record};

pub(super) struct Sections<'a> {
    /// Matches come first.
    pub findings: Vec<(&'a Location, &'a Finding)>,
    pub unanalysed: Vec<Group<'a>>,
    pub allowed_findings: Vec<(&'a Location, &'a Finding)>,
    pub allowed_unanalysed: Vec<Group<'a>>,
}

impl<'a> Sections<'a> {
    pub fn of(records: &'a [Record]) -> Self {
        let findings = records.iter().filter_map(|record| match record {
            Record::Finding(location, finding) => Some((location, &**finding)),
            Record::Unanalysed(..) => None,
        });
        let (mut findings, allowed_findings): (Vec<_>, _) =
            findings.partition(|(_, finding)| finding.allowed_because.is_none());
        findings.sort_by_key(|(_, finding)| finding.level != Level::Match);
        let groups = unanalysed::groups(records).into_iter();
        let (unanalysed, allowed_unanalysed) =
            groups.partition(|group| group[0].1.allowed_because.is_none());
        Self { findings, unanalysed, allowed_findings, allowed_unanalysed }
    }
}
