//! The samples of another order, shuffled.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::{Located, Order, locate};
use crate::Result;
use crate::dtype::Integer;
use crate::files::{Array, ArrayWriter, Cache, Cached, Key, Recipe};
use crate::random::{Generator, Seed, Swaps, shuffle, shuffle_memory, trace};
use crate::resources::Needs;
use crate::task::{self, InOrder, Task, Watcher};

/// Below this, building takes no longer than a person would notice.
const FEWEST_TRACED: u64 = 1 << 22;
/// Tracing more positions than this at once is no quicker than building.
const MOST_POSITIONS_TRACED: usize = 1 << 15;
/// About how many traces cost as much as one build.
const TRACES_BEFORE_BUILDING: u32 = 4;

pub struct Permuted {
    order: Arc<dyn Order>,
    permutation: Cached<Permutation, 1>,
    traces: AtomicU32,
}

impl Permuted {
    pub fn new(order: Arc<dyn Order>, seed: Seed, cache: &Cache) -> Self {
        let permutation = Cached::new(Permutation { seed, len: order.count() }, cache);
        Self { order, permutation, traces: AtomicU32::new(0) }
    }

    pub(super) fn key(&self) -> Key {
        self.permutation.recipe.key()
    }

    pub(super) fn array(&self, watcher: &dyn Watcher) -> Result<&Array> {
        self.permutation.get(watcher).map(|[array]| array)
    }

    /// The inner order's number for each of `samples`. A first look at a large order traces just
    /// those; the whole permutation is built once that stops paying.
    pub fn originals(&self, samples: &[u64], watcher: &dyn Watcher) -> Result<Vec<u64>> {
        let Permutation { seed, len } = self.permutation.recipe;
        if self.permutation.ready().is_none() && len >= FEWEST_TRACED {
            let is_cheaper =
                samples.len() <= MOST_POSITIONS_TRACED && self.traces.fetch_add(1, Relaxed) < TRACES_BEFORE_BUILDING;
            if is_cheaper || self.permutation.check_fit().is_err() {
                return task::run(watcher, "Tracing samples through the shuffle", len, |task| {
                    trace(&Swaps::draw(&mut Generator::new(seed), len, task)?, samples, task)
                });
            }
        }
        self.array(watcher)?.gather(samples)
    }
}

impl Order for Permuted {
    fn count(&self) -> u64 {
        self.permutation.recipe.len
    }

    fn spans(&self, samples: &[u64], watcher: &dyn Watcher) -> Result<Located> {
        locate(&*self.order, &self.originals(samples, watcher)?, watcher)
    }

    fn build(&self, watcher: &dyn Watcher) -> Result<()> {
        self.array(watcher)?;
        self.order.build(watcher)
    }
}

struct Permutation {
    seed: Seed,
    len: u64,
}

impl Recipe<1> for Permutation {
    const FILES: [&'static str; 1] = ["permutation.npy"];

    fn key(&self) -> Key {
        Key::new("permutation").with("samples", self.len).with("seed", format!("{:?}", self.seed))
    }

    fn job(&self) -> String {
        format!("Shuffling {} samples", self.len)
    }

    fn needs(&self) -> Needs {
        permutation_needs(self.len)
    }

    fn work(&self) -> u64 {
        2 * self.len
    }

    fn write(&self, [path]: &[PathBuf; 1], task: &Task) -> Result<()> {
        write_permutation(path, &[Swaps::draw(&mut Generator::new(self.seed), self.len, task)?], task)
    }
}

/// Where the trainers' shuffle index changes from uint32 to int64.
fn is_wide(len: u64) -> bool {
    len >= u64::from(u32::MAX) - 1
}

pub(super) fn permutation_needs(len: u64) -> Needs {
    let item_bytes = if is_wide(len) { 8 } else { 4 };
    Needs { memory: shuffle_memory(len, item_bytes), disk: len.saturating_mul(item_bytes) }
}

/// Writes 0, 1, 2, ... with one stretch after another shuffled by each of `stretches`.
pub(super) fn write_permutation(path: &Path, stretches: &[Swaps], task: &Task) -> Result<()> {
    if is_wide(stretches.iter().map(Swaps::items).sum()) {
        write_as::<i64>(path, stretches, task)
    } else {
        write_as::<u32>(path, stretches, task)
    }
}

fn write_as<T: Integer>(path: &Path, stretches: &[Swaps], task: &Task) -> Result<()> {
    let mut writer = ArrayWriter::<T>::create(path)?;
    let mut base = 0;
    for swaps in stretches {
        let output = InOrder::new(&mut writer);
        let fill = |first: u64, items: &mut [T]| {
            items.iter_mut().enumerate().for_each(|(at, item)| *item = T::wrap(base + first + at as u64));
        };
        shuffle(swaps, task, fill, |chunk, _, items| output.at(chunk, task, |writer| writer.append(items)))?;
        base += swaps.items();
    }
    writer.finish()
}
