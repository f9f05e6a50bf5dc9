//! Cubins from NVIDIA's compiler, read and changed, with NVIDIA's tools as the judges.

mod damaged;
mod patch;
mod read;
mod relayout;
mod support;
