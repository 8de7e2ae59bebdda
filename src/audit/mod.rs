//! Checks a built wheel against the manifest of what it was built with.

use std::io::{self, Read, Seek};
use std::path::Path;

use crate::archive::{MAX_UNPACKED_BYTES, wheel};
use crate::catalog::{Component, Product, Version, WheelName, glob};
use crate::discover::elf::{self, Dynamic};
use crate::error::{Error, Result};
use crate::manifest::{Entry, Manifest};
use crate::report;
use crate::tree::join_lexically;

#[derive(Default)]
pub struct Findings {
    /// What each ELF file needs.
    pub lines: Vec<String>,
    pub problems: Vec<String>,
}

struct Auditor<'a> {
    manifest: &'a Manifest,
    table: Vec<(Component, globset::GlobSet)>,
    requirements: Vec<Requirement>,
    findings: Findings,
}

pub fn audit(path: &Path, manifest: &Manifest) -> Result<Findings> {
    let unreadable = |cause: &dyn std::fmt::Display| {
        Error::audit(format!("{} is not a wheel: {cause}", path.display()))
            .with_hint("give the .whl file that the build wrote")
    };
    let mut archive =
        zip::ZipArchive::new(io::BufReader::new(fs_err::File::open(path)?)).map_err(|error| unreadable(&error))?;
    if archive.decompressed_size() > Some(MAX_UNPACKED_BYTES.into()) {
        return Err(unreadable(&format_args!(
            "it unpacks to more than the limit of {}",
            report::bytes(MAX_UNPACKED_BYTES)
        )));
    }
    let requirements = wheel::requirements(&mut archive)
        .map_err(|error| unreadable(&error))?
        .iter()
        .map(|line| Requirement::parse(line))
        .collect();
    let table = Component::table(manifest.cuda())
        .into_iter()
        .map(|component| (component.clone(), glob(&component.files)))
        .collect();
    let mut auditor = Auditor { manifest, table, requirements, findings: Findings::default() };
    for index in 0..archive.len() {
        let mut member = archive.by_index(index).map_err(|error| unreadable(&error))?;
        let name = member.name().map_err(|error| unreadable(&error))?.into_owned();
        let size = member.size();
        if let Some(dynamic) =
            read_elf(member.by_ref().take(size)).map_err(|error| Error::from(error).context(&name))?
        {
            auditor.check_file(&name, &dynamic);
        }
    }
    Ok(auditor.findings)
}

fn read_elf(mut member: impl Read) -> io::Result<Option<Dynamic>> {
    let mut magic = Vec::new();
    member.by_ref().take(4).read_to_end(&mut magic)?;
    if magic != object::elf::ELFMAG {
        return Ok(None);
    }
    let mut file = tempfile::tempfile()?;
    io::copy(&mut magic.chain(member), &mut file)?;
    file.rewind()?;
    Ok(elf::dynamic(file))
}

impl Auditor<'_> {
    fn check_file(&mut self, name: &str, dynamic: &Dynamic) {
        let own_names = [name.rsplit('/').next(), dynamic.soname.as_deref()];
        if let Some(component) = own_names.into_iter().flatten().find_map(|own| self.owner(own)) {
            self.findings.problems.push(format!(
                "{name} is a bundled copy of NVIDIA's {}; leave it out, and require its wheel",
                component.name
            ));
            return;
        }
        self.findings.lines.push(name.to_owned());
        let needed: Vec<_> =
            dynamic.needed.iter().filter_map(|library| Some((library, self.owner(library)?.clone()))).collect();
        if needed.is_empty() {
            self.findings.lines.push("  needs no NVIDIA library".into());
        }
        for (library, component) in needed {
            let problems = match self.manifest.component(&component.name) {
                _ if component.user_mode_driver => {
                    self.findings.lines.push(format!("  {library}: comes with the driver"));
                    continue;
                }
                Some(entry) => [
                    self.library_problem(library, &component, entry),
                    rpath_problem(name, dynamic, entry),
                    self.requirement_problem(&component, entry),
                ]
                .into_iter()
                .flatten()
                .collect(),
                None => vec![format!("the manifest has no {}, so the build took it from elsewhere", component.name)],
            };
            self.findings.lines.push(format!(
                "  {library}: {}",
                if problems.is_empty() { "its rpath reaches it, and it is required" } else { "FAILED" }
            ));
            self.findings
                .problems
                .extend(problems.iter().map(|problem| format!("{name} needs {library}, but {problem}")));
        }
    }

    fn owner(&self, library: &str) -> Option<&Component> {
        // auditwheel renames the libraries that it bundles: libnccl-1a2b3c4d.so.2
        let (stem, suffix) = library.split_once(".so")?;
        let stem = stem
            .rsplit_once('-')
            .filter(|(_, tag)| tag.len() == 8 && tag.bytes().all(|byte| byte.is_ascii_hexdigit()))
            .map_or(stem, |(stem, _)| stem);
        // NVIDIA's libraries all have a version; the user's libcudnn_glue.so is not one of them.
        let is_theirs = |(component, files): &&(Component, globset::GlobSet)| {
            files.is_match(format!("lib/{stem}.so{suffix}"))
                && (!suffix.is_empty() || component.main_library() == Some(stem))
        };
        self.table.iter().find(is_theirs).map(|(component, _)| component)
    }

    fn library_problem(&self, library: &str, component: &Component, entry: &Entry) -> Option<String> {
        let expected = format!("{}.so.{}", component.main_library()?, entry.library_suffix);
        let is_main = library.starts_with(&format!("{}.so", component.main_library()?));
        (is_main && !entry.library_suffix.is_empty() && library != expected)
            .then(|| format!("the manifest has {expected}: it was built for another CUDA major"))
    }

    fn requirement_problem(&self, component: &Component, entry: &Entry) -> Option<String> {
        let text = entry.requirement.as_ref()?;
        let wanted = Requirement::parse(text);
        let is_same_wheel = |other: &&Requirement| other.project.split("-cu1").next() == component.wheel.as_deref();
        let found: Vec<_> = self.requirements.iter().filter(is_same_wheel).collect();
        let by_toolkit = |other: &Requirement| {
            let is_this_release = other
                .lowest
                .as_ref()
                .zip(self.manifest.cuda())
                .is_some_and(|(lowest, cuda)| lowest.major() == cuda.major() && lowest.is_at_least(cuda));
            component.product == Product::CUDA
                && other.project == "cuda-toolkit"
                && other.extras.contains(&component.name)
                && is_this_release
        };
        let right: Vec<_> = found.iter().filter(|other| other.project == wanted.project).collect();
        let is_too_low = |other: &&&Requirement| {
            wanted
                .lowest
                .as_ref()
                .is_some_and(|built| other.lowest.as_ref().is_none_or(|lowest| !lowest.is_at_least(built)))
        };
        match (found.first(), right.iter().copied().find(is_too_low)) {
            _ if self.requirements.iter().any(by_toolkit) => None,
            (None, _) => Some(format!("the wheel does not require it; add `Requires-Dist: {text}`")),
            (Some(other), _) if right.is_empty() => {
                Some(format!("the wheel requires {}, which is for another CUDA major; require `{text}`", other.project))
            }
            (_, Some(low)) => {
                Some(format!("`{}` allows a lower version than it was built with; require `{text}`", low.text))
            }
            _ => None,
        }
    }
}

fn rpath_problem(name: &str, dynamic: &Dynamic, entry: &Entry) -> Option<String> {
    let wanted = entry.rpath.as_ref()?;
    // pip moves <name>.data/platlib/ and purelib/ to the top of site-packages.
    let installed = name
        .split_once(".data/")
        .and_then(|(_, rest)| rest.strip_prefix("platlib/").or_else(|| rest.strip_prefix("purelib/")))
        .unwrap_or(name);
    let folder = Path::new(installed).parent()?;
    let relative = dynamic
        .search_path
        .iter()
        .filter_map(|rpath| rpath.strip_prefix("$ORIGIN").or_else(|| rpath.strip_prefix("${ORIGIN}")));
    let reaches =
        relative.filter(|rest| rest.starts_with('/')).any(|rest| join_lexically(folder, rest).as_ref() == Some(wanted));
    let right = format!("$ORIGIN/{}{wanted}", "../".repeat(folder.components().count()));
    (!reaches).then(|| format!("no rpath reaches {wanted}; add {right} (it has: {})", dynamic.search_path.join(":")))
}

/// A `Requires-Dist` line, as far as the audit cares.
struct Requirement {
    text: String,
    project: String,
    extras: Vec<String>,
    /// The lowest version that it allows, if it has a lower bound.
    lowest: Option<Version>,
}

impl Requirement {
    fn parse(line: &str) -> Self {
        let text = line.split(';').next().unwrap_or_default().trim();
        let (project, rest) =
            text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c)).unwrap_or(text.len()));
        let (extras, clauses) = rest.split_once(']').unwrap_or(("", rest));
        let lower_bound = |clause: &str| {
            let clause = clause.trim_matches([' ', '(', ')']);
            ["===", "==", ">=", "~=", ">"]
                .iter()
                .find_map(|operator| clause.strip_prefix(operator))?
                .trim_end_matches(".*")
                .parse()
                .ok()
        };
        Self {
            text: text.to_owned(),
            project: WheelName::normalize(project),
            extras: extras.split(',').map(|extra| extra.trim_matches([' ', '[']).to_ascii_lowercase()).collect(),
            lowest: clauses.split(',').filter_map(lower_bound).max(),
        }
    }
}
