//! Link rules: what a program that depends on a library links, loads and gets as rpaths.

use serde_json::{Value, json};

use super::labels::LOADED;
use super::starlark::{BuildFile, NO_HEADER_PARSING, select};
use crate::catalog::{Component, Part, Target};

/// The options that a target's static libraries need. `has_zlib` says that `@zlib` is linked instead of the system's.
pub fn static_linkopts(target: &Target, has_zlib: bool) -> Vec<&str> {
    target.static_linkopts.iter().map(String::as_str).chain((target.zlib && !has_zlib).then_some("-lz")).collect()
}

/// The file names of the stubs for a target's shared libraries.
pub fn stub_names(target: &Target) -> impl Iterator<Item = String> {
    target.shared.iter().map(|stem| format!("{stem}.so"))
}

/// Where the targets that a link rule refers to are, in one variant of the module.
pub trait Locations {
    /// A target of a part's repository, or one that fails with the reason why that part cannot be had.
    fn part_target(&self, component: &str, part: &str, target: &str) -> String;

    fn is_available(&self, component: &str, part: Part) -> bool;

    /// The components of these names that the CUDA release has.
    fn existing(&self, names: &[String]) -> Vec<&Component>;

    fn user_mode_driver(&self) -> Option<&Component>;
}

/// Writes the link rules of the module, which choose by flags between shared libraries, stubs and static libraries.
pub struct Linker<'a> {
    pub locations: &'a dyn Locations,
    /// What precedes `//` in the module's own labels.
    pub module: &'a str,
    pub rules_ml_toolchain: bool,
}

impl Linker<'_> {
    pub fn add_library(&self, build: &mut BuildFile, component: &Component, name: &str, target: &Target) {
        let is_static = self.setting(&format!("is_{}_static_linking_enabled", component.bazel.static_flag));
        let archives = self.archives(component, name, target);
        if target.optional {
            build.add("cc_library", name, json!({"deps": [select(&is_static, archives, json!([]))]}));
            return;
        }
        let mut deps: Vec<Value> = Vec::new();
        if target.stub.is_some() {
            deps.push(self.part_target(component, Part::Stubs, name).into());
        }
        if target.shared.is_empty() {
            deps.extend(archives.into_iter().filter(|_| !target.r#static.is_empty()).map(Value::from));
        } else {
            let shared = self.add_shared(build, component, name);
            deps.push(if target.r#static.is_empty() { shared.into() } else { select(&is_static, archives, [shared]) });
        }
        deps.extend(self.driver(component).filter(|_| target.links_driver));
        deps.extend(target.siblings.iter().map(|sibling| format!(":{sibling}").into()));
        deps.extend(self.locations.existing(&component.deps.needs).into_iter().flat_map(main_targets).map(Value::from));

        let has_headers = component.parts.contains(&Part::Headers);
        deps.extend(has_headers.then(|| ":headers".into()));
        let linkopts = [
            select(&self.setting("enable_cuda_rpath"), self.wheel_rpaths(component, target), json!([])),
            select(&is_static, static_linkopts(target, self.rules_ml_toolchain), json!([])),
        ];
        // A layering check allows only the headers that a direct dependency lists.
        let hdrs: Vec<_> = has_headers.then_some(":header_list").into_iter().collect();
        let attributes = json!({"hdrs": hdrs, "deps": deps, "features": [NO_HEADER_PARSING], "linkopts": linkopts});
        build.add("cc_library", name, attributes);
    }

    /// The options with which a file in a wheel finds the library, and the library finds what it loads by itself.
    fn wheel_rpaths(&self, component: &Component, target: &Target) -> Vec<String> {
        if target.shared.is_empty() {
            return Vec::new();
        }
        let loaded = self.locations.existing(&component.deps.loads);
        let folders = [component].into_iter().chain(loaded.iter().copied()).filter_map(Component::wheel_library_folder);
        let mut options: Vec<_> = folders
            .flat_map(|folder| ["../../", "../"].map(|up| format!("-Wl,-rpath='$$ORIGIN/{up}{folder}'")))
            .collect();
        // A library with no RUNPATH, such as NVRTC 13.0, searches the DT_RPATH of its user, but never a DT_RUNPATH.
        if !loaded.is_empty() || !target.dlopened.is_empty() {
            options.push("-Wl,--disable-new-dtags".into());
        }
        options
    }

    /// The shared libraries and what they load, or with `link=stubs` their stubs.
    fn add_shared(&self, build: &mut BuildFile, component: &Component, name: &str) -> String {
        let mut libraries = vec![self.part_target(component, Part::Libs, name)];
        let loaded = self.locations.existing(&component.deps.loads).into_iter();
        libraries.extend(loaded.map(|other| self.locations.part_target(&other.name, LOADED, LOADED)));
        // The user-mode driver is there to be run, and cudart already has the driver's stub.
        let stubs = if component.user_mode_driver {
            libraries.clone()
        } else {
            vec![self.part_target(component, Part::Stubs, name)]
        };
        let deps = select(&format!("{}//bazel:links_stubs", self.module), stubs, libraries);
        build.load(&format!("{}//bazel/private/facade:link_only.bzl", self.module), "link_only");
        build.add("link_only", &format!("{name}.shared"), json!({"deps": deps}))
    }

    fn archives(&self, component: &Component, name: &str, target: &Target) -> Vec<String> {
        let parts = target.r#static.iter().map(|archive| component.part_of(&format!("lib/{archive}")));
        let parts: crate::catalog::Parts = parts.filter(|part| component.parts.contains(part)).collect();
        let mut labels: Vec<_> = parts.into_iter().map(|part| self.part_target(component, part, name)).collect();
        let needed = self.locations.existing(&component.deps.static_needs).into_iter();
        // The runtime of CUDA 13 has no such part. Users link it by its own target.
        let needed = needed.filter(|other| other.parts.contains(&Part::Static));
        labels.extend(needed.map(|other| self.part_target(other, Part::Static, "everything")));
        labels.extend((target.zlib && self.rules_ml_toolchain).then(|| "@zlib//:zlib".into()));
        labels
    }

    /// The user-mode driver if its flag is set. Otherwise rules_ml_toolchain's users expect the driver's stub.
    fn driver(&self, component: &Component) -> Option<Value> {
        let driver = self.locations.user_mode_driver()?;
        let libraries: Vec<_> = driver.targets.keys().map(|name| format!("//{}:{name}", driver.name)).collect();
        let wants_stub = self.rules_ml_toolchain && self.locations.is_available(&component.name, Part::Stubs);
        let stubs = component.targets.iter().filter(|(_, target)| wants_stub && target.stub.is_some());
        let stubs: Vec<_> = stubs.map(|(name, _)| format!(":{name}")).collect();
        Some(select(&format!("@{}//:cuda_umd_libs", driver.bazel.repository.as_ref()?), libraries, stubs))
    }

    fn part_target(&self, component: &Component, part: Part, target: &str) -> String {
        self.locations.part_target(&component.name, &part.to_string(), target)
    }

    /// A setting that the module and rules_ml_toolchain both have.
    fn setting(&self, name: &str) -> String {
        if self.rules_ml_toolchain {
            format!("@rules_ml_toolchain//common:{name}")
        } else {
            format!("{}//bazel:{name}", self.module)
        }
    }
}

/// The target that has the component's name, or else all its targets.
fn main_targets(component: &Component) -> Vec<String> {
    let has_main = component.targets.contains_key(&component.name);
    let names = component.targets.keys().filter(|name| !has_main || **name == component.name);
    names.map(|name| format!("//{}:{name}", component.name)).collect()
}
