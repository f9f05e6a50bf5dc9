//! A walk that also hands over each file, and tells which bytes stand for what it cannot unpack.

use std::{
    borrow::Cow,
    io,
    sync::{Arc, OnceLock},
};

use sha2::{Digest, Sha256};

use super::{
    Found, Input, Task, Walk,
    tree::{self, Step},
};
use crate::{
    Location,
    blob::{Blob, CHUNK},
    formats,
    node::{Listing, Node},
    problem::Problem,
};

/// What [`Walk::run_traced`] comes across.
#[derive(Debug)]
pub enum Traced {
    /// A file, on disk or inside another. It comes before all that it holds.
    File(OpenFile),
    /// An image or an unread place, and the bytes that it came from.
    Found(Found, Trace),
}

/// A file that has been unpacked.
#[derive(Debug)]
pub struct OpenFile {
    /// Where it is.
    pub location: Location,
    /// Whether it lies in no other file.
    pub is_outermost: bool,
    blob: Blob,
    stored: Stored,
}

impl OpenFile {
    /// How many bytes it has.
    pub fn size(&self) -> u64 {
        self.blob.len()
    }

    /// Its first `len` bytes, or all of them if it is shorter.
    pub fn head(&self, len: usize) -> io::Result<Cow<'_, [u8]>> {
        self.blob.read(0, len)
    }

    /// Whether it is an ELF file with a section of this name.
    pub fn has_section(&self, name: &str) -> bool {
        formats::host::sections(&self.blob).is_some_and(|all| all.iter().any(|it| it.1 == name))
    }

    /// The SHA-256 of its bytes.
    pub fn sha256(&self) -> Result<[u8; 32], Problem> {
        self.stored.sha256()
    }
}

/// Where something came from. Two things with the same stored bytes hold the same code.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// The innermost file around it that was unpacked whole. There is none if the file on disk could not
    /// be opened.
    pub file: Option<Stored>,
    /// Its fatbin entry, header included, if it has one and keeps within that.
    pub entry: Option<Stored>,
}

/// Some bytes that are hashed at most once, however many things came from them.
#[derive(Clone, Debug)]
pub struct Stored(Arc<Parts>);

#[derive(Debug)]
struct Parts {
    blobs: Vec<Blob>,
    sha256: OnceLock<Result<[u8; 32], Problem>>,
}

impl Stored {
    fn new(blobs: Vec<Blob>) -> Self {
        Self(Arc::new(Parts { blobs, sha256: OnceLock::new() }))
    }

    /// Their SHA-256.
    pub fn sha256(&self) -> Result<[u8; 32], Problem> {
        self.0.sha256.get_or_init(|| Ok(sha256(&self.0.blobs)?)).clone()
    }
}

fn sha256(blobs: &[Blob]) -> io::Result<[u8; 32]> {
    let mut hasher = Sha256::new();
    for blob in blobs {
        for start in (0..blob.len()).step_by(CHUNK) {
            hasher.update(blob.read(start, CHUNK)?);
        }
    }
    Ok(hasher.finalize().into())
}

type TracedTask = (Task<OpenFile>, Trace);

impl Walk {
    /// As [`run`](Self::run), with each file too. The work on a file runs beside the work on what
    /// it holds.
    pub fn run_traced<R: Send, E>(
        &self,
        inputs: Vec<Input>,
        work: impl Fn(Traced) -> R + Sync,
        consume: impl FnMut(R, f64) -> Result<(), E>,
    ) -> Result<(), E> {
        let step = |(task, trace): TracedTask| match task {
            Task::Piece(file) => Step::Done(work(Traced::File(file))),
            Task::Node(Node::Leaf(found)) => Step::Done(work(Traced::Found(found, trace))),
            Task::Node(node) => Step::Split(self.expand_traced(node, trace)),
        };
        let roots = self.roots(inputs).into_iter();
        let roots = roots.map(|(task, size)| ((task, Trace::default()), size)).collect();
        tree::run(roots, self.window, |(task, _)| task.weight(), step, consume)
    }

    fn expand_traced(&self, node: Node, outer: Trace) -> Vec<(TracedTask, u64)> {
        let task = |node, trace: &Trace| (Task::Node(node), trace.clone());
        match node {
            Node::File(place, packed) => match place.list(&packed, &self.selection) {
                Ok(Listing { blob, children, is_whole, .. }) => {
                    let stored = Stored::new(vec![blob.clone()]);
                    let is_outermost = outer.file.is_none();
                    let file = if is_whole { Some(stored.clone()) } else { outer.file };
                    let trace = Trace { file, entry: None };
                    let file = OpenFile { location: place.location, is_outermost, blob, stored };
                    let children = children.into_iter();
                    let children = children.map(|(it, at)| (task(it, &trace), at.end - at.start));
                    let file = ((Task::Piece(file), Trace::default()), 0);
                    [file].into_iter().chain(children).collect()
                }
                Err(problem) => vec![(task(Node::unread(place.location, problem), &outer), 1)],
            },
            Node::Fatbin(place, fatbin) => {
                let fatbin = place.unfold(&fatbin);
                let handed_over = self.selection.apply_to_entries(&fatbin.labels());
                let images = place.entries(&fatbin, &self.selection).into_iter().zip(handed_over);
                let traced = images.map(|(image, (index, _))| {
                    let entry = fatbin.entries[index].contained().map(Stored::new);
                    (task(Node::Leaf(Ok(image)), &Trace { entry, ..outer.clone() }), 1)
                });
                traced.collect()
            }
            other => {
                let children = other.expand(&self.selection, self.limits).into_iter();
                children.map(|(node, size)| (task(node, &outer), size)).collect()
            }
        }
    }
}
