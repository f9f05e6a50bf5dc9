//! What is kept of a function to compare it with another, once its cubin is gone.

use std::{hash::BuildHasher, sync::LazyLock};

use rustc_hash::FxBuildHasher;
use sass_analysis::Code;
use sass_isa::{
    Instruction, Table, Value,
    semantics::{MnemonicId, Mnemonics},
};

use crate::{Cause, Digest};

/// The mnemonics with which compilers pad code, copy a register or load a number. A rescheduled
/// function may have more or fewer of these.
pub(crate) static FILLERS: LazyLock<Mnemonics> = LazyLock::new(|| {
    ["NOP", "MOV", "IMAD", "HFMA2"].into_iter().filter_map(|it| MnemonicId::of(it.into())).collect()
});

/// A few hashes of a function. Its name is in none of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint {
    /// The hash of its code, its interface, and all that it refers to, directly or not.
    pub identity: Digest,
    pub(crate) code: Digest,
    pub(crate) interface: Digest,
    pub(crate) outline: Option<u64>,
}

/// What two fingerprints show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The functions are the same.
    Same,
    /// They are not, and neither is the other rescheduled.
    Changed(Cause),
    /// It takes [`compare`](crate::compare) to tell.
    Open,
}

impl Fingerprint {
    /// Compares two functions for one target.
    pub fn compare(&self, other: &Self) -> Verdict {
        match self.outline.zip(other.outline) {
            _ if self.identity == other.identity => Verdict::Same,
            Some((own, theirs)) if own != theirs => Verdict::Changed(Cause::Code),
            _ if self.interface != other.interface => Verdict::Changed(Cause::Interface),
            _ if self.code == other.code => Verdict::Changed(Cause::References),
            Some(_) => Verdict::Open,
            None => Verdict::Changed(Cause::NotUnderstood),
        }
    }
}

/// A quick hash of the mnemonics between each two branches, in any order and without the fillers.
/// Rescheduling keeps it, and few other changes do. It is `None` if a word is not understood.
pub(crate) fn outline(table: &Table, code: &[u8]) -> Option<u64> {
    let (mut outline, mut stretch, fillers) = (0, 0_u64, &*FILLERS);
    for mnemonic in table.mnemonics(code) {
        let mnemonic = mnemonic?;
        if !fillers.contains(mnemonic) {
            // FxHash is linear for small numbers, so plain sums of its hashes would often collide.
            stretch = stretch.wrapping_add(FxBuildHasher.hash_one(mnemonic).wrapping_pow(3));
            if mnemonic.any_form().transfers_control() {
                (outline, stretch) = (FxBuildHasher.hash_one((outline, stretch)), 0);
            }
        }
    }
    Some(outline ^ stretch)
}

/// A finer [`outline`]: one hash for each stretch between branches, which also covers modifiers and
/// immediates. It decodes lazily, so a comparison stops at the first change and costs far less than a proof.
pub(crate) fn stretches<'a>(code: &'a dyn Code) -> impl Iterator<Item = u64> + 'a {
    let (mut stretch, mut scratch, fillers) = (0_u64, Instruction::default(), &*FILLERS);
    code.mnemonics().into_iter().enumerate().filter_map(move |(index, mnemonic)| {
        let mnemonic = mnemonic.filter(|&it| !fillers.contains(it))?;
        let instruction = code.instruction(index, &mut scratch)?;
        let stated = instruction
            .terms
            .iter()
            .filter(|it| !matches!(it.value, Value::Register(_) | Value::Target(_)));
        let operation = FxBuildHasher.hash_one((instruction.row, &instruction.modifiers));
        let hash = stated.fold(operation, |hash, term| FxBuildHasher.hash_one((hash, term.value)));
        stretch = stretch.wrapping_add(hash.wrapping_pow(3));
        mnemonic.any_form().transfers_control().then(|| std::mem::take(&mut stretch))
    })
}
