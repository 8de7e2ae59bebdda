//! A manifest as a software bill of materials, in CycloneDX's JSON format.

use std::sync::LazyLock;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::base::report;
use crate::catalog::conda::{CHANNEL, PackageFile, toolchain};
use crate::catalog::{PinnedBy, Version, WheelName};
use crate::emit::manifest::{Archive, Entry, Manifest};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Licenses {
    default: String,
    exception: Vec<LicenseException>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LicenseException {
    component: String,
    since: Option<Version>,
    license: String,
}

static LICENSES: LazyLock<Licenses> =
    LazyLock::new(|| toml::from_str(include_str!("../../third_party/nvidia/licenses.toml")).expect("the table parses"));

/// The characters that a package URL must percent-encode.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// It has no timestamp or serial number, so the same manifest always gives the same document.
pub fn cyclonedx(manifest: &Manifest) -> Value {
    json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "tools": {"components": [{"type": "application", "name": "cudapin", "version": env!("CARGO_PKG_VERSION")}]},
            "properties": [property("platform", manifest.platform)],
        },
        "components": manifest.components.iter().map(component).collect::<Vec<_>>(),
    })
}

fn component(entry: &Entry) -> Value {
    let mut component = package(entry, entry.archive.as_ref());
    component["name"] = json!(entry.name);
    component["bom-ref"] = json!(entry.name);
    if !entry.other_archives.is_empty() {
        component["components"] = entry.other_archives.iter().map(|archive| package(entry, Some(archive))).collect();
    }
    component
}

/// Describes what `archive` supplied of a component. A local installation has no archive.
fn package(entry: &Entry, archive: Option<&Archive>) -> Value {
    let parts = archive.map(|archive| &archive.parts).filter(|parts| !parts.is_empty()).unwrap_or(&entry.parts);
    let pinned_by = archive.and_then(|archive| archive.pinned_by).unwrap_or(entry.pinned_by);
    let mut properties = vec![property("parts", report::join(parts, ",")), property("pinned_by", pinned_by)];
    properties.extend(entry.license.iter().map(|path| property("license_file", path)));
    let mut package = json!({
        "type": "library",
        "name": entry.name,
        "purl": package_url(entry, archive),
        "properties": properties,
    });
    if let Some(version) = &entry.version {
        package["version"] = json!(version);
    }
    if let Some(archive) = archive {
        package["hashes"] = json!([{"alg": "SHA-256", "content": archive.sha256}]);
    }
    // Nothing is known of who made a user's own archive, or on what terms.
    if pinned_by != PinnedBy::Override {
        package["supplier"] =
            json!({"name": archive.and_then(|archive| archive.publisher.as_deref()).unwrap_or("NVIDIA")});
        package["licenses"] = json!([{"expression": license(entry)}]);
    }
    if let Some(file) = archive.and_then(conda_package)
        && let Some(license) = toolchain::license_of(&file.name)
    {
        (package["name"], package["version"]) = (json!(file.name), json!(file.version));
        package["licenses"] = json!([{"expression": license}]);
    }
    package
}

fn package_url(entry: &Entry, archive: Option<&Archive>) -> String {
    let encode = |text: &str| utf8_percent_encode(text, RESERVED).to_string();
    let version = entry.version.as_ref().map(|version| format!("@{version}")).unwrap_or_default();
    let generic = format!("pkg:generic/{}{version}", encode(&entry.name));
    let Some(archive) = archive else { return generic };
    let file_name = encode(&archive.filename);
    if let Some(PackageFile { name, version, build, .. }) = conda_package(archive) {
        return format!("pkg:conda/{name}@{version}?build={build}&channel={CHANNEL}&type=conda");
    }
    match WheelName::try_from(archive.filename.clone()) {
        Ok(WheelName { project, version, text }) => format!("pkg:pypi/{project}@{version}?file_name={text}"),
        Err(_) => format!("{generic}?checksum=sha256:{}&file_name={file_name}", archive.sha256),
    }
}

/// An override may be named like a package of the channel, and not be one.
fn conda_package(archive: &Archive) -> Option<PackageFile> {
    archive.filename.clone().try_into().ok().filter(|_| archive.pinned_by != Some(PinnedBy::Override))
}

fn license(entry: &Entry) -> &'static str {
    let applies = |exception: &&LicenseException| {
        let is_late_enough = |since: &Version| entry.version.as_ref().is_some_and(|version| version.is_at_least(since));
        exception.component == entry.name && exception.since.as_ref().is_none_or(is_late_enough)
    };
    LICENSES.exception.iter().rfind(applies).map_or(&LICENSES.default, |exception| &exception.license)
}

fn property(name: &str, value: impl ToString) -> Value {
    json!({"name": format!("cudapin:{name}"), "value": value.to_string()})
}
