//! `intercept`, `check` and `doctor`, end to end, against a stand-in driver.

mod capture;
mod check;
mod check_coverage;
mod check_ledger;
mod doctor;
mod first_launch;
mod hooks;
mod launches;
mod loader;
mod passes;
mod policies;
mod process;
mod rig;
