//! The variables that make build systems take a tree's own host compiler.

use super::Environment;
use super::variables::Root;
use crate::catalog::Platform;
use crate::catalog::conda::toolchain::{FOLDER, cross_prefix, triple};

/// Each variable, with its command. The values are no paths, since make and setuptools would split those at a space.
const COMMANDS: [(&str, &str); 6] =
    [("CC", "gcc"), ("CXX", "g++"), ("AR", "ar"), ("RANLIB", "ranlib"), ("CUDAHOSTCXX", "g++"), ("NVCC_CCBIN", "g++")];

impl Environment {
    pub(super) fn add_gcc(&mut self, root: &Root, target: Platform) {
        let has_compiler = |prefix: &String| root.has(&format!("{FOLDER}/bin/{prefix}g++"));
        let Some(prefix) = [String::new(), cross_prefix(target)].into_iter().find(has_compiler) else { return };
        self.set.extend(COMMANDS.map(|(name, command)| (name.to_owned(), format!("{prefix}{command}"))));
        self.prepend.entry("PATH").or_default().push(root.join(&format!("{FOLDER}/bin")));
        // CMake would otherwise find the machine's librt and libm, which belong to another glibc.
        let sysroot = root.join(&format!("{FOLDER}/{}/sysroot/usr", triple(target)));
        self.prepend.entry("CMAKE_PREFIX_PATH").or_default().push(sysroot);
    }
}
