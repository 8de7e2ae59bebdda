//! `audit` on wheels whose libraries gcc has linked, against the manifests of real releases.

use crate::support::archives::{Member, file, wheel};
use crate::support::kit::{CUDA_13_SET, kit};
use crate::support::sandbox::{Outcome, Run, Sandbox};

const NCCL: &str = "nvidia-nccl-cu13>=2.28.9,<3";
const NCCL_RPATH: &str = "-Wl,-rpath,'$ORIGIN/../nvidia/nccl/lib'";

struct Build(Sandbox);

impl Build {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        sandbox.write("manifest.json", sandbox.run(&format!("resolve --json {CUDA_13_SET}")).succeeds().stdout);
        Self(sandbox)
    }

    /// A library that needs the SONAMEs in `needed`, and holds `strings`.
    fn library(&self, needed: &[&str], strings: &[&str], flags: &str) -> Vec<u8> {
        self.0.write(
            "a.c",
            format!(
                "const char *names[] = {{\"\", {}}};",
                strings.iter().map(|text| format!("{text:?},")).collect::<String>()
            ),
        );
        let dependencies: String =
            needed.iter().map(|name| format!("gcc -shared a.c -fPIC -Wl,-soname,{name} -o {name};")).collect();
        let link = format!("gcc -shared a.c -fPIC -Wl,--no-as-needed {} {flags} -o a.so", needed.join(" "));
        self.0.shell(&format!("{dependencies} {link}")).succeeds();
        std::fs::read(self.0.path("a.so")).unwrap()
    }

    fn extension(&self, needed: &[&str], strings: &[&str], flags: &str) -> [Member; 1] {
        [file("a/_a.so", self.library(needed, strings, flags))]
    }

    fn audit(&self, members: &[Member], requirements: &[&str], options: &str) -> Outcome {
        self.0.write("a.whl", wheel("a-1", members, requirements));
        self.0.run(&format!("audit a.whl --manifest manifest.json {options}"))
    }
}

#[test]
fn a_wheel_that_only_uses_dlopen_is_checked_too() {
    let build = Build::new();
    let silent = build.extension(&[], &[], "");
    build.audit(&silent, &[NCCL], "").succeeds().says("agrees with the manifest").says("1 check, 0 problems");
    build.audit(&silent, &["nvidia-nccl-cu13"], "").succeeds().says("warning: `nvidia-nccl-cu13` allows a lower");
    for other in
        ["nvidia-nccl-cu12", "nvidia-cublas-cu12", "cuda-toolkit==12.*", "nvidia-cuda-runtime>=14", "nvidia-new-cu12"]
    {
        build.audit(&silent, &[other], "").fails().says("is for another CUDA major");
    }
    build.audit(&silent, &["nvidia-nccl-cu13>=3"], "").fails().says("allows only a later major version");
    build.audit(&silent, &["nvidia-nccl-cu13<2.28"], "").fails().says("not the one it was built with");
    let both = ["nvidia-nccl-cu12; extra == 'cu12'", "nvidia-nccl-cu13>=2.28.9; extra == 'cu13'"];
    build.audit(&silent, &both, "").succeeds();
    build.audit(&silent, &["nvidia-nccl-cu12", NCCL], "").fails().says("is for another CUDA major");
    build.audit(&silent, &[NCCL, "nvidia-new-cu13"], "").succeeds().says("`nvidia-new-cu13` was not checked");
    build.audit(&silent, &[NCCL, "a b"], "").fails().says("`a b` is not a valid requirement");

    let naming = build.extension(&[], &["libnccl.so.2", "cannot load libcublas.so.13"], "");
    build
        .audit(&naming, &[NCCL], "")
        .succeeds()
        .says("libnccl.so.2 (named for dlopen)")
        .says("warning: a/_a.so names libcublas.so.13, but");
    build.audit(&naming, &[], "").fails().says("libnccl.so.2, but the wheel does not require it");
    let runtime = ["nvidia-cuda-runtime>=13.0.96"];
    build
        .audit(&build.extension(&[], &["libcudart.so.12"], ""), &runtime, "")
        .fails()
        .says("built for another CUDA major");
    build.audit(&build.extension(&[], &["libcudart.so.12", "libcudart.so.13"], ""), &runtime, "").succeeds();
}

#[test]
fn every_rpath_is_checked() {
    let build = Build::new();
    let audit = |rpaths: &str| build.audit(&build.extension(&[], &[], &format!("-Wl,-rpath,'{rpaths}'")), &[NCCL], "");
    audit("$ORIGIN/../../nvidia/cu13/lib:$ORIGIN/../nvidia/cu13/lib:$ORIGIN/../nvidia/cublas/lib:$ORIGIN/own")
        .succeeds()
        .says("rpath to nvidia/cu13/lib: leads there");
    audit("$ORIGIN/nvidia/nccl/lib").fails().says("add $ORIGIN/../nvidia/nccl/lib");
    audit("$ORIGIN/../nvidia/cublas/lib").fails().says("another CUDA major").says("add $ORIGIN/../nvidia/cu13/lib");
    audit("$ORIGIN/../nvidia/nccl/lib:/build/cuda/lib")
        .fails()
        .says("the rpath /build/cuda/lib, a folder of the build");
    audit("$ORIGIN/../cuda/lib/stubs").fails().says("would load link stubs");
}

#[test]
fn a_linked_library_needs_a_requirement_with_the_right_bounds() {
    let build = Build::new();
    let cublas = build.extension(&["libcublas.so.13"], &[], "-Wl,-rpath,'$ORIGIN/../nvidia/cu13/lib'");
    for right in ["nvidia-cublas>=13.1.0.3,<14", "cuda-toolkit[all]==13.0.2", "CUDA_Toolkit[cuBLAS]~=13.1"] {
        build.audit(&cublas, &[right], "").succeeds();
    }
    build.audit(&cublas, &["nvidia-cublas>=14"], "").fails().says("is for another CUDA major");
    build
        .audit(&cublas, &["cuda-toolkit[cublas]==13.*"], "")
        .fails()
        .says("allows a lower version than it was built with; require `cuda-toolkit[cublas]>=13.0.2,<14`")
        .never_says("does not require it")
        .never_says("@cuda_manifest");
    build.audit(&cublas, &["cuda-toolkit[cublas]>=13.0.2,<14"], "").succeeds();
    build.audit(&cublas, &["cuda-toolkit[cufft]==13.0.2"], "").fails().says("does not require it");
}

#[test]
fn preloaded_libraries_need_no_rpath() {
    let build = Build::new();
    let both = build.extension(&["libcublas.so.13", "libnccl.so.2"], &[], "");
    let required = [NCCL, "nvidia-cublas>=13.1.0.3,<14"];
    build.audit(&both, &required, "").fails().says("add `--preloaded cublas,nccl`");
    build.audit(&both, &required, "--preloaded cublas,nccl").succeeds().says("the package loads it");
    build.audit(&both, &required, "--preloaded NCCL").fails().says("add `--preloaded cublas`");
    let preloaded = "--preloaded libcublas.so.13 --preloaded libnccl";
    build.audit(&both, &required[1..], preloaded).succeeds().says("warning: a/_a.so needs libnccl.so.2, but");
    build.audit(&both, &[], preloaded).fails().says("does not require it");
    build.audit(&both, &["nvidia-nccl-cu12", required[1]], preloaded).fails().says("another CUDA major");
    build.audit(&both, &required, "--preloaded zlib").fails().says("use one of cublas, ");
}

#[test]
fn nvidias_libraries_and_link_stubs_must_not_be_bundled() {
    let build = Build::new();
    for soname in ["libcufile.so.0", "libnvjpeg-0123abcd.so.13", "libnvinfer.so.10", "libnvidia-encode.so.1"] {
        let bundled = file("a.libs/renamed.so", build.library(&[], &[], &format!("-Wl,-soname,{soname}")));
        build.audit(&[bundled], &[NCCL], "").fails().says("is a bundled copy of NVIDIA's");
    }
    let driver = std::fs::read(kit("conda-driver13/targets/x86_64-linux/lib/stubs/libcuda.so")).unwrap();
    build.audit(&[file("a/renamed.so", &driver)], &[NCCL], "").fails().says("a/renamed.so is a link stub");
    build.0.write("copied/lib/libcuda.so.1", driver);
    let copies = build.0.command("locate driver --all").env("CUDA_HOME", "copied").outcome();
    copies.never_says("copied/lib/libcuda.so.1");
}

#[test]
fn a_product_whose_name_starts_like_a_components_is_not_taken_for_it() {
    let build = Build::new();
    let linked = build.extension(&["libcublasmp.so.0", "libnvjpeg2k.so.0", "libcutensornet.so.2"], &[], "");
    build.audit(&linked, &[NCCL], "").succeeds().says("libnvjpeg2k.so.0 was not checked");
    for soname in ["libcutensor.so.2", "libcusparseLt.so.0", "libcudss.so.0", "libnvcomp.so.5", "libnppig.so.13"] {
        build.audit(&build.extension(&[soname], &[], ""), &[NCCL], "").fails().says("the manifest has no");
    }
}

#[test]
fn several_wheels_are_audited_and_one_must_have_something_to_check() {
    let build = Build::new();
    let right = build.extension(&["libnccl.so.2"], &[], NCCL_RPATH);
    build.0.write("plain.whl", wheel("plain-1", &[file("plain.py", "")], &["numpy"]));
    build.0.write("wrong.whl", wheel("wrong-1", &right, &[]));
    build.0.run("audit plain.whl --manifest manifest.json").fails().says("nothing was checked");
    build.audit(&right, &[NCCL], "plain.whl").succeeds().says("plain.whl: 0 checks");
    build.audit(&right, &[NCCL], "wrong.whl").fails().says("wrong.whl fails the audit").never_says("a.whl fails");
}
