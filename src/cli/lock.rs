use super::options::{self, Selection};
use crate::error::{Error, Result};
use crate::lock::{self, Locker};
use crate::report;
use crate::request::Request;
use crate::resolve::{Lock, VersionSet};
use crate::sys::files::write_atomic;

/// Add the selection to cudapin.lock, pinning releases that the catalog lacks; with none, renew the lock
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cudapin lock --cuda 13.0.2 --nccl 2.28.9 --platform amd64,aarch64")]
pub struct Arguments {
    /// Write nothing, and fail if the lock would change
    #[arg(long)]
    check: bool,
    /// Drop the other version sets and overrides
    #[arg(long)]
    replace: bool,
    /// Do not download wheels to pin their parts; such wheels are then always fetched whole
    #[arg(long)]
    no_part_pins: bool,
    #[command(flatten)]
    selection: Selection,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let variables = self.selection.variables()?;
        let check = self.check || options::switch(&variables, options::LOCKED_VARIABLE)?;
        let (path, store) = (options::lock_path(&variables), self.selection.access.store(&variables)?);
        let old = if path.exists() { lock::read(&path)? } else { Lock::default() };
        let kept = if self.replace { &Lock::default() } else { &old };
        let selected = self.selection.requests(&variables)?;

        let mut locker = Locker::new(old.clone(), &store)?;
        kept.overrides
            .iter()
            .chain(&selected[0].overrides)
            .try_for_each(|replacement| locker.add_override(replacement))?;
        let mut requests: Vec<Request> = kept.sets.iter().flat_map(VersionSet::requests).collect();
        // With nothing selected and nothing locked, the empty request gives the right complaint.
        if !selected[0].is_empty() || requests.is_empty() {
            requests.extend(selected.iter().cloned());
        }
        locker.add_all(&requests)?;
        let new = locker.finish(!check && !self.no_part_pins)?;

        if check {
            return match lock::difference(&old, &new) {
                None => report::result(format!("{} is up to date", path.display())),
                Some(difference) => Err(Error::lock(format!("{} is out of date: {difference}", path.display()))
                    .with_hint(format!("run `{}`", selected[0].lock_command()))),
            };
        }
        if new != old {
            // Through a link, the file that it leads to is the one to replace.
            write_atomic(
                lock::to_text(&new)?.as_bytes(),
                &std::fs::canonicalize(&path).unwrap_or_else(|_| path.clone()),
                0o644,
            )?;
        }
        let counts =
            [(new.sets.len(), "version set"), (new.pins.wheels.len(), "wheel"), (new.pins.archives.len(), "archive")];
        report::note(format!(
            "{} holds {}",
            path.display(),
            report::list(counts.map(|(count, noun)| report::count(count, noun)))
        ));
        Ok(())
    }
}
