//! Decides which of a wheel's files are judged: by the user's patterns, and where a wheel has builds for several releases.

use std::collections::HashMap;

use globset::{Glob, GlobSet};

use super::build::Build;
use super::findings::Findings;
use super::wheel::{Binary, BuiltWheel, Role};
use crate::base::error::{Error, Result};
use crate::base::report;
use crate::check::builds::without_build_number;

/// A pattern matches a file's whole path in the wheel, or its name.
pub fn by_patterns(wheel: &mut BuiltWheel, patterns: &[String], findings: &mut Findings) -> Result<()> {
    if patterns.is_empty() {
        return Ok(());
    }
    let invalid = |error: globset::Error| {
        Error::request(format!("--files: {error}")).with_hint("write a pattern such as '*_cuda130.so'")
    };
    let globs =
        patterns.iter().map(|pattern| Glob::new(pattern.trim())).collect::<Result<Vec<_>, _>>().map_err(invalid)?;
    let globs = GlobSet::new(globs).map_err(invalid)?;
    let matches = |path: &str| {
        let name = path.rsplit('/').next().unwrap_or(path);
        [globs.matches(path), globs.matches(name)].concat()
    };
    let all: Vec<_> = wheel.elf_paths().into_iter().map(|path| (matches(&path), path)).collect();
    if let Some(index) = (0..patterns.len()).find(|index| !all.iter().any(|(found, _)| found.contains(index))) {
        return Err(Error::request(format!("no ELF file of the wheel matches --files {}", patterns[index]))
            .with_hint(format!("it has {}", report::first_few(all.iter().map(|(_, path)| path)))));
    }
    let others = all.into_iter().filter(|(found, _)| found.is_empty()).map(|(_, path)| path).collect();
    wheel.leave_out(&others);
    if !others.is_empty() {
        findings.not_checked(format!("{} that --files leaves out", report::count(others.len(), "file")));
    }
    Ok(())
}

/// Where a wheel has one build of a file for each CUDA release, those of other releases are not held against the build.
pub fn by_release(wheel: &mut BuiltWheel, build: &Build, findings: &mut Findings) {
    let Some(cuda) = build.cuda() else { return };
    let release_of = |binary: &Binary| wheel.code.get(&binary.path).and_then(|code| code.release);
    let group_of = |binary: &Binary| without_build_number(&binary.path, binary.cuda_major, release_of(binary));
    let closeness = |binary: &Binary| {
        let release = release_of(binary);
        (binary.cuda_major == Some(cuda.major()), build.is_known() && release == Some((cuda.major(), cuda.minor())))
    };
    let builds = || wheel.binaries.iter().filter(|binary| binary.role == Role::Judged && binary.cuda_major.is_some());
    let mut closest = HashMap::new();
    for binary in builds() {
        let best = closest.entry(group_of(binary)).or_insert((false, false));
        *best = closeness(binary).max(*best);
    }
    let is_passed_over = |binary: &&Binary| closeness(binary) < closest[&group_of(binary)];
    let others: std::collections::BTreeSet<_> =
        builds().filter(is_passed_over).map(|binary| binary.path.clone()).collect();
    if others.is_empty() {
        return;
    }
    let files = report::first_few(others.iter());
    if build.is_known() {
        wheel.leave_out(&others);
        findings.not_checked(format!("the builds for other releases than CUDA {cuda}: {files}"));
    } else {
        for binary in wheel.binaries.iter_mut().filter(|binary| others.contains(&binary.path)) {
            binary.role = Role::Alternative;
        }
        findings.not_checked(format!(
            "how the builds for other majors than CUDA {cuda} get NVIDIA's libraries (--files chooses them): {files}"
        ));
    }
}
