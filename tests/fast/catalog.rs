//! The catalog, and the command that refreshes it.

use crate::support::archives::wheel;
use crate::support::release::NCCL_WHEEL;
use crate::support::sandbox::Sandbox;

const TABLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/third_party/nvidia");

#[test]
fn every_release_with_listed_archives_resolves_offline() {
    let archives = std::fs::read_to_string(format!("{TABLES}/archives.tsv")).unwrap();
    let rows: Vec<Vec<_>> = archives.lines().skip(1).map(|line| line.split('\t').collect()).collect();
    let sandbox = Sandbox::new();
    let mut count = 0;
    for row in rows.iter().filter(|row| ["cuda_cudart", "cudnn"].contains(&row[2]) && row[3] == "linux-x86_64") {
        let selection = match row[4] {
            "" if row[0] == "cuda" => format!("--cuda {}", row[1]),
            "10" => continue,
            major => format!(
                "--cuda {} --cudnn {} --component cudnn",
                if major == "13" {
                    "13.0.2"
                } else if major == "12" {
                    "12.9.1"
                } else {
                    "11.8"
                },
                row[1]
            ),
        };
        sandbox
            .run(&format!("resolve --json --offline --platform amd64 --from redist {selection}"))
            .succeeds()
            .says(row[8]);
        count += 1;
    }
    assert!(count >= 73, "{count}");
}

#[test]
fn refreshing_adds_new_releases_and_changes_no_old_row() {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!("cp -R '{TABLES}' tables")).succeeds();
    sandbox.publish(b"library");
    let requirements =
        ["nvidia-cublas==13.99.1.*; (sys_platform == 'linux') and extra == 'all'", "nvidia-cuda-opencl==1.*"];
    sandbox.write("files/cuda_toolkit-13.99.0-py2.py3-none-any.whl", wheel("cuda_toolkit-13.99.0", &[], &requirements));
    sandbox
        .run("catalog tables --wheels --manifest cuda=13.99.0")
        .succeeds()
        .says(&format!("took the digest of {NCCL_WHEEL}"));
    for (table, count, text) in [
        ("releases", 1, "13.99.0\tcublas\t13.99.1"),
        ("wheels", 1, NCCL_WHEEL),
        ("manifests", 1, "cuda\t13.99.0"),
        ("archives", 6, "13.99.1-archive"),
        ("parts", 0, ""),
    ] {
        let (old, new) = (
            std::fs::read_to_string(format!("{TABLES}/{table}.tsv")).unwrap(),
            sandbox.read(&format!("tables/{table}.tsv")),
        );
        let (added, kept): (Vec<_>, Vec<_>) = new.lines().partition(|line| count > 0 && line.contains(text));
        assert_eq!((added.len(), kept), (count, old.lines().collect()), "{table}");
    }
}
