//! Works through a tree of tasks on rayon's pool, and keeps the results in order.
//!
//! No thread of the pool ever waits here. One that may start no task is free to help with the
//! parallel work inside another, so a few large images keep as many cores busy as many small ones.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    thread,
};

use rayon::Scope;

/// The least weight of a task, which bounds the number of results that wait.
const LIGHTEST: u64 = 1 << 20;

/// What becomes of a task.
pub enum Step<T, R> {
    /// More tasks, in order, each with its size among them.
    Split(Vec<(T, u64)>),
    Done(R),
}

/// The results of all tasks in order, on this thread, each with the share of the tree then done.
pub fn iter<T, R>(
    roots: Vec<(T, u64)>,
    step: impl Fn(T) -> Step<T, R>,
) -> impl Iterator<Item = (R, f64)> {
    let mut stack: Vec<_> = divide(0.0..1.0, roots).collect();
    stack.reverse();
    std::iter::from_fn(move || {
        loop {
            let Share { task, share } = stack.pop()?;
            match step(task) {
                Step::Done(result) => return Some((result, share.end)),
                Step::Split(tasks) => {
                    let start = stack.len();
                    stack.extend(divide(share, tasks));
                    stack[start..].reverse();
                }
            }
        }
    })
}

/// Hands `consume` what [`iter`] gives, while the pool takes the steps. `weigh` tells how many bytes
/// a task holds, from its start until it is split or its result is consumed. Together they stay
/// within `window`, the next task due aside.
pub fn run<T: Send, R: Send, E>(
    roots: Vec<(T, u64)>,
    window: u64,
    weigh: fn(&T) -> u64,
    step: impl Fn(T) -> Step<T, R> + Sync,
    mut consume: impl FnMut(R, f64) -> Result<(), E>,
) -> Result<(), E> {
    let threads = rayon::current_num_threads();
    if threads == 1 {
        return iter(roots, step).try_for_each(|(result, done)| consume(result, done));
    }
    let state = State {
        waiting: BTreeMap::new(),
        started: BTreeMap::new(),
        idle: threads,
        held: 0,
        window,
        is_closed: false,
    };
    let queue = Queue { state: state.into(), has_result: Condvar::new(), weigh, step: &step };
    rayon::in_place_scope(|scope| {
        let _closing = CloseOnPanic(&queue);
        queue.update(scope, |state| state.add(&[], 0.0..1.0, roots));
        while let Some(Finished { result, weight, done }) = queue.next_result() {
            consume(result, done).inspect_err(|_| queue.close())?;
            queue.update(scope, |state| state.held -= weight);
        }
        Ok(())
    })
}

/// A task, and the part of the whole tree that it stands for.
struct Share<T> {
    task: T,
    share: Range<f64>,
}

/// Divides `share` among `tasks` by their sizes.
fn divide<T>(share: Range<f64>, tasks: Vec<(T, u64)>) -> impl Iterator<Item = Share<T>> {
    let total: f64 = tasks.iter().map(|(_, size)| *size as f64 + 1.0).sum();
    let mut end = share.start;
    tasks.into_iter().map(move |(task, size)| {
        let start = end;
        end += (share.end - share.start) * (size as f64 + 1.0) / total;
        Share { task, share: start..end }
    })
}

/// A task's index in its parent, after those of its ancestors. Keys sort as results are due.
type Key = Vec<usize>;

struct Finished<R> {
    result: R,
    weight: u64,
    done: f64,
}

struct State<T, R> {
    waiting: BTreeMap<Key, Share<T>>,
    started: BTreeMap<Key, Option<Finished<R>>>,
    /// How many more tasks may run at once.
    idle: usize,
    /// The weight of all that was started and is not yet consumed.
    held: u64,
    window: u64,
    is_closed: bool,
}

impl<T, R> State<T, R> {
    fn add(&mut self, parent: &[usize], share: Range<f64>, tasks: Vec<(T, u64)>) {
        let keyed = |(index, task)| ([parent, &[index]].concat(), task);
        self.waiting.extend(divide(share, tasks).enumerate().map(keyed));
    }

    /// Whether the earliest of all tasks has not been started.
    fn front_is_waiting(&self) -> bool {
        let started = self.started.keys().next();
        self.waiting.keys().next().is_some_and(|key| started.is_none_or(|started| key < started))
    }

    /// Always the earliest task, so that few containers are open at once.
    fn start_next(&mut self, weigh: fn(&T) -> u64) -> Option<(Key, Share<T>, u64)> {
        let weight = weigh(&self.waiting.values().next()?.task).max(LIGHTEST);
        let fits = self.held + weight <= self.window || self.front_is_waiting();
        if self.is_closed || self.idle == 0 || !fits {
            return None;
        }
        let (key, task) = self.waiting.pop_first()?;
        self.idle -= 1;
        self.held += weight;
        self.started.insert(key.clone(), None);
        Some((key, task, weight))
    }

    fn has_result(&self) -> bool {
        !self.front_is_waiting() && self.started.values().next().is_some_and(Option::is_some)
    }

    fn is_over(&self) -> bool {
        self.is_closed || self.waiting.is_empty() && self.started.is_empty()
    }
}

struct Queue<'a, T, R> {
    state: Mutex<State<T, R>>,
    has_result: Condvar,
    weigh: fn(&T) -> u64,
    step: &'a (dyn Fn(T) -> Step<T, R> + Sync),
}

impl<T: Send, R: Send> Queue<'_, T, R> {
    /// Makes a change, and starts all that can start after it.
    fn update<'s>(&'s self, scope: &Scope<'s>, change: impl FnOnce(&mut State<T, R>)) {
        let mut state = self.lock();
        change(&mut state);
        while let Some((key, task, weight)) = state.start_next(self.weigh) {
            scope.spawn(move |scope| self.perform(scope, key, task, weight));
        }
        let is_awaited = state.has_result() || state.is_over();
        drop(state);
        if is_awaited {
            self.has_result.notify_one();
        }
    }

    fn perform<'s>(&'s self, scope: &Scope<'s>, key: Key, task: Share<T>, weight: u64) {
        let _closing = CloseOnPanic(self);
        let Share { task, share } = task;
        let step = (self.step)(task);
        self.update(scope, |state| {
            state.idle += 1;
            match step {
                Step::Done(result) => {
                    state.started.insert(key, Some(Finished { result, weight, done: share.end }));
                }
                Step::Split(tasks) => {
                    state.started.remove(&key);
                    state.held -= weight;
                    state.add(&key, share, tasks);
                }
            }
        });
    }
}

impl<T, R> Queue<'_, T, R> {
    /// The result that is due, or `None` once all is over.
    fn next_result(&self) -> Option<Finished<R>> {
        let is_pending = |state: &mut State<T, R>| !state.is_over() && !state.has_result();
        let state = self.has_result.wait_while(self.lock(), is_pending);
        let mut state = state.unwrap_or_else(PoisonError::into_inner);
        if state.is_over() { None } else { state.started.pop_first()?.1 }
    }

    fn close(&self) {
        self.lock().is_closed = true;
        self.has_result.notify_one();
    }

    fn lock(&self) -> MutexGuard<'_, State<T, R>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A panic must neither leave the consumer waiting nor let the pool go on with the whole tree.
struct CloseOnPanic<'q, 'a, T, R>(&'q Queue<'a, T, R>);

impl<T, R> Drop for CloseOnPanic<'_, '_, T, R> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.close();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{
        panic::{AssertUnwindSafe, catch_unwind},
        sync::atomic::{AtomicU64, Ordering::SeqCst},
    };

    use rayon::{ThreadPoolBuilder, prelude::*};

    use super::*;

    const WINDOW: u64 = 256 * LIGHTEST;

    fn on_four_threads<R: Send>(work: impl FnOnce() -> R + Send) -> R {
        ThreadPoolBuilder::new().num_threads(4).build().unwrap().install(work)
    }

    /// Cuts a range in three until one number is left, and works on that in parallel.
    fn thirds(Range { start, end }: Range<u64>) -> Step<Range<u64>, u64> {
        if end - start == 1 {
            return Step::Done((0..64).into_par_iter().map(|_| start).max().unwrap());
        }
        let cuts = [0, 1, 2, 3].map(|nth| start + (end - start) * nth / 3);
        let parts = cuts.windows(2).filter(|cut| cut[0] < cut[1]);
        Step::Split(parts.map(|cut| (cut[0]..cut[1], cut[1] - cut[0])).collect())
    }

    #[test]
    fn results_arrive_in_order_whatever_the_tasks_weigh() {
        let weights: [fn(&Range<u64>) -> u64; 3] =
            [|_| 0, |_| 2 * WINDOW, |task| task.start % 7 * WINDOW / 4];
        for weigh in weights {
            let mut results = Vec::new();
            let consume = |result, _| {
                results.push(result);
                Ok::<_, ()>(())
            };
            on_four_threads(|| run(vec![(0..2000, 1)], WINDOW, weigh, thirds, consume)).unwrap();
            assert_eq!(results, Vec::from_iter(0..2000));
        }
    }

    #[test]
    fn work_stays_within_the_window_of_a_consumer_that_lags() {
        let started = AtomicU64::new(0);
        let step = |task| {
            started.fetch_add(1, SeqCst);
            Step::Done(task)
        };
        let consume = |task: u64, _| {
            thread::yield_now();
            if started.load(SeqCst) <= task + 4 { Ok(()) } else { Err(task) }
        };
        let roots = (0..500).map(|task| (task, 1)).collect();
        assert_eq!(on_four_threads(|| run(roots, WINDOW, |_| WINDOW / 4, step, consume)), Ok(()));
    }

    #[test]
    fn a_panic_in_a_task_reaches_the_caller() {
        let step = |task: Range<u64>| if task == (77..78) { panic!("77") } else { thirds(task) };
        let work = || run(vec![(0..2000, 1)], WINDOW, |_| 0, step, |_, _| Ok::<_, ()>(()));
        let panic = catch_unwind(AssertUnwindSafe(|| on_four_threads(work))).unwrap_err();
        assert_eq!(panic.downcast_ref(), Some(&"77"));
    }
}
