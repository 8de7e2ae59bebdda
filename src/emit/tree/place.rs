//! Puts a tree on disk, by reflink, hard link or copy.

use std::cmp::Reverse;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::folders::create_parents;
use super::{Node, Tree, is_script};
use crate::base::error::Result;
use crate::base::parallel;
use crate::base::report;
use crate::fetch::archive::FileFacts;
use crate::plan::selection::LinkMode;

const MAX_THREADS: usize = 8;

struct Placer {
    mode: LinkMode,
    /// Cleared when the file system first refuses this way of linking, since it would refuse it for every file.
    may_reflink: AtomicBool,
    has_warned: AtomicBool,
}

impl Tree {
    pub fn write(&self, root: &Path, mode: LinkMode) -> Result<()> {
        self.write_some(root, mode, |_| true)
    }

    pub(super) fn write_some(&self, root: &Path, mode: LinkMode, is_taken: impl Fn(&str) -> bool) -> Result<()> {
        let nodes: Vec<_> = self.nodes.iter().filter(|(path, _)| is_taken(path)).collect();
        create_parents(root, nodes.iter().map(|(path, _)| *path))?;
        let placer = Placer {
            mode,
            may_reflink: AtomicBool::new(mode != LinkMode::Hardlink),
            has_warned: AtomicBool::new(false),
        };
        // Threads that write to one folder wait for each other, so one takes all of a folder's headers.
        let is_beside = |one: &str, other: &str| {
            one.starts_with("include/") && Path::new(one).parent() == Path::new(other).parent()
        };
        let mut runs: Vec<_> = nodes.chunk_by(|(one, _), (other, _)| is_beside(one, other)).collect();
        // Largest first, so that no thread is left copying alone.
        runs.sort_by_cached_key(|run| Reverse(run.iter().map(|(_, node)| node.size()).sum::<u64>()));
        let place =
            |run: &&[(&String, &Node)]| run.iter().try_for_each(|(path, node)| placer.place(node, &root.join(path)));
        Ok(parallel::map(&runs, parallel::cores().min(MAX_THREADS), place).map(drop)?)
    }
}

impl Placer {
    fn place(&self, node: &Node, path: &Path) -> io::Result<()> {
        match node {
            Node::Link(target) => fs_err::os::unix::fs::symlink(target, path),
            Node::Generated(bytes) => {
                let mode = if is_script(bytes) { 0o755 } else { 0o644 };
                fs_err::write(path, bytes).and_then(|()| fs_err::set_permissions(path, Permissions::from_mode(mode)))
            }
            Node::Local(source, facts) => self.file(source, facts, path, false),
            Node::Cached(source, facts) => self.file(source, facts, path, true),
        }
    }

    fn file(&self, source: &Path, facts: &FileFacts, path: &Path, may_share: bool) -> io::Result<()> {
        let is_reflinked = self.may_reflink.load(Relaxed)
            && reflink_copy::reflink(source, path).inspect_err(|error| self.refused(LinkMode::Reflink, error)).is_ok();
        if !is_reflinked {
            self.may_reflink.store(false, Relaxed);
            let may_link = may_share
                && self.mode == LinkMode::Hardlink
                && fs_err::metadata(source)?.mode() & 0o777 == facts.sealed_mode();
            if may_link
                && std::fs::hard_link(source, path).inspect_err(|error| self.refused(LinkMode::Hardlink, error)).is_ok()
            {
                return Ok(());
            }
            fs_err::copy(source, path)?;
        }
        // The mode is the cache's in every link mode, because a hard link cannot have another.
        fs_err::set_permissions(path, Permissions::from_mode(facts.sealed_mode()))
    }

    fn refused(&self, attempted: LinkMode, error: &io::Error) {
        if self.mode == attempted && !self.has_warned.swap(true, Relaxed) {
            report::warn(format!(
                "copying, since the file system refuses the {}: {error}",
                format!("{attempted:?}").to_lowercase()
            ));
        }
    }
}
