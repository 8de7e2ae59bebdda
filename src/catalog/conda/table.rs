//! The table of pinned packages. It is parsed only by a run that takes a package.

use std::path::Path;
use std::sync::LazyLock;

use super::pin::PackagePin;
use crate::base::error::{Error, Result};
use crate::base::files::write_atomic;
use crate::catalog::tables::{print, rows};

pub static PACKAGES: LazyLock<Vec<PackagePin>> =
    LazyLock::new(|| rows(include_str!("../../../third_party/conda/packages.tsv")).expect("the embedded table parses"));

pub fn read(file: &Path) -> Result<Vec<PackagePin>> {
    rows(&fs_err::read_to_string(file)?).map_err(|error| Error::io(error.to_string()).context(file.display()))
}

pub fn write(file: &Path, mut pins: Vec<PackagePin>) -> Result<()> {
    pins.iter_mut().for_each(|pin| pin.from_server = false);
    pins.sort();
    Ok(write_atomic(&print(&pins)?[..], file, 0o644)?)
}
