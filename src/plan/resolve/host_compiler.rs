//! Which pinned gcc a selection means.

use crate::base::error::{Error, Result};
use crate::base::hint;
use crate::base::report;
use crate::catalog::conda::toolchain::{COMPONENT, gcc_versions, glibc_versions};
use crate::catalog::{Version, host_compilers};
use crate::plan::selection::{AUTO, GccChoice, Selection};

/// A C library, or the component's name, asks for the compiler too.
pub fn is_selected(selection: &Selection) -> bool {
    selection.gcc.is_some() || selection.glibc.is_some() || selection.components.contains(COMPONENT)
}

pub fn choose(selection: &Selection, cuda: Option<&Version>) -> Result<Version> {
    if let Some(glibc) = selection.glibc.as_ref().filter(|glibc| !glibc_versions().contains(glibc)) {
        return Err(Error::request(format!("glibc {glibc} is not pinned"))
            .with_hint(format!("the pinned versions are {}", report::join(glibc_versions(), " and "))));
    }
    let limit = cuda.and_then(|cuda| Some((cuda, host_compilers::newest_accepted("gcc", cuda)?)));
    let is_accepted = |gcc: &&Version| limit.is_none_or(|(_, newest)| gcc.major() <= newest);
    let newest_accepted = gcc_versions().iter().rfind(is_accepted);
    let chosen = match selection.gcc {
        Some(GccChoice::Major(major)) => {
            let gcc = gcc_versions().iter().find(|gcc| gcc.major() == major).ok_or_else(|| {
                let pinned = report::join(gcc_versions().iter().map(Version::major), " and ");
                Error::request(format!("gcc {major} is not pinned"))
                    .with_hint(format!("the pinned versions are {pinned}"))
            })?;
            // Only nvcc has a limit. Code that merely includes CUDA's headers compiles with any gcc.
            let has_nvcc = selection.components.is_empty() || selection.components.contains("nvcc");
            Some(gcc).filter(|gcc| !has_nvcc || is_accepted(gcc))
        }
        _ => newest_accepted,
    };
    chosen.cloned().ok_or_else(|| {
        let (cuda, newest) = limit.expect("without a limit, every gcc is accepted");
        let hint = match newest_accepted {
            Some(_) => format!("run again with {}", hint::setting("--gcc", AUTO)),
            None => format!("no pinned gcc is that old, so leave out {} and install one", hint::name("--gcc")),
        };
        Error::request(format!("the nvcc of CUDA {cuda} accepts gcc up to {newest}")).with_hint(hint)
    })
}
