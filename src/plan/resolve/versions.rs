//! Turns a typed version into a known one, or says what comes close.

use std::collections::BTreeSet;

use super::LockedSet;
use crate::base::error::{Error, Result};
use crate::base::hint;
use crate::base::report;
use crate::catalog::{Component, Platform, Product, Version};
use crate::plan::provider::{PUBLISHED, PinIndex, installed};
use crate::plan::selection::Request;

const NEIGHBOURS: usize = 2;

/// The CUDA major and the platform, for products other than CUDA.
type BuiltFor = Option<(u32, Platform)>;

/// The product's version in each set of that CUDA major.
pub fn locked(sets: &[LockedSet], product: Product, build: BuiltFor) -> Vec<&Version> {
    let major_of = |set: &LockedSet| set.version(Product::CUDA).map(Version::major);
    let of_major = sets.iter().filter(|set| build.is_none_or(|(major, _)| major_of(set) == Some(major)));
    of_major.filter_map(|set| set.version(product)).collect()
}

/// A version among `locked` settles a short one.
pub fn of_product(
    index: &PinIndex,
    request: &Request,
    product: Product,
    typed: &Version,
    build: BuiltFor,
    locked: &[&Version],
) -> Result<Version> {
    let all = index.versions(product, build);
    match meanings(typed, &all, locked)[..] {
        [only] => Ok(only.clone()),
        [] => Err(unknown(index, request, product, typed, build, &all)),
        ref several @ [.., newest] => {
            let active = installed::active_selection(index).and_then(|mut active| active.versions.remove(&product));
            let active = active.filter(|active| several.contains(&active));
            let example = hint::setting(format!("--{}", product.key()), active.as_ref().unwrap_or(newest));
            let why = if active.is_some() { ", which the active Python environment has" } else { "" };
            Err(Error::request(format!("{product} {typed} could mean {}", report::join(several, " or "))).with_hint(
                format!("give the full version, such as {example}{why}; a lock that holds one of them settles it too"),
            ))
        }
    }
}

/// The version that a component of the toolkit is given as its own.
pub fn of_component(
    index: &PinIndex,
    request: &Request,
    component: &Component,
    typed: &Version,
    cuda: &Version,
) -> Result<Version> {
    let fits = |numbers: usize| typed.numbers().iter().zip(cuda.numbers()).take(numbers).all(|(own, cuda)| own == cuda);
    let is_compiler = Component::COMPILER.contains(&component.name.as_str());
    if (is_compiler && !fits(2)) || (component.name == Product::CUDA.main_component && !fits(1)) {
        return Err(Error::request(format!("{} {typed} does not work with the rest of CUDA {cuda}", component.name))
            .with_hint(format!("leave its version out, and choose its release with {}", hint::name("--cuda"))));
    }
    let known = PUBLISHED.iter().flat_map(|provider| provider.component_versions(component, cuda, index));
    let (all, name): (BTreeSet<_>, _) = (known.cloned().collect(), &component.name);
    match meanings(typed, &all, &[])[..] {
        [only] => Ok(only.clone()),
        [] => Err(Error::request(format!(
            "{name} {typed} is not known for CUDA {}{}",
            cuda.major(),
            nearest(typed, &all)
        ))
        .with_hint(format!("if it is newer than the catalog, run {}", request.lock_command(&[])))),
        ref several @ [.., newest] => {
            Err(Error::request(format!("{name} {typed} could mean {}", report::join(several, " or "))).with_hint(
                format!("give the full version, such as {}", hint::setting("--component", format!("{name}=={newest}"))),
            ))
        }
    }
}

fn meanings<'a>(typed: &Version, all: &'a BTreeSet<Version>, locked: &[&Version]) -> Vec<&'a Version> {
    let mut matches: Vec<&Version> = all.iter().filter(|full| typed.may_mean(full)).collect();
    let preferences: [&dyn Fn(&Version) -> bool; 3] =
        [&|full| full == typed, &|full| locked.contains(&full), &Version::is_final];
    for prefer in preferences {
        if matches.iter().any(|full| prefer(full)) {
            matches.retain(|full| prefer(full));
        }
    }
    matches
}

/// The end of a sentence that names the neighbours of `typed`, if it has any.
fn nearest(typed: &Version, all: &BTreeSet<Version>) -> String {
    let near: BTreeSet<_> =
        all.range(..typed).rev().take(NEIGHBOURS).chain(all.range(typed..).take(NEIGHBOURS)).collect();
    if near.is_empty() { String::new() } else { format!("; the nearest known versions are {}", report::list(near)) }
}

fn unknown(
    index: &PinIndex,
    request: &Request,
    product: Product,
    typed: &Version,
    build: BuiltFor,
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
    Error::request(cause + &nearest(typed, all)).with_hint(format!(
        "{} prints all known versions; to pin a newer release, run {}",
        hint::command(format!("list {}", product.key())),
        request.lock_command(&[])
    ))
}
