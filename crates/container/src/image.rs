//! What a walk finds.

use std::{
    fmt,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use sass_common::Sm;
use sass_cubin::Cubin;

use crate::{
    Bytes, Location,
    coding::Packed,
    problem::{Problem, Result},
};

/// The form that an image's code is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum ImageKind {
    /// Machine code.
    Cubin,
    /// PTX text, which the driver compiles.
    Ptx,
    /// NVVM bitcode for link-time optimisation.
    LtoIr,
    /// Tile IR bytecode.
    TileIr,
    /// A fatbin entry of a kind that we do not know, by its number.
    Unknown(u16),
}

impl ImageKind {
    /// What reports call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cubin => "cubin",
            Self::Ptx => "ptx",
            Self::LtoIr => "lto-ir",
            Self::TileIr => "tile-ir",
            Self::Unknown(_) => "unknown",
        }
    }

    /// What the name of a file with such an image ends in, after the dot.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Cubin => "cubin",
            Self::Ptx => "ptx",
            Self::LtoIr => "ltoir",
            Self::TileIr => "tileir",
            Self::Unknown(_) => "bin",
        }
    }
}

impl fmt::Display for ImageKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cubin => f.write_str("cubin"),
            Self::Ptx => f.write_str("PTX"),
            Self::LtoIr => f.write_str("LTO IR"),
            Self::TileIr => f.write_str("Tile IR"),
            Self::Unknown(number) => write!(f, "entry of unknown kind {number:#x}"),
        }
    }
}

/// Tells the entries of one fatbin from those of another. Locations cannot: names may repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FatbinId(u64);

impl FatbinId {
    pub(crate) fn fresh() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

/// One piece of GPU code. It stays packed until it is [loaded](Self::load).
#[derive(Clone, Debug)]
pub struct Image {
    /// Where it is.
    pub location: Location,
    /// What its container or its first bytes say that it is.
    pub kind: ImageKind,
    /// The target that they name. Outside a fatbin a cubin's may lack its letter, which
    /// [`target`](Self::target) finds.
    pub sm: Option<Sm>,
    /// The fatbin that it is an entry of. A walk gives a fatbin's entries one after another.
    pub fatbin: Option<FatbinId>,
    pub(crate) payload: Result<Packed>,
}

impl Image {
    /// Reads and unpacks it. PTX comes without the zeros that pad it.
    pub fn load(&self) -> Result<Bytes, Problem> {
        load(self.kind, &self.payload)
    }

    /// Reads it, and returns a hash of it as it is stored with a copy that loads without reading again.
    /// Images of one kind with the same hash load alike.
    pub fn hashed(&self) -> Result<(blake3::Hash, Self), Problem> {
        let (hash, packed) = self.payload.as_ref().map_err(Problem::clone)?.hashed()?;
        Ok((hash, Self { payload: Ok(packed), ..self.clone() }))
    }

    /// Its target with the letter. For a cubin outside a fatbin this unpacks it.
    pub fn target(&self) -> Option<Sm> {
        let is_lone_cubin = self.kind == ImageKind::Cubin && self.fatbin.is_none();
        let own = || Some(Cubin::parse(&self.load().ok()?).ok()?.sm());
        is_lone_cubin.then(own).flatten().or(self.sm)
    }

    /// Why it cannot be loaded, where its container shows that already.
    pub fn problem(&self) -> Option<&Problem> {
        self.payload.as_ref().err()
    }

    /// What to say of an image that nothing can read: its own problem, or else its kind.
    pub fn why_unread(&self) -> Problem {
        self.problem().cloned().unwrap_or_else(|| Problem::Unsupported(format!("an {}", self.kind)))
    }

    /// How many bytes it has unpacked, where it can be read.
    pub fn size(&self) -> Option<u64> {
        self.payload.as_ref().ok()?.size
    }
}

pub(crate) fn load(kind: ImageKind, payload: &Result<Packed>) -> Result<Bytes> {
    let bytes = payload.as_ref().map_err(Problem::clone)?.load()?;
    let padding = bytes.iter().rev().take_while(|&&byte| kind == ImageKind::Ptx && byte == 0);
    Ok(bytes.slice(0..bytes.len() - padding.count()))
}

/// A place that may hold GPU code, and that could not be searched to its end.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {problem}", sass_common::printable(&location.to_string()))]
pub struct Unread {
    /// Where it is.
    pub location: Location,
    /// What stopped us.
    pub problem: Problem,
}
