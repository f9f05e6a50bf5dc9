//! Hashes that stand for what they hash.

use std::hash::{Hash, Hasher};

/// A cryptographic hash of a value, since whoever built a file may want two things to look alike. It
/// is never stored, and may differ between builds of this program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest([u8; 32]);

impl Digest {
    /// That of `value`.
    pub fn of(value: impl Hash) -> Self {
        let mut bytes = Bytes(Vec::with_capacity(256));
        value.hash(&mut bytes);
        Self::of_bytes(&bytes.0)
    }

    /// That of `bytes`, which are not copied.
    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }
}

/// Collects what [`Hash`] feeds it. No such sequence is a prefix of that of another value of its type.
struct Bytes(Vec<u8>);

impl Hasher for Bytes {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("only the bytes are used")
    }
}
