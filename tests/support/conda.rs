//! Small conda packages, and channels of them.

use std::io::{Cursor, Write};

use serde_json::{Value, json};
use zip::write::SimpleFileOptions;

use super::archives::{Member, file, tar};
use super::sandbox::{Sandbox, sha256};

pub const METADATA: &str = r#"{"conda_pkg_format_version": 2}"#;

pub fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

/// The zip file around a package's two tarballs.
pub fn container(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        writer.start_file(name, SimpleFileOptions::DEFAULT.compression_method(zip::CompressionMethod::Stored)).unwrap();
        writer.write_all(bytes).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// `stem` is `name-version-build`, and the build ends in its number.
fn record(stem: &str, subdir: &str) -> Value {
    let [build, version, name] = stem.rsplitn(3, '-').collect::<Vec<_>>()[..] else { panic!("{stem}") };
    let number: u64 = build.rsplit('_').next().unwrap().parse().unwrap();
    json!({"name": name, "version": version, "build": build, "build_number": number, "subdir": subdir})
}

/// The compressed info of a package in which these files hold a prefix placeholder.
pub fn info(stem: &str, subdir: &str, with_placeholder: &[&str]) -> Vec<u8> {
    let entry = |path| json!({"_path": path, "path_type": "hardlink", "file_mode": "text", "prefix_placeholder": "/p"});
    let paths = json!({"paths_version": 1, "paths": with_placeholder.iter().map(entry).collect::<Vec<_>>()});
    zstd(&tar(&[
        file("info/index.json", record(stem, subdir).to_string()),
        file("info/paths.json", paths.to_string()),
        file("info/licenses/LICENSE", "terms"),
        file("info/recipe/build.sh", "make"),
    ]))
}

pub fn package_of(payload: &[u8], info: &[u8]) -> Vec<u8> {
    container(&[("metadata.json", METADATA.as_bytes()), ("pkg-a.tar.zst", payload), ("info-a.tar.zst", info)])
}

pub fn package(stem: &str, subdir: &str, members: &[Member]) -> Vec<u8> {
    // conda insists on these names.
    let (payload, info) = (zstd(&tar(members)), info(stem, subdir, &[]));
    let [payload_name, info_name] = ["pkg", "info"].map(|kind| format!("{kind}-{stem}.tar.zst"));
    container(&[("metadata.json", METADATA.as_bytes()), (&payload_name, &payload), (&info_name, &info)])
}

impl Sandbox {
    /// Adds a package to the channel in the folder `channel`, and to its list.
    pub fn publish_package(&self, stem: &str, subdir: &str, members: &[Member]) {
        for list in ["linux-64", "noarch"].map(|subdir| format!("channel/{subdir}/repodata.json")) {
            if !self.path(&list).exists() {
                self.write(&list, "{}");
            }
        }
        let (bytes, list) = (package(stem, subdir, members), format!("channel/{subdir}/repodata.json"));
        let (mut repodata, mut record) = (self.json(&list), record(stem, subdir));
        (record["sha256"], record["size"]) = (sha256(&bytes).into(), bytes.len().into());
        repodata["packages.conda"][format!("{stem}.conda")] = record;
        self.write(&list, repodata.to_string());
        self.write(&format!("channel/{subdir}/{stem}.conda"), bytes);
    }
}
