//! A name for code that survives renaming.

use std::{fmt, str::FromStr};

use rayon::prelude::*;
use sass_analysis::{Calls, Graph};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The BLAKE3 hash of a function's instructions and of all functions that it can call.
///
/// No name goes into it. It displays and parses as 64 hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CodeHash([u8; 32]);

/// The text is no [`CodeHash`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a code hash is 64 hexadecimal digits, as `scan` prints it")]
#[non_exhaustive]
pub struct ParseHashError;

impl CodeHash {
    /// The hash of each function of a program.
    ///
    /// Allow-lists and rules store these, so what goes into them must never change: a function's
    /// bytes, then those of the functions that it is mutually recursive with and the hashes of all
    /// their callees, each list sorted.
    pub(crate) fn all(calls: &Calls<'_>) -> Vec<Self> {
        let functions = &calls.program().functions;
        let mut own: Vec<_> =
            functions.par_iter().map(|it| Self(blake3::hash(it.bytes).into())).collect();
        own.push(Self([0; 32]));
        let graph = section_graph(calls);
        let mut groups: Vec<Option<Self>> = vec![None; graph.len()];
        for members in graph.components() {
            let callees =
                members.iter().flat_map(|&it| graph.successors(it)).filter_map(|&it| groups[it]);
            let parts = [Self::of_set(members.iter().map(|&it| own[it])), Self::of_set(callees)];
            let hash = Self::of_list(&parts);
            members.iter().for_each(|&member| groups[member] = Some(hash));
        }
        let with_callees = own.into_iter().zip(groups.into_iter().flatten());
        with_callees
            .map(|(own, group)| Self::of_list(&[own, group]))
            .take(functions.len())
            .collect()
    }

    fn of_set(hashes: impl Iterator<Item = Self>) -> Self {
        let mut hashes: Vec<_> = hashes.collect();
        hashes.sort_unstable();
        hashes.dedup();
        Self::of_list(&hashes)
    }

    fn of_list(hashes: &[Self]) -> Self {
        let mut hasher = blake3::Hasher::new();
        hashes.iter().for_each(|hash| _ = hasher.update(&hash.0));
        Self(hasher.finalize().into())
    }
}

/// The calls between sections. One more node stands for whatever a pointer may name.
fn section_graph(calls: &Calls<'_>) -> Graph {
    let pointer = calls.program().functions.len();
    let node = |routine| {
        if routine == calls.any_pointer() {
            Some(pointer)
        } else {
            Some(calls.start(routine)?.function)
        }
    };
    let edges: Vec<_> =
        calls.graph().edges().filter_map(|(from, to)| node(from).zip(node(to))).collect();
    Graph::new(pointer + 1, &edges)
}

impl fmt::Display for CodeHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&blake3::Hash::from(self.0).to_hex())
    }
}

impl fmt::Debug for CodeHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for CodeHash {
    type Err = ParseHashError;

    fn from_str(text: &str) -> Result<Self, ParseHashError> {
        blake3::Hash::from_hex(text.trim()).map(|hash| Self(hash.into())).or(Err(ParseHashError))
    }
}

impl Serialize for CodeHash {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for CodeHash {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
