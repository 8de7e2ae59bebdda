//! A lock records each set's whole selection, and a locked build follows that record.

use serde_json::{Value, json};

use crate::support::archives::{file, tar};
use crate::support::release::SELECTION;
use crate::support::sandbox::{Run, Sandbox, component, sha256};

const NCCL: &str = "--cuda 13.0.2 --component nccl --no-deps --parts headers";

/// Writes an archive of NCCL's header at this version, and returns the flag that takes it.
fn own_nccl(sandbox: &Sandbox, minor: u32, patch: u32) -> String {
    let header = format!("#define NCCL_MAJOR 2\n#define NCCL_MINOR {minor}\n#define NCCL_PATCH {patch}\n");
    let archive = tar(&[file("include/nccl.h", header)]);
    sandbox.write("files/mine.tar", &archive);
    format!("--override nccl=files/mine.tar#sha256={}", sha256(&archive))
}

fn parts_by_component(manifest: &Value) -> Value {
    let entries = manifest["components"].as_array().unwrap().iter();
    entries.map(|entry| (entry["name"].as_str().unwrap(), entry["parts"].clone())).collect()
}

#[test]
fn an_override_belongs_to_its_set() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("lock {NCCL} --nccl 2.28.9")).succeeds();
    sandbox.run(&format!("lock {NCCL} --nccl 2.29.7 {}", own_nccl(&sandbox, 29, 7))).succeeds();
    for locked in ["", "--locked"] {
        for (version, start) in [("2.28.9", "nvidia_nccl_cu13-2.28.9"), ("2.29.7", "mine.tar")] {
            let manifest = sandbox.run(&format!("resolve --json {NCCL} --nccl {version} {locked}")).json();
            let filename = component(&manifest, "nccl")["archive"]["filename"].as_str().unwrap();
            assert!(filename.starts_with(start), "{version} {locked}: {filename}");
        }
    }
}

#[test]
fn an_override_whose_headers_contradict_the_version_is_refused() {
    let sandbox = Sandbox::new();
    let fetch = format!("fetch {NCCL} {} --out out", own_nccl(&sandbox, 29, 7));
    sandbox.run(&format!("{fetch} --nccl 2.28.9")).fails().says("2.28.9").says("2.29.7");
    assert!(!sandbox.path("out").exists());
    sandbox.run(&format!("{fetch} --nccl 2.29.7")).succeeds();
}

#[test]
fn a_locked_build_takes_exactly_the_components_and_parts_that_were_locked() {
    for (shape, expected) in [
        ("--component cusolver --no-deps", json!({"cusolver": ["headers", "libs"]})),
        ("--component cufft,curand --no-deps --parts stubs", json!({"cufft": ["stubs"], "curand": ["stubs"]})),
        ("--component cublas:headers,cufft:libs --no-deps", json!({"cublas": ["headers"], "cufft": ["libs"]})),
    ] {
        let sandbox = Sandbox::new();
        sandbox.run(&format!("lock --cuda 13.0.2 {shape}")).succeeds();
        for request in ["", "--cuda 13.0.2"] {
            let manifest = sandbox.run(&format!("resolve --json --locked {request}")).json();
            assert_eq!(parts_by_component(&manifest), expected, "{shape}");
        }
    }
}

#[test]
fn flags_replace_the_set_of_their_versions_whose_components_parts_and_platforms_add_up() {
    let sandbox = Sandbox::new();
    let lock = |flags: &str| sandbox.run(&format!("lock --cuda 13.0.2 --no-deps --no-part-pins {flags}")).succeeds();
    lock("--platform amd64 --component cublas --parts libs --gcc auto").says("added the set `--cuda 13.0.2`");
    lock("--platform aarch64 --component cufft --parts headers").says("drops gcc").says("1 version set");
    for platform in ["amd64", "aarch64"] {
        let manifest = sandbox.run(&format!("resolve --json --locked --platform {platform}")).json();
        assert_eq!(parts_by_component(&manifest), json!({"cublas": ["libs"], "cufft": ["headers"]}));
    }
}

#[test]
fn the_compiler_the_providers_and_the_overrides_come_along_whatever_a_command_names() {
    let sandbox = Sandbox::new();
    let choices = format!("--gcc 12 --from conda,wheels {}", own_nccl(&sandbox, 29, 7));
    sandbox.run(&format!("lock --cuda 12.8.1 --nccl 2.29.7 --component nvcc,nccl --no-part-pins {choices}")).succeeds();
    for flags in ["--locked --cuda 12.8.1 --component nvcc", "--cuda 12.8.1", "--locked --parts tools,headers"] {
        sandbox.run(&format!("resolve {flags}")).succeeds().says("gcc_impl_linux-64-12.4.0").says("cuda-nvcc-tools");
    }
    sandbox
        .run("resolve --cuda 12.8.1 --nccl 2.29.7 --from auto")
        .succeeds()
        .says("mine.tar")
        .never_says("cuda-nvcc-tools");
    for flag in ["--from redist", "--gcc 14"] {
        sandbox.run(&format!("resolve --locked {flag}")).fails().says(&format!("lacks `{flag}`"));
    }
}

#[test]
fn a_token_in_a_url_reaches_neither_the_lock_nor_a_hint() {
    let sandbox = Sandbox::new();
    let url = "http://127.0.0.1:9/t/SECRET";
    let flags = format!("--override cccl={url}/mine.tar#sha256={} --source conda+{url}/channel", "1".repeat(64));
    let selection = format!("--cuda 13.0.2 --component cccl --offline {flags}");
    sandbox.run(&format!("resolve --locked {selection}")).fails().says("cudapin lock").never_says("SECRET");
    sandbox.run(&format!("lock {selection}")).succeeds().says("may be a secret").never_says("SECRET");
    assert!(!sandbox.read("cudapin.lock").contains("SECRET"));
    sandbox.run(&format!("resolve --locked {selection}")).succeeds();
}

#[test]
fn a_first_lock_leaves_the_plans_of_bazels_repositories_as_they_are() {
    let sandbox = Sandbox::new();
    let plans = |out: &str| {
        std::fs::create_dir(sandbox.path(out)).unwrap();
        let variant = "--target-cpu amd64 --exec-cpu amd64 --module=@m --suffix= --downloads downloads";
        sandbox
            .run(&format!("repository plan --cuda 13.0.2 --nccl 2.28.9 {variant} --out {out}"))
            .says("\"error\":null");
        sandbox.snapshot(&format!("{out}/plans"))
    };
    let before = plans("before");
    sandbox.run("lock --cuda 13.0.2 --nccl 2.28.9 --no-part-pins").succeeds();
    assert!(before.contains_key("nccl_headers.json"));
    assert_eq!(plans("after"), before);
}

#[test]
fn comments_stay_with_what_they_describe() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("lock {NCCL} --nccl 2.29.7")).succeeds();
    let commented = sandbox.read("cudapin.lock").replacen("[[set]]", "# For the cluster.\n[[set]]", 1).replacen(
        "nccl = \"2.29.7\"",
        "nccl = \"2.29.7\" # 2.28 hangs",
        1,
    );
    sandbox.write("cudapin.lock", commented.replace('\n', "\r\n"));
    // This set sorts before the other.
    sandbox.run(&format!("lock {NCCL} --nccl 2.28.9")).succeeds();
    let lock = sandbox.read("cudapin.lock");
    let (first, second) = lock.split_once("# For the cluster.\n[[set]]").unwrap_or_else(|| panic!("{lock}"));
    assert!(first.contains("nccl = \"2.28.9\"") && second.contains("nccl = \"2.29.7\"  # 2.28 hangs\n"), "{lock}");
    sandbox.run("lock").succeeds();
    assert_eq!(sandbox.read("cudapin.lock"), lock);
}

#[test]
fn a_component_can_have_a_version_of_its_own() {
    let sandbox = Sandbox::new();
    let selection = "--cuda 13.0.2 --component cublas==13.1.1.3:headers,cufft:headers";
    let versions = |arguments: &str| {
        let manifest = sandbox.run(&format!("resolve --json {arguments}")).json();
        ["cublas", "cufft"].map(|name| component(&manifest, name)["version"].clone())
    };
    assert_eq!(versions(selection), ["13.1.1.3", "12.0.0.61"]);
    sandbox.run(&format!("lock {selection} --no-part-pins")).succeeds();
    assert_eq!(versions("--locked"), ["13.1.1.3", "12.0.0.61"]);
    sandbox.run("resolve --cuda 13.0.2 --component cublas==12.9.1.4").fails().says("12.9.1.4");
    sandbox.run("resolve --cuda 13.0.2 --component cublas>=13").fails().says("follows ==");
    sandbox.run("resolve --cuda 13.0.2 --component nvcc==13.5.79").fails().says("does not work with the rest of CUDA");
}

#[test]
fn a_version_of_which_the_set_takes_no_file_stays_known() {
    for name in ["nvcc", "nccl"] {
        let sandbox = Sandbox::new();
        sandbox.publish(b"library");
        sandbox.run(&format!("lock {SELECTION} --component {name} --no-deps")).succeeds();
        sandbox.empty_cache();
        sandbox.run("resolve --locked --source nowhere").succeeds().says(name);
        sandbox.run("lock --check --source nowhere").succeeds();
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_cross_build_is_locked_although_the_target_has_no_compiler_of_its_own() {
    let sandbox = Sandbox::new();
    let selection = "--cuda 12.9.1 --from wheels,conda --gcc auto --component nvcc:tools --no-deps";
    sandbox.run(&format!("lock {selection} --platform amd64,aarch64 --no-part-pins")).succeeds();
    let lock = sandbox.read("cudapin.lock");
    sandbox.run("lock --no-part-pins").succeeds();
    assert_eq!(sandbox.read("cudapin.lock"), lock);
    sandbox.run("resolve --locked --platform aarch64").succeeds().says("gcc_impl_linux-aarch64");
}

#[test]
fn the_project_files_set_follows_that_file() {
    let sandbox = Sandbox::new();
    let project = "cuda = '13.0.2'\nnccl = '2.29.7'\ncomponents = ['nccl:headers']\nno_deps = true\n";
    own_nccl(&sandbox, 29, 7);
    sandbox.write("cudapin.toml", format!("{project}overrides = ['nccl=files/mine.tar']"));
    sandbox.run("lock").succeeds();
    sandbox.run("resolve --locked").succeeds().says("mine.tar");
    sandbox.command("lock --no-part-pins").env("HERMETIC_CUDA_VERSION", "12.9.1").outcome().succeeds();

    sandbox.write("cudapin.toml", project);
    assert!(!sandbox.run("resolve").succeeds().stdout.contains("mine.tar"));
    sandbox.run("resolve --locked").fails().says("out of date");
    sandbox.run("lock --check").fails();
    sandbox.run("lock").succeeds().says("2 version sets");
    sandbox.run("resolve --locked --no-project --cuda 13.0.2 --nccl 2.29.7").succeeds().never_says("mine.tar");
    // The set that the variable gave still has the override, which the file no longer does.
    sandbox.run("resolve --locked --cuda 12.9.1").fails().says("out of date").says("mine.tar");
}

#[test]
fn a_lock_whose_files_contradict_its_versions_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("lock {NCCL} --nccl 2.27.7")).succeeds();
    sandbox.write("cudapin.lock", sandbox.read("cudapin.lock").replace("= \"2.27.7\"", "= \"2.28.9\""));
    sandbox.run("resolve --locked").fails().says("as nccl 2.28.9");
    sandbox.run(&format!("resolve {NCCL} --nccl 2.28.9")).fails().says("as nccl 2.28.9");
    sandbox.run("lock --check").fails().says("it lacks nvidia_nccl_cu13-2.28.9");
}

#[test]
fn with_no_version_a_platform_goes_to_every_set_and_other_choices_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("lock {NCCL} --nccl 2.28.9 --platform amd64")).succeeds();
    sandbox.shell("chmod 640 cudapin.lock").succeeds();
    sandbox.run("lock --check --platform aarch64").fails().says("adds `--platform aarch64`");
    sandbox.run("lock --platform aarch64").succeeds();
    sandbox.run("resolve --locked --platform aarch64").succeeds().says("aarch64.whl");
    assert_eq!(sandbox.shell("stat -c %a cudapin.lock").stdout, "640\n");
    for flag in ["--component cudart", "--gcc auto", "--parts libs"] {
        sandbox.run(&format!("lock {flag}")).fails().says("`--cuda 13.0.2 --nccl 2.28.9`");
    }
}

#[test]
fn an_upgrade_leaves_each_comment_with_its_set() {
    let sandbox = Sandbox::new();
    let cudas = ["12.9.1", "13.0.2"];
    for cuda in cudas {
        sandbox.run(&format!("lock {NCCL} --nccl 2.27.7 --cuda {cuda} --no-part-pins")).succeeds();
    }
    let head = |cuda: &str| format!("[[set]]\ncuda = \"{cuda}\"");
    let comment = |lock: String, cuda| lock.replace(&head(cuda), &format!("# For {cuda}\n{}", head(cuda)));
    sandbox.write("cudapin.lock", cudas.into_iter().fold(sandbox.read("cudapin.lock"), comment));
    sandbox.run("lock --upgrade nccl --no-part-pins").succeeds().says("2.27.7 ->");
    let lock = sandbox.read("cudapin.lock");
    assert!(cudas.iter().all(|cuda| lock.contains(&format!("# For {cuda}\n{}", head(cuda)))), "{lock}");
}
