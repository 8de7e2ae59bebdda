//! What build folders remember of an earlier selection: which project's tree they use, and what they cannot follow.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::implied_folders;
use crate::base::error::{Error, Result};
use crate::catalog::conda::toolchain::{CLANG, GCC};
use crate::catalog::{Part, Version};
use crate::emit::environment::{CMAKE_GPUS, gpu_variables};
use crate::emit::manifest::{MANIFEST, Manifest};

/// Files that mark a folder as a project, or as a part of one.
const BUILD_FILES: [&str; 5] = ["CMakeLists.txt", "Makefile", "meson.build", "pyproject.toml", "setup.py"];
const BUILD_TOOLS: [&str; 4] = ["cmake", "gmake", "make", "ninja"];
/// With one of these, a build tool starts anew.
const STARTS_ANEW: [&str; 3] = ["--fresh", "clean", "distclean"];
/// How far below a makefile its objects are looked for.
const OBJECT_DEPTH: usize = 4;
const NVCC_ENTRIES: [&str; 3] = ["CMAKE_CUDA_COMPILER", "CUDAToolkit_NVCC_EXECUTABLE", "CUDA_NVCC_EXECUTABLE"];
/// Each is followed by the folder that the tool works in.
const FOLDER_OPTIONS: [&str; 4] = ["--build", "-B", "-C", "cd"];

/// The folder that stands for a project without a project file. It is the same from the source and the build folder.
pub(super) fn project_around(working: &Path) -> &Path {
    let repository = working.ancestors().find(|folder| folder.join(".git").exists());
    let with_build_file =
        working.ancestors().filter(|folder| BUILD_FILES.iter().any(|name| folder.join(name).exists()));
    repository.or_else(|| with_build_file.last()).unwrap_or(working)
}

/// Fails if the command would build in a folder that cannot follow the selection. `all_trees` is the cache's folder of trees.
pub(super) fn refuse_stale_folder(words: &[String], tree: &Path, all_trees: &Path) -> Result<()> {
    let is_tool = |word: &String| BUILD_TOOLS.iter().any(|tool| Path::new(word).ends_with(tool));
    let builds = |(position, word): (usize, &String)| {
        is_tool(word) && !matches!(words.get(position + 1).map(String::as_str), Some("-E" | "--version"))
    };
    let mut folders = implied_folders::of_python_build(words);
    folders.retain(|folder| folder.join("CMakeCache.txt").exists());
    if words.iter().enumerate().any(builds) {
        folders.extend(named_folders(words));
    }
    if folders.is_empty() || words.iter().any(|word| STARTS_ANEW.contains(&word.as_str())) {
        return Ok(());
    }
    let selected = Selected { tree, manifest: Manifest::read(tree)?, all_trees };
    let removed: Vec<_> = words.iter().skip_while(|word| *word != "rm").take_while(|word| !is_tool(word)).collect();
    let is_removed = |path: &Path| {
        let path = path.strip_prefix(".").unwrap_or(path);
        removed.iter().any(|word| word.contains('*') || path.starts_with(word.trim_start_matches("./")))
    };
    for folder in folders.into_iter().filter(|folder| !is_removed(&folder.join("CMakeCache.txt"))) {
        let Ok(text) = std::fs::read_to_string(folder.join("CMakeCache.txt")) else {
            // A variable such as `OUT=cuda12` may choose among several folders of objects.
            let depth = if words.iter().any(|word| word.contains('=')) { 1 } else { OBJECT_DEPTH };
            if words.iter().any(|word| is_tool(word) && !word.ends_with("cmake")) {
                refuse_objects_of_other_tree(&folder, depth, is_removed, &selected)?;
            }
            continue;
        };
        let cache = CmakeCache { folder: &folder, text, selected: &selected };
        let sets_gpus = words.iter().any(|word| word.contains("CMAKE_CUDA_ARCHITECTURES"));
        let stale = cache.other_toolkit().or_else(|| cache.other_nvcc()).or_else(|| cache.other_host_compiler());
        if let Some(what) = stale.or_else(|| cache.other_gpus().filter(|_| !sets_gpus)) {
            return Err(Error::request(format!("the build folder {} was configured for {what}", folder.display()))
                .with_hint("delete that folder, configure it again with `cmake --fresh`, or use a new build folder"));
        }
    }
    Ok(())
}

/// make would find the other tree's headers unchanged, and keep the objects that were built from them.
fn refuse_objects_of_other_tree(
    folder: &Path,
    depth: usize,
    is_removed: impl Fn(&Path) -> bool,
    selected: &Selected,
) -> Result<()> {
    let is_makes = |found: &walkdir::DirEntry| {
        let is_hidden = found.depth() > 0 && found.file_name().as_encoded_bytes().starts_with(b".");
        let is_of_cmake = found.file_type().is_dir() && found.path().join("CMakeCache.txt").exists();
        !is_hidden && !is_of_cmake && !is_removed(found.path())
    };
    let walk = walkdir::WalkDir::new(folder).max_depth(depth).into_iter().filter_entry(is_makes);
    let files = walk.flatten().map(walkdir::DirEntry::into_path);
    for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "d")) {
        let text = std::fs::read_to_string(&file).unwrap_or_default();
        let root = text.split_whitespace().find_map(|path| selected.cached_tree_of(Path::new(path)));
        if let Some(other) = root.filter(|root| selected.differs_from(root)) {
            let (file, other) = (file.display(), other.display());
            return Err(Error::request(format!("{file} says that its object was built with another toolkit, {other}"))
                .with_hint(
                    "delete the objects and their .d files, as `make clean` should, or use a new build folder",
                ));
        }
    }
    Ok(())
}

fn named_folders(words: &[String]) -> Vec<PathBuf> {
    let named_at = |(position, word): (usize, &String)| match FOLDER_OPTIONS.contains(&word.as_str()) {
        true => words.get(position + 1).filter(|next| !next.starts_with('-')).map(PathBuf::from),
        false => word.strip_prefix("-B").or(word.strip_prefix("-C")).map(PathBuf::from),
    };
    let folders: Vec<_> = words.iter().enumerate().filter_map(named_at).collect();
    if folders.is_empty() { implied_folders::of_preset(words).unwrap_or_else(|| vec![".".into()]) } else { folders }
}

/// The tree of this run.
struct Selected<'a> {
    tree: &'a Path,
    manifest: Manifest,
    all_trees: &'a Path,
}

impl Selected<'_> {
    fn cached_tree_of<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.ancestors().find(|root| root.ancestors().nth(2) == Some(self.all_trees))
    }

    /// Another tree with the same components, such as a spare one, gives the same result.
    fn differs_from(&self, root: &Path) -> bool {
        let components = |manifest: &Manifest| serde_json::to_value(&manifest.components).ok();
        Manifest::read(root).ok().is_none_or(|other| components(&other) != components(&self.manifest))
    }
}

/// CMake reads the shell's variables and examines the compilers only in a folder's first run. Each method says what it
/// found then, if the selection now has something else.
struct CmakeCache<'a> {
    folder: &'a Path,
    text: String,
    selected: &'a Selected<'a>,
}

impl CmakeCache<'_> {
    /// Each line is `NAME:TYPE=value`.
    fn entries(&self) -> impl Iterator<Item = (&str, &str)> {
        let lines = self.text.lines().filter(|line| !line.starts_with(['#', '/']));
        lines.filter_map(|line| Some((line.split_once(':')?.0, line.split_once('=')?.1)))
    }

    /// An entry that CMake made by itself, as its description and type show. One from an explicit `-D` is the user's.
    fn own_choice(&self, description: &str, name_and_type: &str) -> Option<&str> {
        let value = self.text.split_once(&format!("//{description}\n{name_and_type}="))?.1.lines().next();
        value.filter(|_| !self.has_own_tree())
    }

    /// `include(Cudapin)` keeps a tree in the build folder, and follows its selection by itself.
    fn has_own_tree(&self) -> bool {
        self.folder.join("cuda").join(MANIFEST).exists()
    }

    fn other_toolkit(&self) -> Option<String> {
        let nvcc = self.selected.manifest.component("nvcc");
        let chooses_nvcc = nvcc.is_some_and(|nvcc| nvcc.parts.contains(&Part::Tools)) && !self.has_own_tree();
        let mut roots = BTreeSet::new();
        for (name, path) in self.entries().map(|(name, value)| (name, Path::new(value))) {
            let is_nvcc = chooses_nvcc && NVCC_ENTRIES.contains(&name) && path.ends_with("bin/nvcc");
            roots.extend(self.selected.cached_tree_of(path).or(path.ancestors().nth(2).filter(|_| is_nvcc)));
        }
        let other = roots.into_iter().find(|root| self.selected.differs_from(root))?;
        Some(format!("another toolkit, {}", other.display()))
    }

    fn other_nvcc(&self) -> Option<String> {
        let ours = self.selected.manifest.component("nvcc")?.version.as_ref().filter(|_| !self.has_own_tree())?;
        let number = |part: &str| self.entries().find(|(name, _)| *name == format!("CMAKE_CACHE_{part}_VERSION"));
        let cmake = format!("{}.{}.{}", number("MAJOR")?.1, number("MINOR")?.1, number("PATCH")?.1);
        let facts =
            std::fs::read_to_string(self.folder.join(format!("CMakeFiles/{cmake}/CMakeCUDACompiler.cmake"))).ok()?;
        let examined: Version =
            facts.split_once("set(CMAKE_CUDA_COMPILER_VERSION \"")?.1.split('"').next()?.parse().ok()?;
        // The last number that nvcc prints need not be its package's.
        let is_same = (ours.major(), ours.minor()) == (examined.major(), examined.minor());
        (!is_same).then(|| format!("nvcc {examined}, and the selection has {ours}"))
    }

    fn other_host_compiler(&self) -> Option<String> {
        let pinned = [CLANG, GCC].into_iter().find(|name| self.selected.tree.join(name).exists())?;
        let cached = Path::new(self.own_choice("CXX compiler", "CMAKE_CXX_COMPILER:FILEPATH")?);
        let is_pinned = self.selected.cached_tree_of(cached).is_some_and(|root| cached.starts_with(root.join(pinned)));
        (!is_pinned).then(|| format!("{}, and the selection has a pinned {pinned}", cached.display()))
    }

    fn other_gpus(&self) -> Option<String> {
        let named = gpu_variables(&self.selected.manifest.compute_capabilities).remove(CMAKE_GPUS)?;
        let cached = self.own_choice("CUDA architectures", "CMAKE_CUDA_ARCHITECTURES:STRING")?;
        (cached != named).then(|| format!("the GPUs {cached}, and the selection names {named}"))
    }
}
