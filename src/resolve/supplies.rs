//! Picks the file that supplies each part.
//!
//! The choice never depends on what else is asked for, so a prewarmed cache serves any smaller request.

use super::{Listing, Necessity, Origin, Plan, Resolver, Supply, Wanted};
use crate::catalog::tables::CATALOG;
use crate::catalog::{ArchivePin, Artifact, Component, Layout, Part, PinnedBy, Platform, Remote, WheelPin};
use crate::error::{Error, Result};
use crate::report;
use crate::request::Packaging;

impl<'a> Resolver<'a> {
    /// Adds to the plan's warnings whatever cannot be had but may be left out.
    pub(super) fn supplies(&self, wanted: &Wanted, plan: &mut Plan) -> Result<Vec<Supply>> {
        let component = &wanted.component;
        let (mut supplies, mut additions) = (Vec::<Supply>::new(), Vec::new());
        for part in component.parts.iter().copied().filter(|part| wanted.parts.contains(part)) {
            let is_optional = component.optional_parts.contains_key(&part);
            let is_essential = part == component.essential_part;
            let mut supply = match self.supply(component, part) {
                Ok(supply) if is_optional && !self.may_have(component, part, &supply) => continue,
                Ok(supply) => supply,
                Err(error) if wanted.insists_on(part) && (is_essential || wanted.parts_are_named) => return Err(error),
                Err(error) => {
                    plan.left_out.entry(component.name.clone()).or_insert(error);
                    continue;
                }
            };
            if (is_optional && wanted.parts.len() > 1) || wanted.dispensable.contains(&part) {
                supply.necessity = Necessity::UnlessOffline;
            }
            additions.extend(files_of_other_parts(component, part, &supply, wanted));
            additions.extend(system_stub(component, part, &supply, wanted));
            additions.extend(self.mend(component, part, &supply, &mut plan.warnings));
            match supplies.iter_mut().find(|other| is_same_source(other, &supply)) {
                Some(other) => {
                    other.parts.extend(supply.parts);
                    other.stub_pins.extend(supply.stub_pins);
                }
                None => supplies.push(supply),
            }
        }
        additions.dedup_by(|one, other| one.only == other.only);
        Ok([supplies, additions].concat())
    }

    fn may_have(&self, component: &Component, part: Part, supply: &Supply) -> bool {
        match &supply.origin {
            Origin::Local { files, .. } => files.keys().any(|path| Part::of(path) == part),
            // A lock may have been edited, so only the catalog can say that the part is empty.
            Origin::Pinned(artifact)
                if let Some(pins) = artifact.part_pins.as_ref().filter(|pins| CATALOG.parts.contains(pins)) =>
            {
                pins.digest(part).is_some()
            }
            _ => self.version_of(component).is_none_or(|version| version.is_at_least(&component.optional_parts[&part])),
        }
    }

    /// The supplies that make up for what a wheel lacks, and a warning where none can.
    fn mend(&self, component: &Component, part: Part, supply: &Supply, warnings: &mut Vec<String>) -> Vec<Supply> {
        let Some(wheel) = supply.artifact() else { return Vec::new() };
        let mut mending = Vec::new();
        for quirk in component.quirks_of(wheel) {
            let lacks_files =
                quirk.from_archive.iter().any(|path| [component.part_of(path), Part::of(path)].contains(&part));
            let archive =
                self.archive(component, supply.platform).filter(|_| self.packaging(component) != Packaging::Wheels);
            match archive {
                Some(origin @ Origin::Pinned(_)) if lacks_files => {
                    let only = quirk.from_archive.clone();
                    let parts = only.iter().map(|path| Part::of(path)).collect();
                    mending.push(Supply {
                        parts,
                        origin,
                        only,
                        necessity: Necessity::IfAvailable,
                        earlier_choice: None,
                        ..supply.clone()
                    });
                }
                _ if lacks_files || quirk.is_incomplete => {
                    let what = if lacks_files {
                        format!("lacks {}", report::list(&quirk.from_archive))
                    } else {
                        "is incomplete".into()
                    };
                    let way_out = match self.complete_wheel(component, supply.platform) {
                        Some(_) if quirk.is_incomplete => {
                            format!("`{}` pins the wheel that replaces it", self.request.lock_command())
                        }
                        _ if self.archive(component, supply.platform).is_some() => {
                            "NVIDIA's archive is complete, so run again with `--from auto` and a source that has it"
                                .into()
                        }
                        _ => format!(
                            "if NVIDIA has an archive, `{} --source nvidia` pins it",
                            self.request.lock_command()
                        ),
                    };
                    warnings.push(format!("{} {what} ({}); {way_out}", wheel.remote.filename, quirk.consequence));
                }
                _ => {}
            }
        }
        mending
    }

    pub(super) fn supply(&self, component: &Component, part: Part) -> Result<Supply> {
        let platform = self.platform_for(component, part);
        let (origin, earlier_choice) = match (self.own_archive(component)?, self.installations.get(&component.product))
        {
            (Some(artifact), _) => (Origin::Pinned(artifact.into()), None),
            (None, Some(local)) => (Origin::Local { root: local.root.clone(), files: local.files(component)? }, None),
            (None, None) => {
                self.published(component, part, platform).ok_or_else(|| self.unavailable(component, part, platform))?
            }
        };
        let earlier_choice = if let Some(Origin::Pinned(artifact)) = earlier_choice { Some(artifact) } else { None };
        let stub_pins = match &origin {
            Origin::Pinned(artifact) if part == Part::Stubs && artifact.wheel_name().is_some() => {
                self.index.stub_pins(artifact.sha256)
            }
            _ => Vec::new(),
        };
        Ok(Supply {
            stub_pins,
            parts: [part].into(),
            only: Vec::new(),
            platform,
            origin,
            necessity: Necessity::Always,
            earlier_choice,
        })
    }

    fn own_archive(&self, component: &Component) -> Result<Option<Artifact>> {
        let Some(replacement) = self.override_of(component) else { return Ok(None) };
        let sha256 = replacement.sha256.ok_or_else(|| {
            Error::request(format!("the override of {} has no sha256", component.name)).with_hint(
                "add #sha256=HEX to it, or give it to `cudapin lock`, which takes the digest from the server",
            )
        })?;
        let (remote, layout) = (replacement.remote(), replacement.layout(component));
        Ok(Some(Artifact {
            remote,
            sha256,
            size_hint: 0,
            pinned_by: PinnedBy::Override,
            has_archive: false,
            part_pins: None,
            layout,
        }))
    }

    /// The one of NVIDIA's files that is taken, and the one that earlier releases of cudapin took if that differs.
    fn published(&self, component: &Component, part: Part, platform: Platform) -> Option<(Origin, Option<Origin>)> {
        let packaging = self.packaging(component);
        // Wheels for Arm are built for servers.
        let wheels_suit =
            packaging == Packaging::Wheels || (packaging == Packaging::Auto && platform != Platform::Tegra);
        let archive = self.archive(component, platform).filter(|_| packaging != Packaging::Wheels);
        let wheels = self.wheels(component, platform);
        let Some(&(wheel, by)) = wheels.first().filter(|_| wheels_suit && !component.wheel.lacks.contains(&part))
        else {
            return Some((archive?, None));
        };
        let origin =
            |&(wheel, by): &(&WheelPin, PinnedBy)| Origin::Pinned(self.wheel_artifact(component, wheel, by).into());
        let chosen = origin(&(wheel, by));
        Some(match archive {
            Some(archive) if self.complete_wheel(component, platform).is_none() => (archive, Some(chosen)),
            Some(archive) if component.added_later && by != PinnedBy::Lock && self.lock_means(&archive) => {
                (archive, None)
            }
            // The stubs of the driver and of NVML used to come only from the archive.
            Some(archive) if part == Part::Stubs && component.system_library.is_some() => (chosen, Some(archive)),
            Some(archive) if component.added_later => (chosen, Some(archive)),
            _ => {
                let withdrawn =
                    wheels.iter().find(|(other, _)| other.yanked && other.filename.version < wheel.filename.version);
                (chosen, withdrawn.map(origin))
            }
        })
    }

    /// Whether the lock pins this archive, itself or by way of its manifest.
    fn lock_means(&self, archive: &Origin) -> bool {
        match archive {
            Origin::Pinned(artifact) if artifact.pinned_by != PinnedBy::Manifest => {
                artifact.pinned_by == PinnedBy::Lock
            }
            _ => self.index.locked,
        }
    }

    fn packaging(&self, component: &Component) -> Packaging {
        if component.redist.keys.is_empty() { Packaging::Wheels } else { self.request.packaging }
    }

    /// Every file that could serve as the component's wheel, best first.
    pub fn wheels(&self, component: &Component, platform: Platform) -> Vec<(&'a WheelPin, PinnedBy)> {
        let project = self.cuda().and_then(|cuda| component.wheel_project(cuda.major()));
        let wanted = project.zip(self.version_of(component));
        wanted.map(|(project, version)| self.index.wheels(&project, version, platform)).unwrap_or_default()
    }

    pub fn complete_wheel(&self, component: &Component, platform: Platform) -> Option<(&'a WheelPin, PinnedBy)> {
        self.wheels(component, platform).into_iter().find(|(wheel, _)| {
            !component.wheel.quirks.iter().any(|quirk| quirk.is_incomplete && quirk.applies_to(&wheel.filename.version))
        })
    }

    pub fn wheel_artifact(&self, component: &Component, wheel: &WheelPin, pinned_by: PinnedBy) -> Artifact {
        let part_pins = self.index.part_pins(wheel).cloned();
        let size_hint = part_pins.as_ref().map_or(component.wheel.megabytes * 1_000_000, |pins| pins.size);
        Artifact {
            remote: wheel.filename.remote(),
            sha256: wheel.sha256,
            size_hint,
            pinned_by,
            has_archive: !matches!(
                self.listing(component, self.request.platform_of(component.product)),
                Listing::Absent
            ),
            part_pins,
            layout: component.wheel_layout(),
        }
    }

    fn archive(&self, component: &Component, platform: Platform) -> Option<Origin> {
        match self.listing(component, platform) {
            Listing::Found(row, pinned_by) => Some(Origin::Pinned(archive_artifact(row, pinned_by).into())),
            Listing::Unread(pin) => Some(Origin::Unread(pin.clone())),
            Listing::Absent => None,
        }
    }

    /// The hint names only what can help.
    fn unavailable(&self, component: &Component, part: Part, platform: Platform) -> Error {
        let (name, release) = (&component.name, self.release_of(component));
        let of_release = release.map(|release| format!("{} {release}", component.product)).unwrap_or_default();
        let unlisted_since = component.redist.unlisted_since.as_ref();
        if let Some(since) = unlisted_since.filter(|since| release.is_some_and(|release| release.is_at_least(since))) {
            let listing = self.index.versions(component.product, None).into_iter();
            let last = listing
                .rev()
                .find(|earlier| earlier < since && self.index.manifest(component.product, earlier).is_some());
            let last = last.map(String::from).unwrap_or_default();
            return Error::request(format!(
                "{of_release} has no {name}: NVIDIA's manifests no longer list it from {since} on"
            ))
            .with_hint(format!(
                "take that of an earlier release with `--cuda-umd {last}`, or use the installed driver"
            ));
        }
        let packaging = self.packaging(component);
        let has_wheel = !component.wheel.lacks.contains(&part) && !self.wheels(component, platform).is_empty();
        let has_manifest = release.is_some_and(|release| self.index.manifest(component.product, release).is_some());
        let lock = self.request.lock_command();
        let hint = match packaging {
            Packaging::Wheels if self.archive(component, platform).is_some() => {
                "only NVIDIA's archive has it; run again with `--from auto`".to_owned()
            }
            Packaging::Redist if has_wheel => "its wheel has it; run again with `--from auto`".to_owned(),
            Packaging::Auto if has_wheel => {
                "only the wheel for Arm servers has it; to take that, run again with `--from wheels`".to_owned()
            }
            _ if has_manifest || component.redist.keys.is_empty() => {
                "leave it out, choose another version, or give an archive of your own as an override".to_owned()
            }
            Packaging::Wheels => format!(
                "only NVIDIA's archive can have it; run `{lock} --source nvidia`, and then again with `--from auto`"
            ),
            _ => format!(
                "only NVIDIA's archive can have it; `{lock} --source nvidia` pins the manifest that lists the archives"
            ),
        };
        let kind = match packaging {
            Packaging::Wheels => "wheel",
            Packaging::Redist => "archive",
            Packaging::Auto => "wheel or archive",
        };
        Error::request(format!("no known {kind} of {of_release} holds the {part} of {name} for {platform}"))
            .with_hint(hint)
    }
}

fn archive_artifact(row: &ArchivePin, pinned_by: PinnedBy) -> Artifact {
    let remote = Remote::redist(row.product, &row.path);
    Artifact {
        remote,
        sha256: row.sha256,
        size_hint: row.size,
        pinned_by,
        has_archive: false,
        part_pins: None,
        layout: Layout::default(),
    }
}

/// What the row says that `part` brings from other parts of the same file, unless those are taken anyway.
fn files_of_other_parts(component: &Component, part: Part, supply: &Supply, wanted: &Wanted) -> Option<Supply> {
    let patterns = component.also_in.get(&part)?.iter().filter(|pattern| !wanted.parts.contains(&Part::of(pattern)));
    let only: Vec<_> = patterns.cloned().collect();
    let parts = only.iter().map(|pattern| Part::of(pattern)).collect();
    (!only.is_empty()).then(|| Supply { parts, only, necessity: Necessity::UnlessOffline, ..supply.clone() })
}

/// The stub of the driver or of NVML for a tree with real libraries. It is made from the headers, so it costs no download.
fn system_stub(component: &Component, part: Part, supply: &Supply, wanted: &Wanted) -> Option<Supply> {
    let is_for_linking = match component.parts.contains(&Part::Libs) {
        true => wanted.parts.contains(&Part::Libs),
        false => !wanted.parts_are_named,
    };
    let is_needed = part == Part::Headers && is_for_linking && !wanted.parts.contains(&Part::Stubs);
    let library = component.system_library.as_ref().filter(|_| is_needed)?;
    Some(Supply { parts: [Part::Stubs].into(), only: vec![library.stub_path()], ..supply.clone() })
}

fn is_same_source(one: &Supply, other: &Supply) -> bool {
    one.necessity == other.necessity
        && match (&one.origin, &other.origin) {
            (Origin::Pinned(one), Origin::Pinned(other)) => one.sha256 == other.sha256,
            (Origin::Unread(_), Origin::Unread(_)) | (Origin::Local { .. }, Origin::Local { .. }) => true,
            _ => false,
        }
}
