//! Interned text.
//!
//! This is ours because `ustr` starts with a table of 8 MB, whose page faults cost a short run a
//! tenth of its time, and other interners take a lock to read a symbol.

use std::{
    cmp::Ordering,
    collections::HashMap,
    fmt,
    hash::{BuildHasher, Hash, Hasher},
    ops::Deref,
    sync::{LazyLock, Mutex, PoisonError},
};

use rustc_hash::FxBuildHasher;

/// Text that is as cheap to copy, compare and hash as a pointer. It is never freed.
#[derive(Clone, Copy)]
pub struct Symbol(&'static Entry);

struct Entry {
    text: &'static str,
    /// The text and zeros after it, if it is short.
    padded: [u8; SHORT],
    /// The same in every run, unlike the address.
    hash: u64,
}

/// Nearly all symbols have at most so many bytes.
pub(crate) const SHORT: usize = 16;
const SHARDS: usize = 16;

static EMPTY: Entry = Entry { text: "", padded: [0; _], hash: 0 };
static KNOWN: LazyLock<[Mutex<HashMap<&str, Symbol>>; SHARDS]> = LazyLock::new(Default::default);

impl Symbol {
    /// The text.
    #[inline]
    pub fn as_str(self) -> &'static str {
        self.0.text
    }

    /// The text at a fixed size, which is quicker to copy, unless it is too long.
    #[inline]
    pub(crate) fn padded(self) -> Option<&'static [u8; SHORT]> {
        (self.len() <= SHORT).then_some(&self.0.padded)
    }
}

impl From<&str> for Symbol {
    fn from(text: &str) -> Self {
        if text.is_empty() {
            return Self::default();
        }
        let hash = FxBuildHasher.hash_one(text);
        let shard = &KNOWN[hash as usize % SHARDS];
        let mut known = shard.lock().unwrap_or_else(PoisonError::into_inner);
        known.get(text).copied().unwrap_or_else(|| {
            let text: &str = text.to_owned().leak();
            let padded = std::array::from_fn(|at| text.as_bytes().get(at).copied().unwrap_or(0));
            *known.entry(text).or_insert(Self(Box::leak(Box::new(Entry { text, padded, hash }))))
        })
    }
}

impl From<&String> for Symbol {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<String> for Symbol {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl Default for Symbol {
    #[inline]
    fn default() -> Self {
        Self(&EMPTY)
    }
}

impl Deref for Symbol {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        self.0.text
    }
}

impl PartialEq for Symbol {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Symbol {}

impl PartialEq<&str> for Symbol {
    #[inline]
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

impl PartialOrd for Symbol {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Symbol {
    fn cmp(&self, other: &Self) -> Ordering {
        self.as_str().cmp(other.as_str())
    }
}

impl Hash for Symbol {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

impl fmt::Debug for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_text_is_one_symbol() {
        for text in ["", " ", "IADD3", "SR_GLOBALTIMERLO_"] {
            let symbol = Symbol::from(text);
            assert_eq!((symbol, symbol.as_str()), (Symbol::from(text.to_owned()), text));
            assert_ne!(symbol, Symbol::from(format!("{text} ")));
        }
    }
}
