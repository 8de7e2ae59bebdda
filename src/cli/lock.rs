use super::options::Selection;
use crate::error::Result;
use crate::operations::LockOptions;
use crate::report;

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
        let operations = self.selection.operations()?;
        let path = operations.settings.lock_path();
        let options = LockOptions { replace: self.replace, part_pins: !self.no_part_pins };
        if self.check || operations.settings.is_locked()? {
            operations.check_lock(&options)?;
            return report::result(format!("{} is up to date", path.display()));
        }
        let new = operations.lock(&options)?;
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
