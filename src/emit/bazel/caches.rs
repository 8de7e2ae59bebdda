//! Bazel's own download caches: the repository cache and the distdir.

use std::path::PathBuf;

use crate::base::digest::Sha256;
use crate::base::error::Result;
use crate::catalog::Remote;
use crate::fetch::store::Store;

pub struct BazelCaches {
    pub repository_cache: Option<PathBuf>,
    pub distdir: Option<PathBuf>,
}

impl BazelCaches {
    pub fn is_empty(&self) -> bool {
        self.repository_cache.is_none() && self.distdir.is_none()
    }

    /// The places that lack the file, or hold other bytes.
    pub fn lacking(&self, remote: &Remote, sha256: Sha256) -> Vec<PathBuf> {
        self.places(remote, sha256).filter(|place| Sha256::of_file(place).ok() != Some(sha256)).collect()
    }

    /// Returns the bytes downloaded. `local` is a folder that `store` prefers as a source: the file is linked there,
    /// so that nothing downloads it again.
    pub fn fill(&self, store: &Store, remote: &Remote, sha256: Sha256, local: &std::path::Path) -> Result<u64> {
        let lacking = self.lacking(remote, sha256);
        let mut places: Vec<_> = self.places(remote, sha256).collect();
        places.sort_by_key(|place| lacking.contains(place));
        let mut bytes = 0;
        for place in places {
            if lacking.contains(&place) {
                bytes += store.save(remote, sha256, &place)?;
            }
            // Fails only if the name is taken, and then the sources are asked.
            std::os::unix::fs::symlink(std::path::absolute(place)?, local.join(&remote.filename)).ok();
        }
        if let Some(entry) = self.entry(sha256) {
            // `http_archive` also wants a mark for its canonical id, which is its URLs joined by spaces.
            let mut urls = store.sources.urls(remote);
            let all = crate::base::report::join(&urls, " ");
            urls.extend(remote.home_url().as_ref().map(crate::base::secrets::without_secrets));
            for id in urls.iter().map(ToString::to_string).chain([all]).filter(|id| !id.is_empty()) {
                fs_err::write(entry.join(format!("id-{}", Sha256::of(id))), "")?;
            }
        }
        Ok(bytes)
    }

    fn entry(&self, sha256: Sha256) -> Option<PathBuf> {
        self.repository_cache.as_ref().map(|cache| cache.join(format!("content_addressable/sha256/{sha256}")))
    }

    fn places(&self, remote: &Remote, sha256: Sha256) -> impl Iterator<Item = PathBuf> + use<> {
        self.entry(sha256)
            .map(|entry| entry.join("file"))
            .into_iter()
            .chain(self.distdir.as_ref().map(|distdir| distdir.join(&remote.filename)))
    }
}
