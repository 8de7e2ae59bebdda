//! NVIDIA's wheels as they are installed in a `site-packages` folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use base64::Engine;

use super::{entries, file_name};
use crate::base::digest::Sha256;
use crate::base::error::{Error, Result};
use crate::catalog::requirement::split_cuda_suffix;
use crate::catalog::{Component, Part, Product, Version, WheelName};
use crate::fetch::archive::{Mapper, normalize};

/// An installed distribution, as the name of its `.dist-info` folder states it.
pub struct DistInfo {
    pub project: String,
    pub version: String,
    pub folder: PathBuf,
}

/// An installed wheel of a component, or conda's package of its libraries.
#[derive(Clone, Debug)]
pub struct Distribution {
    pub component: String,
    pub product: Product,
    pub project: String,
    pub version: Version,
    /// The number after `-cu` in the project's name.
    pub cuda_major: Option<u32>,
    /// The wheel's `.dist-info` folder, or the package's file in `conda-meta`.
    pub dist_info: PathBuf,
}

/// An installed file, with the digest that the wheel's RECORD gives it.
#[derive(Clone, Debug)]
pub struct RecordedFile {
    pub path: PathBuf,
    pub sha256: Sha256,
}

pub fn dist_infos(site: &Path) -> Vec<DistInfo> {
    let parse = |folder: PathBuf| {
        let (project, version) = file_name(&folder).strip_suffix(".dist-info")?.rsplit_once('-')?;
        Some(DistInfo { project: WheelName::normalize(project), version: version.to_owned(), folder })
    };
    entries(site, |name| name.ends_with(".dist-info")).into_iter().filter_map(parse).collect()
}

/// The wheels of all components that are installed in `site`.
pub fn distributions(site: &Path) -> Vec<Distribution> {
    Distribution::among(&dist_infos(site))
}

impl Distribution {
    pub fn among(installed: &[DistInfo]) -> Vec<Self> {
        let table = Component::table(None);
        let of_component = |found: &DistInfo| {
            let (base, cuda_major) = split_cuda_suffix(&found.project);
            let component = table.iter().find(|component| component.wheel.project.as_deref() == Some(base))?;
            Some(Self {
                component: component.name.clone(),
                product: component.product,
                project: found.project.clone(),
                // NVIDIA reserved some names with empty packages of version 0.0.
                version: found.version.parse().ok().filter(|_| !found.version.starts_with("0.0."))?,
                cuda_major,
                dist_info: found.folder.clone(),
            })
        };
        installed.iter().filter_map(of_component).collect()
    }

    pub fn is_wheel(&self) -> bool {
        file_name(&self.dist_info).ends_with(".dist-info")
    }

    /// The absolute paths of the libraries that a tree would have in `lib`.
    pub fn shared_libraries(&self, component: &Component) -> Result<Vec<PathBuf>> {
        if !self.is_wheel() {
            return Ok(super::conda::shared_libraries(&self.dist_info));
        }
        let is_library =
            |path: &str| Part::of(path) == Part::Libs && Path::new(path).parent() == Some(Path::new("lib"));
        Ok(self.files(component)?.into_iter().filter(|(path, _)| is_library(path)).map(|(_, file)| file.path).collect())
    }

    pub fn site(&self) -> &Path {
        self.dist_info.parent().unwrap_or(&self.dist_info)
    }

    /// Its files, by the path that each has when the wheel is unpacked for a tree.
    ///
    /// Fails if one is missing or has another size. Their digests are left to the caller, who knows which it needs.
    pub fn files(&self, component: &Component) -> Result<BTreeMap<String, RecordedFile>> {
        let record = self.dist_info.join("RECORD");
        let unreadable = |error: csv::Error| self.damaged(format!("cannot read {}: {error}", record.display()));
        let mut rows = csv::ReaderBuilder::new().has_headers(false).from_path(&record).map_err(unreadable)?;
        let filename = format!("{}.whl", self.project);
        let mapper = Mapper::new(&filename, &component.wheel_layout()).map_err(|error| error.about(&filename))?;
        let mut files = BTreeMap::new();
        for row in rows.deserialize::<(String, String, Option<u64>)>() {
            let (name, hash, size) = row.map_err(unreadable)?;
            let destination = normalize(&name).ok().and_then(|member| mapper.destination(&member));
            let Some(destination) = destination.filter(|path| !path.contains("/__pycache__/")) else { continue };
            let Some((sha256, size)) = decode_digest(&hash).zip(size) else {
                return Err(self.damaged(format!("{} has no SHA-256 for {name}", record.display())));
            };
            let path = self.site().join(name);
            match std::fs::metadata(&path) {
                Ok(found) if found.is_file() && found.len() == size => {}
                Ok(_) => return Err(self.damaged(format!("{} has another size than its RECORD gives", path.display()))),
                Err(_) => return Err(self.damaged(format!("{} is missing", path.display()))),
            }
            files.insert(destination, RecordedFile { path, sha256 });
        }
        if files.is_empty() {
            return Err(self.damaged(format!("{} lists none of its files", record.display())));
        }
        Ok(files)
    }

    pub(super) fn damaged(&self, cause: String) -> Error {
        Error::integrity(format!("the installed {} {} is damaged: {cause}", self.project, self.version))
            .with_hint(self.how_to_repair())
    }

    pub fn how_to_repair(&self) -> String {
        let pip = if is_from_uv(&self.dist_info) { "uv pip" } else { "pip" };
        format!(
            "run `{pip} install --force-reinstall --no-deps {}=={}` in that environment",
            self.project, self.version
        )
    }
}

/// Whether it has shared libraries for programs to load. Those of the compiler do not count.
pub(super) fn has_libraries(component: &Component) -> bool {
    component.parts.contains(&Part::Libs) && !component.host_tools
}

pub fn is_from_uv(dist_info: &Path) -> bool {
    std::fs::read_to_string(dist_info.join("INSTALLER")).is_ok_and(|installer| installer.trim() == "uv")
}

fn decode_digest(hash: &str) -> Option<Sha256> {
    let bytes = base64::engine::general_purpose::URL_SAFE_NO_PAD.decode(hash.strip_prefix("sha256=")?).ok()?;
    Some(Sha256(bytes.try_into().ok()?))
}
