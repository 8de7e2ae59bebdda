//! Brings a folder from its old tree to a new one. What is unchanged, and what cudapin did not write, is left alone.
//!
//! The files that differ are first written to a staging folder. If nothing tells that folder from the old one, it gets
//! hard links to the other files, and the two are exchanged in one step. Otherwise the files are moved in one by one,
//! so that the user's files never move and each folder keeps its owner and mode.

use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::changes::Changes;
use super::contents::FolderSurvey;
use super::destination::{Destination, REPLACED, STAGING, is_working_name};
use super::folders::{Unlocked, create_parents, create_readable, look_alike};
use super::verify::{INVENTORY, InventoryFile};
use super::{LinkMode, Tree};
use crate::base::error::{Error, Result};
use crate::base::hint::{self, Hint, Setting};
use crate::base::report;
use crate::fetch::archive::Inventory;

impl Destination {
    pub(super) fn update(&self, tree: &Tree, mode: LinkMode, unlocked: &mut Unlocked) -> Result<Vec<PathBuf>> {
        let wanted = InventoryFile::of(tree.inventory());
        if !self.folder.exists() {
            let staging = self.beside(STAGING);
            create_readable(&staging)?;
            tree.write(&staging, mode)?;
            wanted.write(&staging)?;
            fs_err::rename(&staging, &self.folder)?;
            return Ok(Vec::new());
        }

        // Without a readable inventory, only files that equal the new ones count as cudapin's.
        let stored = InventoryFile::read(&self.folder).unwrap_or_else(|_| InventoryFile::of(Inventory::default()));
        let mut survey = FolderSurvey::of(&self.folder, &stored.inventory, &wanted.inventory)?;
        survey.foreign.retain(|path| !is_working_name(path));
        self.check_for_obstacles(&survey, &wanted.inventory)?;
        let changes = Changes::of(&self.folder, &survey.our_files, &stored, &wanted.inventory, mode)?;
        self.check_for_edits(&changes)?;
        if changes.is_empty() && stored == wanted {
            return Ok(survey.foreign);
        }

        survey.our_folders.iter().for_each(|folder| unlocked.add(&self.folder.join(folder)));
        let is_only_old_tree =
            survey.foreign.is_empty() && survey.our_files.iter().all(|path| stored.inventory.files.contains_key(path));
        let twin =
            if self.can_exchange && is_only_old_tree && unlocked.is_empty() { self.twin(&survey)? } else { None };
        let staging = match &twin {
            Some(twin) => twin.clone(),
            // What is created inside the folder inherits its group and access list.
            None => create_readable(&self.folder.join(STAGING)).map(|()| self.folder.join(STAGING))?,
        };
        // A hard link has the time of the cache's file, which may be earlier than what was built from the old tree.
        let has_old_tree = !stored.inventory.files.is_empty();
        let mode = if has_old_tree && mode == LinkMode::Hardlink { LinkMode::Auto } else { mode };
        tree.write_some(&staging, mode, |path| changes.written.contains(path))?;
        for path in &changes.unshared {
            let time = fs_err::metadata(self.folder.join(path))?.modified()?;
            fs_err::File::open(staging.join(path))?.set_modified(time)?;
        }
        if twin.is_none() || !self.exchange(&staging, &changes, &wanted)? {
            self.move_files(&staging, &survey, changes, stored, &wanted)?;
        }
        Ok(survey.foreign)
    }

    fn check_for_obstacles(&self, survey: &FolderSurvey, wanted: &Inventory) -> Result<()> {
        let obstacles: Vec<_> = survey.obstacles(wanted).map(|path| self.folder.join(path)).collect();
        if obstacles.is_empty() {
            return Ok(());
        }
        let paths = report::first_few(obstacles.iter().map(|path| path.display()));
        Err(Error::tree(format!("the new tree needs the place of {paths}, which cudapin did not write")).with_hint(
            format!("move or unmount what is there, or run again with another {} folder", hint::name("--out")),
        ))
    }

    fn check_for_edits(&self, changes: &Changes) -> Result<()> {
        if changes.edited.is_empty() || self.discards_edits {
            return Ok(());
        }
        let (folder, files) = (self.folder.display(), report::lines(&changes.edited));
        let force = Hint::Settings(vec![Setting::switch("--force")]);
        Err(Error::tree(format!("nothing was changed, because these files of {folder} were edited:{files}"))
            .with_hint(format!("move them elsewhere to keep your edits, or run again with {force} to discard those")))
    }

    /// An empty staging folder beside the old one, unless an exchange would change some folder's owner or mode.
    fn twin(&self, survey: &FolderSurvey) -> io::Result<Option<PathBuf>> {
        let staging = self.beside(STAGING);
        create_readable(&staging)?;
        let below = survey.our_folders.iter().map(|folder| self.folder.join(folder));
        Ok(below.chain([self.folder.clone()]).all(|folder| look_alike(&folder, &staging)).then_some(staging))
    }

    /// False if the file system cannot link the files or move the folder, as with a lower layer of a container image.
    fn exchange(&self, staging: &Path, changes: &Changes, wanted: &InventoryFile) -> Result<bool> {
        create_parents(staging, wanted.inventory.files.keys())?;
        let mut unchanged = wanted.inventory.files.keys().filter(|path| !changes.written.contains(*path));
        if !unchanged.all(|path| fs_err::hard_link(self.folder.join(path), staging.join(path)).is_ok()) {
            return Ok(false);
        }
        wanted.write(staging)?;
        if renameat_with(CWD, staging, CWD, &self.folder, RenameFlags::EXCHANGE).is_ok() {
            return Ok(true);
        }
        // NFS cannot exchange. There the folder is absent for an instant, but never partial.
        let replaced = self.beside(REPLACED);
        if fs_err::rename(&self.folder, &replaced).is_err() {
            return Ok(false);
        }
        if let Err(error) = fs_err::rename(staging, &self.folder) {
            fs_err::rename(&replaced, &self.folder)?;
            return Err(error.into());
        }
        Ok(true)
    }

    fn move_files(
        &self,
        staging: &Path,
        survey: &FolderSurvey,
        changes: Changes,
        mut both: InventoryFile,
        wanted: &InventoryFile,
    ) -> Result<()> {
        let publish = |stored: &InventoryFile| -> Result<()> {
            stored.write(staging)?;
            Ok(fs_err::rename(staging.join(INVENTORY), self.folder.join(INVENTORY))?)
        };
        // Until the end, the inventory lists both trees. After a kill, `verify` then fails, and the next fetch still
        // knows every file that is cudapin's, and takes none of them for edited.
        both.inventory.files.extend(wanted.inventory.files.clone());
        both.outgoing = changes.outgoing;
        publish(&both)?;
        changes.removed.iter().try_for_each(|path| fs_err::remove_file(self.folder.join(path)))?;
        survey.remove_emptied_folders(&self.folder, &wanted.inventory)?;
        create_parents(&self.folder, &changes.written)?;
        changes.written.iter().try_for_each(|path| fs_err::rename(staging.join(path), self.folder.join(path)))?;
        publish(wanted)
    }
}
