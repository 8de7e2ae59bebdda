//! Asks the sources which conda packages exist. Their digests come from a server, so only `cudapin lock` may use them.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use rattler_conda_types::PackageRecord;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::fault::Fault;
use super::kinds::{Source, mirrored};
use super::list::Sources;
use super::redacted_url::RedactedUrl;
use crate::base::digest::Sha256;
use crate::base::error::{Error, Result};
use crate::base::report;
use crate::catalog::conda::{PackageFile, PackagePin, channel_url};
use crate::catalog::{Home, Remote, Version};
use crate::fetch::archive::conda;

/// conda-forge's largest list has a few hundred megabytes.
const MAX_LIST_BYTES: u64 = 2_000_000_000;

/// A package's name, with one version of it or with none for all.
pub type WantedPackage = (String, Option<Version>);

type Listed = (PackageFile, PackageRecord);

impl Sources {
    /// The newest build of each version that is wanted, for `subdir` or for no platform in particular, from the
    /// first source that has it. Each comes with the name of that source.
    pub fn survey_packages(
        &self,
        wanted: &[WantedPackage],
        subdir: &str,
        scratch: &Path,
    ) -> Result<Vec<(PackagePin, String)>> {
        let names = match wanted {
            [(name, _)] => name.clone(),
            _ => report::count(wanted.len(), "package"),
        };
        let remote = Remote { filename: format!("{names} for {subdir}"), home: Home::Conda { subdir: subdir.into() } };
        let (mut wanted, mut found, mut history) = (wanted.to_vec(), Vec::new(), Vec::new());
        for source in self.serving(&remote) {
            if wanted.is_empty() {
                break;
            }
            let listed =
                self.check_allowed(&source, &remote).and_then(|()| self.list(&source, &wanted, subdir, scratch));
            match listed.map(newest_builds) {
                Ok(pins) if pins.is_empty() => {
                    history.push((source.to_string(), Fault::Refused("has no such package".into())))
                }
                Ok(pins) => {
                    wanted.retain(|one| !pins.iter().any(|pin| is_wanted(std::slice::from_ref(one), &pin.filename)));
                    found.extend(pins.into_iter().map(|pin| (pin, source.to_string())));
                }
                Err(Fault::Fatal(error)) => return Err(error),
                Err(fault) => history.push((source.to_string(), fault)),
            }
        }
        if found.is_empty() && !wanted.is_empty() { Err(self.exhausted(&remote, &history)) } else { Ok(found) }
    }

    fn list(
        &self,
        source: &Source,
        wanted: &[WantedPackage],
        subdir: &str,
        scratch: &Path,
    ) -> Result<Vec<Listed>, Fault> {
        let in_channel = |channel: &RedactedUrl| -> Result<Vec<Listed>, Fault> {
            let read = |subdir| self.in_repodata(&channel.below(subdir), wanted, scratch);
            Ok([read(subdir)?, read("noarch")?].concat())
        };
        let mut listed = match source {
            Source::Channel(channel) => in_channel(channel)?,
            Source::Mirror(base) => in_channel(&mirrored(base, &channel_url()))?,
            Source::Flat(base) if let Some(folder) = base.local_path() => in_folder(&folder, wanted)?,
            Source::Conda => {
                let found = self.tools.conda()?.search(wanted, subdir)?;
                found.into_iter().filter_map(|found| Some((found.filename.try_into().ok()?, found.record))).collect()
            }
            _ => return Err(Fault::Refused("cannot list packages".into())),
        };
        // The builds for Tegra share their names and their folder with those for Arm servers.
        let is_for_tegra = |need: &String| need.starts_with("arm-variant") && need.ends_with("tegra");
        listed.retain(|(file, record)| {
            is_wanted(wanted, file)
                && [subdir, "noarch"].contains(&record.subdir.as_str())
                && !record.depends.iter().chain(&record.constrains).any(is_for_tegra)
        });
        Ok(listed)
    }

    /// `folder` is one platform's folder of a channel.
    fn in_repodata(
        &self,
        folder: &RedactedUrl,
        wanted: &[WantedPackage],
        scratch: &Path,
    ) -> Result<Vec<Listed>, Fault> {
        #[derive(Deserialize)]
        struct Repodata<'a> {
            #[serde(default, borrow, rename = "packages.conda")]
            packages: BTreeMap<String, &'a RawValue>,
        }
        let json = self
            .read_list(&folder.below("repodata.json.zst"), true, scratch)
            .or_else(|_| self.read_list(&folder.below("repodata.json"), false, scratch))?;
        let unreadable = |error| Fault::Refused(format!("its repodata.json cannot be read: {error}"));
        let repodata: Repodata = serde_json::from_slice(&json).map_err(unreadable)?;
        let files = repodata.packages.into_iter().filter_map(|(name, record)| Some((name.try_into().ok()?, record)));
        files
            .filter(|(file, _)| is_wanted(wanted, file))
            .map(|(file, record)| Ok((file, serde_json::from_str(record.get()).map_err(unreadable)?)))
            .collect()
    }

    /// A list is too large to be read as a page, so it is downloaded like a file.
    fn read_list(&self, link: &RedactedUrl, is_compressed: bool, scratch: &Path) -> Result<Vec<u8>, Fault> {
        self.read_from(link, &tempfile::tempdir_in(scratch)?.path().join("download"), |transfer| {
            transfer.want_everything();
            let content: Box<dyn Read> = match is_compressed {
                true => Box::new(zstd::Decoder::new(transfer.reader())?),
                false => Box::new(transfer.reader()),
            };
            let mut json = Vec::new();
            let damaged = |error| transfer.fault().unwrap_or(Fault::Refused(format!("its list is damaged: {error}")));
            if content.take(MAX_LIST_BYTES + 1).read_to_end(&mut json).map_err(damaged)? as u64 > MAX_LIST_BYTES {
                let limit = report::bytes(MAX_LIST_BYTES);
                return Err(Fault::Refused(format!("its list is larger than the limit of {limit}")));
            }
            Ok(json)
        })
    }
}

fn is_wanted(wanted: &[WantedPackage], file: &PackageFile) -> bool {
    wanted.iter().any(|(name, version)| *name == file.name && version.as_ref().is_none_or(|one| *one == file.version))
}

/// A folder has no list, so each package is asked what it is.
fn in_folder(folder: &Path, wanted: &[WantedPackage]) -> Result<Vec<Listed>, Fault> {
    let entries = fs_err::read_dir(folder).map_err(|error| Fault::Refused(error.to_string()))?;
    let files = entries.filter_map(|entry| PackageFile::try_from(entry.ok()?.file_name().into_string().ok()?).ok());
    let read = |file: PackageFile| -> Result<Listed, Error> {
        let path = folder.join(&file.text);
        let mut record: PackageRecord =
            conda::index(fs_err::File::open(&path)?).map_err(|error| error.about(&file.text))?;
        record.sha256 = Some(Sha256::of_file(&path)?.0.into());
        record.size = Some(fs_err::metadata(&path)?.len());
        Ok((file, record))
    };
    let listed = files.filter(|file| is_wanted(wanted, file)).map(read).collect::<Result<_>>();
    listed.map_err(|error| Fault::Refused(error.to_string()))
}

/// Orders builds as conda's solver does. One that tracks a feature is a variant that its packager has ranked lower.
fn newest_builds(mut listed: Vec<Listed>) -> Vec<PackagePin> {
    listed.sort_by_key(|(file, record)| {
        (record.track_features.is_empty(), record.build_number, record.timestamp, file.text.clone())
    });
    let pins = listed.into_iter().filter_map(|(filename, record)| {
        let (sha256, size) = (Sha256(record.sha256?.into()), record.size?);
        let key = (filename.name.clone(), filename.version.clone());
        Some((key, PackagePin { filename, subdir: record.subdir, size, sha256, from_server: true }))
    });
    pins.collect::<BTreeMap<_, _>>().into_values().collect()
}
