//! The pinned gcc of an Arm machine, with each of its programs under qemu.

use crate::support::bazel::MODULE;
use crate::support::sandbox::Sandbox;

/// Puts a script that starts qemu in the place of each program of the tree, so that one can run the next.
const EMULATE: &str = r#"
    export QEMU_LD_PREFIX=$PWD/arm/gcc/aarch64-conda-linux-gnu/sysroot
    for program in $(find "$PWD"/arm/gcc/{bin,libexec} -type f -perm -u+x -not -name '*.so'); do
      [ "$(head -c2 "$program")" != '#!' ] || continue
      mv "$program" "$program.arm"
      printf '#!/bin/sh\nexec qemu-aarch64 -0 "$0" %s.arm "$@"\n' "$program" >"$program"
      chmod +x "$program"
    done"#;

#[test]
fn an_arm_machine_gets_a_gcc_that_builds_and_links_cpp() {
    let sandbox = Sandbox::new();
    sandbox.plan_toolchain_on_arm("--gcc auto");
    let files = "repository files plan/plans/gcc_tools.json --link-mode copy --downloads downloads --out arm";
    sandbox.shell_with_real_sources(&format!("mkdir arm; $CUDAPIN {files}")).succeeds().says("\"error\":null");
    let sources = format!("{MODULE:?}/tests/e2e/host_toolchain");
    let build = format!(
        "arm/gcc/bin/g++ -shared -fPIC -Wl,-z,defs {sources}/library.cc -o libdescribe.so &
         arm/gcc/bin/g++ -c {sources}/caller.cc; wait $!; arm/gcc/bin/g++ caller.o ./libdescribe.so"
    );
    let outcome = sandbox.shell(&format!("{EMULATE}\n{build}; qemu-aarch64 ./a.out; readelf -dV libdescribe.so"));
    outcome.succeeds().says("\"b\" 1.5 1 thrown\n").says("[libstdc++.so.6]").never_says("GLIBCXX_3.4.26");
}
