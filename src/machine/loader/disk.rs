//! The machine's own files.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::rc::Rc;

use object::ReadCache;

use super::{Files, Lookup, Object, Unreadable};

/// Reads each file once.
#[derive(Default)]
pub struct Disk {
    /// By device and inode.
    objects: RefCell<HashMap<(u64, u64), Lookup>>,
}

impl Files for Disk {
    fn open(&self, path: &Path) -> Lookup {
        let metadata = path.metadata().ok()?;
        let read = || {
            if !metadata.is_file() {
                return Some(Err(Unreadable::Damaged("it is not a regular file")));
            }
            Some(Object::parse(&ReadCache::new(File::open(path).ok()?)).map(Rc::new))
        };
        self.objects.borrow_mut().entry((metadata.dev(), metadata.ino())).or_insert_with(read).clone()
    }
}
