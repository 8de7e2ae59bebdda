//! What `audit` makes of many faults, of versions that load differently, and of damaged wheels.

use crate::support::archives::{Member, file, wheel, zip};
use crate::support::sandbox::{Outcome, Sandbox};

const RUNTIME: &str = "nvidia-cuda-runtime>=13.0.96,<14";

fn audit(sandbox: &Sandbox, members: &[Member], requirements: &[&str], selection: &str) -> Outcome {
    sandbox.write("a.whl", wheel("a-1", members, requirements));
    sandbox.run(&format!("audit a.whl {selection}"))
}

fn linking(sandbox: &Sandbox, soname: &str, rpath: &str) -> Vec<u8> {
    sandbox.compile_library(soname, "", "");
    let flags = "-shared -nostdlib -s -Wl,-z,noseparate-code,-z,norelro,--enable-new-dtags";
    sandbox.compile("_a.so", "", &format!("{flags} {soname} -Wl,-rpath,'{rpath}'"))
}

#[test]
fn a_fault_of_many_files_is_one_entry() {
    let sandbox = Sandbox::new();
    let library = linking(&sandbox, "libcudart.so.13", "/build");
    let members: Vec<_> = (0..25_000).map(|number| file(&format!("a/_{number}.so"), &library)).collect();
    let verdict = audit(&sandbox, &members, &[], "--cuda 13.0.2").fails();
    assert_eq!(verdict.stderr.matches("and 24995 more").count(), 3, "{}", verdict.stderr);
    assert_eq!(verdict.stderr.lines().count(), 5);
    assert!(verdict.stdout.lines().count() < 10, "{}", verdict.stdout);
    verdict.says("libcudart.so.13: FAILED (25000 files)");
}

#[test]
fn a_library_that_is_not_seen_may_still_be_used() {
    let sandbox = Sandbox::new();
    let source = r#"void *call(char *name) { sprintf(name, "lib%s.%s", "cufile", "so.0"); return dlopen(name, 2); }"#;
    let members = [file("a/_a.so", sandbox.compile("_a.so", source, "-shared"))];
    audit(&sandbox, &members, &[RUNTIME], "--cuda 13.0.2").succeeds().says("none was seen").never_says("needs no");
}

#[test]
fn every_version_that_the_requirement_allows_is_tried() {
    let sandbox = Sandbox::new();
    let members = [file("a/_a.so", linking(&sandbox, "libnvrtc.so.13", "$ORIGIN/../nvidia/cu13/lib"))];
    let nvrtc = |requirement: &str| audit(&sandbox, &members, &[requirement], "--cuda 13.0.2");
    nvrtc("nvidia-cuda-nvrtc>=13.0.88,<14").fails().says("libnvrtc-builtins.so.13.0");
    nvrtc("nvidia-cuda-nvrtc>=13.1,<14").succeeds();
    nvrtc("nvidia-cuda-nvrtc>=13.1").fails().says("require `nvidia-cuda-nvrtc>=13.1,<14`");
    nvrtc("cuda-toolkit[nvrtc]~=13.1").succeeds();
    nvrtc("cuda-toolkit[nvrtc]>=13.1").fails().says("has no ceiling");

    let members = [file("a/_a.so", linking(&sandbox, "libcusparse.so.12", "$ORIGIN/../nvidia/cu13/lib"))];
    audit(&sandbox, &members, &["cuda-toolkit[cusparse]==13.0.3"], "--cuda 13.0.3").succeeds();
    audit(&sandbox, &members, &["cuda-toolkit[cusparse]>=13.0.3,<14"], "--cuda 13.0.3").fails().says("libnvJitLink");
    let apart = ["nvidia-cusparse>=12.7,<13; extra == 'a'", "nvidia-nvjitlink>=13.1,<14; extra == 'b'"];
    audit(&sandbox, &members, &apart, "--cuda 13.0.2").fails().says("libnvJitLink");
    audit(&sandbox, &members, &apart, "--cuda 13.0.2 --platform aarch64").fails().says("is built for x86-64");
}

#[test]
fn damage_and_circles_are_findings_or_clear_errors() {
    let sandbox = Sandbox::new();
    let library = linking(&sandbox, "libcudart.so.13", "$ORIGIN/../nvidia/cu13/lib");
    let audit = |members: &[Member], requirements: &[&str]| audit(&sandbox, members, requirements, "--cuda 13.0.2");
    audit(&[file("a/_a.so", &library[..400])], &[RUNTIME])
        .fails()
        .says("a/_a.so is a damaged ELF file, since it is cut short");
    // The loader needs no section headers, so a file without them hides nothing.
    let mut bare = library.clone();
    bare[0x28..0x30].fill(0);
    audit(&[file("a/_a.so", bare)], &[]).fails().says("does not require it");

    sandbox.compile_library("libone.so", "", "");
    let two = sandbox.compile_library("libtwo.so", "", "libone.so libcudart.so.13 -Wl,-rpath,'$ORIGIN'");
    let one = sandbox.compile_library("libone.so", "", "libtwo.so -Wl,-rpath,'$ORIGIN'");
    audit(&[file("a/libone.so", one), file("a/libtwo.so", two)], &[RUNTIME])
        .fails()
        .says("a/libtwo.so needs libcudart");
    let unlinked = sandbox.compile("_a.so", "int call() { return __cudaRegisterLinkedBinary_1_k_cu(); }", "-shared");
    audit(&[file("a/_a.so", unlinked)], &[RUNTIME]).fails().says("only a device link defines");

    audit(&[], &["nvidia-cuda-runtime; extra =="]).fails().says("is not a valid requirement");
    audit(&[], &[RUNTIME; 501]).fails().says("more than 500 requirements");
    for members in [[file("a.py", "")], [file("a-1.dist-info/METADATA", [0xff, 0xfe])]] {
        sandbox.write("a.whl", zip(&members));
        sandbox.run("audit a.whl --cuda 13.0.2").fails().says("a.whl is not a wheel");
    }
}
