//! `env`, read by the real shells and module systems.

use crate::support::bazel::NCCL_PROGRAM;
use crate::support::kit::kit;
use crate::support::release::SELECTION;
use crate::support::sandbox::{CUDAPIN, Run, Sandbox};
use crate::tree::fetch_real;

/// Each defines `module` in bash, and has a format that it reads.
fn module_systems() -> [(String, &'static str, &'static str); 3] {
    let lmod = "export LMOD_IGNORE_CACHE=1; source /usr/share/lmod/lmod/init/bash".to_owned();
    let modulecmd = kit("environment-modules/usr/lib/x86_64-linux-gnu/modulecmd.tcl");
    let environment_modules = format!("module() {{ eval \"$(tclsh {modulecmd:?} bash \"$@\")\"; }}");
    [(lmod.clone(), "lua", "1.lua"), (lmod, "tcl", "1"), (environment_modules, "tcl", "1")]
}

#[test]
fn a_loaded_module_builds_a_program_and_unloads_without_trace() {
    let sandbox = Sandbox::new();
    fetch_real(&sandbox, "--cuda 13.0.2 --nccl 2.28.9 --component nccl --out tree");
    sandbox.write("prog.cc", NCCL_PROGRAM);
    for (init, format, filename) in module_systems() {
        let script = format!(
            "rm -rf modules prog; mkdir -p modules/NCCL; $CUDAPIN env tree --format {format} --easybuild >modules/NCCL/{filename}
             export MODULEPATH=$PWD/modules CPATH=/mine; {init}
             visible() {{ env | grep -Ev '^_|^LOADEDMODULES=|^MODULE|^LMOD' | sort; }}
             visible >before; module load NCCL/1
             test \"$NCCL_HOME\" = $PWD/tree; test \"$EBVERSIONNCCL\" = 2.28.9
             g++ prog.cc -lnccl -o prog; ./prog 22809
             module whatis NCCL/1; module help NCCL/1; module show NCCL/1
             module unload NCCL/1; visible | diff before -"
        );
        let outcome = sandbox
            .shell(&script)
            .succeeds()
            .says("library 22809")
            .says("NCCL 2.28.9 for CUDA 13")
            .says("Sets EBROOTNCCL");
        assert!(
            outcome.stderr.lines().any(|line| line.contains("conflict") && line.contains("NCCL")),
            "{}",
            outcome.stderr
        );
    }
    let with_pkg_config = "g++ prog.cc $(PKG_CONFIG_PATH=$tree/lib/pkgconfig pkg-config --cflags --libs nccl) -o prog; LD_LIBRARY_PATH=$tree/lib ./prog 22809";
    sandbox
        .shell(&format!("tree=$PWD/tree; {with_pkg_config}; mv tree moved; tree=$PWD/moved; {with_pkg_config}"))
        .succeeds();
}

#[test]
fn an_awkward_path_arrives_unchanged_in_every_format() {
    let (sandbox, _) = Sandbox::with_release(100);
    let tree = sandbox.path("a b'c\"d$HOME[pwd]${e}(f)`id`;\\g");
    sandbox.command(&format!("fetch {SELECTION} --out")).arg(&tree).outcome().succeeds();
    let settings = |format: &str, path: &str| {
        sandbox.write(
            path,
            sandbox
                .command("env --format")
                .arg(format)
                .arg(&tree)
                .env("LD_LIBRARY_PATH", "/mine")
                .outcome()
                .succeeds()
                .stdout,
        )
    };
    let expected = format!("{0}\n{0}/lib:/mine\n{0}/lib:{0}/stubs/lib:{0}/lib/stubs\n", tree.display());
    let show = "printenv NCCL_HOME LD_LIBRARY_PATH LIBRARY_PATH";
    let check = |program: &str, script: &str| {
        let outcome =
            sandbox.program(program).args(["-c", script]).env("LD_LIBRARY_PATH", "/mine").outcome().succeeds();
        assert_eq!(outcome.stdout, expected, "{script}");
    };
    // Meson splits the flags in this way.
    let flags = "import shlex, subprocess; print(*shlex.split(subprocess.getoutput('pkg-config --libs-only-L nccl')))";
    let mut pkg_config = sandbox.program(crate::support::kit::python());
    pkg_config.args(["-c", flags]).env("PKG_CONFIG_PATH", tree.join("lib/pkgconfig"));
    assert_eq!(pkg_config.outcome().succeeds().stdout, format!("-L{}/lib\n", tree.display()));
    let moved = format!("$CUDAPIN fetch {SELECTION} --out plain; mv plain \"it's\"; $CUDAPIN env \"it's\"");
    sandbox.shell(&moved).fails().says("pkg-config would misread");
    settings("sh", "settings");
    check("dash", &format!("set -u; . ./settings; {show}"));
    check("bash", &format!("eval \"$(cat settings)\"; {show}"));
    settings("fish", "settings");
    check("fish", &format!("source settings; {show}"));
    settings("github", "settings");
    // The runner takes all that follows the first `=` as the value.
    check("bash", &format!("while IFS= read -r line; do export \"$line\"; done <settings; {show}"));
    settings("json", "settings");
    let python = "import json; e = json.load(open('settings')); print(e['set']['NCCL_HOME'], e['prepend']['LD_LIBRARY_PATH'][0] + ':/mine', ':'.join(e['prepend']['LIBRARY_PATH']), sep='\\n')";
    check(crate::support::kit::python().to_str().unwrap(), python);
    for (index, (init, format, filename)) in module_systems().into_iter().enumerate() {
        // Lmod turns Tcl into Lua without escaping quotes. Lua is its own format.
        if init.contains("lmod") && format == "tcl" {
            continue;
        }
        settings(format, &format!("modules{index}/cuda/{filename}"));
        check("bash", &format!("export MODULEPATH=$PWD/modules{index}; {init}; module load cuda/1; {show}"));
    }
}

#[test]
fn modules_refuse_another_cuda_major_and_load_what_they_depend_on() {
    let sandbox = Sandbox::new();
    for (tree, cuda) in [("cuda12", "12.9.1"), ("cuda13", "13.0.2")] {
        fetch_real(&sandbox, &format!("--cuda {cuda} --component cudart --parts libs --out {tree}"));
    }
    for (index, (init, format, filename)) in module_systems().into_iter().enumerate() {
        let extension = filename.trim_start_matches('1');
        let site_module = if format == "lua" { "" } else { "#%Module" };
        sandbox.write(&format!("modules{index}/cuda/12.8{extension}"), site_module);
        let script = format!(
            "write() {{ mkdir -p modules{index}/${{2%/*}}; $CUDAPIN env $1 --format {format} $3 >modules{index}/$2{extension}; }}
             write cuda12 old/1; write cuda13 CUDA/13.0.2; write cuda13 free/1; write cuda13 lib/1 '--depends-on CUDA/13.0.2'
             export MODULEPATH=$PWD/modules{index}; {init}
             loaded() {{ test \"$LOADEDMODULES\" = \"$1\" || {{ echo \"$LOADEDMODULES is not $1\"; exit 1; }}; }}
             module load lib/1; loaded CUDA/13.0.2:lib/1
             module load free/1; module unload lib/1; loaded free/1
             module load old/1 || true; loaded free/1
             module unload free/1; test -z \"$CUDAPIN_CUDA_MAJOR\"
             module load old/1; module load lib/1 || true; loaded old/1
             module unload old/1; module load cuda/12.8; module load free/1 || true; loaded cuda/12.8"
        );
        sandbox.shell(&script).succeeds().says("free/1 is for CUDA 13");
    }
    sandbox.run("env cuda13 --format lua --depends-on CUDA/12.9.1").fails().says("CUDA/12.9.1 is CUDA 12");
    sandbox.run("env cuda13 --depends-on CUDA/13.0.2").fails().says("`--format lua`");
}

#[test]
fn the_newest_cuda_and_an_nccl_module_compile_together() {
    let sandbox = Sandbox::new();
    fetch_real(&sandbox, "--cuda 13.5.1 --component nvcc --out apps/CUDA");
    // The NCCL module was made for an older release of the same major.
    fetch_real(&sandbox, "--cuda 13.0.2 --nccl 2.28.9 --component nccl --no-deps --out apps/NCCL");
    sandbox.write("prog.cu", NCCL_PROGRAM);
    let [(lmod, ..), ..] = module_systems();
    let script = format!(
        "mkdir -p modules/CUDA modules/NCCL; $CUDAPIN env apps/CUDA --format lua >modules/CUDA/13.5.1.lua
         $CUDAPIN env apps/NCCL --format lua --depends-on CUDA/13.5.1 >modules/NCCL/2.28.9.lua
         export MODULEPATH=$PWD/modules; {lmod}; module load CUDA/13.5.1 NCCL/2.28.9
         nvcc --version; nvcc prog.cu -lnccl -o prog; ./prog 22809"
    );
    sandbox.shell(&script).succeeds().says("release 13.5").says("library 22809");
}

#[test]
fn of_two_trees_the_later_wins_under_nvcc_as_under_gcc() {
    let sandbox = Sandbox::new();
    let fetch = "$CUDAPIN fetch --cuda 13.0.2 --parts headers,tools,stubs --component";
    let trees = format!("{fetch} nvcc,nccl --nccl 2.28.9 --out a; {fetch} nccl --no-deps --nccl 2.27.7 --out b");
    sandbox.shell_with_real_sources(&trees).succeeds();
    sandbox.write("main.cc", "#include <nccl.h>\nint main() { int code = NCCL_VERSION_CODE; ncclGetVersion(&code); }");
    for (first, last) in [("a", "b"), ("b", "a")] {
        for compiler in ["nvcc", "g++"] {
            let settings = format!("eval \"$($CUDAPIN env {first})\"; eval \"$($CUDAPIN env {last})\"");
            // nvcc reaches its own tree's headers through the link in `targets`.
            let header = format!("realpath $({compiler} -M main.cc | grep -o '[^ ]*/nccl.h')");
            let build = format!("{header}; {compiler} main.cc -lnccl -Xlinker --trace | grep nccl");
            let outcome = sandbox.shell(&format!("{settings}; {build}")).succeeds();
            outcome
                .says(&format!("/{last}/include/nccl.h"))
                .says(&format!("/{last}/lib/"))
                .never_says(&format!("/{first}/lib/"));
        }
    }
}

#[test]
fn every_format_puts_its_options_first_and_leaves_the_users_gpus_alone() {
    let sandbox = Sandbox::new();
    for tree in ["one", "two"] {
        let selection = "--cuda 13.0.2 --component cudart --parts headers,stubs --compute-capabilities sm_80";
        fetch_real(&sandbox, &format!("{selection} --out {tree}"));
    }
    let options = |tree: &str| {
        let root = sandbox.path(tree).display().to_string();
        format!("-L{root}/lib -L{root}/stubs/lib -Xlinker -rpath-link={root}/lib:{root}/stubs/sonames")
    };
    let show = "printenv LDFLAGS TORCH_CUDA_ARCH_LIST CUDAARCHS";
    let check = |program: &str, script: &str, expected: &str| {
        let mut command = sandbox.program(program);
        command.args(["-c", script]).env("CUDAPIN", CUDAPIN).env("LDFLAGS", "-s").env("CUDAARCHS", "native");
        assert_eq!(command.outcome().stdout.replace('\t', " "), expected, "{script}");
    };
    let loaded = format!("{} {} -s\n8.0\nnative\n", options("two"), options("one"));
    check("dash", &format!("set -u; for tree in one two; do eval \"$($CUDAPIN env $tree)\"; done; {show}"), &loaded);
    check("fish", &format!("for tree in one two; $CUDAPIN env $tree --format fish | source; end; {show}"), &loaded);
    for (index, (init, format, filename)) in module_systems().into_iter().enumerate() {
        let script = format!(
            "for tree in one two; do mkdir -p {index}/$tree; $CUDAPIN env $tree --format {format} >{index}/$tree/{filename}; done
             export MODULEPATH=$PWD/{index}; {init}; module load one/1 two/1; {show}; module unload one/1 two/1; {show}"
        );
        check("bash", &script, &format!("{loaded}-s\nnative\n"));
    }
}
