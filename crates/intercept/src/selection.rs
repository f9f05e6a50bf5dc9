//! Which cubins the driver would run for an image, on the program's GPUs.

use std::io;

use blake3::Hash;
use sass_common::Sm;
use sass_container::{Entry, Fatbin, ImageKind};
use sass_cubin::{Cubin, Header};
use sass_protocol::{LinkerInput, NO_BINARY_FOR_GPU, NOT_FOUND, Order, Status, TILE_IR_MAGIC};

use crate::conversation::Conversation;

/// What an image is, recognized by its first bytes as the driver does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Fatbin,
    Cubin,
    Ptx,
    TileIr,
    Unknown,
}

impl Format {
    pub fn of(image: &[u8]) -> Self {
        if Fatbin::declared_len(image).is_some() {
            Self::Fatbin
        } else if Header::sniff(image).is_some() {
            Self::Cubin
        } else if image.starts_with(TILE_IR_MAGIC) {
            Self::TileIr
        } else if text_of(image)
            .iter()
            .any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace())
        {
            Self::Unknown
        } else {
            Self::Ptx
        }
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::Fatbin => "fatbin",
            Self::Cubin => "cubin",
            Self::Ptx => "ptx",
            Self::TileIr => "tileir",
            Self::Unknown => "bin",
        }
    }
}

/// `image` without the terminator that a file may hold.
fn text_of(image: &[u8]) -> &[u8] {
    &image[..image.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

/// What the shim knows of where an image is going.
pub struct Destination {
    /// Empty where the driver would not say.
    pub gpus: Vec<u16>,
    /// `CUDA_FORCE_PTX_JIT`.
    pub forces_ptx: bool,
    /// `CU_PREFER_PTX`.
    pub prefers_ptx: bool,
    pub has_prelinked: bool,
}

impl Destination {
    /// Whether the driver may compile code for `gpu`, given the entries that it may pick.
    fn may_compile(&self, candidates: &[&Entry], gpu: Option<u16>) -> bool {
        let (cubins, others): (Vec<&Entry>, Vec<_>) =
            candidates.iter().partition(|it| is_cubin(it));
        let number = gpu.map(|number| Sm::new(number).renamed().number);
        let has_exact_match = cubins.iter().any(|it| Some(it.sm().renamed().number) == number);
        // IR is a candidate beside a cubin that only perhaps runs, as sm_80's on an Orin.
        let is_rival =
            |it: &&Entry| gpu.is_some() && !is_of_unknown_kind(it) && !it.is_relocatable();
        cubins.is_empty()
            || self.forces_ptx
            || !has_exact_match && (self.prefers_ptx || others.iter().any(is_rival))
    }
}

/// A cubin that the driver would run.
pub struct Part {
    pub entry: Entry,
    /// A hash of its stored bytes and of how they are packed. None if it cannot be read.
    pub hash: Option<Hash>,
    /// Whether the driver's linker made it.
    pub is_compiled: bool,
}

/// Code that the driver might run, and that gave us no cubin.
pub struct Obstacle {
    pub reason: String,
    /// The driver's own error, if the fault is in the code.
    pub status: Option<Status>,
}

/// With neither parts nor obstacles, the image holds nothing for these GPUs.
#[derive(Default)]
pub struct Selection {
    pub parts: Vec<Part>,
    pub obstacles: Vec<Obstacle>,
}

impl Selection {
    pub fn obstructed(reason: impl ToString) -> Self {
        let mut this = Self::default();
        this.obstruct(reason);
        this
    }

    /// Picks from `image`, and has the shim compile what is not yet machine code.
    pub fn of(image: &[u8], hash: Hash, to: &Destination, shim: &Conversation) -> io::Result<Self> {
        let mut gpus: Vec<_> = to.gpus.iter().copied().map(Some).collect();
        gpus.sort();
        gpus.dedup();
        if gpus.is_empty() {
            gpus.push(None);
        }
        let mut this = Self::default();
        match Format::of(image) {
            Format::Unknown => this.obstruct("it is no cubin, fatbin or PTX"),
            Format::TileIr => {
                this.obstruct("it is Tile IR, which the driver's linker does not take")
            }
            // Its target is not tested: the driver refuses one that does not suit the GPU.
            Format::Cubin => this.add_cubin(hash, image.to_vec(), false),
            Format::Ptx => {
                for gpu in gpus {
                    let input = LinkerInput::Ptx { text: text_of(image).into() };
                    this.add_compiled(shim.ask_for_bytes(&Order::Compile { gpu, input })?);
                }
            }
            Format::Fatbin => {
                let fatbin = this.whole_entries(image);
                this.add_fatbin(&fatbin, &gpus, to, shim)?;
            }
        }
        Ok(this)
    }

    /// The entries of a fatbin up to any damage. That is an obstacle, since the driver may read on
    /// and find what we do not.
    fn whole_entries(&mut self, image: &[u8]) -> Fatbin {
        let (mut fatbin, damage) = Fatbin::parse_readable(image.to_vec());
        let overrun = fatbin.entries.last().and_then(|entry| entry.stored().err());
        fatbin.entries.pop_if(|_| overrun.is_some());
        overrun.or(damage).into_iter().for_each(|problem| self.obstruct(problem));
        fatbin
    }

    fn add_fatbin(
        &mut self,
        fatbin: &Fatbin,
        gpus: &[Option<u16>],
        to: &Destination,
        shim: &Conversation,
    ) -> io::Result<()> {
        if let Some(entry) = fatbin.entries.iter().find(|entry| is_of_unknown_kind(entry)) {
            self.obstruct(format_args!("it holds an {}", entry.kind()));
        }
        let sources = fatbin.entries.iter().filter(|it| !is_cubin(it) && !is_of_unknown_kind(it));
        let sources = Fatbin { entries: sources.cloned().collect() };
        let mut kept: Vec<&Entry> = Vec::new();
        for &gpu in gpus {
            let candidates = loaded_by(fatbin, gpu);
            let cubins: Vec<_> = candidates.iter().copied().filter(|it| is_cubin(it)).collect();
            if to.may_compile(&candidates, gpu) {
                match compile(&loaded_by(&sources, gpu), gpu, to.has_prelinked, shim)? {
                    Some(result) if result.is_ok() || cubins.is_empty() => {
                        self.add_compiled(result);
                        continue;
                    }
                    _ => {}
                }
            }
            kept.extend(cubins);
        }
        // In the fatbin's order, and each once though several GPUs load it.
        let is_kept = |entry: &&Entry| kept.iter().any(|it| std::ptr::eq(*it, *entry));
        let kept = fatbin.entries.iter().filter(is_kept);
        self.parts.extend(kept.map(|entry| {
            // With its header, which says how the stored bytes unpack.
            let alone = Fatbin { entries: vec![entry.clone()] }.to_bytes();
            Part {
                entry: entry.clone(),
                hash: alone.ok().map(|it| blake3::hash(&it)),
                is_compiled: false,
            }
        }));
        Ok(())
    }

    fn add_cubin(&mut self, hash: Hash, cubin: Vec<u8>, is_compiled: bool) {
        // The header lacks the `a` of sm_90a, which an entry needs if it joins others in a fatbin.
        let exact = is_compiled.then(|| Cubin::parse(&cubin).ok()).flatten().map(|it| it.sm());
        match exact.or_else(|| Some(Header::sniff(&cubin)?.sm)) {
            Some(sm) => self.parts.push(Part {
                entry: Entry::of_cubin(sm, cubin),
                hash: Some(hash),
                is_compiled,
            }),
            None => self.obstruct("the driver's linker gave no cubin"),
        }
    }

    fn add_compiled(&mut self, result: Result<Vec<u8>, Status>) {
        match result {
            Ok(cubin) => self.add_cubin(blake3::hash(&cubin), cubin, true),
            Err(NO_BINARY_FOR_GPU) => {}
            Err(NOT_FOUND) => self.obstruct("the driver could not be made to compile it"),
            Err(status) => self.obstacles.push(Obstacle {
                reason: format!("the driver's linker failed with error {status}"),
                status: Some(status),
            }),
        }
    }

    fn obstruct(&mut self, reason: impl ToString) {
        self.obstacles.push(Obstacle { reason: reason.to_string(), status: None });
    }
}

fn is_cubin(entry: &Entry) -> bool {
    entry.kind() == ImageKind::Cubin
}

fn is_of_unknown_kind(entry: &Entry) -> bool {
    matches!(entry.kind(), ImageKind::Unknown(_))
}

/// The entries that `gpu` may load, or all if the GPU is not known.
fn loaded_by(fatbin: &Fatbin, gpu: Option<u16>) -> Vec<&Entry> {
    match gpu {
        Some(number) => fatbin.loaded_by(Sm::new(number)).collect(),
        None => fatbin.entries.iter().collect(),
    }
}

/// What the driver's linker makes of a fatbin's `sources`. None if there is nothing to compile.
fn compile(
    sources: &[&Entry],
    gpu: Option<u16>,
    has_prelinked: bool,
    shim: &Conversation,
) -> io::Result<Option<Result<Vec<u8>, Status>>> {
    let link = |input| shim.ask_for_bytes(&Order::Compile { gpu, input });
    if has_prelinked {
        return link(LinkerInput::Prelinked).map(Some);
    }
    if sources.is_empty() {
        return Ok(None);
    }
    let ptx = sources.iter().rfind(|entry| entry.kind() == ImageKind::Ptx);
    let lto = ptx.is_none() && sources.iter().any(|entry| entry.kind() == ImageKind::LtoIr);
    // As a fatbin first, since an entry's header holds options for the compiler.
    let mut result = Err(NOT_FOUND);
    if let Ok(bytes) = (Fatbin { entries: sources.iter().copied().cloned().collect() }).to_bytes() {
        result = link(LinkerInput::Fatbin { bytes: bytes.into(), lto })?;
    }
    if result.is_err()
        && let Some(Ok(text)) = ptx.map(|entry| entry.load())
    {
        result = link(LinkerInput::Ptx { text: text.into() })?;
    }
    Ok(Some(result))
}
