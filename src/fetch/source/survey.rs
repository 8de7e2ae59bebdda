//! Asks the sources which wheels exist. Their digests come from a server, so only `cudapin lock` may use them.

use std::path::Path;

use super::fault::Fault;
use super::kinds::{Source, mirrored};
use super::list::Sources;
use super::{index, pip, redacted_url::RedactedUrl};
use crate::base::digest::Sha256;
use crate::base::error::{Error, Result};
use crate::catalog::{Home, Remote, Version, WheelName, WheelPin};

impl Sources {
    /// The wheels for `cpu` that `version` may mean, or with none all of them, from the first source that has any.
    pub fn survey(
        &self,
        project: &str,
        version: Option<&Version>,
        cpu: &str,
        scratch: &Path,
    ) -> Result<(Vec<WheelPin>, String)> {
        let wanted = version.map(|version| format!(" {version}")).unwrap_or_default();
        let remote = Remote {
            filename: format!("{project}{wanted} for {cpu}"),
            home: Home::Wheel { project: project.to_owned() },
        };
        let mut history = Vec::new();
        for source in self.serving(&remote) {
            match self
                .check_allowed(&source, &remote)
                .and_then(|()| self.survey_one(&source, project, version, cpu, scratch))
            {
                Ok(wheels) if wheels.is_empty() => {
                    history.push((source.to_string(), Fault::Refused("has no such wheel".into())))
                }
                Ok(wheels) => return Ok((wheels, source.to_string())),
                Err(Fault::Fatal(error)) => return Err(error),
                Err(fault) => history.push((source.to_string(), fault)),
            }
        }
        Err(self.exhausted(&remote, &history))
    }

    /// The project's wheels for `cpu`, and whether each is yanked, from the first source that lists any.
    /// Unlike [`Self::survey`], it downloads no wheel.
    pub fn listed_wheels(&self, project: &str, cpu: &str) -> Vec<(WheelName, bool)> {
        let remote = Remote { filename: project.to_owned(), home: Home::Wheel { project: project.to_owned() } };
        let list = |source: Source| {
            self.check_allowed(&source, &remote).ok()?;
            self.wheels_on(&project_page(&source, project)?, project, cpu).ok().filter(|listed| !listed.is_empty())
        };
        let listed = self.serving(&remote).into_iter().find_map(list).unwrap_or_default();
        listed.into_iter().map(|file| (file.name, file.yanked)).collect()
    }

    fn wheels_on(&self, page: &RedactedUrl, project: &str, cpu: &str) -> Result<Vec<index::Listed>, Fault> {
        let mut listed = index::files(&self.http, page)?;
        listed.retain(|file| file.name.project == project && file.name.runs_on(cpu));
        Ok(listed)
    }

    fn survey_one(
        &self,
        source: &Source,
        project: &str,
        version: Option<&Version>,
        cpu: &str,
        scratch: &Path,
    ) -> Result<Vec<WheelPin>, Fault> {
        let pin = |filename, sha256, yanked| WheelPin { filename, sha256, yanked, from_server: true };
        let Some(page) = project_page(source, project) else {
            let version = version.ok_or(Fault::Refused("cannot list a project's files".into()))?;
            let (file, _folder) = pip::download_version(project, version, cpu, scratch)?;
            let name = WheelName::try_from(file.file_name().unwrap_or_default().to_string_lossy().into_owned())?;
            return Ok(vec![pin(name, Sha256::of_file(&file)?, false)]);
        };
        let mut listed = self.wheels_on(&page, project, cpu)?;
        listed.retain(|file| version.is_none_or(|version| version.may_mean(&file.name.version)));
        let digest = |name: &WheelName| -> Result<Sha256, Error> {
            let folder = tempfile::tempdir_in(scratch)?;
            Ok(self.download(&name.remote(), None, &folder.path().join("download"), |transfer| transfer.sha256())?.0)
        };
        let pins = listed.into_iter().map(|file| {
            let sha256 = file
                .sha256
                .map_or_else(|| digest(&file.name), Ok)
                .map_err(|error| Fault::Refused(error.to_string()))?;
            Ok(pin(file.name, sha256, file.yanked))
        });
        pins.collect()
    }
}

/// Where the source lists a project's files. pip has no such page.
fn project_page(source: &Source, project: &str) -> Option<RedactedUrl> {
    let index = match source {
        Source::Flat(base) => return Some(base.below("")),
        Source::Links(page) => return Some(page.clone()),
        Source::Index(base) => base.clone(),
        Source::Mirror(base) => mirrored(base, &Remote::nvidia_index()),
        Source::Home => RedactedUrl::new(&Remote::nvidia_index()),
        Source::Pip | Source::Channel(_) | Source::Conda | Source::Configured | Source::Saved { .. } => return None,
    };
    Some(index.below(&format!("{project}/")))
}
