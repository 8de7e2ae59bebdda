//! Which variables a tree gets.

use std::path::Path;

use super::{Environment, gpu_variables};
use crate::base::error::{Error, Result};
use crate::base::hint;
use crate::base::report;
use crate::catalog::{Part, Platform, Product};
use crate::emit::manifest::{MANIFEST, Manifest};
use crate::emit::toolkit::{LOADER_FOLDER, STUBS_BY_SONAME, SYSTEM_STUBS, pkg_config};

/// Each search path, with the folders that go on it if they exist. Stubs cannot run, so only linkers see them.
const SEARCH_PATHS: [(&str, &[&str]); 6] = [
    ("PATH", &["bin"]),
    ("CPATH", &["include", "include/cccl"]),
    // Only a tree of an earlier release needs the last.
    ("LIBRARY_PATH", &["lib", SYSTEM_STUBS, "lib/stubs"]),
    ("PKG_CONFIG_PATH", &[pkg_config::FOLDER]),
    ("CMAKE_PREFIX_PATH", &[""]),
    ("CMAKE_LIBRARY_PATH", &[SYSTEM_STUBS]),
];

impl Environment {
    pub fn of_tree(tree: &Path, easybuild: bool) -> Result<Self> {
        let manifest = Manifest::read(&tree.join(MANIFEST))?;
        let root = Root::of(tree)?;
        let mut environment = Self {
            root: root.clone(),
            components: manifest.components.iter().map(|entry| entry.name.clone()).collect(),
            cuda: manifest.cuda().cloned(),
            defaults: gpu_variables(&manifest.compute_capabilities),
            ..Self::default()
        };
        environment.add_products(&manifest, &root, easybuild);
        environment.add_search_paths(&manifest, &root);
        environment.add_gcc(&root, manifest.platform);
        environment.add_linker_options(&root, manifest.platform);
        Ok(environment)
    }

    fn add_products(&mut self, manifest: &Manifest, root: &Root, easybuild: bool) {
        let has_compiler = root.has("bin/nvcc");
        let mut contents = Vec::new();
        for product in Product::all() {
            // Every tree has some CUDA headers, but build systems expect a compiler under CUDA_HOME.
            let is_here =
                if product == Product::CUDA { has_compiler } else { manifest.component(product.key()).is_some() };
            let Some(version) = manifest.version(product).filter(|_| is_here) else { continue };
            let name = product.upper();
            self.set.extend(product.root_variables.iter().map(|suffix| (format!("{name}_{suffix}"), root.join(""))));
            if easybuild {
                self.set.insert(format!("EBROOT{name}"), root.join(""));
                self.set.insert(format!("EBVERSION{name}"), version.to_string());
            }
            contents.push(format!("{product} {version}"));
        }
        if has_compiler {
            // CMake prefers these to every search path, and a machine with another CUDA often has them.
            self.set.insert("CUDACXX".into(), root.join("bin/nvcc"));
            self.set.insert("CUDAToolkit_ROOT".into(), root.join(""));
        } else if root.has("lib/libcudart.so") && root.has("include/cuda_runtime.h") {
            report::warn(format!(
                "CMake and Meson take only a tree with nvcc for the toolkit; for them, fetch again with nvcc in {}",
                hint::name("--component")
            ));
        }
        if contents.is_empty() {
            contents.extend(manifest.components.iter().map(|entry| entry.name.clone()));
        }
        let cuda = self.cuda.as_ref().map(|cuda| format!(" for CUDA {}", cuda.major())).unwrap_or_default();
        self.description = format!("{}{cuda} on {}", report::list(contents), manifest.platform);
    }

    fn add_search_paths(&mut self, manifest: &Manifest, root: &Root) {
        self.prepend.extend(SEARCH_PATHS.map(|(name, folders)| (name, root.existing(folders))));
        // For a stub, `lib` has a linker script, at which a `dlopen` of the same name would stop.
        if root.has(LOADER_FOLDER) {
            self.prepend.insert("LD_LIBRARY_PATH", root.existing(&[LOADER_FOLDER, "nvvm/lib64"]));
        } else if manifest.components.iter().any(|entry| entry.parts.contains(&Part::Libs)) {
            self.prepend.insert("LD_LIBRARY_PATH", root.existing(&["lib", "nvvm/lib64"]));
        }
        if root.has("lib/stubs/libcuda.so") {
            // Rust's find_cuda_helper takes toolkits from here.
            self.prepend.insert("CUDA_LIBRARY_PATH", vec![root.join("")]);
        }
        self.prepend.retain(|_, folders| !folders.is_empty());
    }

    /// clang searches `LIBRARY_PATH` last, and a cross compiler never. No variable leads a linker, and not also the
    /// loader, to the stubs that a shared library needs. So both take options, in a form that nvcc accepts too.
    fn add_linker_options(&mut self, root: &Root, target: Platform) {
        let folders = root.existing(&["lib", SYSTEM_STUBS]).into_iter();
        // make, CMake and Meson agree on how to quote a space, but on no other special character.
        let mut options: Vec<_> = match root.0.chars().find(|c| !is_plain(*c) && *c != ' ') {
            Some(_) => Vec::new(),
            None if root.0.contains(' ') => folders.map(|folder| format!("\"-L{folder}\"")).collect(),
            None => folders.map(|folder| format!("-L{folder}")).collect(),
        };
        // nvcc searches its own tree before `CPATH` and `LIBRARY_PATH`, so a later tree needs options to win. It must not
        // win with the runtime's headers alone, which have to match the compiler.
        if root.is_plain() && root.has("bin/nvcc") == root.has("include/cuda_runtime.h") {
            // The tree's own nvcc has this name for the folder. CMake would take one of another name for the host
            // compiler's, and drop its `-isystem`, so that warnings in NVIDIA's headers would count.
            let as_in_nvcc = format!("targets/{}-linux/include", target.key().trim_start_matches("linux-"));
            self.put_first_for_nvcc(if self.has_nvcc() && root.has(&as_in_nvcc) { &as_in_nvcc } else { "include" });
        }
        if root.has(STUBS_BY_SONAME) {
            // nvcc hands the option to a shell unquoted. Where no path can be given, the linker is told not to insist
            // on finding what a shared library needs, which gives the same program.
            let option = match root.is_plain() {
                true => format!("-Xlinker -rpath-link={}", root.existing(&["lib", STUBS_BY_SONAME]).join(":")),
                false => "-Xlinker --allow-shlib-undefined".to_owned(),
            };
            self.options.entry("NVCC_APPEND_FLAGS").or_default().push(option.clone());
            options.push(option);
        }
        self.options.insert("LDFLAGS", options);
        self.options.retain(|_, options| !options.is_empty());
    }

    pub(super) fn put_first_for_nvcc(&mut self, headers: &str) {
        let search = [("-I", headers), ("-L", "lib")].into_iter().filter(|(_, folder)| self.root.has(folder));
        let search = search.map(|(option, folder)| format!("{option}{}", self.root.join(folder)));
        self.options.entry("NVCC_APPEND_FLAGS").or_default().extend(search);
    }
}

/// Whether a character needs no quotes in a variable that holds options.
pub fn is_plain(c: char) -> bool {
    c.is_alphanumeric() || "/._-+@~=".contains(c)
}

/// The tree's absolute path, as text that can go on a search path.
#[derive(Clone, Default)]
pub(super) struct Root(String);

impl Root {
    fn of(tree: &Path) -> Result<Self> {
        // Links stay unresolved where possible, because a site may publish a stable link to a tree that it replaces later.
        let has_parent_step = tree.components().any(|step| step == std::path::Component::ParentDir);
        let absolute = if has_parent_step { fs_err::canonicalize(tree)? } else { std::path::absolute(tree)? };
        let Some(root) = absolute.to_str().filter(|root| !root.contains(':') && !root.contains(char::is_control))
        else {
            let cause = "it holds a colon, a control character or bytes that are not UTF-8";
            return Err(
                Error::request(format!("{absolute:?} cannot go on a search path: {cause}")).with_hint("move the tree")
            );
        };
        if pkg_config::is_broken_in(root) {
            return Err(Error::request(format!("pkg-config would misread the quote, backslash or `${{` in {root}"))
                .with_hint(format!("move the tree, or run {} with this very folder", hint::command("fetch"))));
        }
        Ok(Self(root.trim_end_matches('/').to_owned()))
    }

    pub(super) fn join(&self, relative: &str) -> String {
        format!("{}/{relative}", self.0).trim_end_matches('/').to_owned()
    }

    pub(super) fn is_plain(&self) -> bool {
        self.0.chars().all(is_plain)
    }

    pub(super) fn has(&self, relative: &str) -> bool {
        Path::new(&self.join(relative)).exists()
    }

    fn existing(&self, folders: &[&str]) -> Vec<String> {
        folders.iter().filter(|folder| self.has(folder)).map(|folder| self.join(folder)).collect()
    }
}
