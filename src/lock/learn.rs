//! Takes pins from servers. Only `lock` and the catalog's refresh may do this, and each digest is reported.

use std::io::Read;

use crate::archive::wheel;
use crate::catalog::{Component, Pins, Platform, Product, RedistribPin, ReleasePin, Remote, Version, WheelPin, redist};
use crate::digest::Sha256;
use crate::error::{Error, Result};
use crate::report;
use crate::requirement::Requirement;
use crate::source::{Fault, Transfer};
use crate::store::Store;

/// For manifests and the `cuda-toolkit` wheel, which are read into memory.
const MAX_BYTES: u64 = 16 << 20;

pub struct Learner<'a>(pub &'a Store);

impl Learner<'_> {
    pub fn wheels(
        &self,
        project: &str,
        version: Option<&Version>,
        platform: Platform,
    ) -> Result<(Vec<WheelPin>, String)> {
        self.0.sources.survey(project, version, platform.cpu(), self.0.scratch()?.folder.path())
    }

    /// The manifest's own pin, and all of its archives.
    pub fn manifest(&self, product: Product, release: &Version) -> Result<(Pins, String)> {
        self.unpinned(&RedistribPin::remote_of(product, release), None, |transfer| {
            let json = read_small(transfer)?;
            let pin = RedistribPin { product, release: release.clone(), sha256: Sha256::of(&json), from_server: true };
            let archives = redist::parse(&pin, &json).map_err(|error| Fault::Refused(error.to_string()))?;
            Ok(Pins { redistribs: vec![pin], archives, ..Pins::default() })
        })
    }

    /// The components' versions in a CUDA release, from the requirements of its `cuda-toolkit` wheel.
    pub fn release(&self, toolkit: &WheelPin) -> Result<Vec<ReleasePin>> {
        let (bytes, _) = self.unpinned(&toolkit.filename.remote(), Some(toolkit.sha256), |transfer| {
            transfer.verify(toolkit.sha256).and_then(|()| read_small(transfer))
        })?;
        let mut archive = zip::ZipArchive::new(std::io::Cursor::new(bytes))
            .map_err(|error| Error::lock(error.to_string()).context(&toolkit.filename.text))?;
        let requirements = wheel::requirements(&mut archive).map_err(|error| error.about(&toolkit.filename.text))?;
        let cuda = toolkit.filename.version.release();
        let table = Component::table(Some(&cuda));
        let pin = |requirement: Requirement| {
            let component = table.iter().find(|component| {
                component.product == Product::CUDA
                    && component.wheel_project(cuda.major()).as_ref() == Some(&requirement.project)
            })?;
            // A range, such as `<14,>=13.5.79`, starts at the version that the release has.
            Some(ReleasePin { cuda: cuda.clone(), component: component.name.clone(), version: requirement.lowest()? })
        };
        Ok(requirements.iter().filter_map(|line| Requirement::parse(line)).filter_map(pin).collect())
    }

    pub fn digest(&self, remote: &Remote) -> Result<(Sha256, String)> {
        self.unpinned(remote, None, |transfer| transfer.sha256())
    }

    fn unpinned<T>(
        &self,
        remote: &Remote,
        sha256: Option<Sha256>,
        consume: impl Fn(&Transfer) -> Result<T, Fault>,
    ) -> Result<(T, String)> {
        let scratch = self.0.scratch()?;
        let (value, receipt) =
            self.0.sources.download(remote, sha256, &scratch.folder.path().join("download"), consume)?;
        Ok((value, receipt.source))
    }
}

pub fn announce(file: &str, sha256: Sha256, source: &str) {
    report::note(format!("took the digest of {file} from the server {source}: {sha256}"));
}

fn read_small(transfer: &Transfer) -> Result<Vec<u8>, Fault> {
    transfer.want_everything();
    let mut bytes = Vec::new();
    if transfer.reader().take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(Fault::Refused(format!("the file is larger than the limit of {}", report::bytes(MAX_BYTES))));
    }
    Ok(bytes)
}
