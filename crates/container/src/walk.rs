//! Goes through the tree of containers, in order.

mod traced;
mod tree;

use std::{convert::Infallible, path::PathBuf};

pub use self::traced::{OpenFile, Stored, Trace, Traced};
use self::tree::Step;
use crate::{Bytes, Image, Limits, Location, Selection, Unread, folder::DiskEntry, node::Node};

/// An image, or a place that could not be searched.
pub type Found = Result<Image, Unread>;

/// Something to search.
#[derive(Clone, Debug)]
pub enum Input {
    /// A file, a folder or a pipe.
    Path(PathBuf),
    /// A file's bytes, and what to call it.
    Bytes(Location, Bytes),
}

/// A search for GPU code.
#[derive(Clone, Debug)]
pub struct Walk {
    /// Which images are wanted.
    pub selection: Selection,
    /// How much each file may cost.
    pub limits: Limits,
    /// How many bytes of images may be at work, or wait for their results to be consumed. The image
    /// that is due next is started in any case.
    pub window: u64,
}

impl Default for Walk {
    fn default() -> Self {
        Self { selection: Selection::default(), limits: Limits::default(), window: 256 << 20 }
    }
}

/// A node, or a piece of the work on an image.
enum Task<P> {
    Node(Node),
    Piece(P),
}

impl<P> Task<P> {
    fn weight(&self) -> u64 {
        match self {
            Self::Node(Node::Leaf(Ok(image))) => image.size().unwrap_or(0),
            _ => 0,
        }
    }
}

impl Walk {
    /// All that `inputs` hold, in order. Containers are opened as they are reached.
    pub fn iter(&self, inputs: Vec<Input>) -> impl Iterator<Item = Found> {
        self.leaves(self.roots(inputs))
    }

    pub(crate) fn iter_from(&self, node: Node) -> impl Iterator<Item = Found> {
        self.leaves(vec![(Task::Node(node), 0)])
    }

    /// Calls `work` with all that `inputs` hold, on rayon's current pool. Its results reach `consume`
    /// on this thread in the order of [`iter`](Self::iter), each with the share of the inputs that
    /// is then done. The first error of `consume` ends the walk.
    ///
    /// The images that are at work or whose results wait are bounded by the window, so `work` should not
    /// return much more than it was given. It may use the pool too. While it does, its thread may
    /// take up another image, so one call must never wait for another.
    pub fn run<R: Send, E>(
        &self,
        inputs: Vec<Input>,
        work: impl Fn(Found) -> R + Sync,
        consume: impl FnMut(R, f64) -> Result<(), E>,
    ) -> Result<(), E> {
        let step = |task| self.whole_step(task, &work);
        tree::run(self.roots(inputs), self.window, Task::weight, step, consume)
    }

    /// As [`run`](Self::run), for results that are far larger than their image. `split` cuts the
    /// work on one into pieces, and only a few hundred of their results wait at a time.
    pub fn run_in_pieces<P: Send, R: Send, E>(
        &self,
        inputs: Vec<Input>,
        split: impl Fn(Found) -> Vec<P> + Sync,
        work: impl Fn(P) -> R + Sync,
        consume: impl FnMut(R, f64) -> Result<(), E>,
    ) -> Result<(), E> {
        let step = |task| match task {
            Task::Node(Node::Leaf(found)) => {
                Step::Split(split(found).into_iter().map(|it| (Task::Piece(it), 0)).collect())
            }
            Task::Node(node) => self.expand(node),
            Task::Piece(piece) => Step::Done(work(piece)),
        };
        tree::run(self.roots(inputs), self.window, Task::weight, step, consume)
    }

    fn leaves(&self, roots: Vec<(Task<Infallible>, u64)>) -> impl Iterator<Item = Found> {
        tree::iter(roots, |task| self.whole_step(task, |found| found)).map(|(found, _)| found)
    }

    fn whole_step<R>(
        &self,
        task: Task<Infallible>,
        work: impl Fn(Found) -> R,
    ) -> Step<Task<Infallible>, R> {
        match task {
            Task::Node(Node::Leaf(found)) => Step::Done(work(found)),
            Task::Node(node) => self.expand(node),
        }
    }

    fn expand<P, R>(&self, node: Node) -> Step<Task<P>, R> {
        let children = node.expand(&self.selection, self.limits).into_iter();
        Step::Split(children.map(|(node, size)| (Task::Node(node), size)).collect())
    }

    fn roots<P>(&self, inputs: Vec<Input>) -> Vec<(Task<P>, u64)> {
        let root = |input| match input {
            Input::Path(path) => {
                let size = std::fs::metadata(&path).map_or(0, |metadata| metadata.len());
                (Task::Node(Node::Disk(DiskEntry::named(path))), size)
            }
            Input::Bytes(location, bytes) => {
                let size = bytes.len() as u64;
                (Task::Node(Node::outermost(location, bytes.into(), self.limits)), size)
            }
        };
        inputs.into_iter().map(root).collect()
    }
}
