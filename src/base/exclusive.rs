//! Lets one process at a time write a user's file or folder, and leaves no lock file behind.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::base::report;

/// A shorter wait is not worth a message.
const SILENT_WAIT: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(10);

/// The right to write, until this is dropped or the process dies.
pub struct Exclusive {
    lock_file: PathBuf,
    _handle: File,
}

impl Exclusive {
    /// `guarded` names what will be written, for the message about a long wait.
    pub fn take(lock_file: &Path, guarded: &Path) -> io::Result<Self> {
        let started = Instant::now();
        let mut has_reported = false;
        loop {
            // A holder deletes the file when it is done, so each attempt opens it anew and checks that it is still there.
            let handle: File = fs_err::OpenOptions::new().append(true).create(true).open(lock_file)?.into();
            let is_current =
                || lock_file.metadata().is_ok_and(|now| handle.metadata().is_ok_and(|ours| ours.ino() == now.ino()));
            match handle.try_lock() {
                Ok(()) if is_current() => return Ok(Self { lock_file: lock_file.to_owned(), _handle: handle }),
                Ok(()) | Err(TryLockError::WouldBlock) => std::thread::sleep(POLL),
                Err(TryLockError::Error(error)) => return Err(error),
            }
            if !has_reported && started.elapsed() > SILENT_WAIT {
                report::note(format!("waiting for another cudapin to finish writing {}", guarded.display()));
                has_reported = true;
            }
        }
    }
}

impl Drop for Exclusive {
    fn drop(&mut self) {
        // A file that stays does no harm: the next process locks it again.
        std::fs::remove_file(&self.lock_file).ok();
    }
}
