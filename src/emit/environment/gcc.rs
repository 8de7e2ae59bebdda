//! The variables that make build systems take a tree's own host compiler, or the one that the user has named.

use super::Environment;
use super::variables::Root;
use crate::base::report;
use crate::catalog::conda::toolchain::{CLANG, GCC, cross_prefix, triple};
use crate::catalog::{Platform, host_compilers};
use crate::machine::host_compiler::{HostCompilers, TORCH_CHECK_SWITCH};

/// Each variable, with its command for gcc and for clang. The values are no paths, since make and setuptools would split
/// those at a space.
const COMMANDS: [(&str, &str, &str); 5] = [
    ("CC", "gcc", "clang"),
    ("CXX", "g++", "clang++"),
    ("AR", "ar", "llvm-ar"),
    ("RANLIB", "ranlib", "llvm-ranlib"),
    ("CUDAHOSTCXX", "g++", "clang++"),
];

impl Environment {
    pub(super) fn add_gcc(&mut self, root: &Root, target: Platform) {
        let has_compiler = |prefix: &String| root.has(&format!("{GCC}/bin/{prefix}g++"));
        let Some(prefix) = [String::new(), cross_prefix(target)].into_iter().find(has_compiler) else { return };
        let has_clang = root.has(&format!("{CLANG}/bin/clang++"));
        for (name, gcc, clang) in COMMANDS {
            self.set.insert(name.to_owned(), if has_clang { clang.to_owned() } else { format!("{prefix}{gcc}") });
        }
        let folders = [CLANG, GCC].map(|name| format!("{name}/bin")).into_iter().filter(|folder| root.has(folder));
        self.prepend.entry("PATH").or_default().extend(folders.map(|folder| root.join(&folder)));
        // CMake would otherwise find the machine's librt and libm, which belong to another glibc.
        let sysroot = root.join(&format!("{GCC}/{}/sysroot/usr", triple(target)));
        self.prepend.entry("CMAKE_PREFIX_PATH").or_default().push(sysroot);
        self.give_to_nvcc(self.set["CXX"].clone());
        if has_clang {
            // torch repeats nvcc's limit for clang, which does not apply to the pinned one.
            self.defaults.insert(TORCH_CHECK_SWITCH, "1".into());
        }
    }

    /// For a tree with no compiler of its own: if nvcc would refuse its default one, it gets the one that the user has
    /// named for build systems.
    pub fn follow_users_compiler(&mut self, compilers: &HostCompilers) {
        let Some(cuda) = self.nvcc_without_host_compiler() else { return };
        compilers.doubt(cuda).into_iter().for_each(report::warn);
        if let Some(command) = compilers.for_nvcc(cuda) {
            self.give_to_nvcc(command.to_owned());
        }
    }

    fn give_to_nvcc(&mut self, command: String) {
        // An older nvcc runs the first `gcc` on `PATH`. It gets an option only if that will not do, since it warns if a
        // build system then names a compiler too.
        if command != "g++" && self.cuda.as_ref().is_some_and(|cuda| !host_compilers::reads_ccbin_variable(cuda)) {
            self.options.entry("NVCC_PREPEND_FLAGS").or_default().push(format!("-ccbin={command}"));
        }
        self.set.insert("NVCC_CCBIN".into(), command);
    }
}
