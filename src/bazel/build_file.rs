//! The C++ rules for a component's files. Whole trees and the Bazel module's repositories share them.

use serde_json::json;

use super::starlark::{literal, rule};
use crate::catalog::{Component, Part, Target, glob};
use crate::error::Result;
use crate::tree::Tree;

pub struct Rules<'a> {
    pub tree: &'a mut Tree,
    pub text: String,
}

impl Rules<'_> {
    pub fn add(&mut self, kind: &str, name: &str, attributes: serde_json::Value) -> String {
        self.text += &rule(kind, name, attributes);
        format!(":{name}")
    }

    /// The component's headers, and the folders to search for them.
    pub fn headers(&self, component: &Component) -> (Vec<String>, Vec<String>) {
        let files: Vec<_> = self
            .tree
            .files_of(&component.name)
            .filter(|path| path.starts_with("include/"))
            .map(str::to_owned)
            .collect();
        let folders = ["include", "include/cccl"]
            .into_iter()
            .filter(|folder| files.iter().any(|path| path.starts_with(&format!("{folder}/"))));
        let folders = folders.map(str::to_owned).collect();
        (files, folders)
    }

    /// Imports the target's shared libraries, and returns their labels.
    pub fn shared(&mut self, component: &Component, target: &Target) -> Result<Vec<String>> {
        let libraries = |tree: &Tree, stems: &[String]| -> Vec<String> {
            stems.iter().flat_map(|stem| tree.shared_libraries(&component.name, stem)).map(str::to_owned).collect()
        };
        let mut labels = Vec::new();
        for path in libraries(self.tree, &target.shared) {
            labels.push(self.add("cc_import", &import_name(&path), json!({"shared_library": path})));
            if target.needed_unversioned {
                labels.push(self.unversioned(&path)?);
            }
        }
        for path in libraries(self.tree, &target.dlopened) {
            labels.push(self.preloaded(&path)?);
        }
        Ok(labels)
    }

    pub fn archives(&mut self, component: &Component, target: &Target) -> Vec<String> {
        let matching = |name: &String| {
            let pattern = glob(&[format!("lib/{name}")]);
            self.tree.files_of(&component.name).filter(move |path| pattern.is_match(path)).map(str::to_owned)
        };
        let paths: Vec<_> = target.r#static.iter().flat_map(matching).collect();
        paths
            .iter()
            .map(|path| {
                self.add(
                    "cc_import",
                    &import_name(path),
                    json!({"static_library": path, "alwayslink": target.whole_archive}),
                )
            })
            .collect()
    }

    pub fn stub(&mut self, target: &Target) -> Vec<String> {
        let path = target
            .stub
            .as_ref()
            .map(|name| format!("lib/stubs/{name}"))
            .filter(|path| self.tree.nodes.contains_key(path));
        path.iter()
            .map(|path| {
                self.add("cc_import", &import_name(path), json!({"interface_library": path, "system_provided": true}))
            })
            .collect()
    }

    pub fn has_part(&self, component: &Component, part: Part) -> bool {
        self.tree.files_of(&component.name).any(|path| Part::of(path) == part)
    }

    /// In the runfiles but not in `DT_NEEDED`: the linker sees an empty script in the library's place.
    /// libnvrtc's own `dlopen` does not search the program's runpath, so the program loads it first.
    fn preloaded(&mut self, path: &str) -> Result<String> {
        let (name, filename) = (import_name(path), path.trim_start_matches("lib/"));
        let (script, source) = (format!("lib/{name}.ifso"), format!("bazel/{name}.c"));
        self.tree.add_text(&script, "/* A linker script that links nothing. */\n".into())?;
        self.tree.add_text(&source, format!("#include <dlfcn.h>\n\n__attribute__((constructor)) static void preload(void) {{ dlopen({}, RTLD_LAZY); }}\n", literal(&filename)))?;
        let import = self.add("cc_import", &name, json!({"interface_library": script, "shared_library": path}));
        let attributes = json!({"srcs": [source], "deps": [import], "linkopts": ["-ldl"], "linkstatic": true, "alwayslink": true, "tags": ["LINKABLE_MORE_THAN_ONCE"]});
        Ok(self.add("cc_library", &format!("{name}_preload"), attributes))
    }

    /// Links against an empty library whose SONAME is `libX.so`, and supplies the real one at run time.
    fn unversioned(&mut self, path: &str) -> Result<String> {
        let link = format!("{}.so", path.rsplit_once(".so").map_or(path, |(stem, _)| stem));
        let (name, filename) = (import_name(&link), link.trim_start_matches("lib/"));
        let source = format!("bazel/{name}.c");
        self.tree.add_text(&source, "typedef int nothing;\n".into())?;
        self.add(
            "cc_binary",
            &format!("lib{name}_name.so"),
            json!({"srcs": [source], "linkopts": [format!("-Wl,-soname,{filename}")], "linkshared": true}),
        );
        let named = self.add(
            "cc_import",
            &format!("{name}_named"),
            json!({"interface_library": format!(":lib{name}_name.so"), "system_provided": true}),
        );
        let real = self.add("cc_import", &format!("{name}_real"), json!({"shared_library": link}));
        Ok(self.add("cc_library", &format!("{name}_unversioned"), json!({"deps": [named, real]})))
    }
}

fn import_name(path: &str) -> String {
    path.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}
