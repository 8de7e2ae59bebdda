//! File locks between processes. The kernel drops them when a process dies, and the files are never deleted.

use std::fs::TryLockError;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::digest::Sha256;
use crate::sys::parallel;

const FOLDER: &str = "locks-v1";
/// With the memory that each xz thread may use, this bounds one process.
const XZ_THREADS_PER_PROCESS: usize = 4;

pub struct Locks(PathBuf);

pub struct Lock {
    _file: std::fs::File,
}

impl Locks {
    pub fn of_cache(root: &Path) -> Self {
        Self(root.join(FOLDER))
    }

    /// Shared by all who read or fill an entry. Pruning passes such an entry by.
    pub fn in_use(&self, key: &str) -> io::Result<Lock> {
        let file = self.open(&format!("{key}.use"))?;
        file.lock_shared()?;
        Ok(Lock { _file: file })
    }

    pub fn unless_in_use(&self, key: &str) -> io::Result<Option<Lock>> {
        self.try_take(&format!("{key}.use"))
    }

    /// Held by the one job that downloads. No job waits for a second one while it holds this, so none can deadlock.
    pub fn filling(&self, key: &str, on_wait: impl Fn()) -> io::Result<Lock> {
        let name = format!("{key}.fill");
        if let Some(lock) = self.try_take(&name)? {
            return Ok(lock);
        }
        on_wait();
        let file = self.open(&name)?;
        file.lock()?;
        Ok(Lock { _file: file })
    }

    /// One lock for each xz thread: at least one, and more if they are free and of use.
    /// All processes on this cache together run one thread a core.
    pub fn xz_threads(&self, several: bool) -> io::Result<Vec<Lock>> {
        let cores = parallel::cores();
        let first = std::process::id() as usize;
        let machine = machine();
        loop {
            let free = (0..cores.min(XZ_THREADS_PER_PROCESS))
                .filter_map(|offset| self.try_take(&format!("xz-{machine}-{}", (first + offset) % cores)).transpose());
            let taken = free.take(if several { usize::MAX } else { 1 }).collect::<io::Result<Vec<_>>>()?;
            if !taken.is_empty() {
                return Ok(taken);
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// One of `count` connections to `host` that this machine's processes share, if one is free.
    pub fn connection(&self, host: &str, count: usize) -> io::Result<Option<Lock>> {
        // A host's name may be too long for a file's.
        let name = format!("connection-{}-{:.16}", machine(), Sha256::of(host).to_string());
        (0..count).find_map(|number| self.try_take(&format!("{name}-{number}")).transpose()).transpose()
    }

    fn try_take(&self, name: &str) -> io::Result<Option<Lock>> {
        let file = self.open(name)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock { _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn open(&self, name: &str) -> io::Result<std::fs::File> {
        fs_err::create_dir_all(&self.0)?;
        Ok(fs_err::OpenOptions::new().read(true).write(true).create(true).open(self.0.join(name))?.into())
    }
}

/// Machines may share a cache, but each has its own cores and its own address.
fn machine() -> String {
    rustix::system::uname().nodename().to_string_lossy().replace('/', "_")
}
