use std::path::PathBuf;

use globset::{Glob, GlobSet};

use super::options::Access;
use crate::base::error::{Error, Result};
use crate::catalog::{Pins, Product, Version, tables};
use crate::plan::lock;
use crate::plan::provider::refresh;
use crate::plan::selection::choice;

/// Refresh the catalog's tables in a checkout of cudapin
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cudapin catalog third_party/nvidia --wheels --manifest cuda=13.3.0")]
pub struct Arguments {
    /// The folder of the tables
    dir: PathBuf,
    /// Add every release and wheel that the sources list
    #[arg(long)]
    wheels: bool,
    /// Add this release list of NVIDIA's and its archives; repeatable
    #[arg(long, value_parser = release, value_name = "PRODUCT=RELEASE")]
    manifest: Vec<(Product, Version)>,
    /// Download each wheel that lacks part pins or stub pins, and add them; globs choose wheels by file name
    #[arg(long, num_args = 0.., value_name = "GLOB")]
    fill_pins: Option<Vec<Glob>>,
    /// With --fill-pins, stop after this many wheels; the next run goes on from there
    #[arg(long, requires = "fill_pins", value_name = "COUNT")]
    limit: Option<usize>,
    /// Add the conda packages that the sources list to this table
    #[arg(long, value_name = "FILE")]
    packages: Option<PathBuf>,
    /// Add the part pins and stub pins of this lock
    #[arg(long, value_name = "FILE")]
    part_pins: Option<PathBuf>,
    #[command(flatten)]
    access: Access,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let store = self.access.settings()?.store()?;
        let mut catalog = tables::read(&self.dir)?;
        if let Some(table) = &self.packages {
            crate::plan::provider::add_packages(table, &store)?;
        }
        if self.wheels {
            refresh::add_wheels(&mut catalog, &store)?;
        }
        for (product, release) in &self.manifest {
            refresh::add_redistrib(&mut catalog, &store, *product, release)?;
        }
        if let Some(lock) = &self.part_pins {
            let Pins { wheels, parts, stubs, .. } = lock::read(lock)?.pins;
            catalog.merge(Pins { wheels, parts, stubs, ..Pins::default() })?;
        }
        tables::write(&self.dir, catalog.clone())?;
        let Some(globs) = &self.fill_pins else { return Ok(()) };
        let chosen = GlobSet::new(globs).map_err(|error| Error::request(error.to_string()))?;
        let is_chosen = |filename: &str| chosen.is_empty() || chosen.is_match(filename);
        refresh::fill_pins(&self.dir, catalog, &store, is_chosen, self.limit.unwrap_or(usize::MAX))
    }
}

fn release(text: &str) -> Result<(Product, Version)> {
    let (product, release) = text.split_once('=').ok_or(Error::request("write, for example, cuda=13.3.0"))?;
    Ok((choice(product)?, release.parse()?))
}
