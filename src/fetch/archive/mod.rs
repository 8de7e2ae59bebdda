//! Unpacks wheels, tarballs and conda packages from any reader into a staging folder, sorted into parts. It knows nothing of HTTP.

mod codec;
pub mod conda;
mod error;
mod excerpt;
mod inventory;
mod layout;
mod staging;
pub mod tarball;
pub mod wheel;

#[cfg(fuzzing)]
pub use codec::fuzz_deflate;
pub use codec::xz;
pub use error::{ArchiveError, MAX_UNPACKED_BYTES};
pub use excerpt::{Excerpt, restart_points};
pub use inventory::{Entry, FileFacts, Inventory, LICENSES};
pub use layout::{Mapper, normalize};
pub use staging::Staging;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Wheel,
    Zip,
    Tar,
    TarGz,
    TarXz,
    Conda,
}

impl Kind {
    /// The kind, and the name without its extension.
    pub fn of(filename: &str) -> Result<(Self, &str), ArchiveError> {
        let endings = [
            (".whl", Self::Wheel),
            (".zip", Self::Zip),
            (".tar", Self::Tar),
            (".tar.gz", Self::TarGz),
            (".tgz", Self::TarGz),
            (".tar.xz", Self::TarXz),
            (".txz", Self::TarXz),
            (".conda", Self::Conda),
        ];
        let lower = filename.to_ascii_lowercase();
        let (ending, kind) =
            endings.into_iter().find(|(ending, _)| lower.ends_with(ending)).ok_or(ArchiveError::UnknownKind)?;
        Ok((kind, &filename[..filename.len() - ending.len()]))
    }
}
