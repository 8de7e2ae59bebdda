//! The list of files that an installed wheel has left in its `RECORD`.

use std::path::{Path, PathBuf};

use base64::Engine;

use crate::base::digest::Sha256;

pub struct Recorded {
    pub path: PathBuf,
    pub sha256: Option<Sha256>,
    pub size: Option<u64>,
}

/// The shared libraries and the Python files of an installed wheel. A damaged record gives those before the damage.
pub fn libraries_and_sources(dist_info: &Path) -> (Vec<Recorded>, Vec<PathBuf>) {
    let site = dist_info.parent().unwrap_or(dist_info);
    let (mut libraries, mut sources) = (Vec::new(), Vec::new());
    let record = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_path(dist_info.join("RECORD"));
    for row in record.into_iter().flat_map(|reader| reader.into_records().map_while(Result::ok)) {
        let path = row.get(0).unwrap_or_default();
        let name = path.rsplit('/').next().unwrap_or(path);
        if name.ends_with(".py") {
            sources.push(site.join(path));
        } else if name.ends_with(".so") || name.contains(".so.") {
            let size = row.get(2).and_then(|size| size.parse().ok());
            libraries.push(Recorded { path: site.join(path), sha256: row.get(1).and_then(digest), size });
        }
    }
    (libraries, sources)
}

fn digest(field: &str) -> Option<Sha256> {
    let bytes = base64::engine::general_purpose::URL_SAFE_NO_PAD.decode(field.strip_prefix("sha256=")?).ok()?;
    Some(Sha256(bytes.try_into().ok()?))
}

/// Whether Python code may offer a library's symbols to those that are loaded later, so that they need not link it.
pub fn mentions_global_loading(source: &[u8]) -> bool {
    ["RTLD_GLOBAL", "pathfinder"].iter().any(|sign| memchr::memmem::find(source, sign.as_bytes()).is_some())
}
