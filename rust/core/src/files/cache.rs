//! Indices that are built once and kept.
//!
//! An entry is a folder named by the hash of its key. It holds `.npy` arrays and a manifest: the
//! key, then each array's size and time. An entry that does not match its manifest is rebuilt.

use std::fmt::{Display, Write};
use std::fs::{self, File, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use xxhash_rust::xxh3::xxh3_128;

use super::{Array, Map};
use crate::error::AtPath;
use crate::resources::Needs;
use crate::task::{self, POLL, Task, Watcher};
use crate::{Error, Result};

/// Raise this when the same key would give other bytes.
const FORMAT_VERSION: u32 = 1;
const MANIFEST: &str = "manifest.txt";

/// All that an entry's contents depend on.
pub struct Key {
    kind: &'static str,
    text: String,
}

impl Key {
    pub fn new(kind: &'static str) -> Self {
        Self { kind, text: String::new() }.with("format", FORMAT_VERSION)
    }

    pub fn with(mut self, name: &str, value: impl Display) -> Self {
        let _ = writeln!(self.text, "{name}: {value}");
        self
    }

    /// Makes this entry depend on all that another does.
    pub fn within(mut self, other: Self) -> Self {
        self.text += &other.text;
        self
    }
}

/// How to make `N` arrays. With none, the entry records that a costly check has passed.
pub trait Recipe<const N: usize>: Sync {
    const FILES: [&'static str; N];

    fn key(&self) -> Key;
    /// Names the work in progress bars and errors.
    fn job(&self) -> String;
    fn needs(&self) -> Needs;
    /// About what `write` reports to its task in all.
    fn work(&self) -> u64;
    fn write(&self, paths: &[PathBuf; N], task: &Task) -> Result<()>;
}

fn write_at<const N: usize>(
    recipe: &impl Recipe<N>,
    paths: &[PathBuf; N],
    folder: &Path,
    watcher: &dyn Watcher,
) -> Result<()> {
    let job = recipe.job();
    recipe.needs().check(&job, folder)?;
    task::run(watcher, &job, recipe.work(), |task| recipe.write(paths, task))
}

/// Builds the arrays at `paths`, which share a folder, outside the cache. Each appears whole. A
/// file with other contents may be the only record of a real run, so it goes only by `overwrite`.
pub fn publish<const N: usize>(
    recipe: &impl Recipe<N>,
    paths: &[PathBuf; N],
    overwrite: bool,
    watcher: &dyn Watcher,
) -> Result<()> {
    let folder = paths.first().and_then(|path| path.parent()).unwrap_or(Path::new("."));
    fs::create_dir_all(folder).at(folder)?;
    // Processes on other machines may be writing the same files.
    let writer = RandomState::new().hash_one(std::process::id());
    let staged = std::array::from_fn(|number| folder.join(format!(".tokenreel-{writer:016x}-{number}")));
    let published = write_at(recipe, &staged, folder, watcher).and_then(|()| {
        for (new, old) in staged.iter().zip(paths) {
            if !overwrite && old.exists() && *Map::open(old)? != *Map::open(new)? {
                return Err(Error::damaged(old, "exists with other contents. Move it away, or ask to overwrite it"));
            }
        }
        staged.iter().zip(paths).try_for_each(|(from, to)| fs::rename(from, to).at(to))
    });
    published.inspect_err(|_| staged.iter().for_each(|path| drop(fs::remove_file(path))))
}

#[derive(Clone)]
pub struct Cache {
    pub folder: PathBuf,
}

impl Cache {
    pub fn entry(&self, key: &Key) -> PathBuf {
        self.folder.join(format!("{}-{:032x}", key.kind, xxh3_128(key.text.as_bytes())))
    }
}

/// The arrays of a recipe, mapped from the cache when first asked for.
pub struct Cached<R, const N: usize> {
    pub recipe: R,
    cache: Cache,
    arrays: OnceLock<[Array; N]>,
}

impl<R: Recipe<N>, const N: usize> Cached<R, N> {
    pub fn new(recipe: R, cache: &Cache) -> Self {
        Self { recipe, cache: cache.clone(), arrays: OnceLock::new() }
    }

    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    /// Uses arrays that the caller has checked, in place of the cache's.
    pub fn adopt(&self, arrays: [Array; N]) {
        let _ = self.arrays.set(arrays);
    }

    /// The arrays, if no building is needed.
    pub fn ready(&self) -> Option<&[Array; N]> {
        if self.arrays.get().is_none() {
            let key = self.recipe.key();
            self.adopt(Self::open(&key, &self.cache.entry(&key)).ok()??);
        }
        self.arrays.get()
    }

    /// Fails if the arrays must be built and that cannot fit this machine.
    pub fn check_fit(&self) -> Result<()> {
        let fit = self.recipe.needs().check(&self.recipe.job(), &self.cache.folder);
        fit.or_else(|error| self.ready().map(drop).ok_or(error))
    }

    pub fn get(&self, watcher: &dyn Watcher) -> Result<&[Array; N]> {
        if let Some(arrays) = self.ready() {
            return Ok(arrays);
        }
        watcher.allow_building()?;
        let key = self.recipe.key();
        let folder = self.cache.entry(&key);
        fs::create_dir_all(&self.cache.folder).at(&self.cache.folder)?;
        let _lock = Lock::take(&folder.with_extension("lock"), watcher)?;
        if let Some(arrays) = self.ready() {
            return Ok(arrays);
        }
        // The name is fixed, so that a killed build's files are cleared by the next one.
        let staging = folder.with_extension("partial");
        remove_folder(&folder)?;
        remove_folder(&staging)?;
        fs::create_dir(&staging).at(&staging)?;
        let built = write_at(&self.recipe, &R::FILES.map(|name| staging.join(name)), &self.cache.folder, watcher)
            .and_then(|()| {
                fs::write(staging.join(MANIFEST), Self::manifest(&key, &staging)?).at(&staging)?;
                fs::rename(&staging, &folder).at(&folder)
            });
        if built.is_err() {
            let _ = remove_folder(&staging);
        }
        built?;
        let arrays = Array::open_all(&R::FILES.map(|name| folder.join(name)))?;
        Ok(self.arrays.get_or_init(|| arrays))
    }

    fn manifest(key: &Key, folder: &Path) -> Result<String> {
        R::FILES.iter().try_fold(key.text.clone(), |text, name| {
            let file = fs::metadata(folder.join(name)).at(folder)?;
            Ok(format!("{text}{name}: {} bytes, modified {}.{:09}\n", file.len(), file.mtime(), file.mtime_nsec()))
        })
    }

    fn open(key: &Key, folder: &Path) -> Result<Option<[Array; N]>> {
        let is_whole = fs::read_to_string(folder.join(MANIFEST)).at(folder)? == Self::manifest(key, folder)?;
        is_whole.then(|| Array::open_all(&R::FILES.map(|name| folder.join(name)))).transpose()
    }
}

fn remove_folder(path: &Path) -> Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result.at(path),
    }
}

/// Lets one thread of one process build an entry. The system frees it if that process dies.
pub struct Lock(File);

impl Lock {
    pub fn take(path: &Path, watcher: &dyn Watcher) -> Result<Self> {
        const JOB: &str = "Waiting for another process to build an index";
        let file = File::create(path).at(path)?;
        loop {
            match file.try_lock() {
                Ok(()) => break,
                Err(TryLockError::WouldBlock) => watcher.progress(JOB, 0.0)?,
                Err(TryLockError::Error(error)) => return Err(error).at(path),
            }
            std::thread::sleep(POLL);
        }
        let lock = Self(file);
        watcher.progress(JOB, 1.0)?;
        Ok(lock)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough: a child forked meanwhile shares the descriptor.
        let _ = self.0.unlock();
    }
}
