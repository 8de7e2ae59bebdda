//! `sbom`, read by CycloneDX's own validator.

use serde_json::{Value, json};

use crate::support::kit::{CUDA_13_SET, kit, wheel};
use crate::support::sandbox::{Run, Sandbox, sha256};

const VALIDATE: &str = "
import json, sys
from cyclonedx.model.bom import Bom
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
text = open('sbom.json').read()
error = JsonStrictValidator(SchemaVersion.V1_6).validate_str(text)
assert error is None, error
assert all(component.purl.name for component in Bom.from_json(json.loads(text)).components)
";

fn validated(sandbox: &Sandbox, manifest: &str) -> Value {
    sandbox.write("sbom.json", sandbox.command("sbom").arg(manifest).outcome().succeeds().stdout);
    sandbox.program(kit("python/bin/python")).args(["-c", VALIDATE]).outcome().succeeds();
    sandbox.json("sbom.json")
}

#[test]
fn each_component_has_its_version_digest_package_url_and_licence() {
    let sandbox = Sandbox::new();
    sandbox.write("manifest.json", sandbox.run(&format!("resolve --json {CUDA_13_SET}")).succeeds().stdout);
    let sbom = validated(&sandbox, "manifest.json");
    assert_eq!(
        sbom["components"].as_array().unwrap().len(),
        sandbox.json("manifest.json")["components"].as_array().unwrap().len()
    );
    let cudart = crate::support::sandbox::component(&sbom, "cudart");
    let file = wheel("nvidia_cuda_runtime-13.0.96");
    let purl = format!("pkg:pypi/nvidia-cuda-runtime@13.0.96?file_name={}", file.file_name().unwrap().display());
    assert_eq!(
        json!([cudart["version"], cudart["hashes"][0]["content"], cudart["purl"], cudart["licenses"][0]["expression"]]),
        json!(["13.0.96", sha256(&std::fs::read(file).unwrap()), purl, "LicenseRef-NVIDIA-Proprietary"])
    );
    assert_eq!(crate::support::sandbox::component(&sbom, "nccl")["licenses"][0]["expression"], "BSD-3-Clause");
}

#[test]
fn archives_and_local_installations_are_described_too() {
    let sandbox = Sandbox::new();
    let sbom = validated(&sandbox, concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1/tree"));
    let purl = crate::support::sandbox::component(&sbom, "nvcc")["purl"].as_str().unwrap();
    assert!(purl.starts_with("pkg:generic/nvcc@13.99.1?checksum=sha256:"), "{purl}");

    let local = sandbox.command("resolve --json").env("LOCAL_NCCL_PATH", kit("conda-nccl")).outcome().succeeds();
    sandbox.write("manifest.json", local.stdout);
    let nccl = &validated(&sandbox, ".")["components"][0];
    assert_eq!((&nccl["purl"], &nccl["hashes"]), (&json!("pkg:generic/nccl@2.27.3"), &Value::Null));
}
