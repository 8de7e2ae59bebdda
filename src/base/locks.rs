//! File locks between the processes that use one cache. The kernel releases a lock when its process dies.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::files::open_shared;
use super::parallel;
use crate::base::digest::Sha256;

const FOLDER: &str = "locks-v1";
const IN_USE: &str = ".use";
const FILLING: &str = ".fill";
/// With the memory that each xz thread may use, this bounds one process.
const XZ_THREADS_PER_PROCESS: usize = 4;
/// Pruning usually holds an entry for less than this, so a shorter wait is not reported.
const BRIEF_WAIT: Duration = Duration::from_secs(2);

pub struct Locks(PathBuf);

pub struct FileLock(File);

/// A number that all of a machine's processes add to. Two additions at the same instant may count as one.
pub struct Counter(FileLock);

impl Locks {
    pub fn of_cache(root: &Path) -> Self {
        Self(root.join(FOLDER))
    }

    /// Shared by all who read or fill an entry. Pruning skips an entry while anyone holds this.
    pub fn in_use(&self, key: &str, on_wait: impl Fn()) -> io::Result<FileLock> {
        self.take_shared(&format!("{key}{IN_USE}"), on_wait)
    }

    /// As [`Self::in_use`] for a cache that must not be written, so only if its lock file exists and is free.
    pub fn in_use_without_writing(&self, key: &str) -> Option<FileLock> {
        let file = File::open(self.0.join(format!("{key}{IN_USE}"))).ok()?;
        file.try_lock_shared().ok().map(|()| FileLock(file))
    }

    pub fn unless_in_use(&self, key: &str) -> io::Result<Option<FileLock>> {
        self.try_take(&format!("{key}{IN_USE}"))
    }

    /// Held by the one job that downloads an entry. A job holds only one of these at a time, so none can deadlock.
    pub fn filling(&self, key: &str, on_wait: impl Fn()) -> io::Result<FileLock> {
        self.take(&format!("{key}{FILLING}"), |file| {
            if !was_free(file.try_lock())? {
                on_wait();
                file.lock()?;
            }
            Ok(true)
        })?
        .ok_or(io::ErrorKind::WouldBlock.into())
    }

    /// The free slots for xz threads beyond a decoder's first, which needs no slot. A machine has one slot for each
    /// core but one, so that many processes together do not use a decoder's memory many times over.
    pub fn extra_xz_threads(&self) -> Vec<FileLock> {
        let machine = machine();
        let free = (1..parallel::cores()).filter_map(|slot| self.try_take(&format!("xz-{machine}-{slot}")).ok()?);
        free.take(XZ_THREADS_PER_PROCESS - 1).collect()
    }

    /// One of the `count` slots for connections to `host` that this machine's processes share, if one is free.
    pub fn connection(&self, host: &str, count: usize) -> Option<FileLock> {
        let name = name_for_host("connection", host);
        (0..count).find_map(|slot| self.try_take(&format!("{name}-{slot}")).ok()?)
    }

    /// Counts the bytes that this machine's processes receive from `host`.
    pub fn traffic(&self, host: &str) -> io::Result<Counter> {
        self.take_shared(&name_for_host("traffic", host), || ()).map(Counter)
    }

    /// Deletes the lock files that nobody holds. An entry that `exists` keeps its file, for jobs that cannot create it.
    pub fn remove_unused(&self, exists: impl Fn(&str) -> bool) -> io::Result<()> {
        let names = std::fs::read_dir(&self.0).into_iter().flatten().flatten();
        for name in names.filter_map(|entry| entry.file_name().into_string().ok()) {
            // Whoever fills an entry also has it in use, so that lock guards both files.
            let key = name.strip_suffix(IN_USE).or(name.strip_suffix(FILLING));
            let names = key.map_or(vec![name.clone()], |key| vec![format!("{key}{FILLING}"), format!("{key}{IN_USE}")]);
            if !key.is_some_and(&exists)
                && let Some(_lock) = self.try_take(&names[names.len() - 1])?
            {
                for name in names {
                    std::fs::remove_file(self.0.join(name)).ok();
                }
            }
        }
        Ok(())
    }

    fn take_shared(&self, name: &str, on_wait: impl Fn()) -> io::Result<FileLock> {
        let started = Instant::now();
        while started.elapsed() < BRIEF_WAIT {
            if let Some(lock) = self.take(name, |file| was_free(file.try_lock_shared()))? {
                return Ok(lock);
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        on_wait();
        self.take(name, |file| file.lock_shared().map(|()| true))?.ok_or(io::ErrorKind::WouldBlock.into())
    }

    fn try_take(&self, name: &str) -> io::Result<Option<FileLock>> {
        self.take(name, |file| was_free(file.try_lock()))
    }

    /// `lock` says whether it got the lock.
    fn take(&self, name: &str, lock: impl Fn(&File) -> io::Result<bool>) -> io::Result<Option<FileLock>> {
        let path = self.0.join(name);
        loop {
            let file = File::from(open_shared(&path, fs_err::OpenOptions::new().read(true).write(true))?);
            if !lock(&file)? {
                return Ok(None);
            }
            // If pruning deleted the file meanwhile, this lock excludes nobody, so start again with a new file.
            let inode = file.metadata()?.ino();
            if path.metadata().is_ok_and(|current| current.ino() == inode) {
                return Ok(Some(FileLock(file)));
            }
        }
    }
}

impl FileLock {
    /// Leaves the lock to the program that replaces this one, and to its children, until the last of them ends.
    pub fn pass_to_next_program(self) -> io::Result<()> {
        // Shell scripts reuse the low descriptors, which would release the lock.
        const LOWEST_DESCRIPTOR: i32 = 40;
        let descriptor = rustix::io::fcntl_dupfd_cloexec(&self.0, LOWEST_DESCRIPTOR)?;
        rustix::io::fcntl_setfd(&descriptor, rustix::io::FdFlags::empty())?;
        std::mem::forget(descriptor);
        Ok(())
    }
}

impl Counter {
    pub fn get(&self) -> u64 {
        let mut bytes = [0; 8];
        self.0.0.read_exact_at(&mut bytes, 0).map_or(0, |()| u64::from_le_bytes(bytes))
    }

    pub fn add(&self, amount: u64) {
        self.0.0.write_all_at(&self.get().wrapping_add(amount).to_le_bytes(), 0).ok();
    }
}

fn was_free(outcome: Result<(), TryLockError>) -> io::Result<bool> {
    match outcome {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Holds a digest of the host, whose own name may be too long for a file name.
fn name_for_host(purpose: &str, host: &str) -> String {
    format!("{purpose}-{}-{:.16}", machine(), Sha256::of(host).to_string())
}

/// Machines may share a cache, but each has its own cores and its own network link.
fn machine() -> String {
    rustix::system::uname().nodename().to_string_lossy().replace('/', "_")
}
