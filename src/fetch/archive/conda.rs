//! conda packages. Each is a zip file of two zstd tarballs: the files, and what is known about them.

use std::io::{Read, Seek};

use rattler_conda_types::package::PathsJson;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use zip::ZipArchive;

use super::codec::zstd;
use super::error::ArchiveError;
use super::staging::Staging;
use super::tarball;

type Result<T> = std::result::Result<T, ArchiveError>;

const FORMAT_VERSION: u64 = 2;
/// For the tarball that describes the package, parts of which are read into memory.
const MAX_INFO_BYTES: u64 = 64 << 20;

pub fn unpack(file: impl Read + Seek, staging: &Staging) -> Result<()> {
    let mut package = open(file)?;
    let mut paths = None;
    for_each_info_file(&mut package, |name, size, content| {
        if name == "info/paths.json" {
            paths = Some(json::<PathsJson>(name, content)?);
        } else if staging.destination(name).is_some()
            && let Some(license) = staging.admit(name, size)?
        {
            staging.file(license, content, size, false, None)?;
        }
        Ok(())
    })?;
    // conda writes the installation's folder into such a file, but a tree must work wherever it is moved.
    let paths = paths.ok_or_else(|| ArchiveError::corrupt("it has no info/paths.json"))?.paths;
    let with_placeholder = paths.iter().filter(|entry| entry.prefix_placeholder.is_some());
    let mut names = with_placeholder.map(|entry| entry.relative_path.to_string_lossy());
    if !staging.allows_placeholders()
        && let Some(name) = names.find(|name| staging.destination(name).is_some())
    {
        return Err(ArchiveError::PrefixPlaceholder(name.into_owned()));
    }
    tarball::unpack_decoded(&mut tarball_of(&mut package, "pkg-")?, staging)
}

/// The package's own `info/index.json`.
pub fn index<T: DeserializeOwned>(file: impl Read + Seek) -> Result<T> {
    let mut index = None;
    for_each_info_file(&mut open(file)?, |name, _, content| {
        if name == "info/index.json" {
            index = Some(json(name, content)?);
        }
        Ok(())
    })?;
    index.ok_or_else(|| ArchiveError::corrupt("it has no info/index.json"))
}

fn open<R: Read + Seek>(file: R) -> Result<ZipArchive<R>> {
    #[derive(Deserialize)]
    struct Metadata {
        conda_pkg_format_version: u64,
    }
    let mut package = ZipArchive::new(file).map_err(ArchiveError::corrupt)?;
    if package.has_duplicate_names() {
        return Err(ArchiveError::corrupt("two members have one name"));
    }
    let metadata = package.by_name("metadata.json").map_err(|_| ArchiveError::corrupt("it has no metadata.json"))?;
    match json::<Metadata>("metadata.json", metadata)?.conda_pkg_format_version {
        FORMAT_VERSION => Ok(package),
        other => Err(ArchiveError::corrupt(format!(
            "it has version {other} of conda's format, and cudapin reads version {FORMAT_VERSION}"
        ))),
    }
}

/// The decoded bytes of the one tarball whose name starts so.
fn tarball_of<'a>(package: &'a mut ZipArchive<impl Read + Seek>, start: &str) -> Result<impl Read + 'a> {
    let is_wanted = |index: &usize| {
        let name = package.by_index_data(*index).ok().and_then(|entry| Some(entry.name().ok()?.into_owned()));
        name.is_some_and(|name| name.starts_with(start) && name.ends_with(".tar.zst"))
    };
    let [index] = (0..package.len()).filter(is_wanted).collect::<Vec<_>>()[..] else {
        return Err(ArchiveError::corrupt(format!("it must hold exactly one {start}*.tar.zst")));
    };
    zstd::Decoder::new(package.by_index(index).map_err(ArchiveError::corrupt)?).map_err(ArchiveError::corrupt)
}

/// `visit` gets the name, the size and the content of each regular file below `info/`.
fn for_each_info_file(
    package: &mut ZipArchive<impl Read + Seek>,
    mut visit: impl FnMut(&str, u64, &mut dyn Read) -> Result<()>,
) -> Result<()> {
    let mut bytes = Vec::new();
    tarball_of(package, "info-")?.take(MAX_INFO_BYTES + 1).read_to_end(&mut bytes).map_err(ArchiveError::corrupt)?;
    if bytes.len() as u64 > MAX_INFO_BYTES {
        return Err(ArchiveError::corrupt("its info is larger than the limit of 64 MiB"));
    }
    for entry in tar::Archive::new(&bytes[..]).entries().map_err(ArchiveError::corrupt)? {
        let mut entry = entry.map_err(ArchiveError::corrupt)?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).trim_start_matches("./").to_owned();
        if entry.header().entry_type().is_file() && name.starts_with("info/") {
            visit(&name, entry.size(), &mut entry)?;
        }
    }
    Ok(())
}

fn json<T: DeserializeOwned>(name: &str, content: impl Read) -> Result<T> {
    let mut bytes = Vec::new();
    content.take(MAX_INFO_BYTES).read_to_end(&mut bytes).map_err(ArchiveError::corrupt)?;
    serde_json::from_slice(&bytes).map_err(|error| ArchiveError::corrupt(format!("{name}: {error}")))
}
