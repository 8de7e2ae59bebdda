//! What `audit` says of GPUs and drivers, and of wheels that hold builds for several releases.

use serde_json::{Value, json};

use crate::support::archives::{Member, file, wheel};
use crate::support::gpu::{Code, container};
use crate::support::sandbox::{Outcome, Sandbox};

fn audit(sandbox: &Sandbox, members: &[Member], options: &str) -> Outcome {
    sandbox.write("a.whl", wheel("a-1", members, &[]));
    sandbox.run(&format!("audit a.whl {options}"))
}

fn extension(sandbox: &Sandbox, containers: &[&[Code]]) -> [Member; 1] {
    let section: Vec<u8> = containers.iter().flat_map(|entries| container(entries)).collect();
    [file("a/_a.so", sandbox.with_device_code(&section, ""))]
}

/// The GPUs that have this value of a field, as numbers.
fn gpus_with(report: &Value, field: &str, value: &str) -> String {
    let gpus = report["wheels"][0]["gpus"].as_array().unwrap().iter().filter(|gpu| gpu[field] == value);
    gpus.map(|gpu| &gpu["gpu"].as_str().unwrap()[3..]).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_file_needs_machine_code_for_each_gpu_that_is_named() {
    let sandbox = Sandbox::new();
    let for_gpus = |members: &[Member], gpus: &str| {
        audit(&sandbox, members, &format!("--cuda 13.0.2 --compute-capabilities {gpus}"))
    };
    let turing = extension(&sandbox, &[&[Code::machine("75", 130), Code::ptx("75", (9, 0))]]);
    for_gpus(&turing, "sm_75").succeeds();
    let verdict = for_gpus(&turing, "sm_90").fails().says("a/_a.so has no machine code for sm_90 (H100, H200)");
    verdict.says("only through PTX, with driver 580 or later");

    // The empty cubin of a link does not count.
    let ada = extension(&sandbox, &[&[Code::empty("86", 130)], &[Code::machine("89", 130)]]);
    for_gpus(&ada, "sm_86,sm_89,sm_120").fails().says("for sm_86 (A10, RTX 3090) or sm_120 (RTX 5090");

    // One module for a single GPU does not fail the others.
    let mixed =
        extension(&sandbox, &[&[Code::machine("80", 130), Code::machine("90", 130)], &[Code::machine("90a", 130)]]);
    for_gpus(&mixed, "sm_86,sm_90a").succeeds().says("machine code, for only 1 of 2 modules");

    sandbox.write("manifest.json", sandbox.run("resolve --json --cuda 13.0.2 --compute-capabilities 9.0").stdout);
    audit(&sandbox, &ada, "--manifest manifest.json").fails().says("no machine code for sm_90");
    audit(&sandbox, &ada, "--manifest manifest.json --compute-capabilities sm_89").succeeds();
    audit(&sandbox, &ada, "--manifest manifest.json --any-gpu").succeeds();

    let none = extension(&sandbox, &[&[Code::empty("75", 130)]]);
    for_gpus(&none, "sm_90").says("the wheel has no kernels at all").says("although the selection names sm_90");
}

#[test]
fn each_kind_of_code_reaches_the_gpus_that_nvidia_documents() {
    let sandbox = Sandbox::new();
    for (code, natively, in_any_way) in [
        (Code::machine("80", 130), "80 86 89", "80 86 89"),
        (Code::machine("86", 130), "86 89", "86 89"),
        (Code::machine("87", 130), "87", "87"),
        (Code::machine("100a", 130), "100", "100"),
        (Code::machine("100f", 130), "100 103", "100 103"),
        (Code::ptx("89", (9, 0)), "", "89 90 100 103 120"),
        (Code::ptx("90a", (9, 0)), "", "90"),
        (Code::ptx("100f", (9, 0)), "", "100 103"),
    ] {
        let report = audit(&sandbox, &extension(&sandbox, &[&[code]]), "--json").json();
        assert_eq!(
            [gpus_with(&report, "machine_code", "all"), gpus_with(&report, "runs", "all")],
            [natively, in_any_way]
        );
    }
    let ampere = extension(&sandbox, &[&[Code::machine("80", 130)]]);
    audit(&sandbox, &ampere, "--compute-capabilities sm_87").fails().says("Jetson Orin");
}

#[test]
fn the_least_driver_follows_the_major_the_compression_and_lone_ptx() {
    let sandbox = Sandbox::new();
    for (entries, least, too_old, reason) in [
        (&[Code::machine("80", 128), Code::ptx("80", (8, 7))][..], "525", "520", "built with CUDA 12"),
        (&[Code::machine("80", 130)], "580", "575.57.08", "built with CUDA 13"),
        (&[Code::machine("80", 128).with_zstd()], "550", "535", "compressed with zstd"),
        (&[Code::ptx("80", (8, 5))], "555", "R550", "only as PTX"),
    ] {
        let members = extension(&sandbox, &[entries]);
        let report = audit(&sandbox, &members, &format!("--json --min-driver {least}")).json();
        assert_eq!(report["wheels"][0]["files"][0]["least_driver"], least);
        audit(&sandbox, &members, &format!("--min-driver {too_old}"))
            .fails()
            .says(&format!("needs driver {least}"))
            .says(reason);
    }
    let future = extension(&sandbox, &[&[Code::ptx("80", (9, 99))]]);
    audit(&sandbox, &future, "--min-driver 900").fails().says("cannot tell whether 900 is new enough");
    assert_eq!(audit(&sandbox, &future, "--min-driver 12.4").says("such as 535").status, Some(2));

    sandbox.write("a.whl", wheel("a-1", &[], &["nvidia-cuda-runtime>=13.0.96,<14"]));
    sandbox.run("audit a.whl --min-driver 535").fails().says("the wheel needs driver 580");
}

#[test]
fn damaged_or_unknown_device_code_is_never_a_pass() {
    let sandbox = Sandbox::new();
    let sound = container(&[Code::machine("90", 130).with_zstd()]);
    let patched = |offset: usize, bytes: &[u8]| {
        let mut section = sound.clone();
        section[offset..offset + bytes.len()].copy_from_slice(bytes);
        section
    };
    let bomb = Code { bytes: vec![0; 20_000_000], ..Code::machine("90", 130) }.with_zstd();
    let mut bomb = container(&[bomb]);
    bomb[16 + 56..16 + 64].copy_from_slice(&1000u64.to_le_bytes());
    for (section, cause) in [
        (patched(0, b"junk"), "unknown format"),
        (patched(8, &[0xff; 8]), "cut short"),
        (patched(16, &[0x77]), "unknown kind 0x77"),
        (patched(16 + 4, &[0; 4]), "impossible sizes"),
        (patched(16 + 56, &[0xff; 8]), "impossible sizes"),
        (patched(16 + 64, b"junk"), "compressed entry is damaged"),
        ([sound.clone(), vec![0; 100_000], sound.clone()].concat(), "filled with zeros"),
        (bomb, "compressed entry is damaged"),
    ] {
        let members = [file("a/_a.so", sandbox.with_device_code(&section, ""))];
        let verdict = audit(&sandbox, &members, "--cuda 13.0.2 --compute-capabilities sm_90").fails();
        verdict.says("a/_a.so has unknown device code").says(cause).says("GPUs: unknown").never_says("no kernels");
    }
}

#[test]
fn someone_elses_wheel_tells_its_cuda_major_and_each_build_is_judged_alone() {
    let sandbox = Sandbox::new();
    let build = |name: &str, release: u32, gpu: &str| {
        let (major, folder) = if release < 130 { (12, "cuda_runtime") } else { (13, "cu13") };
        sandbox.compile_library(&format!("libcudart.so.{major}"), "", "");
        let flags = format!("libcudart.so.{major} -Wl,-rpath,'$ORIGIN/../nvidia/{folder}/lib'");
        file(&format!("a/{name}.so"), sandbox.with_device_code(&container(&[Code::machine(gpu, release)]), &flags))
    };
    let audit = |members: &[Member], requirement: &str, options: &str| {
        sandbox.write("a.whl", wheel("a-1", members, &[requirement]));
        sandbox.run(&format!("audit a.whl {options}"))
    };
    let (for_12, for_13) = ("nvidia-cuda-runtime-cu12>=12.8.90,<13", "nvidia-cuda-runtime>=13.0.96,<14");
    let all = [build("liba_cuda124", 124, "90"), build("liba_cuda128", 128, "120"), build("liba_cuda130", 130, "120")];
    audit(&all[..1], "nvidia-cuda-runtime-cu12", "")
        .succeeds()
        .says("show to be for CUDA 12")
        .says("not checked: whether");
    audit(&all[..1], for_13, "").fails().says("is for another CUDA major");

    let report = audit(&all, for_13, "--json").json();
    let drivers: Vec<_> =
        report["wheels"][0]["files"].as_array().unwrap().iter().map(|file| &file["least_driver"]).collect();
    assert_eq!(json!(drivers), json!(["525", "525", "580"]));
    audit(&all, for_13, "--cuda 13.0.2").succeeds().says("not checked: the builds for other releases");
    audit(&all, for_12, "--cuda 12.8.1 --compute-capabilities sm_120").succeeds();
    audit(&all, for_12, "--min-driver 535").fails().says("a/liba_cuda130.so needs driver 580");
    audit(&all, for_12, "--min-driver 535 --files *cuda12?.so").succeeds().says("1 file that --files leaves out");
    audit(&all, for_12, "--files *rocm*").fails().says("no ELF file of the wheel matches --files *rocm*");
    audit(&all, for_12, "--files [").fails().says("--files: ");

    // A file of another name is no alternative, but a leftover.
    audit(&[all[2].clone(), build("_other", 128, "120")], for_13, "--cuda 13.0.2").fails().says("another CUDA major");
}

#[test]
fn no_change_to_device_code_crashes_the_audit() {
    let sandbox = Sandbox::new();
    let entries = [Code::machine("80", 128), Code::machine("90a", 128).with_zstd(), Code::ptx("90", (8, 7))];
    let section = container(&entries).repeat(2);
    let library = sandbox.with_device_code(&section, "-nostdlib -s -Wl,-z,noseparate-code,-z,norelro");
    let start = library.windows(section.len()).position(|bytes| bytes == section).unwrap();
    let mut random = fastrand::Rng::with_seed(2028);
    let changed = |number| {
        let mut bytes = library.clone();
        for _ in 0..random.usize(1..4) {
            let offset = start + random.usize(..section.len() - 8);
            bytes[offset..offset + random.usize(1..9)].fill([0, 1, 0x20, 0x80, 0xff][random.usize(..5)]);
        }
        file(&format!("a/f{number}.so"), bytes)
    };
    let members: Vec<_> = (0..1500).map(changed).collect();
    let report = audit(&sandbox, &members, "--cuda 12.8.1 --json").json();
    let files = report["wheels"][0]["files"].as_array().unwrap();
    assert!((300..1200).contains(&files.iter().filter(|file| file["unknown"].is_string()).count()));
}
