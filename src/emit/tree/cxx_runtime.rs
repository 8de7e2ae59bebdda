//! Makes the pinned gcc's `-lstdc++` share the system's C++ runtime, whoever runs the linker.

use std::path::PathBuf;

use super::{Node, Tree};
use crate::base::error::{Error, Result};
use crate::catalog::Version;
use crate::catalog::conda::PackageFile;
use crate::catalog::conda::cxx_runtime::CxxRuntime;
use crate::catalog::conda::toolchain::{GCC, gcc_library_folder};
use crate::fetch::exports;
use crate::machine::stub::cxx_runtime::split;
use crate::plan::resolve::{Plan, Planned};

const LINKER_SCRIPT: &str = "\
/* The system's libstdc++ supplies all that an old one has, and only newer functions are linked statically. */
GROUP ( libstdc++_stub.so libstdc++_nonshared.a AS_NEEDED ( -lm ) )
";

/// From gcc 13 on, `<iostream>` leaves it to the library to construct `std::cout`, which an older library does not do.
const STREAM_INITIALIZER: (&str, &str) = (
    "#if !(_GLIBCXX_USE_INIT_PRIORITY_ATTRIBUTE",
    "// Changed by cudapin, since the system's libstdc++ may be too old for that.\n\
     #if 1 || !(_GLIBCXX_USE_INIT_PRIORITY_ATTRIBUTE",
);

impl Tree {
    pub(super) fn add_cxx_runtime(&mut self, plan: &Plan) -> Result<()> {
        let Some(gcc) = plan.toolchains.iter().find(|planned| planned.component.name == GCC) else { return Ok(()) };
        let (Some(version), Some(limits)) = (&gcc.version, glibc_of(gcc).as_ref().and_then(CxxRuntime::for_glibc))
        else {
            return Err(Error::tree("cudapin does not know the C++ runtime of this gcc and glibc"));
        };
        let path = |name: &str| format!("{}/{name}", gcc_library_folder(version, plan.platform));
        let library = path("libstdc++.so.6");
        let (interface, _) =
            exports::read_library(&self.cached_file(&library)?).map_err(|error| error.about(&library, GCC))?;
        let runtime = split(interface, &fs_err::read(self.cached_file(&path("libstdc++.a"))?)?, limits)?;
        self.add(GCC, &path("libstdc++_stub.so"), Node::Generated(runtime.stub))?;
        self.add(GCC, &path("libstdc++_nonshared.a"), Node::Generated(runtime.nonshared))?;
        self.add(GCC, &path("libstdc++.so"), Node::Generated(LINKER_SCRIPT.into()))?;

        let (header, (old, new)) = (path("include/c++/iostream"), STREAM_INITIALIZER);
        let text = fs_err::read_to_string(self.cached_file(&header)?)?;
        self.nodes.insert(header, Node::Generated(text.replace(old, new).into_bytes()));
        Ok(())
    }

    fn cached_file(&self, path: &str) -> Result<PathBuf> {
        match self.follow(path).and_then(|file| self.nodes.get(&file)) {
            Some(Node::Cached(source, _)) => Ok(source.clone()),
            _ => Err(Error::tree(format!("the compiler's packages lack {path}"))),
        }
    }
}

/// The version of the C library, which is that of the sysroot's package.
fn glibc_of(gcc: &Planned) -> Option<Version> {
    let files = gcc.supplies.iter().filter_map(|supply| supply.artifact());
    let mut packages = files.filter_map(|artifact| PackageFile::try_from(artifact.remote.filename.clone()).ok());
    Some(packages.find(|package| package.name.starts_with("sysroot_"))?.version)
}
