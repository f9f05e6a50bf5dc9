//! Hashes that are compared in place of the values themselves.

use std::hash::{Hash, Hasher};

/// A cryptographic hash of a value, since whoever built a file may want two things to look alike. It
/// is never stored, and may differ between builds of this program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest([u8; 32]);

impl Digest {
    /// The digest of `value`.
    pub fn of(value: impl Hash) -> Self {
        let mut bytes = Bytes(Vec::with_capacity(256));
        value.hash(&mut bytes);
        Self::of_bytes(&bytes.0)
    }

    /// The digest of `bytes`. Unlike [`of`](Self::of), it does not copy them first.
    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }
}

/// Collects the bytes that [`Hash`] writes. That trait asks for a prefix-free encoding, so unequal
/// values of one type give unequal bytes.
struct Bytes(Vec<u8>);

impl Hasher for Bytes {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("only the bytes are used")
    }
}
