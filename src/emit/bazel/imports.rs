//! The rules that make a tree's files usable from C++. Fetched trees and the module's repositories share them.

use serde_json::{Value, json};

use super::starlark::{BuildFile, NO_HEADER_PARSING, literal};
use crate::base::error::Result;
use crate::base::report;
use crate::catalog::{Component, Target, glob};
use crate::emit::tree::Tree;

/// Lets several `cc_shared_library` targets link one library.
const LINKABLE_MORE_THAN_ONCE: &str = "LINKABLE_MORE_THAN_ONCE";

/// Loads each library that can be loaded. Some need others, so it tries again until a round adds none.
const PRELOADER: &str = "#include <dlfcn.h>

__attribute__((constructor)) static void preload(void) {
  const char* names[] = {NAMES};
  for (int has_loaded = 1; has_loaded;) {
    has_loaded = 0;
    for (unsigned i = 0; i < sizeof names / sizeof *names; i++) {
      if (names[i] && dlopen(names[i], RTLD_LAZY)) {
        names[i] = 0;
        has_loaded = 1;
      }
    }
  }
  dlerror();
}
";

/// A tree, and the BUILD file that is being written for it.
pub struct Imports<'a> {
    pub tree: &'a mut Tree,
    pub build: BuildFile,
}

impl<'a> Imports<'a> {
    pub fn new(tree: &'a mut Tree) -> Self {
        Self { tree, build: BuildFile::default() }
    }

    pub fn add(&mut self, kind: &str, name: &str, attributes: Value) -> String {
        self.build.add(kind, name, attributes)
    }

    /// Puts the BUILD file into the tree.
    pub fn finish(self) -> Result<()> {
        self.tree.add_text("BUILD.bazel", self.build.text())
    }

    /// The component's files below a folder, such as `include/`.
    pub fn files_below(&self, component: &Component, folder: &str) -> Vec<String> {
        self.tree.files_of(&component.name).filter(|path| path.starts_with(folder)).map(str::to_owned).collect()
    }

    /// The component's headers, and the folders to search for them.
    pub fn headers(&self, component: &Component) -> (Vec<String>, Vec<String>) {
        let files = self.files_below(component, "include/");
        let is_used = |folder: &&str| files.iter().any(|path| path.starts_with(&format!("{folder}/")));
        let folders = ["include", "include/cccl"].into_iter().filter(is_used).map(str::to_owned).collect();
        (files, folders)
    }

    /// Imports the shared libraries that the target links or loads, and returns their labels.
    pub fn shared(&mut self, component: &Component, name: &str, target: &Target) -> Result<Vec<String>> {
        let mut labels = Vec::new();
        for path in self.libraries(component, &target.shared) {
            labels.push(self.add("cc_import", &import_name(&path), json!({"shared_library": path})));
            if target.needed_unversioned {
                labels.push(self.unversioned(&path)?);
            }
        }
        labels.extend(self.preloaded(name, &self.libraries(component, &target.dlopened))?);
        Ok(labels)
    }

    /// Imports all the component's shared libraries for another library that loads them by itself.
    pub fn loaded(&mut self, component: &Component) -> Result<Option<String>> {
        let stems = component.targets.values().flat_map(|target| target.shared.iter().chain(&target.dlopened));
        self.preloaded(
            &format!("{}_loaded", component.name),
            &self.libraries(component, &stems.cloned().collect::<Vec<_>>()),
        )
    }

    pub fn archives(&mut self, component: &Component, target: &Target) -> Vec<String> {
        let files = self.files_below(component, "lib/");
        let mut labels = Vec::new();
        for pattern in target.r#static.iter().map(|name| glob(&[format!("lib/{name}")])) {
            for path in files.iter().filter(|path| pattern.is_match(path)) {
                let attributes = json!({"static_library": path, "alwayslink": target.whole_archive});
                labels.push(self.add("cc_import", &import_name(path), attributes));
            }
        }
        labels
    }

    /// Hands the linker each stub by its path. A `cc_import` would also put the stub's folder into the rpath.
    pub fn stubs(&mut self, names: impl IntoIterator<Item = String>) -> Result<Vec<String>> {
        let mut labels = Vec::new();
        for path in names.into_iter().map(|name| format!("lib/stubs/{name}")) {
            if self.tree.nodes.contains_key(&path) {
                labels.push(self.link_options(&import_name(&path), &[&format!("$(location {path})")], &[&path])?);
            }
        }
        Ok(labels)
    }

    /// A library of options for the linker. It has an empty source, since `cc_shared_library` ignores one without code.
    pub fn link_options(&mut self, name: &str, linkopts: &[&str], inputs: &[&str]) -> Result<String> {
        let attributes = json!({
            "srcs": [self.empty_source(name)?], "additional_linker_inputs": inputs, "linkopts": linkopts,
            "linkstatic": true, "tags": [LINKABLE_MORE_THAN_ONCE],
        });
        Ok(self.add("cc_library", name, attributes))
    }

    /// A library of headers. Newer versions of rules_cc make them system headers only with a feature.
    pub fn header_library(&mut self, name: &str, hdrs: &[String], includes: &[String], deps: &[String]) -> String {
        let features = [NO_HEADER_PARSING, "system_include_paths"];
        let attributes = json!({"hdrs": hdrs, "includes": includes, "deps": deps, "features": features});
        self.add("cc_library", name, attributes)
    }

    fn empty_source(&mut self, name: &str) -> Result<String> {
        let source = format!("bazel/{name}.c");
        self.tree.add_text(&source, "typedef int nothing;\n".into())?;
        Ok(source)
    }

    fn libraries(&self, component: &Component, stems: &[String]) -> Vec<String> {
        stems.iter().flat_map(|stem| self.tree.shared_libraries(&component.name, stem)).map(str::to_owned).collect()
    }

    /// Puts libraries into the runfiles but not into `DT_NEEDED`: the linker sees an empty script in each one's place.
    /// A library's own `dlopen` does not search the program's runpath, so the program loads them first.
    fn preloaded(&mut self, owner: &str, paths: &[String]) -> Result<Option<String>> {
        if paths.is_empty() {
            return Ok(None);
        }
        let mut deps = Vec::new();
        for path in paths {
            let name = format!("{owner}_{}", import_name(path));
            // Bazel takes the rpath from the script's folder, so the script lies beside the library.
            let script = format!("lib/.{name}.ifso");
            self.tree.add_text(&script, "/* A linker script that links nothing. */\n".into())?;
            deps.push(self.add("cc_import", &name, json!({"interface_library": script, "shared_library": path})));
        }
        let source = format!("bazel/{owner}_preload.c");
        let names = report::list(paths.iter().map(|path| literal(&path.trim_start_matches("lib/"))));
        self.tree.add_text(&source, PRELOADER.replace("NAMES", &names))?;
        let attributes = json!({
            "srcs": [source], "deps": deps, "linkopts": ["-ldl"], "linkstatic": true, "alwayslink": true,
            "tags": [LINKABLE_MORE_THAN_ONCE],
        });
        Ok(Some(self.add("cc_library", &format!("{owner}_preload"), attributes)))
    }

    /// Links against an empty library whose SONAME is `libX.so`, and supplies the real one at run time.
    fn unversioned(&mut self, path: &str) -> Result<String> {
        let link = format!("{}.so", path.rsplit_once(".so").map_or(path, |(stem, _)| stem));
        let (name, filename) = (import_name(&link), link.trim_start_matches("lib/"));
        let source = self.empty_source(&name)?;
        let empty = json!({"srcs": [source], "linkopts": [format!("-Wl,-soname,{filename}")], "linkshared": true});
        let empty = self.add("cc_binary", &format!("lib{name}_name.so"), empty);
        let named = json!({"interface_library": empty, "system_provided": true});
        let named = self.add("cc_import", &format!("{name}_named"), named);
        let real = self.add("cc_import", &format!("{name}_real"), json!({"shared_library": link}));
        Ok(self.add("cc_library", &format!("{name}_unversioned"), json!({"deps": [named, real]})))
    }
}

fn import_name(path: &str) -> String {
    path.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}
