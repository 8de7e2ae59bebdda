//! What the module and the binary tell each other. `bazel/private/repos/protocol.bzl` is the other side.
//!
//! `cudapin repository plan` resolves a toolkit once, and writes a [`PartPlan`] for each part. `cudapin repository files`
//! turns one of those into a repository, and resolves nothing. Both print an [`Answer`], also when they fail.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::Serialize;
use url::Url;

use super::hints::for_bazel;
pub use super::part_repository::PartPlan;
use crate::base::digest::Sha256;
use crate::base::error::{Error, Result};
use crate::base::hint::Hint;
use crate::base::report::Reporter;
use crate::catalog::Remote;
use crate::fetch::source::Sources;
use crate::fetch::store::Store;

/// Raise this with any change to the commands, the answer or the generated files that the other side would notice.
pub const PROTOCOL: u32 = 3;
pub const RELEASE: &str = env!("CARGO_PKG_VERSION");

#[derive(Default, Serialize)]
pub struct Answer {
    /// Files and folders of this machine. When one changes, Bazel fetches the repository again.
    pub watch: Vec<String>,
    /// If there are any, nothing was written. Bazel downloads them, and runs the command again.
    pub download: Vec<Download>,
    messages: Vec<String>,
    error: Option<String>,
}

impl Answer {
    pub fn watching<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        Self { watch: paths.into_iter().map(|path| path.display().to_string()).collect(), ..Self::default() }
    }

    /// Adds the error, if any, and all that was reported on the way.
    pub fn of(outcome: Result<Self>) -> Self {
        let answer = outcome.unwrap_or_else(|error| Self { error: Some(error.in_full()), ..Self::default() });
        let messages = std::mem::take(&mut *MESSAGES.0.lock().expect("nothing panics with the lock held"));
        // The next round would repeat them.
        Self { messages: if answer.download.is_empty() { messages } else { Vec::new() }, ..answer }
    }
}

/// Keeps notes and warnings for the answer.
pub struct Messages(Mutex<Vec<String>>);

pub static MESSAGES: Messages = Messages(Mutex::new(Vec::new()));

impl Reporter for Messages {
    fn spell(&self, hint: &Hint) -> String {
        for_bazel(hint)
    }

    fn note(&self, text: &str) {
        self.0.lock().expect("nothing panics with the lock held").push(text.to_owned());
    }

    fn warn(&self, text: &str) {
        self.note(&format!("warning: {text}"));
    }
}

#[derive(Serialize)]
pub struct Download {
    filename: String,
    sha256: Sha256,
    urls: Vec<Url>,
}

/// With `CUDAPIN_DOWNLOADER=bazel`: the folder that Bazel downloads to, and the sources that give it URLs.
pub struct BazelDownloads {
    folder: PathBuf,
    sources: Sources,
}

impl BazelDownloads {
    /// From here on the store reads only that folder.
    pub fn take_over(store: &mut Store, folder: &Path) -> Result<Self> {
        let sources = std::mem::replace(&mut store.sources, Sources::only(folder, &store.root)?);
        Ok(Self { folder: folder.to_owned(), sources })
    }

    /// What to ask of Bazel, unless it has downloaded the file.
    pub fn request(&self, remote: &Remote, sha256: Sha256) -> Result<Option<Download>> {
        let (filename, urls) = (remote.filename.clone(), self.sources.urls(remote));
        if self.folder.join(&filename).exists() {
            return Ok(None);
        }
        if urls.is_empty() {
            return Err(Error::download(format!("no source gives Bazel a URL for {filename}")).with_hint(format!(
                "name one with {}, or unset CUDAPIN_DOWNLOADER",
                crate::base::hint::setting("--source", "URL")
            )));
        }
        Ok(Some(Download { filename, sha256, urls }))
    }
}
