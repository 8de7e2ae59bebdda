//! An archive gives what tar, zstd or unzip gives, or is refused.

use std::collections::BTreeMap;
use std::os::unix::fs::FileExt;

use crate::support::archives::noise;
use crate::support::sandbox::{Outcome, Sandbox, sha256};

/// Commands that pack the folder `include`, each after the name of what it writes.
const PACKERS: [(&str, &str); 11] = [
    ("a.tar", "tar --format=ustar -cf ../a.tar include"),
    ("a.tar.gz", "tar --format=gnu --sparse -czf ../a.tar.gz ./include"),
    ("a.tar.xz", "tar --format=oldgnu -c include | xz -0 >../a.tar.xz"),
    ("a.tar.xz", "tar --format=pax --pax-option=comment=hello -c include | xz -0 -T2 --block-size=20000 >../a.tar.xz"),
    ("a.tar.gz", "(tar --format=pax -c include | split -b 30000 --filter=gzip; head -c 700 /dev/zero) >../a.tar.gz"),
    ("a.tar", "tar --format=pax --sparse -cf ../a.tar include"),
    ("a.tar", "tar --format=pax --sparse --sparse-version=0.0 -cf ../a.tar include"),
    ("a.zip", "zip -qry ../a.zip include"),
    ("a.zip", "zip -qry -0 -fz ../a.zip include"),
    ("a.conda", "tar --format=pax -c include | zstd -q --long=27 >../a.zst"),
    ("a.conda", "tar --format=gnu -c include | split -b 30000 --filter='zstd -q --no-check' >../a.zst"),
];

/// Puts the payload `a.zst` into `a.conda`.
const AS_CONDA_PACKAGE: &str = r#"
    mkdir -p info; echo '{"paths_version": 1, "paths": []}' >info/paths.json; tar -c info | zstd -q >info-a.tar.zst
    echo '{"conda_pkg_format_version": 2}' >metadata.json; mv a.zst pkg-a.tar.zst
    zip -q0 a.conda metadata.json pkg-a.tar.zst info-a.tar.zst"#;

fn fetch(sandbox: &Sandbox, name: &str) -> Outcome {
    let digest = sha256(&std::fs::read(sandbox.path(name)).unwrap());
    sandbox.run(&format!("fetch --cuda 13.0.2 --component nvtx --out out --override nvtx={name}#sha256={digest}"))
}

fn unpack_with_the_usual_tool(sandbox: &Sandbox, name: &str) -> Outcome {
    let unpack = match name.rsplit('.').next() {
        Some("zip") => format!("unzip -q ../{name}"),
        Some("conda") => format!("unzip -p ../{name} 'pkg-*' | zstd -dq | tar -x"),
        _ => format!("tar -xf ../{name}"),
    };
    sandbox.shell(&format!("set -o pipefail; export LC_ALL=C.UTF-8; rm -rf theirs; mkdir theirs; cd theirs; {unpack}"))
}

/// The digest of each file and the target of each link. cudapin sets modes of its own.
fn contents(sandbox: &Sandbox, folder: &str) -> BTreeMap<String, String> {
    let without_mode = |(path, text): (String, String)| (path, text.split_once(' ').unwrap().1.to_owned());
    sandbox.snapshot(&format!("{folder}/include")).into_iter().map(without_mode).collect()
}

/// Returns whether it has a sparse file.
fn write_random_tree(sandbox: &Sandbox, random: &mut fastrand::Rng) -> bool {
    let (longest_name, may_be_sparse) = ([8, 40, 180][random.usize(..3)], random.bool());
    let name = |random: &mut fastrand::Rng| -> String {
        let letters: String = (0..random.usize(1..longest_name)).map(|_| random.lowercase()).collect();
        format!("{letters}{}{}", ["", " ", "é", "-%", "=", "'"][random.usize(..6)], random.u32(..))
    };
    let (mut files, mut has_sparse) = (vec![sandbox.write("tree/include/nvtx.h", "header")], false);
    for _ in 0..random.usize(3..14) {
        let other = files[random.usize(..files.len())].clone();
        let beside = other.with_file_name(name(random));
        match random.usize(..7) {
            0 => std::os::unix::fs::symlink(other.file_name().unwrap(), beside).unwrap(),
            1 => std::fs::hard_link(other, beside).unwrap(),
            2 | 3 if may_be_sparse => {
                let file = std::fs::File::create(&beside).unwrap();
                for _ in 0..random.usize(..9) {
                    file.write_all_at(&noise(random.usize(1..3000), 1), random.u64(..300_000)).unwrap();
                }
                file.set_len(400_000).unwrap();
                has_sparse = true;
                files.push(beside);
            }
            _ => {
                let steps: Vec<_> = (0..random.usize(1..4)).map(|_| name(random)).collect();
                let size = [0, 1, 511, 512, 513, 70_000, 300_000][random.usize(..7)];
                files.push(sandbox.write(&format!("tree/include/{}", steps.join("/")), noise(size, random.u64(..))));
            }
        }
    }
    has_sparse
}

#[test]
fn random_trees_come_out_as_from_tar_zstd_and_unzip() {
    let (mut equal, mut refused) = ([0; PACKERS.len()], 0);
    for seed in 0..10 {
        let sandbox = Sandbox::new();
        let has_sparse = write_random_tree(&sandbox, &mut fastrand::Rng::with_seed(seed));
        for (index, (name, pack)) in PACKERS.into_iter().enumerate() {
            println!("seed {seed}: {pack}");
            // ustar leaves out the names that it cannot hold, and says so with its status.
            sandbox.shell(&format!("rm -rf a.* out; cd tree; {pack} || [ {index} = 0 ]")).succeeds();
            if name == "a.conda" {
                sandbox.shell(AS_CONDA_PACKAGE).succeeds();
            }
            let (theirs, ours) = (unpack_with_the_usual_tool(&sandbox, name), fetch(&sandbox, name));
            if ours.status == Some(0) {
                theirs.succeeds();
                let mut expected = contents(&sandbox, "theirs");
                // cudapin leaves out a link whose target ustar has left out.
                expected.retain(|path, _| sandbox.path(&format!("theirs/include/{path}")).exists());
                assert_eq!(contents(&sandbox, "out"), expected);
                equal[index] += 1;
            } else if theirs.status == Some(0) {
                assert!(has_sparse && pack.contains("pax --sparse"), "{}", ours.stderr);
                ours.fails().says("sparse file in the pax format");
                refused += 1;
            }
        }
    }
    assert!(refused > 0 && equal.iter().all(|count| *count > 0), "{refused} {equal:?}");
}

#[test]
fn a_wrong_check_value_is_refused_as_by_tar_and_unzip() {
    type Damage = fn(&mut [u8]);
    let gzip_crc: Damage = |bytes| bytes[bytes.len() - 8] ^= 1;
    let xz_check: Damage = |bytes| {
        // The footer gives the length of the index, before which the last block's check ends.
        let index = 4 * (1 + u32::from_le_bytes(bytes[bytes.len() - 8..][..4].try_into().unwrap()) as usize);
        bytes[bytes.len() - 12 - index - 1] ^= 1;
    };
    fn change_stored(bytes: &mut [u8], text: &[u8]) {
        bytes[bytes.windows(text.len()).position(|window| window == text).unwrap()] ^= 1;
    }
    // With no check value of zstd's, as in conda-forge's packages, only the zip file's can show the change.
    let conda = format!("tar -c * | zstd -q --no-check --no-compress-literals >../a.zst; cd ..; {AS_CONDA_PACKAGE}");
    let cases: [(&str, &str, Damage); 6] = [
        ("a.tar.gz", "tar -czf ../a.tar.gz *", gzip_crc),
        ("a.tar.xz", "tar -c * | xz -0 -T1 >../a.tar.xz", xz_check),
        ("a.tar.xz", "tar -c * | xz -0 -T2 --block-size=4096 >../a.tar.xz", xz_check),
        ("a.zip", "zip -qr0 ../a.zip *", |bytes| change_stored(bytes, b"kept text")),
        ("a.zip", "zip -qr0 ../a.zip *", |bytes| change_stored(bytes, b"skipped text")),
        ("a.conda", &conda, |bytes| change_stored(bytes, b"kept")),
    ];
    for (name, pack, damage) in cases {
        let sandbox = Sandbox::new();
        sandbox.write("tree/include/nvtx.h", "kept text");
        sandbox.write("tree/README", "skipped text");
        sandbox.shell(&format!("cd tree; {pack}")).succeeds();
        let mut bytes = std::fs::read(sandbox.path(name)).unwrap();
        damage(&mut bytes);
        sandbox.write(name, bytes);
        assert_ne!(unpack_with_the_usual_tool(&sandbox, name).status, Some(0), "{pack}");
        fetch(&sandbox, name).fails().says("is refused: it cannot be read");
    }
}
