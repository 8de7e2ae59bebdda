use super::options::SelectionFlags;
use crate::base::error::Result;
use crate::base::report;
use crate::catalog::Product;
use crate::commands::operations::{LockOptions, Locked};

/// Write the project's toolkits, or the selection, to cudapin.lock; with neither, renew the lock
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cudapin lock --cuda 13.0.2 --nccl 2.28.9 --platform amd64,aarch64")]
pub struct Arguments {
    /// Write nothing, and fail if the lock would change
    #[arg(long)]
    check: bool,
    /// Write the lock even if CUDAPIN_LOCKED is set, which otherwise means --check
    #[arg(long, conflicts_with_all = ["check", "locked"])]
    write: bool,
    /// Move every set to the newest versions of its CUDA major; name products to move only those
    #[arg(long, num_args = 0.., value_delimiter = ',', ignore_case = true, conflicts_with = "replace", value_name = "PRODUCT")]
    upgrade: Option<Vec<Product>>,
    /// Drop the other sets
    #[arg(long)]
    replace: bool,
    /// Do not download wheels to pin their parts; such wheels are then always fetched whole
    #[arg(long)]
    no_part_pins: bool,
    #[command(flatten)]
    selection: SelectionFlags,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let operations = self.selection.operations()?;
        let path = operations.settings.lock_path()?;
        let upgrade = match self.upgrade {
            Some(named) if named.is_empty() => Product::all().collect(),
            named => named.unwrap_or_default(),
        };
        let options = LockOptions { replace: self.replace, part_pins: !self.no_part_pins, upgrade };
        if self.check || (operations.settings.is_locked() && !self.write) {
            operations.check_lock(&options)?;
            return report::result(format!("{} is up to date", path.display()));
        }
        let Locked { lock: new, moved, changes } = operations.lock(&options)?;
        changes.iter().for_each(report::note);
        if !options.upgrade.is_empty() {
            report::result(if moved.is_empty() { "no newer version is known".into() } else { moved.join("\n") })?;
        }
        let counts = [(new.sets.len(), "version set"), (new.pins.filenames().count(), "pinned file")];
        report::note(format!(
            "{} holds {}",
            path.display(),
            report::list(counts.map(|(count, noun)| report::count(count, noun)))
        ));
        Ok(())
    }
}
