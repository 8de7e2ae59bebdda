//! Finds an installed library or tool, in a fixed order, without loading or running it.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::identify::identify;
use super::wanted::Wanted;
use super::{elf, file_name, python, search};
use crate::catalog::Platform;
use crate::error::{Error, Result};
use crate::report;

/// The result of [`locate`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Located {
    /// The first copy that was found.
    #[serde(flatten)]
    pub library: Library,
    /// The other copies, in the order of the search.
    pub shadowed: Vec<Library>,
    /// Trouble with the installation, such as two wheels that have overwritten each other.
    pub warnings: Vec<String>,
}

/// One installed copy of a library or a tool.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Library {
    /// The file. For a library, it can be given to `dlopen`.
    pub path: PathBuf,
    /// The full version, such as `2.28.9`, if the file or its packaging states it.
    pub version: Option<String>,
    /// The CUDA major version that it was built for, if the file or its packaging states it.
    pub cuda_major: Option<u32>,
    /// The folder of its headers, if they are installed.
    pub headers: Option<PathBuf>,
    /// Why its folder was searched, such as `under NCCL_HOME`.
    pub reason: String,
}

/// Finds the shared library of a component, such as `"nccl"` or `"cublas"`, or a tool, such as `"nvcc"` or `"libdevice"`.
///
/// Searches the environment of `python` (by default the active one), variables such as `NCCL_HOME`, the conda prefix,
/// the loader's paths and the system, in that order. It runs the interpreter, but does not load the library.
/// A link stub is never returned.
///
/// ```no_run
/// let nccl = cudapin::locate("nccl", None)?.library;
/// println!("{} is version {:?}", nccl.path.display(), nccl.version);
/// # Ok::<(), cudapin::Error>(())
/// ```
///
/// # Errors
/// If there is no copy, in which case the message lists every place searched, or if `python` cannot be run.
pub fn locate(component: &str, python: Option<&Path>) -> Result<Located> {
    let wanted = Wanted::named(component)?;
    let mut warnings = Vec::new();
    let portions = match python::portions(&python.map_or_else(python::active, Path::to_owned)) {
        Ok(portions) => Some(portions),
        Err(error) if python.is_some() => return Err(error),
        Err(error) => {
            warnings.push(error.to_string());
            None
        }
    };
    let places = search::places(&wanted, portions.as_ref());

    let mut seen = Vec::new();
    let mut copies = Vec::new();
    for place in &places {
        for path in wanted.copies_in(&place.folder) {
            let real = fs_err::canonicalize(&path)?;
            if seen.contains(&real) {
                continue;
            }
            seen.push(real);
            let identity = identify(&wanted, &place.folder, &path, Platform::host());
            warnings.extend(identity.warning);
            copies.push(Library {
                path,
                version: identity.version.map(String::from),
                cuda_major: identity.cuda_major,
                headers: identity.headers,
                reason: place.reason.clone(),
            });
        }
    }
    if copies.is_empty() {
        let searched = places.iter().map(|place| format!("{} ({})", place.folder.display(), place.reason));
        let searched = report::lines(searched.chain(warnings));
        let variable = format!("{}_HOME", wanted.component.product.upper());
        return Err(Error::not_found(format!("no {} was found; searched:{searched}", wanted.file_name()))
            .with_hint(format!("install its wheel, or run `cudapin fetch` and set {variable} to the folder")));
    }
    let library = copies.remove(0);
    warnings.extend(other_copy_by_default(&wanted, &library.path));
    Ok(Located { library, shadowed: copies, warnings })
}

/// A warning if a program that asks for the file by name alone would get another copy than `found`.
fn other_copy_by_default(wanted: &Wanted, found: &Path) -> Option<String> {
    let name = elf::soname(found).unwrap_or_else(|| file_name(found).to_owned());
    let place = search::default_places(wanted).into_iter().find(|place| place.folder.join(&name).is_file())?;
    let other = place.folder.join(&name);
    let finder = if wanted.is_library() { "the loader" } else { "the shell" };
    (other.canonicalize().ok()? != found.canonicalize().ok()?).then(|| {
        format!(
            "for the name {name}, {finder} would take another copy: {} ({}); use the full path to get {}",
            other.display(),
            place.reason,
            found.display()
        )
    })
}
