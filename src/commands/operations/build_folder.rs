//! What build folders remember of an earlier selection: whose tree they have, and what CMake cannot unlearn.

use std::path::{Path, PathBuf};

use crate::base::error::{Error, Result};
use crate::catalog::Part;
use crate::emit::environment::{CMAKE_GPUS, gpu_variables};
use crate::emit::manifest::Manifest;

/// Files that mark a folder as a project, or as a part of one.
const BUILD_FILES: [&str; 5] = ["CMakeLists.txt", "Makefile", "meson.build", "pyproject.toml", "setup.py"];
const BUILD_TOOLS: [&str; 4] = ["cmake", "gmake", "make", "ninja"];
/// Each is followed by the folder that the tool works in.
const FOLDER_OPTIONS: [&str; 4] = ["--build", "-B", "-C", "cd"];

/// The folder that stands for a project without a project file. It is the same from the source and the build folder.
pub(super) fn project_around(working: &Path) -> &Path {
    let repository = working.ancestors().find(|folder| folder.join(".git").exists());
    let with_build_file =
        working.ancestors().filter(|folder| BUILD_FILES.iter().any(|name| folder.join(name).exists()));
    repository.or_else(|| with_build_file.last()).unwrap_or(working)
}

/// CMake reads its variables and examines the compiler only in a folder's first run. This fails if the command would
/// work in a folder where that gave another toolkit, nvcc or list of GPUs than the selection has now.
pub(super) fn refuse_stale_cmake_folder(words: &[String], tree: &Path, all_trees: &Path) -> Result<()> {
    let is_tool = |word: &String| BUILD_TOOLS.iter().any(|tool| Path::new(word).ends_with(tool));
    let starts_anew = words.iter().any(|word| matches!(word.as_str(), "--fresh" | "rm" | "-E" | "--version"));
    if starts_anew || !words.iter().any(is_tool) {
        return Ok(());
    }
    for folder in named_folders(words) {
        let Ok(text) = std::fs::read_to_string(folder.join("CMakeCache.txt")) else { continue };
        let (cache, manifest) = (CmakeCache { folder: &folder, text }, Manifest::read(tree)?);
        let sets_gpus = words.iter().any(|word| word.contains("CMAKE_CUDA_ARCHITECTURES"));
        let stale = cache.other_toolkit(tree, &manifest, all_trees).or_else(|| cache.other_nvcc(tree, &manifest));
        if let Some(what) = stale.or_else(|| cache.other_gpus(&manifest).filter(|_| !sets_gpus)) {
            let folder = folder.display();
            return Err(Error::request(format!("the build folder {folder} was configured for {what}"))
                .with_hint("CMake keeps that; configure it again under `cudapin run` with `cmake --fresh`, or use a new build folder"));
        }
    }
    Ok(())
}

fn named_folders(words: &[String]) -> Vec<PathBuf> {
    let named_at = |(position, word): (usize, &String)| match FOLDER_OPTIONS.contains(&word.as_str()) {
        true => words.get(position + 1).map(PathBuf::from),
        false => word.strip_prefix("-B").or(word.strip_prefix("-C")).map(PathBuf::from),
    };
    let folders: Vec<_> = words.iter().enumerate().filter_map(named_at).collect();
    if folders.is_empty() { vec![".".into()] } else { folders }
}

struct CmakeCache<'a> {
    folder: &'a Path,
    text: String,
}

impl CmakeCache<'_> {
    /// Each line is `NAME:TYPE=value`.
    fn entries(&self) -> impl Iterator<Item = (&str, &str)> {
        let lines = self.text.lines().filter(|line| !line.starts_with(['#', '/']));
        lines.filter_map(|line| Some((line.split_once(':')?.0, line.split_once('=')?.1)))
    }

    fn other_toolkit(&self, tree: &Path, manifest: &Manifest, all_trees: &Path) -> Option<String> {
        let has_nvcc = manifest.component("nvcc").is_some_and(|nvcc| nvcc.parts.contains(&Part::Tools));
        let toolkit_of = |(name, value): (&str, &str)| {
            let path = Some(Path::new(value)).filter(|path| path.is_absolute())?;
            let is_nvcc =
                matches!(name, "CMAKE_CUDA_COMPILER" | "CUDAToolkit_NVCC_EXECUTABLE" | "CUDA_NVCC_EXECUTABLE");
            let cached = path.ancestors().find(|root| root.ancestors().nth(2) == Some(all_trees));
            cached
                .or(path.ancestors().nth(2).filter(|_| is_nvcc && has_nvcc && path.ends_with("bin/nvcc")))
                .map(Path::to_owned)
        };
        let components = |manifest: &Manifest| serde_json::to_value(&manifest.components).ok();
        let real = |path: &Path| path.canonicalize().ok();
        let is_other = |root: &PathBuf| {
            real(root) != real(tree)
                // `include(Cudapin)` keeps a tree in the build folder, and looks after it.
                && real(root) != real(&self.folder.join("cuda")).or(Some(PathBuf::new()))
                && Manifest::read(root).ok().is_none_or(|other| components(&other) != components(manifest))
        };
        let mut roots: Vec<_> = self.entries().filter_map(toolkit_of).collect();
        roots.dedup();
        roots.into_iter().find(is_other).map(|root| format!("another toolkit, {}", root.display()))
    }

    fn other_nvcc(&self, tree: &Path, manifest: &Manifest) -> Option<String> {
        let ours = manifest.component("nvcc")?.version.as_ref()?;
        let number = |part: &str| self.entries().find(|(name, _)| *name == format!("CMAKE_CACHE_{part}_VERSION"));
        let cmake = format!("{}.{}.{}", number("MAJOR")?.1, number("MINOR")?.1, number("PATCH")?.1);
        let facts =
            std::fs::read_to_string(self.folder.join(format!("CMakeFiles/{cmake}/CMakeCUDACompiler.cmake"))).ok()?;
        let fact = |name: &str| facts.split_once(&format!("set({name} \""))?.1.split('"').next();
        let is_ours = Path::new(fact("CMAKE_CUDA_COMPILER")?).starts_with(tree);
        let examined = fact("CMAKE_CUDA_COMPILER_VERSION")?.parse().ok().filter(|_| is_ours)?;
        // A compiler that was packed again may keep its former build number.
        let series = |version: &crate::catalog::Version| (version.major(), version.minor());
        (series(ours) != series(&examined)).then(|| format!("nvcc {examined}, and the selection has {ours}"))
    }

    fn other_gpus(&self, manifest: &Manifest) -> Option<String> {
        let named = gpu_variables(&manifest.compute_capabilities).remove(CMAKE_GPUS)?;
        // CMake gives this description to its own choice, and to what it took from CUDAARCHS.
        let cached =
            self.text.split_once("//CUDA architectures\nCMAKE_CUDA_ARCHITECTURES:STRING=")?.1.lines().next()?;
        // `include(Cudapin)` chooses the GPUs anew in each run.
        let is_overruled = self.folder.join("cuda/manifest.json").exists();
        (cached != named && !is_overruled).then(|| format!("the GPUs {cached}, and the selection names {named}"))
    }
}
