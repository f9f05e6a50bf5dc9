//! Finds the shortest distances in compiled code.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use rustc_hash::FxHashMap;
use sass_analysis::Function;
use sass_common::Sm;
use sass_isa::Symbol;
use sass_latency::{
    Latencies,
    distances::{FAMILIES, Key, family, heading},
};

use crate::{
    Dependency, distances, scoreboards,
    timed::{Listing, Timed},
};

/// A row needs examples in this many functions. With fewer, the compiler may just never have had
/// reason to go closer, and a less precise row is used.
const TRUSTED: u64 = 256;
/// The most cycles that count for the delay between setting a scoreboard and waiting on it. Where
/// the compiler stalls longer there, it has other reasons.
const LONGEST_SETTING: u8 = 2;

/// What has been seen of each family of architectures. It displays as `distances.txt`.
#[derive(Debug, Default)]
pub struct Miner {
    families: [Family; FAMILIES.len()],
}

#[derive(Debug, Default)]
struct Family {
    instructions: u64,
    shortest: FxHashMap<Key, Shortest>,
    uses: FxHashMap<Symbol, Uses>,
}

#[derive(Clone, Copy, Debug)]
struct Shortest {
    cycles: u8,
    functions: u64,
}

/// How often a mnemonic of variable latency stands in the code, and how often nothing waits for it.
#[derive(Clone, Copy, Debug, Default)]
struct Uses {
    all: u64,
    not_awaited: u64,
}

impl Miner {
    /// Takes in a function as NVIDIA's compiler made it. One that is not understood is passed over.
    pub fn observe(&mut self, function: &Function<'_>, sm: Sm) {
        let Ok(listing) = Listing::new(function, |_, _, _| ()) else { return };
        let family = &mut self.families[family(sm)];
        family.instructions += listing.ops.len() as u64;
        for op in listing.ops.iter().filter(|op| op.has_variable_latency()) {
            family.uses.entry(op.class.mnemonic).or_default().all += 1;
        }
        for hazard in scoreboards::check(&listing, &Latencies::default()) {
            let op = &listing.ops[hazard.earlier.index()];
            family.uses.entry(op.class.mnemonic).or_default().not_awaited +=
                u64::from(op.sets() == 0);
        }
        let may_be_timed = |op: &Timed| !op.has_variable_latency() || op.sets() == 0;
        let mut own = FxHashMap::default();
        distances::each(
            &listing,
            may_be_timed,
            |_| false,
            |found| {
                let seen = match found.dependency {
                    Dependency::WaitAfterSet(_) => found.cycles.min(LONGEST_SETTING),
                    _ => found.cycles,
                };
                let ((tie, file), ops) = (found.dependency.tie(), &listing.ops);
                let key = Key::new(tie, file, &ops[found.earlier].class, &ops[found.later].class);
                let cycles = own.entry(key).or_insert(seen);
                *cycles = seen.min(*cycles);
            },
        );
        for (key, cycles) in own {
            note(&mut family.shortest, key, Shortest { cycles, functions: 1 });
        }
    }

    /// Adds what `other` has seen.
    #[must_use]
    pub fn merge(mut self, other: Self) -> Self {
        for (ours, theirs) in self.families.iter_mut().zip(other.families) {
            ours.instructions += theirs.instructions;
            theirs.shortest.into_iter().for_each(|(key, seen)| note(&mut ours.shortest, key, seen));
            for (mnemonic, seen) in theirs.uses {
                let uses = ours.uses.entry(mnemonic).or_default();
                *uses = Uses {
                    all: uses.all + seen.all,
                    not_awaited: uses.not_awaited + seen.not_awaited,
                };
            }
        }
        self
    }
}

fn note(shortest: &mut FxHashMap<Key, Shortest>, key: Key, seen: Shortest) {
    let known = shortest.entry(key).or_insert(Shortest { functions: 0, ..seen });
    *known = Shortest {
        cycles: known.cycles.min(seen.cycles),
        functions: known.functions + seen.functions,
    };
}

impl Family {
    /// The mnemonics whose results the compiler commonly takes with no scoreboard.
    fn timed(&self) -> BTreeSet<Symbol> {
        let is_common = |uses: &Uses| uses.not_awaited * 100 >= uses.all;
        self.uses
            .iter()
            .filter(|(_, uses)| is_common(uses))
            .map(|(&mnemonic, _)| mnemonic)
            .collect()
    }

    /// The trusted rows that say more than a less precise one does.
    fn rows(&self) -> BTreeMap<Key, u8> {
        let (timed, mut all) = (self.timed(), FxHashMap::default());
        for (&key, &seen) in &self.shortest {
            let is_queued = key
                .mnemonic()
                .is_some_and(|it| self.uses.contains_key(&it) && !timed.contains(&it));
            if !is_queued || key.is_about_issue() {
                let keys = key.and_coarser().into_iter().filter(|key| key.is_informative());
                keys.for_each(|key| note(&mut all, key, seen));
            }
        }
        all.retain(|_, seen| seen.functions >= TRUSTED);
        let coarser = |key: Key| {
            let mut others =
                key.and_coarser().into_iter().filter(|other| other.precision() < key.precision());
            others.find_map(|other| all.get(&other)).map_or(1, |seen| seen.cycles)
        };
        all.iter()
            .map(|(&key, seen)| (key, seen.cycles))
            .filter(|&(key, cycles)| cycles != coarser(key))
            .collect()
    }
}

impl fmt::Display for Miner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(PREAMBLE)?;
        for (index, family) in self.families.iter().enumerate() {
            writeln!(f, "\n{}\n# From {} instructions.", heading(index), family.instructions)?;
            writeln!(
                f,
                "{}",
                family.timed().iter().fold("timed".to_owned(), |line, it| format!("{line} {it}"))
            )?;
            family.rows().iter().try_for_each(|(key, cycles)| writeln!(f, "{key} {cycles}"))?;
        }
        Ok(())
    }
}

const PREAMBLE: &str = "\
# Generated by `make latencies`: the fewest cycles that NVIDIA's compiler leaves between two
# instructions that depend on each other, anywhere in the corpus.
#
# A row has the tie, the register file, the earlier instruction's unit, the later one's, the earlier
# mnemonic, and the cycles. The most precise row counts, and with none the distance is 1.
#   read, guard   the later one reads what the earlier writes, as an operand or as its guard
#   rewrite       both write the register
#   overwrite     the later one writes what the earlier reads
#   wait          the later one waits on a scoreboard that the earlier sets
# `timed` lists the mnemonics that need no scoreboard on these targets, though they may on others.
";
