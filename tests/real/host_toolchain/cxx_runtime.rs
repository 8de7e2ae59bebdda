//! C++ across a library's boundary. The oracle is a library and a caller that both come from the machine's g++.

use std::collections::HashSet;

use super::manylinux_of;
use crate::support::bazel::MODULE;
use crate::support::kit::kit;
use crate::support::sandbox::Sandbox;

const MACHINE: (&str, &str) = ("machine", "g++");

/// `pinned` holds a name and a command for each compiler.
pub fn check_against_the_machines_compiler(sandbox: &Sandbox, pinned: &[(&str, &str)]) {
    sandbox.shell(&format!("cp -R {MODULE:?}/tests/e2e/cxx_runtime .")).succeeds();
    let run = |script: &str| sandbox.shell(&format!("cd cxx_runtime; {script}")).succeeds();
    let offered = |library: &str| -> Vec<String> {
        run(&format!("nm -D --defined-only --format=just-symbols {library}")).stdout.lines().map(String::from).collect()
    };
    // Whatever a program can bind to must be in the oldest system's library, and in a newer one.
    for (_, compiler) in pinned {
        let stub = offered(&format!("\"$({compiler} -print-file-name=libstdc++_stub.so)\""));
        for system in
            [format!("{:?}", kit("libstdcxx-8/lib/libstdc++.so.6")), "$(g++ -print-file-name=libstdc++.so)".into()]
        {
            let system = offered(&system).into_iter().map(|symbol| symbol.replace("@@", "@")).collect::<HashSet<_>>();
            let mut defaults = stub.iter().filter(|symbol| symbol.contains("@@")).peekable();
            assert!(defaults.peek().is_some());
            assert_eq!(defaults.find(|symbol| !system.contains(&symbol.replace("@@", "@"))), None, "{compiler}");
        }
    }
    for string_abi in [0, 1] {
        for (name, compiler) in pinned.iter().chain([&MACHINE]) {
            let compile = format!("{compiler} -std=c++17 -O1 -D_GLIBCXX_USE_CXX11_ABI={string_abi}");
            run(&format!(
                "{compile} -shared -fPIC -Wl,-z,defs library.cc -o {name}.so & {compile} -c -DLOAD_AT_RUN_TIME caller.cc -o {name}.o
                 wait $!; {compiler} {name}.o -o {name}"
            ));
        }
        let expected = run("./machine ./machine.so").stdout;
        assert!(expected.contains("caught 1 0 1\n") && expected.ends_with("cout ff\n"), "{expected}");

        for pinned in pinned {
            for ((caller, compiler), (library, _)) in [(&MACHINE, pinned), (pinned, &MACHINE), (pinned, pinned)] {
                // The machine's library needs a newer glibc than the one that a pinned compiler links.
                let link = format!("{compiler} {caller}.o -Wl,--no-as-needed,--allow-shlib-undefined ./{library}.so");
                let printed = run(&format!("./{caller} ./{library}.so; {link}; ./a.out ./{library}.so")).stdout;
                assert_eq!(printed, expected.repeat(2), "{caller} calls {library}, with string ABI {string_abi}");
            }
            let name = pinned.0;
            let on_gcc_8 = format!("LD_LIBRARY_PATH={:?} ./{name} ./{name}.so", kit("libstdcxx-8/lib"));
            assert_eq!(run(&on_gcc_8).stdout, expected, "{name}, with string ABI {string_abi}");
            assert!(manylinux_of(sandbox, &format!("cxx_runtime/{name}.so")) <= 28);
            let facts = run(&format!("readelf -dS {name}.so; nm -DC --defined-only {name}.so"));
            facts.says("[libstdc++.so.6]").never_says("filesystem::file_size").never_says(".debug_info");
        }
    }
}
