//! What a name such as `nccl` or `libdevice` stands for, and which files are copies of it.

use std::path::{Path, PathBuf};

use super::{elf, entries, file_name};
use crate::base::error::{Error, Result};
use crate::base::report;
use crate::catalog::{Component, Part, Version, glob};

pub struct Sought {
    /// The component that holds it in the newest CUDA release.
    pub component: Component,
    /// Its path in a fetched tree. For a shared library, the path ends at `.so`.
    path: String,
}

impl Sought {
    pub fn named(typed: &str) -> Result<Self> {
        let name = typed.trim().to_ascii_lowercase();
        let table = Component::table(None);
        let library = table.iter().find(|component| component.is_called(&name)).and_then(Self::library_of);
        let tool = || table.iter().flat_map(Self::tools_of).find(|tool| tool.name() == name);
        library.or_else(tool).ok_or_else(|| {
            let all = table.iter().filter_map(Self::library_of).chain(table.iter().flat_map(Self::tools_of));
            let names: std::collections::BTreeSet<_> = all.map(|sought| sought.name().to_owned()).collect();
            Error::not_found(format!("{typed:?} is not a library or a tool that cudapin knows"))
                .with_hint(format!("use one of {}", report::list(names)))
        })
    }

    /// The component's main shared library, if it has one.
    pub fn library_of(component: &Component) -> Option<Self> {
        Some(Self { path: format!("lib/{}.so", component.main_library()?), component: component.clone() })
    }

    fn tools_of(component: &Component) -> impl Iterator<Item = Self> {
        let paths =
            component.bazel.executables.values().chain(&component.bazel.exports).chain([&component.files.marker]);
        let tools = paths.filter(|path| Part::of(path) == Part::Tools);
        tools.map(|path| Self { component: component.clone(), path: path.clone() })
    }

    fn name(&self) -> &str {
        if self.is_library() { &self.component.name } else { self.file_name().split('.').next().unwrap_or_default() }
    }

    pub fn is_library(&self) -> bool {
        self.path.ends_with(".so")
    }

    pub fn file_name(&self) -> &str {
        file_name(Path::new(&self.path))
    }

    /// The first folder of its path, such as `lib` or `bin`.
    pub fn top_folder(&self) -> &str {
        self.path.split('/').next().unwrap_or_default()
    }

    /// The component that holds it in one CUDA release. For example, libdevice moved from nvcc to nvvm in CUDA 13.
    pub fn component_in(&self, cuda: Option<&Version>) -> Option<Component> {
        if self.is_library() {
            return Component::find(&self.component.name, cuda);
        }
        let mut table = Component::table(cuda).into_iter();
        table.find(|row| cuda.is_none_or(|cuda| row.exists_in(cuda)) && glob(&row.files.installed).is_match(&self.path))
    }

    /// The copies in `place`, which stands for the top folder.
    ///
    /// For a library, SONAMEs come first, then full versions, then the bare `.so`. Link stubs are left out.
    pub fn copies_in(&self, place: &Path) -> Vec<PathBuf> {
        if !self.is_library() {
            let path = place.join(&self.path[self.top_folder().len() + 1..]);
            return path.is_file().then_some(path).into_iter().collect();
        }
        let is_copy = |name: &str| name == self.file_name() || name.starts_with(&format!("{}.", self.file_name()));
        let mut paths = entries(place, is_copy);
        paths.retain(|path| path.is_file() && !elf::is_stub(path));
        paths.sort_by_key(|path| {
            let suffix = version_suffix(path);
            (suffix.as_ref().map_or(2, |suffix| usize::from(suffix.numbers().len() > 1)), std::cmp::Reverse(suffix))
        });
        paths
    }
}

/// What follows `.so.` in a library's name.
pub fn version_suffix(path: &Path) -> Option<Version> {
    file_name(path).split_once(".so.")?.1.parse().ok()
}
