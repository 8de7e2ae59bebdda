//! Small libraries and wheels, and a Python environment in which pip and the real loader judge them.

use super::archives::{Member, below, file, record, zip};
use super::kit::{kit, python};
use super::sandbox::{Outcome, Sandbox};

/// Opens a library of the environment as Python opens an extension, and prints what its function `call` returns.
const CALL: &str = "import ctypes, os, sys, sysconfig
print(ctypes.CDLL(os.path.join(sysconfig.get_path('platlib'), sys.argv[1]), os.RTLD_NOW).call())";

/// A wheel that pip accepts. `name` is `project-version`, with `_` for each `-` of the project.
pub fn installable(name: &str, members: &[Member], requirements: &[&str]) -> Vec<u8> {
    let (project, version) = name.split_once('-').unwrap();
    let lines = |requirement: &&str| {
        let extra = requirement.split_once("extra == ").map(|(_, quoted)| quoted.trim_matches('\''));
        format!("Requires-Dist: {requirement}\n")
            + &extra.map(|extra| format!("Provides-Extra: {extra}\n")).unwrap_or_default()
    };
    let requirements: String = requirements.iter().map(lines).collect();
    let metadata =
        file("METADATA", format!("Metadata-Version: 2.1\nName: {project}\nVersion: {version}\n{requirements}"));
    let tags = file("WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n");
    let mut members = [members, &below(&format!("{name}.dist-info"), &[metadata, tags])].concat();
    members.push(record(name, &members));
    zip(&members)
}

impl Sandbox {
    /// Builds `built/<name>` from C. `flags` may name the libraries that were built before.
    pub fn compile(&self, name: &str, source: &str, flags: &str) -> Vec<u8> {
        self.write("built/source.c", source);
        self.shell(&format!("cd built; cc -w -fPIC source.c -Wl,--no-as-needed {flags} -o {name}")).succeeds();
        std::fs::read(self.path(&format!("built/{name}"))).unwrap()
    }

    pub fn compile_library(&self, soname: &str, source: &str, flags: &str) -> Vec<u8> {
        self.compile(soname, source, &format!("-shared -Wl,-soname,{soname} {flags}"))
    }

    /// Writes a wheel into the folder `index`, and returns its path.
    pub fn publish_wheel(&self, name: &str, members: &[Member], requirements: &[&str]) -> String {
        let path = format!("index/{name}-py3-none-any.whl");
        self.write(&path, installable(name, members, requirements));
        path
    }

    /// Makes `venv` anew. It has no pip of its own, which would take seconds to install.
    pub fn new_venv(&self) {
        self.shell(&format!("mkdir -p index; {:?} -m venv --clear --without-pip venv", python())).succeeds();
    }

    /// A script in which `pip` is the kit's, and takes wheels only from the folder `index` and from the kit.
    pub fn with_pip(&self, script: &str) -> Outcome {
        let settings = "PIP_NO_INDEX=1 PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore";
        let links = format!("PIP_FIND_LINKS='{} {}'", self.path("index").display(), kit("wheels").display());
        self.shell(&format!("export {settings} {links}; pip() {{ {:?} \"$@\"; }}\n{script}", kit("python/bin/pip")))
    }

    pub fn pip_install(&self, arguments: &str) -> Outcome {
        self.with_pip(&format!("pip --python venv/bin/python install {arguments}"))
    }

    /// The shell's command that calls into a library, which is given by its path below `site-packages`.
    pub fn call_command(&self, library: &str) -> String {
        self.write("call.py", CALL);
        format!("venv/bin/python -I call.py {library}")
    }

    pub fn call(&self, library: &str) -> Outcome {
        self.shell(&self.call_command(library))
    }
}
