//! Examinations, kept from one run to the next.
//!
//! An entry is a checksum, a line of JSON and then any replacement cubin. Its key covers the
//! version, so no release reads another's. One that is damaged or misplaced is a miss.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    sync::{
        Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::SystemTime,
};

use blake3::Hash;
use sass_common::write_atomically;

use crate::{Error, examination::Examination, folder, lock::lock};

/// Past this many bytes, the entries that were used longest ago go.
const CAPACITY: u64 = 2 << 30;

pub struct Cache {
    /// None if nothing is to be kept.
    folder: Option<PathBuf>,
    has_grown: AtomicBool,
    /// By the first byte of a key.
    key_locks: [Mutex<()>; 256],
}

impl Cache {
    pub fn open(home: Option<&Path>) -> Result<Self, Error> {
        let folder = home.map(|home| folder::private(&home.join("verdicts"))).transpose()?;
        Ok(Self { folder, has_grown: false.into(), key_locks: [const { Mutex::new(()) }; 256] })
    }

    /// Waits while another thread works on `key`. The processes of a parallel job load the same images
    /// at once, and only the first need examine each.
    pub fn lock_key(&self, key: &Hash) -> MutexGuard<'_, ()> {
        lock(&self.key_locks[usize::from(key.as_bytes()[0])])
    }

    pub fn get(&self, key: &Hash) -> Option<Examination> {
        let path = self.path(key)?;
        let bytes = fs::read(&path).ok()?;
        let (checksum, body) = bytes.split_first_chunk()?;
        if blake3::keyed_hash(key.as_bytes(), body) != *checksum {
            return None;
        }
        let (line, cubin) = body.split_at(body.iter().position(|&byte| byte == b'\n')? + 1);
        let replacement = (!cubin.is_empty()).then(|| cubin.to_vec());
        let _ = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        Some(Examination { replacement, ..serde_json::from_slice(line).ok()? })
    }

    /// Stores `examination`. A failure is ignored, since it only costs time in a later run.
    pub fn put(&self, key: &Hash, examination: &Examination) {
        let (Some(path), Ok(line)) = (self.path(key), serde_json::to_vec(examination)) else {
            return;
        };
        let cubin = examination.replacement.as_deref().unwrap_or_default();
        let mut bytes = [&[0; blake3::OUT_LEN][..], &line, b"\n", cubin].concat();
        let (checksum, body) = bytes.split_at_mut(blake3::OUT_LEN);
        checksum.copy_from_slice(blake3::keyed_hash(key.as_bytes(), body).as_bytes());
        self.has_grown.fetch_or(write_atomically(&path, &bytes).is_ok(), Relaxed);
    }

    pub fn trim(&self) {
        if let Some(folder) = self.folder.as_ref().filter(|_| self.has_grown.load(Relaxed)) {
            trim(folder, CAPACITY);
        }
    }

    fn path(&self, key: &Hash) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(key.to_string()))
    }
}

fn trim(folder: &Path, capacity: u64) {
    let describe = |entry: fs::DirEntry| {
        let metadata = entry.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len(), entry.path()))
    };
    let mut entries: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().filter_map(describe).collect();
    entries.sort();
    let mut total = 0;
    for (_, size, path) in entries.iter().rev() {
        total += size;
        if total > capacity {
            let _ = fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(home: &Path) -> (Cache, [Hash; 2]) {
        let cache = Cache::open(Some(home)).unwrap();
        let keys = [blake3::hash(b"a"), blake3::hash(b"b")];
        for key in &keys {
            let replacement = Some(b"new\ncode".to_vec());
            cache.put(key, &Examination { replacement, ..Examination::unanalysed("why") });
        }
        (cache, keys)
    }

    #[test]
    fn only_a_whole_entry_under_its_own_key_is_a_hit() {
        let home = tempfile::tempdir().unwrap();
        let (cache, [a, b]) = filled(home.path());
        let hit = cache.get(&a).unwrap();
        assert_eq!(hit.scan.unanalysed, ["why"]);
        assert_eq!(hit.replacement.unwrap(), b"new\ncode");

        let bytes = fs::read(cache.path(&a).unwrap()).unwrap();
        fs::write(cache.path(&b).unwrap(), &bytes).unwrap();
        fs::write(cache.path(&a).unwrap(), &bytes[..bytes.len() - 1]).unwrap();
        assert!(cache.get(&a).is_none() && cache.get(&b).is_none());
    }

    #[test]
    fn trimming_keeps_what_was_used_last() {
        let home = tempfile::tempdir().unwrap();
        let (cache, keys @ [a, b]) = filled(home.path());
        for key in &keys {
            File::open(cache.path(key).unwrap())
                .unwrap()
                .set_modified(SystemTime::UNIX_EPOCH)
                .unwrap();
        }
        cache.get(&a).unwrap();
        trim(cache.folder.as_ref().unwrap(), fs::metadata(cache.path(&a).unwrap()).unwrap().len());
        assert!(cache.get(&a).is_some() && cache.get(&b).is_none());
    }
}
