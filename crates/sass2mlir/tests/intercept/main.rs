//! `intercept` and `doctor`, end to end, against a stand-in driver.

mod capture;
mod doctor;
mod launches;
mod loader;
mod passes;
mod policies;
mod process;
mod rig;
