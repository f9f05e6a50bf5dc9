//! The code of a checkpoint.
//!
//! In line it only asks whether all is finite. Its cold part goes through the sites twice, once for each
//! [`Class`], and gathers a bit for each that has made such a value: infinities in `T2`, NaNs in `T3`.
//! A chain of tests leaves `Q0` set where all of them find their float clean, and `T1` is their scratch.

use std::fmt::{Display, Write};

use sass_pass_sdk::{Float, RegisterFile};

use crate::{
    checkpoints::{Checkpoint, MOST_NOTES, MOST_SITES, NOTE_SLOTS, WAITING_SLOTS},
    record,
    sites::{Input, Kind, Site},
};

const WORD_BITS: usize = 32;
/// The stack slots come in pairs, with a word for each [`Class`].
const PAIR_BYTES: usize = 8;
/// For fewer floats than this, a chain of tests is quicker than a sum.
const FEWEST_SUMMED: usize = 5;
/// The partial sums that are under way at once.
const SUMS: usize = 4;

/// Where the checkpoints of a function keep things.
#[derive(Clone, Copy)]
pub struct Layout {
    /// How many bytes below the stack pointer the code already uses.
    pub floor: u32,
    /// The address of the first site. Each has one byte.
    pub sites: u64,
}

impl Layout {
    pub fn sites_of(self, checkpoint: usize) -> u64 {
        self.sites + (checkpoint * MOST_SITES) as u64
    }

    /// The word for `class` in the pair with this number.
    fn word(self, pair: usize, class: Class) -> String {
        let depth = self.floor as usize + (pair + 1) * PAIR_BYTES - class as usize * PAIR_BYTES / 2;
        format!("[R1+-{depth:#x}]")
    }

    fn notes(self, slot: u32, bit: usize, class: Class) -> String {
        self.word(slot as usize * (MOST_NOTES / WORD_BITS) + bit / WORD_BITS, class)
    }

    /// The pair that holds the waiting sites of a checkpoint.
    fn waiting(self, checkpoint: usize) -> String {
        let first = (NOTE_SLOTS + 1) * (MOST_NOTES / WORD_BITS);
        self.word(first + checkpoint % WAITING_SLOTS, Class::NotFinite)
    }
}

/// What a float is tested for. A float that is not of the class is *clean*.
#[derive(Clone, Copy)]
enum Class {
    NotFinite,
    Nan,
}

impl Class {
    /// The register that gathers its bits.
    fn register(self) -> &'static str {
        ["T2", "T3"][self as usize]
    }
}

struct Code {
    layout: Layout,
    text: String,
}

macro_rules! emit {
    ($code:expr, $($line:literal),+) => {{ $(_ = writeln!($code.text, $line);)+ }};
}

pub fn write(checkpoint: &Checkpoint, index: usize, layout: Layout) -> String {
    let mut code = Code { layout, text: String::new() };
    let is_summed = code.in_line(checkpoint, index);
    emit!(code, "VOTE.ALL Q1, Q0", "@!Q1 COLD", "MOV T3, RZ");
    // Masks of `-inf` come here all the time. Unless the sum is a NaN, the search for NaNs is
    // skipped.
    if is_summed {
        emit!(code, "FSETP.NAN.AND Q0, PT, T0, T0, PT", "VOTE.ANY Q1, Q0", "@!Q1 BRA infinities");
    }
    code.examine(checkpoint, Class::Nan);
    emit!(code, "infinities:");
    code.examine(checkpoint, Class::NotFinite);
    emit!(code, "LOP3.LUT T2, T2, T3, RZ, 0x30, !PT");
    code.conclude(checkpoint, index);
    code.text
}

impl Code {
    /// Clears the checkpoint's slots, and sets `Q0` where all is finite. Returns whether `T0` is the
    /// sum of all that it tests.
    fn in_line(&mut self, checkpoint: &Checkpoint, index: usize) -> bool {
        let notes = (0..checkpoint.notes.len()).step_by(WORD_BITS);
        let notes = notes.map(|bit| self.layout.notes(checkpoint.note_slot, bit, Class::NotFinite));
        let waiting = (checkpoint.waiting != 0).then(|| self.layout.waiting(index));
        for slot in notes.chain(waiting).collect::<Vec<_>>() {
            emit!(self, "STL.64 {slot}, RZ");
        }
        // Read as a single, the upper word of a double is not finite if the double is not.
        let is_wide =
            |it: &Float| it.magnitude == u32::MAX >> 1 && it.register.file == RegisterFile::General;
        let (wide, narrow): (Vec<_>, Vec<_>) = checkpoint.tested().into_iter().partition(is_wide);
        if wide.len() < FEWEST_SUMMED {
            self.test(&[wide, narrow].concat(), Class::NotFinite, "PT");
            return false;
        }
        self.sum(&wide);
        let so_far = self.test(&narrow, Class::NotFinite, "PT");
        emit!(self, "LOP3.LUT.PAND Q0, RZ, T0, 0x7f800000, RZ, 0xc, {so_far}");
        narrow.is_empty()
    }

    /// Leaves in `T0` a number that is not finite if one of `floats` is not, and a NaN if one is a NaN.
    /// Products take two floats at a time. That they may overflow only costs a visit to the cold part.
    fn sum(&mut self, floats: &[Float]) {
        let sums = SUMS.min(floats.len().div_ceil(2 * SUMS));
        for (nth, pair) in floats.chunks(2).enumerate() {
            let (first, last, to) = (pair[0].register, pair[pair.len() - 1].register, nth % sums);
            let so_far = if nth < sums { "RZ".into() } else { format!("T{to}") };
            emit!(self, "FFMA T{to}, |{first}|, |{last}|, {so_far}");
        }
        for (to, from) in [(0, 1), (2, 3), (0, 2)].into_iter().filter(|&(_, from)| from < sums) {
            emit!(self, "FADD T{to}, T{to}, T{from}");
        }
    }

    /// Tests whether `floats` are clean where `start` holds. Returns the predicate that tells.
    fn test<'a>(&mut self, floats: &[Float], class: Class, mut start: &'a str) -> &'a str {
        for float in floats {
            let (word, Float { infinity, magnitude, .. }) = (self.fetch(float), float);
            match (class, float.least_nan()) {
                (Class::NotFinite, _) => self.require_clear(&word, *infinity, start),
                (Class::Nan, nan) => emit!(
                    self,
                    "LOP3.LUT T1, {word}, {magnitude:#x}, RZ, 0xc0, !PT",
                    "ISETP.LT.U32.AND Q0, PT, T1, {nan:#x}, {start}"
                ),
            }
            start = "Q0";
        }
        start
    }

    /// Sets `Q0` where `start` holds and `word` lacks one of `bits`.
    fn require_clear(&mut self, word: &str, bits: u32, start: &str) {
        emit!(self, "LOP3.LUT.PAND Q0, RZ, {word}, {bits:#x}, RZ, 0xc, {start}");
    }

    /// The general register that holds `float`.
    fn fetch(&mut self, &Float { register, bank, offset, .. }: &Float) -> String {
        match register.file {
            _ if register.is_constant() && offset == 0 => emit!(self, "LDC T1, c[{bank:#x}][RZ]"),
            _ if register.is_constant() => emit!(self, "LDC T1, c[{bank:#x}][{offset:#x}]"),
            RegisterFile::General => return register.to_string(),
            _ => emit!(self, "MOV T1, {register}"),
        }
        "T1".into()
    }

    /// Stores the checkpoint's notes of one class, and gathers the sites that have made one.
    fn examine(&mut self, checkpoint: &Checkpoint, class: Class) {
        let bits = class.register();
        for (first, notes) in (0..).step_by(WORD_BITS).zip(checkpoint.notes.chunks(WORD_BITS)) {
            emit!(self, "MOV {bits}, RZ");
            for (bit, &float) in notes.iter().enumerate() {
                self.test(&[float], class, "PT");
                self.set_bit("!Q0", bits, bit);
            }
            let slot = self.layout.notes(checkpoint.note_slot, first, class);
            emit!(self, "STL {slot}, {bits}");
        }
        emit!(self, "MOV {bits}, RZ");
        let mut loaded = None;
        for (bit, site) in checkpoint.sites.iter().enumerate() {
            if matches!(class, Class::Nan) || site.kind != (Kind::Blind { may_be_masked: true }) {
                let has_made = self.site(site, class, &mut loaded);
                self.set_bit(has_made, bits, bit);
            }
        }
    }

    fn set_bit(&mut self, guard: &str, register: &str, bit: usize) {
        let mask = 1u32 << bit;
        emit!(self, "@{guard} LOP3.LUT {register}, {register}, {mask:#x}, RZ, 0xfc, !PT");
    }

    /// The predicate that holds where a result is not clean though all inputs were. `T0` has the notes
    /// that were `loaded` last.
    fn site(&mut self, site: &Site, class: Class, loaded: &mut Option<String>) -> &'static str {
        let mut holds = if site.kind == Kind::Matrix {
            let are_clean = self.inputs(site, class, "PT", loaded);
            emit!(self, "VOTE.ALL Q1, {are_clean}");
            self.test(&site.results, class, "PT");
            self.and("!Q0", "Q1")
        } else {
            self.test(&site.results, class, "PT");
            self.inputs(site, class, "!Q0", loaded)
        };
        for condition in &site.conditions {
            holds = self.and(holds, condition);
        }
        holds
    }

    /// `other` may be a uniform predicate.
    fn and(&mut self, one: &str, other: impl Display) -> &'static str {
        emit!(self, "PLOP3.LUT Q0, PT, {one}, PT, {other}, 0x80, 0x0");
        "Q0"
    }

    fn inputs(
        &mut self,
        site: &Site,
        class: Class,
        mut start: &'static str,
        loaded: &mut Option<String>,
    ) -> &'static str {
        for &input in &site.inputs {
            match input {
                Input::Live(float) => _ = self.test(&[float], class, start),
                Input::Noted { slot, bit } => {
                    let slot = self.layout.notes(slot, bit, class);
                    if loaded.replace(slot.clone()).as_ref() != Some(&slot) {
                        emit!(self, "LDL T0, {slot}");
                    }
                    self.require_clear("T0", 1 << (bit % WORD_BITS), start);
                }
            }
            start = "Q0";
        }
        start
    }

    /// Records the sites that wait for no join, and then those that this checkpoint's joins confirm.
    fn conclude(&mut self, checkpoint: &Checkpoint, index: usize) {
        if checkpoint.waiting != 0 {
            let (slot, others) = (self.layout.waiting(index), !checkpoint.waiting);
            emit!(self, "STL.64 {slot}, T2");
            ["T2", "T3"].iter().for_each(|it| self.keep_bits("PT", it, others));
        }
        if checkpoint.sites.len() > checkpoint.waiting.count_ones() as usize {
            let is_blind =
                |bits, site: &Site| bits << 1 | u32::from(matches!(site.kind, Kind::Blind { .. }));
            self.record("own", index, checkpoint.sites.iter().rfold(0, is_blind));
        }
        for (&earlier, joins) in &checkpoint.confirms {
            let slot = self.layout.waiting(earlier);
            let confirmed = joins.iter().fold(0, |all, (_, sites)| all | sites);
            emit!(self, "LDL.64 T2, {slot}");
            for class in [Class::NotFinite, Class::Nan] {
                self.keep_bits("PT", class.register(), confirmed);
                for (floats, sites) in joins {
                    self.test(floats, class, "PT");
                    self.keep_bits("Q0", class.register(), !sites);
                }
            }
            self.record(&format!("of_{earlier}"), earlier, 0);
        }
    }

    fn keep_bits(&mut self, guard: &str, register: &str, mask: u32) {
        emit!(self, "@{guard} LOP3.LUT {register}, {register}, {mask:#x}, RZ, 0xc0, !PT");
    }

    fn record(&mut self, label: &str, checkpoint: usize, blind: u32) {
        let (sites, routine) = (self.layout.sites_of(checkpoint) as u32, record::NAME);
        emit!(
            self,
            "LOP3.LUT Q0, RZ, T2, T3, RZ, 0xfc, !PT; VOTE.ANY Q1, Q0; @!Q1 BRA {label}",
            "MOV T0, {blind:#x}; STL.64 [A0], T2; STL [A2], T0",
            "CALL Q0, {routine}, {sites:#x}, PT",
            "{label}:"
        );
    }
}
