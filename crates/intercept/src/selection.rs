//! Which cubins an image comes to on the program's GPUs.

use std::io;

use blake3::Hash;
use sass_common::Sm;
use sass_container::{Entry, Fatbin, ImageKind};
use sass_cubin::{Cubin, Header};
use sass_shim::protocol::{LinkerInput, NO_BINARY_FOR_GPU, NOT_FOUND, Order, Status};

use crate::conversation::Conversation;

/// What an image is, told as the driver tells it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Fatbin,
    Cubin,
    Ptx,
    Unknown,
}

impl Form {
    pub fn of(image: &[u8]) -> Self {
        if Fatbin::declared_len(image).is_some() {
            Self::Fatbin
        } else if Header::sniff(image).is_some() {
            Self::Cubin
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
    pub prefers_ptx: bool,
    pub has_prelinked: bool,
}

/// A cubin that the driver would run.
pub struct Part {
    pub entry: Entry,
    /// Of all that decides what it unpacks to. None if it cannot be read.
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
        match Form::of(image) {
            Form::Unknown => this.obstruct("it is no cubin, fatbin or PTX"),
            // Whatever its target: the driver then has its own say on that.
            Form::Cubin => this.add_cubin(hash, image.to_vec(), false),
            Form::Ptx => {
                for gpu in gpus {
                    let input = LinkerInput::Ptx { text: text_of(image).into() };
                    this.add_compiled(shim.ask_for_bytes(&Order::Compile { gpu, input })?);
                }
            }
            Form::Fatbin => match Fatbin::parse(image.to_vec()) {
                Ok(fatbin) => this.add_fatbin(&fatbin, &gpus, to, shim)?,
                Err(problem) => this.obstruct(problem),
            },
        }
        Ok(this)
    }

    fn add_fatbin(
        &mut self,
        fatbin: &Fatbin,
        gpus: &[Option<u16>],
        to: &Destination,
        shim: &Conversation,
    ) -> io::Result<()> {
        // The driver may read on past the end of such an entry, and so find what we do not.
        if let Some(problem) = fatbin.entries.last().and_then(|entry| entry.stored().err()) {
            self.obstruct(problem);
        }
        let is_cubin = |entry: &&Entry| entry.kind() == ImageKind::Cubin;
        let sources = fatbin.entries.iter().filter(|entry| !is_cubin(entry)).cloned().collect();
        let sources = Fatbin { entries: sources };
        let mut kept: Vec<&Entry> = Vec::new();
        for &gpu in gpus {
            let cubins: Vec<_> = loaded_by(fatbin, gpu).into_iter().filter(is_cubin).collect();
            if cubins.is_empty() || to.prefers_ptx {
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
        // Only the whole cubin tells its letter, which counts if it is to join others in a fatbin.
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

/// For a GPU that is not known, everything.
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
