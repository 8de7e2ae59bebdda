//! What users stored with an earlier release still opens. Never regenerate a fixture: add one for a new format.

use crate::support::release::SELECTION;
use crate::support::sandbox::{Sandbox, component};

fn copy_of(fixture: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!("cp -RP '{}/tests/fixtures/{fixture}/.' .", env!("CARGO_MANIFEST_DIR"))).succeeds();
    sandbox
}

#[test]
fn a_lock_and_a_cache_of_format_1_give_the_same_files_with_no_source() {
    let sandbox = copy_of("format-1");
    sandbox.run("cache verify").succeeds();
    sandbox.run("lock --check --offline").succeeds();
    sandbox.run(&format!("fetch {SELECTION} --component nccl,nvcc,npp --locked --offline --out out")).succeeds();
    for folder in ["bin", "include", "nvvm", "licenses"] {
        let digests = |tree: &str| {
            sandbox
                .snapshot(&format!("{tree}/{folder}"))
                .into_iter()
                .map(|(path, facts)| (path, facts[4..].to_owned()))
                .collect::<Vec<_>>()
        };
        assert_eq!(digests("out"), digests("tree"));
    }
}

#[test]
fn part_pins_of_format_1_still_match() {
    let sandbox = copy_of("format-1");
    sandbox
        .run(&format!("fetch {SELECTION} --component nccl --parts libs --cache-dir empty --out out"))
        .succeeds()
        .never_says("whole");
}

#[test]
fn stub_pins_and_cached_symbols_of_format_1_give_the_same_stub_with_no_source() {
    let sandbox = copy_of("format-1-stubs");
    sandbox.run("cache verify").succeeds();
    sandbox
        .run(&format!("fetch {SELECTION} --component nccl --no-deps --parts stubs --locked --offline --out out"))
        .succeeds();
    sandbox.shell("diff <(nm -D libnccl.so | cut -c17-) <(nm -D out/lib/stubs/libnccl.so | cut -c17-)").succeeds();
}

#[test]
fn a_tree_of_format_1_is_verified_read_and_replaced() {
    let sandbox = copy_of("format-1");
    sandbox.run("verify tree").succeeds();
    sandbox.run("env tree --easybuild").succeeds().says("EBVERSIONNCCL='2.99.0'");
    let old = sandbox.json("tree/manifest.json");
    sandbox.run(&format!("fetch {SELECTION} --component nccl,nvcc,npp --out tree")).succeeds();
    let new = sandbox.json("tree/manifest.json");
    for entry in old["components"].as_array().unwrap() {
        for (key, value) in entry.as_object().unwrap() {
            let now = &mut component(&new, entry["name"].as_str().unwrap())[key].clone();
            // Each file has gained its publisher.
            if let Some(archive) = now.as_object_mut() {
                archive.remove("publisher");
            }
            // Requirements have gained an upper bound, and NPP has gained a row that says more of it.
            let floor = now.as_str().and_then(|now| Some(now.split_once(",<")?.0));
            let is_bounded = key == "requirement" && floor == value.as_str();
            let was_unknown = entry["name"] == "npp"
                && ["requirement", "rpath", "library_suffix", "parts", "archive"].contains(&key.as_str());
            assert!(now == value || is_bounded || was_unknown, "{key}: {now} was {value}");
        }
    }
}

#[test]
fn a_manifest_of_a_newer_format_says_so() {
    let sandbox = Sandbox::new();
    sandbox.write("tree/manifest.json", "{\"schema\": 2}");
    sandbox.run("env tree").fails().says("newer format version 2");
}

#[test]
fn a_lock_of_format_1_is_rewritten_only_by_lock_and_keeps_its_plan() {
    let sandbox = copy_of("format-1");
    let (old, plan) =
        (sandbox.read("cudapin.lock"), || sandbox.run("resolve --json --locked").json()["components"].take());
    let before = plan();
    sandbox.run("prewarm --locked").succeeds();
    assert_eq!(sandbox.read("cudapin.lock"), old);
    sandbox.run("lock").succeeds();
    assert!(sandbox.read("cudapin.lock").contains("schema = 2"));
    assert_eq!(plan(), before);
}

#[test]
fn sets_of_the_same_versions_in_a_lock_of_format_2_give_the_files_that_they_gave() {
    let sandbox = copy_of("format-2-twins");
    sandbox.run("lock --check --offline").succeeds();
    for _ in 0..2 {
        for expected in sandbox.json("trees.json").as_array().unwrap() {
            let flags = expected["flags"].as_str().unwrap();
            sandbox.run(&format!("fetch {SELECTION} {flags} --offline --out out")).succeeds();
            for (path, text) in expected["files"].as_object().unwrap() {
                assert_eq!(
                    serde_json::json!(std::fs::read_to_string(sandbox.path(&format!("out/{path}"))).ok()),
                    *text,
                    "{flags}: {path}"
                );
            }
        }
        // The next round reads the lock as this release writes it.
        sandbox.run("lock --offline").succeeds();
    }
    sandbox.run(&format!("resolve {SELECTION} --locked")).fails().says("--override");
}

#[test]
fn the_override_of_an_old_lock_must_move_into_the_project_file() {
    let sandbox = copy_of("format-1");
    let digest = "1".repeat(64);
    let lock = format!(
        "{}\n[[override]]\ncomponent = 'cccl'\nfilename = 'mine.tar'\nsha256 = '{digest}'\n",
        sandbox.read("cudapin.lock")
    );
    sandbox.write("cudapin.lock", &lock);
    let project = "cuda = '13.99.0'\nnccl = '2.99.0'\ncomponents = ['nccl']\n";
    sandbox.write("cudapin.toml", project);
    sandbox.run("resolve --locked").fails().says("mine.tar");
    let refusal = sandbox.run("lock").fails().stderr;
    assert_eq!(sandbox.read("cudapin.lock"), lock);
    let key = refusal.split_once("write ").and_then(|(_, rest)| rest.split_once(" into ")).unwrap().0;
    sandbox.write("cudapin.toml", format!("{project}{key}"));
    sandbox.run("lock").succeeds();
    sandbox.run("resolve --locked").succeeds().says("mine.tar");
}

#[test]
fn a_lock_of_format_2_gives_each_set_its_files() {
    let sandbox = copy_of("format-2");
    sandbox.run("lock --check --offline").succeeds();
    for expected in sandbox.json("plans.json").as_array().unwrap() {
        let manifest = sandbox.run(&format!("resolve --json --locked {}", expected["flags"].as_str().unwrap())).json();
        let files: Vec<_> = manifest["downloads"].as_object().unwrap().keys().collect();
        assert_eq!(serde_json::json!(files), expected["files"]);
    }
    sandbox.run(&format!("fetch {SELECTION} --locked --offline --out out")).succeeds();
    assert_eq!([sandbox.read("out/bin/nvcc"), sandbox.read("out/include/nccl.h")], ["compiler", "my own header\n"]);
}
