//! Whether the operand cache can hand out a value that is no longer the register's.

use crate::{Cause, Hazard, timed::Listing};

/// How many instructions after a flag are looked at. By then another source has most likely taken
/// its slot of the cache.
const WINDOW: usize = 8;

/// A flag keeps a source for the next instruction that reads it. So it is stale if the register is
/// written before then: by the flagged instruction itself, or by one that was put after it.
pub(crate) fn check(listing: &Listing) -> Vec<Hazard> {
    let mut hazards = Vec::new();
    for (index, op) in listing.ops.iter().enumerate() {
        for &register in &op.reused {
            let mut is_stale = op.writes.contains(register);
            for (later, next) in listing.ops.iter().enumerate().skip(index + 1).take(WINDOW) {
                if next.reads.contains(register) {
                    hazards.extend(
                        is_stale.then(|| Hazard::new(index, later, Cause::StaleReuse(register))),
                    );
                    break;
                }
                if next.class.semantics.transfers_control() {
                    break;
                }
                is_stale |= next.writes.contains(register);
            }
        }
    }
    hazards
}
