//! What cudapin knows of conda-forge, from `third_party/conda/`.

pub mod cuda;
pub mod cxx_runtime;
mod package;
mod pin;
pub mod table;
pub mod toolchain;

pub use package::{Package, subdir_of};
pub use pin::{CHANNEL, PackageFile, PackagePin, channel_url};
