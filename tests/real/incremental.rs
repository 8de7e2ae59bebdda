//! A build that follows a series of fetches into one folder equals a clean build.

use std::collections::BTreeMap;

use crate::support::archives::{below, file, wheel};
use crate::support::sandbox::Sandbox;
use crate::tree::fetch_real;

/// Depends on the header and on the library, as a generated makefile would.
const MAKEFILE: &str = "program: main.o tree/lib/libnccl.so\n\tcc main.o -Ltree/lib -lnccl -o $@\n\
                        main.o: main.c\n\tcc -O2 -MD -Itree/include -Itree/include/cccl -c main.c\n-include main.d\n";

/// Each has the version in its header, and the symbol version in its library. The last two differ only in the library.
const RELEASES: [(&str, u32, &str); 3] = [("2.97.0", 1, "A"), ("2.98.0", 2, "B"), ("2.99.0", 2, "C")];

fn with_releases() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("library.c", "int answer(void) { return 0; }");
    for (version, code, symbol_version) in RELEASES {
        sandbox.write("versions", format!("{symbol_version} {{ global: answer; }};"));
        sandbox.shell("cc -shared -fPIC library.c -Wl,-soname,libnccl.so.2,--version-script=versions").succeeds();
        let members = [
            file("include/nccl.h", format!("#define CODE {code}\nint answer(void);\n")),
            file(&format!("include/nccl_{code}/extra.h"), ""),
            file("lib/libnccl.so.2", std::fs::read(sandbox.path("a.out")).unwrap()),
        ];
        let name = format!("nvidia_nccl_cu13-{version}");
        let bytes = wheel(&name, &below("nvidia/nccl", &members), &[]);
        sandbox.write(&format!("files/{name}-py3-none-manylinux_2_18_x86_64.whl"), bytes);
        sandbox
            .run(&format!("lock --cuda 13.0.2 --nccl {version} --component nccl --no-deps --lock {version}.lock"))
            .succeeds();
    }
    sandbox
}

fn set_up_project(sandbox: &Sandbox, folder: &str, body: &str) {
    sandbox.write(&format!("{folder}/Makefile"), MAKEFILE);
    sandbox.write(&format!("{folder}/main.c"), format!("#include <nccl.h>\nint main(void) {{ return {body}; }}\n"));
}

fn build(sandbox: &Sandbox, folder: &str) -> Vec<u8> {
    sandbox.shell(&format!("make -C {folder}")).succeeds();
    std::fs::read(sandbox.path(&format!("{folder}/program"))).unwrap()
}

#[test]
fn after_any_series_of_fetches_and_edits_the_build_is_right_and_nothing_is_lost() {
    let sandbox = with_releases();
    let mut random = fastrand::Rng::with_seed(2028);
    let mut selections = Vec::new();
    for (version, ..) in RELEASES {
        for parts in ["headers,stubs", "headers,libs", "headers,libs,stubs"] {
            let selection = format!(
                "--cuda 13.0.2 --nccl {version} --component nccl --no-deps --parts {parts} --lock {version}.lock"
            );
            let clean = format!("clean{}", selections.len());
            set_up_project(&sandbox, &clean, "CODE + answer()");
            sandbox.run(&format!("fetch {selection} --out {clean}/tree")).succeeds();
            selections.push((selection, sandbox.snapshot(&format!("{clean}/tree")), build(&sandbox, &clean)));
        }
    }
    for series in 0..4 {
        let project = format!("series{series}");
        let tree = format!("{project}/tree");
        set_up_project(&sandbox, &project, "CODE + answer()");
        let mut added = BTreeMap::new();
        for round in 0..15 {
            let (selection, files, program) = &selections[random.usize(..selections.len())];
            // An edit through a hard link would reach the cache, as the manual says.
            let mode = if series == 0 { "hardlink" } else { "auto" };
            let mut fetch = format!("fetch {selection} --out {tree} --link-mode {mode}");
            if round > 0 && random.u8(..5) == 0 {
                let path =
                    format!("{}mine{round}", random.choice(["", "include/", "include/nccl_1/", "lib/"]).unwrap());
                sandbox.write(&format!("{tree}/{path}"), random.u64(..).to_string());
                added.insert(path.clone(), sandbox.snapshot(&tree)[&path].clone());
            }
            if round > 0 && series > 0 && random.u8(..3) == 0 {
                let path = random.choice(["include/nccl.h", "requirements.txt", "BUILD.bazel"]).unwrap();
                let edit = format!("chmod u+w {tree}/{path}; printf '#undef CODE\\n#define CODE 9\\n' >>{tree}/{path}");
                sandbox.shell(&edit).succeeds();
                build(&sandbox, &project);
                let edited = sandbox.snapshot(&tree);
                sandbox.run(&fetch).fails().says(path);
                assert_eq!(sandbox.snapshot(&tree), edited);
                fetch += " --force";
            }
            sandbox.run(&fetch).succeeds();
            let expected: BTreeMap<_, _> = files.clone().into_iter().chain(added.clone()).collect();
            assert_eq!(sandbox.snapshot(&tree), expected, "series {series}, round {round}: {fetch}");
            assert!(build(&sandbox, &project) == *program, "series {series}, round {round}: {fetch}");
            sandbox.run(&fetch).succeeds();
            sandbox.shell(&format!("make -q -C {project}")).succeeds();
        }
        for (number, (_, files, _)) in selections.iter().enumerate() {
            assert_eq!(&sandbox.snapshot(&format!("clean{number}/tree")), files, "a sibling has changed");
        }
    }
}

#[test]
fn a_program_follows_the_real_nccl_back_to_an_earlier_version() {
    let sandbox = Sandbox::new();
    set_up_project(&sandbox, ".", "NCCL_MINOR");
    for minor in [27, 28, 27] {
        let version = if minor == 27 { "2.27.7" } else { "2.28.9" };
        fetch_real(
            &sandbox,
            &format!("--cuda 13.0.2 --nccl {version} --component nccl --parts headers,stubs --out tree"),
        );
        assert_eq!(
            sandbox.shell("make; cp tree/lib/stubs/libnccl.so libnccl.so.2; LD_LIBRARY_PATH=. ./program").status,
            Some(minor)
        );
    }
}
