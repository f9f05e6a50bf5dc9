//! One load, and what becomes of it.

use std::{borrow::Cow, sync::Arc};

use blake3::Hash;
use sass_common::Sm;
use serde::Serialize;

use crate::{
    examination::{Examination, Verdict},
    selection::{Destination, Obstacle},
};

/// A load call of the program's.
pub struct Load<'a> {
    /// Its number in this run.
    pub number: u64,
    pub pid: u32,
    pub call: String,
    pub path: Option<String>,
    pub destination: Destination,
    /// None if the shim could not read it.
    pub image: Option<Cow<'a, [u8]>>,
}

/// The examination of one cubin of a load, or of one [`Obstacle`].
pub struct Judged {
    /// Equal for two that were judged alike.
    pub key: Hash,
    pub sm: Option<Sm>,
    pub was_cached: bool,
    pub is_changed: bool,
    pub examination: Arc<Examination>,
}

/// What became of a load.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// The driver got the code unchanged.
    Loaded,
    Neutralized,
    Rewritten,
    Refused,
    /// It failed as it would have without us.
    Failed,
}

impl Judged {
    pub fn of_obstacle(obstacle: &Obstacle, image: Option<&str>) -> Self {
        let key = blake3::hash(format!("{image:?} {}", obstacle.reason).as_bytes());
        let examination = Examination::unanalysed(&obstacle.reason).into();
        Self { key, sm: None, was_cached: false, is_changed: false, examination }
    }
}

/// None where there was nothing to judge.
pub fn verdict_of<'a>(examinations: impl Iterator<Item = &'a Arc<Examination>>) -> Option<Verdict> {
    examinations.map(|examination| examination.verdict()).max()
}
