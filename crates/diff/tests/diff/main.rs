//! What counts as the same, as rescheduled and as changed.

mod cases;
mod fingerprints;
mod mutants;
