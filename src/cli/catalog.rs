use std::path::PathBuf;

use super::options::Access;
use crate::catalog::{Product, Version, tables};
use crate::error::{Error, Result};
use crate::lock::{self, refresh};
use crate::request::choice;

/// Refresh the catalog's tables in a checkout of cudapin
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cudapin catalog third_party/nvidia --wheels --manifest cuda=13.3.0")]
pub struct Arguments {
    /// The folder of the tables
    dir: PathBuf,
    /// Add every release and wheel that the sources list
    #[arg(long)]
    wheels: bool,
    /// Add this manifest of NVIDIA's and its archives; repeatable
    #[arg(long, value_parser = release, value_name = "PRODUCT=RELEASE")]
    manifest: Vec<(Product, Version)>,
    /// Add the part pins of this lock
    #[arg(long, value_name = "FILE")]
    part_pins: Option<PathBuf>,
    #[command(flatten)]
    access: Access,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let store = self.access.settings()?.store()?;
        let mut catalog = tables::read(&self.dir)?;
        if self.wheels {
            refresh::add_wheels(&mut catalog, &store)?;
        }
        for (product, release) in &self.manifest {
            refresh::add_manifest(&mut catalog, &store, *product, release)?;
        }
        if let Some(lock) = &self.part_pins {
            let pins = lock::read(lock)?.pins;
            catalog.merge(crate::catalog::Pins { wheels: pins.wheels, parts: pins.parts, ..Default::default() })?;
        }
        tables::write(&self.dir, catalog)
    }
}

fn release(text: &str) -> Result<(Product, Version)> {
    let (product, release) = text.split_once('=').ok_or(Error::request("write, for example, cuda=13.3.0"))?;
    Ok((choice(product)?, release.parse()?))
}
