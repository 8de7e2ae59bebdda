//! Toolkits for tests: a made-up CUDA release that exists only as wheels, and the real files of the kit.

use super::archives::{Member, below, wheel};
use super::kit::kit;
use super::sandbox::{CUDAPIN, Outcome, Run, Sandbox};

impl Sandbox {
    /// Publishes and locks CUDA 13.99.0 with these wheels, each given as `project==version`, and empties the cache.
    pub fn with_toolkit_wheels(wheels: &[(&str, Vec<Member>)], lock_arguments: &str) -> Self {
        let sandbox = Self::new();
        for (requirement, members) in wheels {
            let name = requirement.replace('-', "_").replace("==", "-");
            let bytes = wheel(&name, &below("nvidia/cu13", members), &[]);
            sandbox.write(&format!("files/{name}-py3-none-manylinux_2_27_x86_64.whl"), bytes);
        }
        let requirements: Vec<_> = wheels.iter().map(|(requirement, _)| *requirement).collect();
        sandbox.write(
            "files/cuda_toolkit-13.99.0-py2.py3-none-any.whl",
            wheel("cuda_toolkit-13.99.0", &[], &requirements),
        );
        sandbox.run(&format!("lock --cuda 13.99.0 {lock_arguments}")).succeeds();
        sandbox.empty_cache();
        sandbox
    }
}

/// The kit's wheels and conda packages, as a value of `CUDAPIN_SOURCES`.
pub fn real_sources() -> String {
    format!("{},{}", kit("wheels").display(), kit("packages").display())
}

/// Run in a mount namespace of its own, this leaves no compiler, binutils, header or start file of the machine's.
const HIDE_COMPILERS: &str = r#"
    for program in $(realpath -eq /usr/{,local/}bin/{*gcc*,*g++*,*clang*,cc,c++,cpp,as,ar,ld,ld.*,ranlib} | sort -u); do
      [[ $program = */ld-linux* ]] || mount --bind /dev/null "$program"
    done
    for file in /usr/lib/*-linux-gnu/{*crt[1in].o,libc.so,libc_nonshared.a}; do mount --bind /dev/null "$file"; done
    for folder in /usr/include /usr/lib/gcc; do mount -t tmpfs none $folder; done
    if g++ --version 2>/dev/null; then exit 1; fi"#;

impl Sandbox {
    /// Plans the host toolchain of an Arm machine into the folder `plan`, and returns all the text there.
    /// Only Bazel can plan for another machine than this one.
    pub fn plan_toolchain_on_arm(&self, selection: &str) -> String {
        let variant =
            "--host-compiler --target-cpu aarch64 --exec-cpu aarch64 --module=@m --suffix= --downloads downloads";
        let plan = format!("rm -rf plan; mkdir plan; $CUDAPIN repository plan {selection} {variant} --out plan");
        self.shell(&format!("{plan}; find plan -type f | xargs cat")).succeeds().says("\"error\":null").stdout
    }

    /// Like [`Sandbox::shell`], with the kit's files as the sources.
    pub fn shell_with_real_sources(&self, script: &str) -> Outcome {
        self.shell(&format!("export CUDAPIN_SOURCES={:?}; {script}", real_sources()))
    }

    /// Like that, on what looks like a machine that has no compiler. Nothing outside the script sees the change.
    pub fn shell_without_compilers(&self, script: &str) -> Outcome {
        let mut unshare = self.program("unshare");
        unshare.args(["--map-root-user", "--mount", "bash", "-ec", &format!("{HIDE_COMPILERS}\n{script}")]);
        unshare.env("CUDAPIN", CUDAPIN).env("CUDAPIN_SOURCES", real_sources()).outcome()
    }
}
