//! Brings the table of conda-forge's packages up to date.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::announce;
use crate::base::error::{ErrorKind, Result};
use crate::base::report;
use crate::catalog::conda::toolchain::{Toolchain, Variant, glibc_versions};
use crate::catalog::conda::{PackagePin, cuda, subdir_of, table};
use crate::catalog::{Pins, Platform};
use crate::fetch::source::WantedPackage;
use crate::fetch::store::Store;

/// Pins a build of each version that has none. A pin stays when the channel gains a newer build, so that caches do too.
pub fn add_packages(file: &Path, store: &Store) -> Result<()> {
    let mut pins = table::read(file)?;
    for host in [Platform::X86_64, Platform::Sbsa] {
        let listed = match store.sources.survey_packages(&wanted(host), subdir_of(host), store.scratch()?.folder.path())
        {
            // Some copies of the channel leave out Arm.
            Err(error) if error.kind() == ErrorKind::Download && host != Platform::X86_64 => {
                report::warn(error.without_details());
                continue;
            }
            listed => listed?,
        };
        for (new, source) in listed.into_iter().filter(|(pin, _)| is_used(pin, host)) {
            match pins.iter().find(|old| is_same_version(old, &new)) {
                Some(old) if old.filename == new.filename && old.sha256 != new.sha256 => {
                    return Err(Pins::changed_digest(&new.filename.text, old.sha256, new.sha256));
                }
                Some(_) => {}
                None => {
                    announce(&new.filename.text, new.sha256, &source);
                    pins.push(new);
                }
            }
        }
    }
    table::write(file, pins)
}

fn wanted(host: Platform) -> Vec<WantedPackage> {
    let mut wanted: BTreeSet<_> = cuda::holdings().map(|row| (row.name(host), None)).collect();
    let newest = |toolchain: &Toolchain| Some((toolchain.name.clone(), toolchain.versions.last()?.clone()));
    let mut versions: BTreeMap<_, _> = Toolchain::all().iter().filter_map(newest).collect();
    for toolchain in Toolchain::all() {
        let other = if toolchain.x86_64_only { host } else { Platform::Sbsa };
        for version in toolchain.versions_on(host) {
            versions.insert(toolchain.name.clone(), version.clone());
            for (glibc, target) in glibc_versions().iter().flat_map(|glibc| [(glibc, host), (glibc, other)]) {
                let packages = toolchain.packages(&Variant { versions: &versions, glibc, host, target });
                wanted.extend(packages.into_iter().map(|package| (package.name, Some(package.version))));
            }
        }
    }
    wanted.into_iter().collect()
}

/// A package of CUDA is left out for the versions in which it holds nothing.
fn is_used(pin: &PackagePin, host: Platform) -> bool {
    let mut rows = cuda::holdings().filter(|row| row.name(host) == pin.filename.name).peekable();
    rows.peek().is_none() || rows.any(|row| row.applies_to(&pin.filename.version))
}

fn is_same_version(one: &PackagePin, other: &PackagePin) -> bool {
    (&one.filename.name, &one.filename.version) == (&other.filename.name, &other.filename.version)
        && (one.subdir == other.subdir || [&one.subdir, &other.subdir].contains(&&"noarch".to_owned()))
}
