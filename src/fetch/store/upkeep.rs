//! Measuring, checking and pruning the cache, safely beside running jobs.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::cache::Store;
use super::entry::{Depth, StoredPart};
use super::names::{DOWNLOADS, PARTS, REDISTRIBS, STAGING, TREES, key};
use super::stubs::SYMBOLS;
use super::trees::TREE;
use crate::base::digest::Sha256;
use crate::base::error::{Error, Result};
use crate::base::files::{create_shared_folder, remove_folder};
use crate::base::parallel;
use crate::catalog::{Artifact, Part};

#[derive(Default, Serialize)]
pub struct Usage {
    pub entries: usize,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Pruned {
    pub removed: Usage,
    pub in_use: usize,
    /// Entries that another user keeps private.
    pub of_others: usize,
}

pub struct Damage {
    pub description: String,
    pub remedy: Remedy,
}

pub enum Remedy {
    Removed,
    /// It is in use, or in a read-only cache.
    Impossible,
    /// It is a tree, whose differences may be someone's work. `run` sets it aside.
    LeftToRun,
}

/// A file or folder of the cache that is kept or removed as a whole.
struct Item {
    bucket: &'static str,
    key: String,
    path: PathBuf,
    bytes: u64,
    used: SystemTime,
}

impl Store {
    pub fn usage(&self) -> BTreeMap<&'static str, Usage> {
        let mut usage = BTreeMap::new();
        for (name, bucket) in [
            ("archives", PARTS),
            ("trees", TREES),
            ("manifests", REDISTRIBS),
            ("unfinished downloads", DOWNLOADS),
            ("staging", STAGING),
        ] {
            let items = self.items(bucket);
            usage.insert(name, Usage { entries: items.len(), bytes: items.iter().map(|item| item.bytes).sum() });
        }
        usage
    }

    /// Removes what killed jobs left, what is older than `max_age`, and the least recently used beyond `max_bytes`.
    pub fn prune(&self, max_age: Option<Duration>, max_bytes: Option<u64>) -> Result<Pruned> {
        let mut items: Vec<_> =
            [STAGING, DOWNLOADS, PARTS, REDISTRIBS, TREES].into_iter().flat_map(|bucket| self.items(bucket)).collect();
        items.sort_by_key(|item| (item.bucket != STAGING, item.used));
        let mut left: u64 = items.iter().map(|item| item.bytes).sum();
        let mut pruned = Pruned::default();
        for item in items {
            let is_old = max_age.is_some_and(|age| item.used.elapsed().unwrap_or_default() >= age);
            if item.bucket != STAGING && !is_old && max_bytes.is_none_or(|limit| left <= limit) {
                continue;
            }
            if is_private_to_another_user(&item.path) {
                pruned.of_others += 1;
            } else if self.remove_unless_in_use(&item.key, &item.path)? {
                left -= item.bytes;
                pruned.removed.entries += usize::from(item.bucket != STAGING);
                pruned.removed.bytes += item.bytes;
            } else {
                pruned.in_use += 1;
            }
        }
        let is_kept =
            |key: &str| [PARTS, REDISTRIBS, TREES].iter().any(|bucket| self.root.join(bucket).join(key).exists());
        // Lock files take no room, so failing to remove one is no error.
        self.locks().remove_unused(is_kept).ok();
        Ok(pruned)
    }

    pub fn has_entry(&self, artifact: &Artifact) -> bool {
        self.root.join(PARTS).join(key(artifact)).exists()
    }

    /// Removes an archive's entry, unless a job uses it.
    pub fn evict(&self, artifact: &Artifact) -> Result<()> {
        let key = key(artifact);
        self.remove_unless_in_use(&key, &self.root.join(PARTS).join(&key)).map(drop)
    }

    /// Hashes every file, and removes damaged downloads so that the next fetch replaces them. Also gives the count checked.
    pub fn verify(&self, verify_tree: fn(&Path) -> Result<usize>) -> Result<(usize, Vec<Damage>)> {
        let mut jobs = Vec::new();
        for root in self.roots() {
            for (key, entry) in children(&root.join(PARTS)) {
                jobs.extend(Part::ALL.map(|part| (root, key.clone(), entry.join(part.to_string()))));
                jobs.extend(children(&entry.join(SYMBOLS)).map(|(_, path)| (root, key.clone(), path)));
            }
            jobs.extend(
                children(&root.join(REDISTRIBS))
                    .filter(|(key, _)| key.parse::<Sha256>().is_ok())
                    .map(|(key, path)| (root, key, path)),
            );
        }
        // Nothing reads a tree in a read-only cache.
        jobs.extend(children(&self.root.join(TREES)).map(|(key, entry)| (&*self.root, key, entry.join(TREE))));
        jobs.retain(|(_, _, path)| path.exists());
        let check = |(root, key, path): &(&Path, String, PathBuf)| {
            let is_ours = *root == self.root;
            let in_use = is_ours.then(|| self.lock_in_use(key));
            let description = match path.is_file() {
                true => (Sha256::of_file(path).ok() != path.file_name().and_then(|name| name.to_str()?.parse().ok()))
                    .then(|| format!("the cached {} is changed", path.display())),
                false if path.ends_with(TREE) => verify_tree(path).err().map(|edits| edits.to_string()),
                false => StoredPart::open(path, Depth::Content, is_ours).err(),
            };
            drop(in_use);
            Ok::<_, Error>(description.map(|description| (description, is_ours, key.clone(), path.clone())))
        };
        let damaged = parallel::map(&jobs, parallel::cores(), check)?.into_iter().flatten();
        let damage = damaged.map(|(description, is_ours, key, path)| Damage {
            description,
            remedy: match path.ends_with(TREE) {
                true => Remedy::LeftToRun,
                false if is_ours && self.remove_unless_in_use(&key, &path).unwrap_or(false) => Remedy::Removed,
                false => Remedy::Impossible,
            },
        });
        Ok((jobs.len(), damage.collect()))
    }

    pub(super) fn remove_unless_in_use(&self, key: &str, path: &Path) -> Result<bool> {
        let Some(_lock) = self.locks().unless_in_use(key).map_err(|error| self.unwritable(error))? else {
            return Ok(false);
        };
        let trash = self.root.join(STAGING).join(key);
        // Another prune may have removed the file since it was listed.
        if path.is_file()
            && let Err(error) = fs_err::remove_file(path)
            && path.exists()
        {
            return Err(error.into());
        }
        remove_folder(&trash)?;
        if path.exists() {
            // It is moved away first, so that a kill cannot leave half of an entry behind.
            create_shared_folder(&self.root.join(STAGING))?;
            fs_err::rename(path, &trash)?;
            remove_folder(&trash)?;
        }
        Ok(true)
    }

    /// Running jobs add and remove files meanwhile, so what cannot be read counts as not there.
    fn items(&self, bucket: &'static str) -> Vec<Item> {
        let item = |(key, path): (String, PathBuf)| {
            let files = walkdir::WalkDir::new(&path)
                .into_iter()
                .filter_map(|entry| entry.ok()?.path().symlink_metadata().ok())
                .filter(|found| found.is_file());
            // Unfinished downloads have holes.
            let bytes = files.map(|file| file.len().min(file.blocks() * 512)).sum();
            Some(Item { bucket, key, bytes, used: path.metadata().ok()?.modified().ok()?, path })
        };
        children(&self.root.join(bucket)).filter_map(item).collect()
    }
}

fn is_private_to_another_user(path: &Path) -> bool {
    std::fs::read_dir(path).is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied)
}

pub(super) fn children(folder: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))
        .filter(|(name, _)| !name.starts_with('.'))
}
