//! Turns a typed version into a known one, or says what comes close.

use std::collections::BTreeSet;

use super::{PinIndex, VersionSet};
use crate::catalog::{Platform, Product, Version};
use crate::error::{Error, Result};
use crate::report;
use crate::request::Request;

const NEIGHBOURS: usize = 2;

/// `build` is the CUDA major and the platform, for products other than CUDA. `locked` reads this version from a set.
pub fn choose(
    index: &PinIndex,
    request: &Request,
    product: Product,
    typed: &Version,
    build: Option<(u32, Platform)>,
    locked: impl Fn(&VersionSet) -> Option<&Version>,
) -> Result<Version> {
    let all = index.versions(product, build);
    let mut matches: Vec<&Version> = all.iter().filter(|full| typed.may_mean(full)).collect();
    let is_locked = |full: &Version| {
        index
            .lock
            .sets
            .iter()
            .any(|set| locked(set) == Some(full) && build.is_none_or(|(major, _)| set.cuda.major() == major))
    };
    let preferences: [&dyn Fn(&Version) -> bool; 3] = [&|full| full == typed, &is_locked, &Version::is_final];
    for prefer in preferences {
        if matches.iter().any(|full| prefer(full)) {
            matches.retain(|full| prefer(full));
        }
    }
    match matches[..] {
        [only] => Ok(only.clone()),
        [] => Err(unknown(index, request, product, typed, build, &all)),
        [.., newest] => Err(Error::request(format!("{product} {typed} could mean {}", report::join(&matches, " or ")))
            .with_hint(format!(
                "give the full version, such as --{} {newest}; a lock that holds one of them settles it too",
                product.key()
            ))),
    }
}

fn unknown(
    index: &PinIndex,
    request: &Request,
    product: Product,
    typed: &Version,
    build: Option<(u32, Platform)>,
    all: &BTreeSet<Version>,
) -> Error {
    let mut cause = match build {
        Some((major, platform)) => format!("{product} {typed} is not known for CUDA {major} on {platform}"),
        None => format!("{product} {typed} is not known"),
    };
    if let Some((_, elsewhere)) = index.builds_by_version(product).into_iter().find(|(full, _)| typed.may_mean(full)) {
        let with_cpu = |platform: &Platform| {
            if *platform == Platform::Sbsa { format!("{platform} (aarch64)") } else { platform.to_string() }
        };
        let builds = elsewhere.iter().map(|(major, platforms)| {
            format!("CUDA {major} on {}", report::join(platforms.iter().map(with_cpu), " and "))
        });
        cause += &format!("; it exists for {}", report::list(builds));
    }
    let mut nearest: Vec<_> =
        all.range(..typed).rev().take(NEIGHBOURS).chain(all.range(typed..).take(NEIGHBOURS)).collect();
    nearest.sort();
    if !nearest.is_empty() {
        cause += &format!("; the nearest known versions are {}", report::list(nearest));
    }
    Error::request(cause).with_hint(format!(
        "`cudapin list {}` prints all known versions; to pin a newer release, run `{}`",
        product.key(),
        request.lock_command()
    ))
}
