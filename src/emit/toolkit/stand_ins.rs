//! Puts each link stub where linkers and build systems look for the library, and nowhere that the loader looks.

use crate::base::error::Result;
use crate::catalog::SharedLibrary;
use crate::emit::tree::Tree;
use crate::plan::resolve::Plan;

/// For the stubs of the driver and NVML. In `lib` they would hide the real ones from `dlopen`. The folder has this
/// name because gcc searches `DIR/../lib` for each entry of `LIBRARY_PATH` before the system's folders, and `DIR` after.
pub const SYSTEM_STUBS: &str = "stubs/lib";
/// The stubs by their SONAMEs, for a linker that follows a shared library's `DT_NEEDED`.
pub const STUBS_BY_SONAME: &str = "stubs/sonames";

/// Returns whether `lib` got a linker script.
pub fn add(tree: &mut Tree, plan: &Plan) -> Result<bool> {
    let mut has_scripts = false;
    let system_libraries = plan.components.iter().filter_map(|planned| planned.component.system_library.as_ref());
    let system_stubs: Vec<_> = system_libraries.map(|library| library.stub_path()).collect();
    for stub in tree.stubs_without_library() {
        let (name, target) = (&stub.name, format!("../../lib/stubs/{}", stub.name));
        if system_stubs.contains(&format!("lib/stubs/{name}")) {
            tree.add_link(&format!("{SYSTEM_STUBS}/{name}"), &target)?;
        } else {
            // The loader would follow a symbolic link, but cannot read a script. The digest gives the script a new
            // time whenever the stub changes, so that a build which depends on it links again.
            let comment = format!("/* A linker script for the link stub with the SHA-256 {}. */", stub.sha256);
            let mut behind = libraries_behind(name, plan);
            behind.retain(|other| {
                !["lib", "lib/stubs"].iter().any(|folder| tree.nodes.contains_key(&format!("{folder}/{other}")))
            });
            for served in behind.iter().chain([name]) {
                tree.add_text(&format!("lib/{served}"), format!("{comment}\nINPUT(stubs/{name})\n"))?;
            }
            has_scripts = true;
        }
        if let Some(link) = stub.soname.map(|soname| format!("{STUBS_BY_SONAME}/{soname}"))
            && !tree.nodes.contains_key(&link)
        {
            tree.add_link(&link, &target)?;
        }
    }
    // The gcc of Red Hat and SUSE searches `DIR/../lib64` instead.
    if tree.has_folder(SYSTEM_STUBS) {
        tree.add_link(&format!("{SYSTEM_STUBS}64"), "lib")?;
    }
    Ok(has_scripts)
}

/// The libraries that this one opens and hands its calls to, such as `libcudnn_graph.so` for `libcudnn.so`. Some
/// projects link those by name. The front library exports all of their public functions, so its stub serves for them.
fn libraries_behind(front: &str, plan: &Plan) -> Vec<String> {
    let mut behind = Vec::new();
    for (planned, version) in plan.components.iter().filter_map(|planned| Some((planned, planned.version.as_ref()?))) {
        let mut pending = vec![front.to_owned()];
        while let Some(name) = pending.pop() {
            let opened = SharedLibrary::describe(&planned.component.wheel.libraries, &name, version).opens;
            behind.extend(opened.iter().filter_map(|soname| Some(format!("{}.so", soname.split_once(".so")?.0))));
            pending.extend(opened);
        }
    }
    // NVRTC's builtins are data, and no part of its interface.
    behind.retain(|name| name.starts_with(&front.replace(".so", "_")));
    behind
}
