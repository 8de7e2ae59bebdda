//! Turns a typed version into a known one, or says what comes close.

use std::collections::BTreeSet;

use crate::base::error::{Error, Result};
use crate::base::hint::{self, Hint, Setting};
use crate::base::report;
use crate::catalog::{Component, Platform, Product, Version};
use crate::plan::provider::{PinIndex, redist, wheels};
use crate::plan::selection::Request;

const NEIGHBOURS: usize = 2;

/// The CUDA major and the platform, for products other than CUDA.
type BuiltFor = Option<(u32, Platform)>;

pub fn none_is_set() -> Error {
    let example = Hint::Settings(vec![Setting::new("--cuda", "13.0.2"), Setting::new("--nccl", "2.28.9")]);
    Error::request("no version is set").with_hint(format!(
        "run again with, for example, {example}, or set HERMETIC_CUDA_VERSION; {} prints the known versions",
        hint::command("list")
    ))
}

pub fn of_product(
    index: &PinIndex,
    request: &Request,
    product: Product,
    typed: &Version,
    build: BuiltFor,
) -> Result<Version> {
    let all = index.versions(product, build);
    match meanings(typed, &all)[..] {
        [only] => Ok(only.clone()),
        [] => Err(unknown(index, request, product, typed, build, &all)),
        ref several @ [.., newest] => {
            let example = hint::setting(format!("--{}", product.key()), newest);
            Err(Error::request(format!("{product} {typed} could mean {}", report::join(several, " or "))).with_hint(
                format!("give the full version, such as {example}; a lock that holds one of them settles it too"),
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
    let known =
        [wheels::component_versions, redist::component_versions].into_iter().flat_map(|of| of(component, cuda, index));
    let (all, name): (BTreeSet<_>, _) = (known.cloned().collect(), &component.name);
    match meanings(typed, &all)[..] {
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

/// A version that exists means itself. A short one means a pre-release only if it fits no final version.
fn meanings<'a>(typed: &Version, all: &'a BTreeSet<Version>) -> Vec<&'a Version> {
    if let Some(itself) = all.get(typed) {
        return vec![itself];
    }
    let (finals, others): (Vec<_>, _) =
        all.iter().filter(|full| typed.may_mean(full)).partition(|full| full.is_final());
    if finals.is_empty() { others } else { finals }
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
