//! NVIDIA's release lists, the files `redistrib_*.json`.

use serde_json::{Map, Value};

use super::{ArchivePin, Platform, RedistribPin};
use crate::base::error::{Error, Result};

/// The platform key of archives that suit any Linux machine.
pub const ANY_PLATFORM: &str = "linux-all";

/// The release list's archives for the platforms that cudapin serves.
pub fn parse(pin: &RedistribPin, json: &[u8]) -> Result<Vec<ArchivePin>> {
    archives(pin, json)
        .map_err(|error| error.context(format!("{} is not a release list of NVIDIA's", pin.remote().filename)))
}

fn archives(pin: &RedistribPin, json: &[u8]) -> Result<Vec<ArchivePin>> {
    let release_list: Map<String, Value> = serde_json::from_slice(json)?;
    let mut archives = Vec::new();
    for (name, component) in &release_list {
        for platform in [Platform::X86_64.key(), Platform::Sbsa.key(), Platform::Tegra.key(), ANY_PLATFORM] {
            for (variant, build) in builds(&component[platform]) {
                let text = |holder: &Value, key: &str| {
                    let value = holder[key].as_str().map(str::to_owned);
                    value.ok_or_else(|| Error::request(format!("{name} has no {key} for {platform}")))
                };
                archives.push(ArchivePin {
                    product: pin.product,
                    release: pin.release.clone(),
                    name: name.clone(),
                    platform: platform.to_owned(),
                    variant: variant.map(str::parse).transpose()?,
                    version: text(component, "version")?.parse()?,
                    path: text(build, "relative_path")?,
                    size: text(build, "size").ok().and_then(|size| size.parse().ok()).unwrap_or(0),
                    sha256: text(build, "sha256")?.parse()?,
                });
            }
        }
    }
    if archives.is_empty() {
        return Err(Error::request("it lists no archive for Linux"));
    }
    Ok(archives)
}

/// A platform holds one build, or one for each CUDA variant (`cuda12`, `cuda13.3`).
fn builds(platform: &Value) -> Vec<(Option<&str>, &Value)> {
    match platform.as_object() {
        Some(fields) if fields.contains_key("relative_path") => vec![(None, platform)],
        Some(variants) => {
            variants.iter().filter_map(|(key, build)| Some((Some(key.strip_prefix("cuda")?), build))).collect()
        }
        None => Vec::new(),
    }
}
