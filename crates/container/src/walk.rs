//! Goes through the tree of containers on several threads, and keeps the results in order.

use std::{
    collections::BTreeMap,
    ops::Range,
    path::PathBuf,
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    thread,
};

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
#[derive(Clone, Debug, Default)]
pub struct Walk {
    /// Which images are wanted.
    pub selection: Selection,
    /// How much each file may cost.
    pub limits: Limits,
}

/// How many bytes of images may be at work or waiting to be consumed, beside the next one due.
const WINDOW: u64 = 256 << 20;
/// What the smallest image counts as, which bounds the number of results that wait.
const LIGHTEST: u64 = 256 << 10;

impl Walk {
    /// All that `inputs` hold, in order. Containers are opened as they are reached.
    pub fn iter(&self, inputs: Vec<Input>) -> impl Iterator<Item = Found> {
        self.leaves(self.roots(inputs)).map(|(found, _)| found)
    }

    pub(crate) fn iter_from(&self, node: Node) -> impl Iterator<Item = Found> {
        self.leaves(vec![Task { node, share: 0.0..1.0 }]).map(|(found, _)| found)
    }

    /// Calls `work` with all that `inputs` hold, on `threads` threads. Its results reach `consume`
    /// on this thread in the order of [`iter`](Self::iter), each with the share of the inputs that
    /// is then done. The first error of `consume` ends the walk.
    ///
    /// The images that are at work or whose results wait are bounded in size, so `work` should not
    /// return much more than it was given.
    pub fn run<R: Send, E>(
        &self,
        inputs: Vec<Input>,
        threads: usize,
        work: impl Fn(Found) -> R + Sync,
        mut consume: impl FnMut(R, f64) -> Result<(), E>,
    ) -> Result<(), E> {
        let roots = self.roots(inputs);
        if threads <= 1 {
            return self.leaves(roots).try_for_each(|(found, done)| consume(work(found), done));
        }
        let queue = Queue::new(roots);
        thread::scope(|scope| {
            let _closing = Closing(&queue);
            for _ in 0..threads {
                scope.spawn(|| self.serve(&queue, &work));
            }
            while let Some(Finished { result, weight, done }) = queue.next_result() {
                consume(result, done)?;
                queue.update(|state| state.held -= weight);
            }
            Ok(())
        })
    }

    fn leaves(&self, mut stack: Vec<Task>) -> impl Iterator<Item = (Found, f64)> {
        stack.reverse();
        std::iter::from_fn(move || {
            loop {
                match stack.pop()? {
                    Task { node: Node::Leaf(found), share } => return Some((found, share.end)),
                    task => stack.extend(self.expand(task).into_iter().rev()),
                }
            }
        })
    }

    fn serve<R>(&self, queue: &Queue<R>, work: impl Fn(Found) -> R) {
        let _closing = Closing(queue);
        while let Some((key, task)) = queue.next_task() {
            let weight = task.weight();
            if let Node::Leaf(found) = task.node {
                let finished = Finished { result: work(found), weight, done: task.share.end };
                queue.update(|state| drop(state.started.insert(key, Some(finished))));
            } else {
                let children = self.expand(task);
                queue.update(|state| {
                    state.started.remove(&key);
                    state.held -= weight;
                    state.add(&key, children);
                });
            }
        }
    }

    fn roots(&self, inputs: Vec<Input>) -> Vec<Task> {
        let root = |input| match input {
            Input::Path(path) => {
                let size = std::fs::metadata(&path).map_or(0, |metadata| metadata.len());
                (Node::Disk(DiskEntry::named(path)), size)
            }
            Input::Bytes(location, bytes) => {
                let size = bytes.len() as u64;
                (Node::outermost(location, bytes.into(), self.limits), size)
            }
        };
        divide(0.0..1.0, inputs.into_iter().map(root).collect())
    }

    fn expand(&self, task: Task) -> Vec<Task> {
        divide(task.share, task.node.expand(&self.selection, self.limits))
    }
}

/// A node, and the part of the whole walk that it stands for.
struct Task {
    node: Node,
    share: Range<f64>,
}

impl Task {
    fn weight(&self) -> u64 {
        match &self.node {
            Node::Leaf(Ok(image)) => image.size().unwrap_or(0).max(LIGHTEST),
            _ => LIGHTEST,
        }
    }
}

/// Divides `share` among `nodes` by their sizes.
fn divide(share: Range<f64>, nodes: Vec<(Node, u64)>) -> Vec<Task> {
    let total: f64 = nodes.iter().map(|(_, size)| *size as f64 + 1.0).sum();
    let mut end = share.start;
    let task = |(node, size)| {
        let start = end;
        end += (share.end - share.start) * (size as f64 + 1.0) / total;
        Task { node, share: start..end }
    };
    nodes.into_iter().map(task).collect()
}

/// A node's index in its parent, after those of its ancestors. Keys sort as results are due.
type Key = Vec<usize>;

struct Finished<R> {
    result: R,
    weight: u64,
    done: f64,
}

/// Threads always take the earliest task, so few containers are open at once.
struct Queue<R> {
    state: Mutex<State<R>>,
    changed: Condvar,
}

struct State<R> {
    waiting: BTreeMap<Key, Task>,
    started: BTreeMap<Key, Option<Finished<R>>>,
    /// The weight of all that was started and is not yet consumed.
    held: u64,
    closed: bool,
}

impl<R> State<R> {
    fn add(&mut self, parent: &[usize], tasks: Vec<Task>) {
        let keyed =
            tasks.into_iter().enumerate().map(|(at, task)| ([parent, &[at]].concat(), task));
        self.waiting.extend(keyed);
    }

    /// Whether the earliest of all tasks has not been started.
    fn front_is_waiting(&self) -> bool {
        let started = self.started.keys().next();
        self.waiting.keys().next().is_some_and(|key| started.is_none_or(|started| key < started))
    }

    fn can_start(&self) -> bool {
        let fits = |task: &Task| self.held + task.weight() <= WINDOW;
        self.front_is_waiting() || self.waiting.values().next().is_some_and(fits)
    }

    fn can_consume(&self) -> bool {
        !self.front_is_waiting() && self.started.values().next().is_some_and(Option::is_some)
    }

    fn is_over(&self) -> bool {
        self.closed || self.waiting.is_empty() && self.started.is_empty()
    }
}

impl<R> Queue<R> {
    fn new(roots: Vec<Task>) -> Self {
        let mut state =
            State { waiting: BTreeMap::new(), started: BTreeMap::new(), held: 0, closed: false };
        state.add(&[], roots);
        Self { state: state.into(), changed: Condvar::new() }
    }

    fn next_task(&self) -> Option<(Key, Task)> {
        let mut state = self.wait_until(State::can_start)?;
        let (key, task) = state.waiting.pop_first()?;
        state.held += task.weight();
        state.started.insert(key.clone(), None);
        Some((key, task))
    }

    fn next_result(&self) -> Option<Finished<R>> {
        self.wait_until(State::can_consume)?.started.pop_first()?.1
    }

    /// The state once it is `ready`, or `None` once the walk is over.
    fn wait_until(&self, ready: fn(&State<R>) -> bool) -> Option<MutexGuard<'_, State<R>>> {
        let state = self.changed.wait_while(self.lock(), |state| !state.is_over() && !ready(state));
        Some(state.unwrap_or_else(PoisonError::into_inner)).filter(|state| !state.is_over())
    }

    fn update(&self, change: impl FnOnce(&mut State<R>)) {
        change(&mut self.lock());
        self.changed.notify_all();
    }

    fn lock(&self) -> MutexGuard<'_, State<R>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Ends the walk when one thread leaves it, so that an error or a panic strands no other.
struct Closing<'a, R>(&'a Queue<R>);

impl<R> Drop for Closing<'_, R> {
    fn drop(&mut self) {
        self.0.update(|state| state.closed = true);
    }
}
