//! `fetch` deletes only what it wrote, however `--out` is spelled.

use std::collections::BTreeMap;

use crate::support::release::SELECTION;
use crate::support::sandbox::{Outcome, Run, Sandbox};

/// The working folder, and how `out` is spelled from there.
const SPELLINGS: [(&str, &str); 8] = [
    ("", "out"),
    ("", "./out/"),
    ("", "link"),
    ("", "out/include/.."),
    ("", "absent/../out"),
    ("out", "."),
    ("out", "../out"),
    ("out/include", ".."),
];

fn fetch_from(sandbox: &Sandbox, working: &str, arguments: &str) -> Outcome {
    let mut command = sandbox.command(&format!("fetch {SELECTION} {arguments}"));
    command.current_dir(sandbox.path(working)).env("CUDAPIN_LOCK", sandbox.path("cudapin.lock")).outcome()
}

fn fetched() -> Sandbox {
    let (sandbox, _) = Sandbox::with_release(100);
    fetch_from(&sandbox, "", "--out out").succeeds().never_says("kept");
    sandbox
}

#[test]
fn random_files_survive_every_spelling_of_the_folder() {
    let sandbox = fetched();
    sandbox.shell("ln -s out link").succeeds();
    let selections = ["--component nccl", "--component nvcc,nccl", "--parts headers --no-bazel-files"];
    let clean = selections.map(|selection| {
        fetch_from(&sandbox, "", &format!("--out clean {selection}")).succeeds();
        sandbox.snapshot("clean")
    });
    let folders = ["", "bin/", "lib/", "lib/pkgconfig/", "include/crt/", "nvvm/bin/", ".git/refs/", "bin/my tools/"];
    let mut random = fastrand::Rng::with_seed(2028);
    let mut added = BTreeMap::new();
    for (round, (working, out)) in SPELLINGS.iter().cycle().take(3 * SPELLINGS.len()).enumerate() {
        for number in 0..random.usize(1..4) {
            let name = random.choice(["deploy.sh", ".hidden", "libmine.so.1", "é\n.h"]).unwrap();
            let path = format!("{}{name}{round}-{number}", random.choice(folders).unwrap());
            let file = sandbox.write(&format!("out/{path}"), random.u64(..).to_string());
            if random.bool() {
                std::fs::remove_file(&file).unwrap();
                std::os::unix::fs::symlink(sandbox.path(random.choice(["files", "gone"]).unwrap()), file).unwrap();
            }
            added.insert(path.clone(), sandbox.snapshot("out")[&path].clone());
        }
        let choice = random.usize(..selections.len());
        fetch_from(&sandbox, working, &format!("--out {out} {}", selections[choice]))
            .succeeds()
            .says("kept what cudapin did not write: ");
        let expected: BTreeMap<_, _> = clean[choice].clone().into_iter().chain(added.clone()).collect();
        assert_eq!(sandbox.snapshot("out"), expected, "round {round}: --out {out} from {working:?}");
    }
    assert_eq!(sandbox.names_in(""), ["cache", "clean", "cudapin.lock", "files", "link", "out"]);
}

#[test]
fn the_summary_names_what_was_kept_and_empty_folders_stay_too() {
    let sandbox = fetched();
    sandbox.shell("cd out; mkdir .git; echo mine >bin/deploy.sh").succeeds();
    fetch_from(&sandbox, "out/.git", "--out .. --component nccl")
        .succeeds()
        .says("did not write: .git, bin/deploy.sh\n");
    assert_eq!(sandbox.names_in("out/bin"), ["deploy.sh"]);
    assert!(sandbox.path("out/.git").is_dir() && !sandbox.path("out/nvvm").exists());
    sandbox.run("verify out").fails().says("bin/deploy.sh was added").never_says("fetch");
}

#[test]
fn a_path_that_the_new_tree_needs_is_refused_and_nothing_changes() {
    for (obstacle, make) in [
        ("bin/nvcc", "mkdir bin; echo mine >bin/nvcc"),
        ("bin/nvcc", "mkdir -p bin/nvcc; echo mine >bin/nvcc/notes"),
        ("bin", "echo mine >bin"),
        ("bin", "ln -s ../files bin"),
        ("include", "mv include ../moved; ln -s ../moved include"),
        ("lib64", "rm lib64; mkdir lib64; echo mine >lib64/notes"),
    ] {
        let (sandbox, _) = Sandbox::with_release(100);
        fetch_from(&sandbox, "", "--out out --component nccl").succeeds();
        sandbox.shell(&format!("cd out; {make}")).succeeds();
        let before = ["out", "files"].map(|folder| sandbox.snapshot(folder));
        fetch_from(&sandbox, "", "--out out").fails().says(&format!("out/{obstacle}, which cudapin did not write"));
        assert_eq!(["out", "files"].map(|folder| sandbox.snapshot(folder)), before, "{make}");
    }
}

#[test]
fn the_cache_and_a_source_may_lie_inside_the_tree() {
    let sandbox = fetched();
    sandbox.shell("mv files out/lib/wheels").succeeds();
    let wheels = sandbox.snapshot("out/lib/wheels");
    fetch_from(&sandbox, "", "--out out --cache-dir out/cache --source out/lib/wheels").succeeds();
    assert_eq!(sandbox.snapshot("out/lib/wheels"), wheels);
    fetch_from(&sandbox, "", "--out out --cache-dir out/cache").succeeds().says("0 B downloaded");
    fetch_from(&sandbox, "", "--out new --cache-dir new/cache --source out/lib/wheels")
        .succeeds()
        .says("write: cache\n");
}

#[test]
fn an_inventory_that_is_damaged_or_leads_elsewhere_deletes_nothing() {
    let outside = r#"{"schema": 1, "files": {"../cudapin.lock": {"link": "x"}}}"#;
    for inventory in ["{", outside] {
        let sandbox = fetched();
        let before = sandbox.snapshot("out");
        sandbox.write("out/.cudapin-inventory.json", inventory);
        fetch_from(&sandbox, "", "--out out --component nccl").fails().says("manifest.json");
        fetch_from(&sandbox, "", "--out out").succeeds();
        assert_eq!(sandbox.snapshot("out"), before);
        assert!(sandbox.path("cudapin.lock").exists());
    }
}

#[test]
fn a_file_saved_in_the_old_tree_just_before_a_kill_comes_back() {
    let sandbox = fetched();
    sandbox.shell("cp -a out .out.cudapin-new; echo mine >.out.cudapin-new/bin/late.sh").succeeds();
    fetch_from(&sandbox, "", "--out out").succeeds().says("bin/late.sh");
    assert_eq!(sandbox.read("out/bin/late.sh"), "mine\n");
    assert!(!sandbox.path(".out.cudapin-new").exists());
}
