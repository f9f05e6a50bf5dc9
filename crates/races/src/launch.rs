//! What the blocks of a launch share, and what all launches do.

use std::sync::{
    Arc, Mutex, MutexGuard, RwLock,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use rustc_hash::{FxHashMap, FxHashSet};
use sass_trace::{Flag, PRESENT};

use crate::{
    Gap, LANES, Outcome, Point, WARPS,
    clock::{GridTimes, Time},
    lock,
    record::Record,
    shadow::Page,
};

/// How many locks the shadow of global memory is spread over.
const SHARDS: usize = 512;

/// The launches of which some blocks have started and some have not.
#[derive(Debug)]
pub struct Launches {
    /// By the launch's key, oldest first, each with the blocks that have started. A key may have
    /// several, since the replays of a graph's node share one.
    starting: Mutex<FxHashMap<u32, Vec<Starting>>>,
    budget: Arc<Budget>,
}

type Starting = (Arc<Launch>, FxHashSet<u32>);

#[derive(Debug)]
struct Budget {
    most: usize,
    used: AtomicUsize,
}

#[derive(Debug)]
pub struct Launch {
    pub shape: Shape,
    /// Whether its kernel may release.
    pub releases: bool,
    /// Whether its records are in one order, so that its blocks may synchronize.
    pub is_ordered: bool,
    /// What has been published through each word, for all blocks.
    pub signals: Mutex<FxHashMap<u64, GridTimes>>,
    /// For each block that has had a fence.
    pub fences: Mutex<FxHashMap<u32, LatestFences>>,
    shadow: Box<[Mutex<FxHashMap<u64, Page>>]>,
    budget: Arc<Budget>,
}

/// When a block last had a fence of each scope.
#[derive(Clone, Copy, Debug, Default)]
pub struct LatestFences {
    pub block: Time,
    pub gpu: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    grid: [u32; 3],
    cluster: [u32; 3],
    block: [u32; 3],
}

/// The outcome so far.
#[derive(Debug, Default)]
pub struct Reports {
    outcome: Mutex<Outcome>,
    known: RwLock<FxHashSet<(Class, [u32; 2])>>,
}

/// A pair of sites is reported once in each of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Race { is_same_value: bool, distance: u8 },
    Divergence,
}

impl Launches {
    pub fn new(budget: usize) -> Self {
        Self { starting: Mutex::default(), budget: Budget { most: budget, used: 0.into() }.into() }
    }

    /// The launch of the block whose first record is `start`. None if that makes no sense.
    pub fn admit(&self, start: Record) -> Option<Arc<Launch>> {
        let (header, mut all) = (start.header, lock(&self.starting));
        let is_ordered = header.event.has(Flag::IsOrdered);
        let shape = Shape::read(start.operands, is_ordered)?;
        let launches = all.entry(header.launch).or_default();
        let lacks_it =
            |(it, blocks): &Starting| it.shape == shape && !blocks.contains(&header.block);
        let nth = launches.iter().position(lacks_it).unwrap_or_else(|| {
            let launch = Launch {
                shape,
                releases: header.event.has(Flag::Releases),
                is_ordered,
                signals: Mutex::default(),
                fences: Mutex::default(),
                shadow: (0..if is_ordered { 1 } else { SHARDS })
                    .map(|_| Mutex::default())
                    .collect(),
                budget: self.budget.clone(),
            };
            launches.push((launch.into(), FxHashSet::default()));
            launches.len() - 1
        });
        let (launch, blocks) = &mut launches[nth];
        blocks.insert(header.block);
        if (blocks.len() as u64) < count(shape.grid) {
            return Some(launch.clone());
        }
        let (launch, _) = launches.remove(nth);
        if launches.is_empty() {
            all.remove(&header.launch);
        }
        Some(launch)
    }
}

impl Launch {
    /// Works on the shadow of the page with this `number`, unless there is no room for one.
    #[inline]
    pub fn with_page(&self, number: u64, work: impl FnOnce(&mut Page)) -> Result<(), Gap> {
        // Rows of a matrix often lie a power of two apart, so the number is scrambled.
        let shard = (number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> u32::BITS) as usize;
        let mut pages = lock(&self.shadow[shard % self.shadow.len()]);
        let page = match pages.get_mut(&number) {
            Some(page) => page,
            None if self.budget.used.load(Relaxed) < self.budget.most => {
                pages.entry(number).or_default()
            }
            None => return Err(Gap::OutOfShadow),
        };
        let before = page.bytes();
        work(page);
        if page.bytes() > before {
            self.budget.used.fetch_add(page.bytes() - before, Relaxed);
        }
        Ok(())
    }
}

impl Drop for Launch {
    fn drop(&mut self) {
        let bytes = |shard| lock::<FxHashMap<_, _>>(shard).values().map(Page::bytes).sum::<usize>();
        self.budget.used.fetch_sub(self.shadow.iter().map(bytes).sum(), Relaxed);
    }
}

impl Shape {
    /// Clusters are ignored unless the launch `is_ordered`: a kernel with no barrier for its cluster
    /// cannot safely use the shared memory of other blocks.
    fn read(operands: &[u32], is_ordered: bool) -> Option<Self> {
        let &[x, y_z, cluster, block] = operands.first_chunk()?;
        let cluster = if is_ordered { cluster } else { 0 };
        let shape = Self {
            grid: [x, y_z & 0xffff, y_z >> 16],
            cluster: [0, 8, 16].map(|shift| (cluster >> shift & 0xff).max(1)),
            block: [0, 11, 22].map(|shift| (block & !PRESENT) >> shift & 0x7ff),
        };
        let is_sound = (1..=(WARPS * LANES) as u64).contains(&count(shape.block));
        (is_sound && count(shape.grid) > 0).then_some(shape)
    }

    pub fn threads(&self) -> u32 {
        count(self.block) as u32
    }

    /// The number of the cluster that `block` is in, unless it is alone there.
    pub fn cluster_of(&self, block: u32) -> Option<u32> {
        let index = coordinates(block, self.grid);
        let outward = (0..3).rev().map(|axis| (index[axis], self.grid[axis], self.cluster[axis]));
        let number = outward.fold(0_u32, |number, (index, blocks, size)| {
            number.wrapping_mul(blocks / size).wrapping_add(index / size)
        });
        (count(self.cluster) > 1).then_some(number)
    }

    pub fn point(&self, site: u32, block: u32, thread: u32) -> Point {
        Point {
            site,
            thread: coordinates(thread, self.block),
            block: coordinates(block, self.grid),
        }
    }
}

fn count(sizes: [u32; 3]) -> u64 {
    sizes.into_iter().map(u64::from).product()
}

fn coordinates(number: u32, [width, height, _]: [u32; 3]) -> [u32; 3] {
    [number % width, number / width % height, number / width / height]
}

impl Reports {
    /// The outcome to add to, unless this pair of sites has been asked for before.
    pub fn first_of(&self, class: Class, [a, b]: [u32; 2]) -> Option<MutexGuard<'_, Outcome>> {
        let key = (class, [a.min(b), a.max(b)]);
        let is_new =
            !self.known.read().ok()?.contains(&key) && self.known.write().ok()?.insert(key);
        is_new.then(|| lock(&self.outcome))
    }

    pub fn add_gap(&self, gap: Gap) {
        lock(&self.outcome).gaps.insert(gap);
    }

    pub fn into_outcome(self) -> Outcome {
        std::mem::take(&mut *lock(&self.outcome)).without_repeats()
    }
}
