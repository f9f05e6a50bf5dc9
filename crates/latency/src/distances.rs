//! The mined distances, and the text that holds them.

use std::fmt;

use rustc_hash::{FxHashMap, FxHashSet};
use sass_common::Sm;
use sass_isa::{RegisterFile, Symbol};

use crate::{Class, Tie, Unit, file_named};

/// Architectures that are scheduled alike. One that is not listed goes with the next lower.
pub const FAMILIES: [&[u16]; 7] =
    [&[75], &[80], &[86, 87, 88, 89], &[90], &[100, 107], &[101, 103, 110], &[120, 121]];

/// Results that set a scoreboard, and that the compiler yet uses with no wait once they are old
/// enough: the target, the mnemonic, and the fewest cycles that the corpus leaves between the two.
const BOUNDED: [(u16, &str, u8); 1] = [(90, "DMMA", 234)];

const TEXT: &str = include_str!("../distances.txt");

/// The shortest distances that NVIDIA's compiler leaves on one family of architectures.
#[derive(Debug, Default)]
pub(crate) struct Distances {
    /// The mnemonics that have a fixed latency in this family, though they need a scoreboard in
    /// others.
    timed: FxHashSet<Symbol>,
    shortest: FxHashMap<Key, u8>,
    longest: FxHashMap<Symbol, u8>,
}

/// What a distance depends on. Where there is no row for it, it is looked up less precisely.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    tie: Tie,
    file: Option<RegisterFile>,
    earlier_unit: Option<Unit>,
    later_unit: Option<Unit>,
    earlier: Option<Symbol>,
}

const UNITS: [(&str, Unit); 8] = [
    ("logic", Unit::Logic),
    ("multiplier", Unit::Multiplier),
    ("half", Unit::Half),
    ("double", Unit::Double),
    ("tensor", Unit::Tensor),
    ("uniform", Unit::Uniform),
    ("branch", Unit::Branch),
    ("queued", Unit::Queued),
];

impl Key {
    /// The most precise key for two instructions. A wait has no `file`.
    pub fn new(tie: Tie, file: Option<RegisterFile>, earlier: &Class, later: &Class) -> Self {
        let (earlier_unit, later_unit) = (Some(earlier.unit), Some(later.unit));
        Self { tie, file, earlier_unit, later_unit, earlier: Some(earlier.mnemonic) }
    }

    /// This key, then ever less precise ones.
    pub fn and_coarser(self) -> [Self; 4] {
        let by_units = Self { earlier: None, ..self };
        let by_earlier_unit = Self { later_unit: None, ..by_units };
        [self, by_units, by_earlier_unit, Self { earlier_unit: None, ..by_earlier_unit }]
    }

    /// The mnemonic of the earlier instruction, if the key names one.
    pub fn mnemonic(self) -> Option<Symbol> {
        self.earlier
    }

    /// How many of the units and the mnemonic it names.
    pub fn precision(self) -> usize {
        usize::from(self.earlier.is_some())
            + self.earlier_unit.iter().chain(&self.later_unit).count()
    }

    /// Whether its shortest distance says anything of the hardware. The compiler hurries to read a
    /// result, but how soon it reuses a register is mostly chance, which precise rows would record.
    pub fn is_informative(self) -> bool {
        matches!(self.tie, Tie::Read | Tie::Guard | Tie::Wait) || self.later_unit.is_none()
    }

    /// Whether it is about what even a queued instruction does as it issues: setting a scoreboard,
    /// or reading anything but a general register.
    pub fn is_about_issue(self) -> bool {
        self.tie == Tie::Wait
            || (self.tie == Tie::Overwrite && self.file != Some(RegisterFile::General))
    }

    fn parse(words: &[&str]) -> Option<Self> {
        let &[tie, file, earlier_unit, later_unit, earlier] = words else { return None };
        let unit = |name| UNITS.iter().find(|it| it.0 == name).map(|it| it.1);
        Some(Self {
            tie: Tie::named(tie)?,
            file: file_named(file),
            earlier_unit: unit(earlier_unit),
            later_unit: unit(later_unit),
            earlier: (earlier != "*").then(|| earlier.into()),
        })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = |unit| UNITS.iter().find(|it| Some(it.1) == unit).map_or("*", |it| it.0);
        let (from, to) = (unit(self.earlier_unit), unit(self.later_unit));
        let file = self.file.map_or("*", RegisterFile::prefix);
        write!(
            f,
            "{:9} {file:2} {from:10} {to:10} {:9}",
            self.tie.name(),
            self.earlier.map_or("*", |it| it.as_str())
        )
    }
}

/// The index in [`FAMILIES`] for `sm`.
pub fn family(sm: Sm) -> usize {
    let nearest_below =
        |&family: &usize| FAMILIES[family].iter().filter(|&&it| it <= sm.number).max();
    (0..FAMILIES.len()).rev().max_by_key(nearest_below).unwrap_or(0)
}

/// The line with which the rows of a family start.
pub fn heading(family: usize) -> String {
    FAMILIES[family].iter().fold("targets".into(), |line, number| format!("{line} sm_{number}"))
}

impl Distances {
    pub fn of(family: usize) -> Self {
        let bounded = BOUNDED.into_iter().filter(|(sm, ..)| FAMILIES[family].contains(sm));
        let longest = bounded.map(|(_, mnemonic, cycles)| (mnemonic.into(), cycles)).collect();
        let (mut distances, heading) = (Self { longest, ..Self::default() }, heading(family));
        let section = TEXT.lines().skip_while(|&line| line != heading).skip(1);
        for line in
            section.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with('#'))
        {
            match &line.split_whitespace().collect::<Vec<_>>()[..] {
                ["timed", mnemonics @ ..] => {
                    distances.timed.extend(mnemonics.iter().map(|&it| Symbol::from(it)))
                }
                [key @ .., cycles] => {
                    distances.shortest.extend(Key::parse(key).zip(cycles.parse().ok()))
                }
                [] => {}
            }
        }
        distances
    }

    pub fn is_timed(&self, mnemonic: Symbol) -> bool {
        self.timed.contains(&mnemonic)
    }

    pub fn longest(&self, mnemonic: Symbol) -> Option<u8> {
        self.longest.get(&mnemonic).copied()
    }

    pub fn shortest(&self, key: Key) -> u8 {
        key.and_coarser().iter().find_map(|key| self.shortest.get(key)).copied().unwrap_or(1)
    }
}
