//! Says on which GPUs and drivers a wheel's files run, and compares that with those that were asked for.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Auditor;
use super::findings::{Findings, Trouble, Verb};
use super::wheel::{BuiltWheel, Role};
use crate::base::report;
use crate::catalog::Version;
use crate::catalog::drivers::LeastDriver;
use crate::catalog::gpus::Gpu;
use crate::machine::device_code::{DeviceCode, Share, Support};

/// Where a wheel runs.
#[derive(Default, Serialize)]
pub struct Reach {
    pub has_kernels: bool,
    /// The oldest driver on which all its files work.
    pub least_driver: Option<LeastDriver>,
    /// For all its files together.
    pub gpus: Vec<OnGpu>,
    /// Those that have device code or use NVIDIA's libraries.
    pub files: Vec<FileReach>,
    #[serde(skip)]
    pub lines: Vec<String>,
}

#[derive(Serialize)]
pub struct FileReach {
    path: String,
    cuda_major: Option<u32>,
    /// The release that compiled its machine code.
    compiled_by: Option<String>,
    least_driver: Option<LeastDriver>,
    /// The architectures of its kernels.
    machine_code: Vec<String>,
    ptx: Vec<String>,
    /// The count of each kind of entry, as `cuobjdump -all` lists them.
    entries: BTreeMap<String, usize>,
    /// Why some of its device code could not be read.
    unknown: Option<String>,
    gpus: Vec<OnGpu>,
}

#[derive(Serialize)]
pub struct OnGpu {
    gpu: String,
    models: Option<&'static str>,
    /// For how many of the kernels there is machine code.
    machine_code: Share,
    /// How many run, through PTX too.
    runs: Share,
    /// The driver for that.
    least_driver: Option<LeastDriver>,
}

struct File<'a> {
    path: &'a str,
    code: &'a DeviceCode,
    cuda_major: Option<u32>,
    /// With the reason.
    least_driver: Option<(LeastDriver, String)>,
}

/// `requires_cuda` says that the wheel requires one of NVIDIA's wheels.
pub fn check(auditor: &Auditor, wheel: &BuiltWheel, requires_cuda: bool, findings: &mut Findings) {
    let (audit, no_code) = (auditor.audit, DeviceCode::default());
    let files = files_of(auditor, wheel, &no_code);
    for file in &files {
        check_file(auditor, file, findings);
    }
    // NVIDIA's libraries have code for nearly every GPU, which says nothing about the wheel's own.
    let is_own =
        |file: &File| auditor.build.libraries.owner(file.path.rsplit('/').next().unwrap_or_default()).is_none();
    let has_own = files.iter().any(|file| file.code.has_kernels() && is_own(file));
    let with_kernels = || files.iter().filter(|file| file.code.has_kernels() && (is_own(file) || !has_own));
    let mut gpus: BTreeSet<_> = Gpu::common().chain(audit.gpus.iter().copied()).collect();
    gpus.extend(with_kernels().flat_map(|file| file.code.machine_code()).map(|architecture| architecture.gpu));

    let mut lines = Vec::new();
    let majors: BTreeSet<_> = with_kernels().map(|file| file.cuda_major).collect();
    for major in &majors {
        let own: Vec<_> = with_kernels().filter(|file| file.cuda_major == *major).collect();
        let of_major = major.filter(|_| majors.len() > 1).map(|major| format!(" for CUDA {major}")).unwrap_or_default();
        lines.push(format!("GPUs, by the kernels in {}{of_major}:", report::count(own.len(), "file")));
        lines.extend(table(&gpus, &own));
    }
    let unread = files.iter().filter(|file| file.code.unknown.is_some()).count();
    if unread > 0 {
        lines
            .push(format!("GPUs: unknown for {}, whose device code cannot all be read", report::count(unread, "file")));
    } else if majors.is_empty() {
        lines.push("GPUs: the wheel has no kernels at all".into());
        if !audit.gpus.is_empty() {
            let named = report::list(&audit.gpus);
            findings.add(Trouble::Warning(format!("the wheel has no kernels, although the selection names {named}")));
        }
    }

    let mut least_driver = files.iter().filter_map(|file| file.least_driver.clone()).max_by_key(|(driver, _)| *driver);
    if let Some(cuda) = auditor.build.cuda().filter(|_| least_driver.is_none() && requires_cuda) {
        let (needed, reason) = (LeastDriver::for_cuda(cuda.major()), format!("it requires CUDA {}", cuda.major()));
        if let Some(fault) = too_new(needed, &reason, audit.min_driver.as_ref()) {
            findings.add(Trouble::Problem(format!("the wheel needs {}, {fault}", needed.in_words())));
        }
        least_driver = Some((needed, reason));
    }
    lines.extend(least_driver.as_ref().map(|(driver, reason)| format!("least driver: {driver}, because {reason}")));
    let least_driver = least_driver.map(|(driver, _)| driver);
    let of_all = |gpu: &Gpu| on_gpu(*gpu, together(*gpu, with_kernels()), least_driver);
    findings.reach = Reach {
        has_kernels: !majors.is_empty(),
        least_driver,
        gpus: gpus.iter().filter(|_| !majors.is_empty()).map(of_all).collect(),
        files: files.iter().map(|file| file.reach(&gpus)).collect(),
        lines,
    };
}

fn files_of<'a>(auditor: &Auditor, wheel: &'a BuiltWheel, no_code: &'a DeviceCode) -> Vec<File<'a>> {
    let build = &auditor.build;
    let mut majors: BTreeMap<&str, _> =
        wheel.code.iter().map(|(path, code)| (path.as_str(), code.cuda_major())).collect();
    for binary in wheel.binaries.iter().filter(|binary| binary.role != Role::LeftOut) {
        let uses_cuda = binary.object.needed.iter().any(|name| build.libraries.component_of(name).is_some());
        if let Some(major) = binary.cuda_major.or(build.cuda().map(Version::major).filter(|_| uses_cuda)) {
            majors.insert(&binary.path, Some(major));
        }
    }
    let file = |(path, cuda_major): (&'a str, Option<u32>)| {
        let code = wheel.code.get(path).unwrap_or(no_code);
        let of_cuda = cuda_major.map(|major| (LeastDriver::for_cuda(major), format!("it is built with CUDA {major}")));
        let least_driver = code.least_driver().into_iter().chain(of_cuda).max_by_key(|(driver, _)| *driver);
        File { path, code, cuda_major, least_driver }
    };
    majors.into_iter().map(file).collect()
}

fn check_file(auditor: &Auditor, file: &File, findings: &mut Findings) {
    let (audit, File { path, code, .. }) = (auditor.audit, file);
    if let Some(cause) = &code.unknown {
        let is_asked = !audit.gpus.is_empty() || audit.min_driver.is_some();
        let text = format!("since {cause}; so its GPUs and driver cannot be told");
        findings.add_for(path, Verb::HAS, "unknown device code", Trouble::new(is_asked, text));
    }
    if let Some((needed, reason)) = &file.least_driver
        && let Some(fault) = too_new(*needed, reason, audit.min_driver.as_ref())
    {
        findings.add_for(path, Verb::NEEDS, &needed.in_words(), Trouble::Problem(fault));
    }
    findings.checked += usize::from(code.has_kernels());
    if !code.has_kernels() || code.unknown.is_some() {
        return;
    }
    let lacking: Vec<_> = audit.gpus.iter().filter(|gpu| code.support(**gpu).by_machine_code == 0).collect();
    if !lacking.is_empty() {
        let gpus = report::join(lacking.iter().map(|gpu| gpu.title()), " or ");
        let text = format!("but {}; compile it for {}", code.summary(), report::join(lacking, ","));
        findings.add_for(path, Verb::HAS, &format!("no machine code for {gpus}"), Trouble::Problem(text));
    }
}

/// The end of a sentence, unless `oldest` is known to do.
fn too_new(needed: LeastDriver, reason: &str, oldest: Option<&Version>) -> Option<String> {
    let oldest = oldest?;
    match needed.is_met_by(oldest) {
        Some(true) => None,
        Some(false) => Some(format!("because {reason}, but --min-driver is {oldest}")),
        None => Some(format!("because {reason}, and cudapin cannot tell whether {oldest} is new enough")),
    }
}

fn together<'a>(gpu: Gpu, files: impl Iterator<Item = &'a File<'a>>) -> Support {
    files.map(|file| file.code.support(gpu)).fold(Support::default(), Support::and)
}

fn on_gpu(gpu: Gpu, support: Support, least_driver: Option<LeastDriver>) -> OnGpu {
    OnGpu {
        gpu: gpu.to_string(),
        models: gpu.models(),
        machine_code: support.share(support.by_machine_code),
        runs: support.share(support.running()),
        least_driver: least_driver
            .max(support.ptx_driver)
            .max(LeastDriver::for_gpu(gpu))
            .filter(|_| support.running() > 0),
    }
}

fn table(gpus: &BTreeSet<Gpu>, files: &[&File]) -> Vec<String> {
    let width = gpus.iter().filter_map(|gpu| gpu.models()).map(str::len).max().unwrap_or(0);
    let row = |gpu: &Gpu| {
        let support = together(*gpu, files.iter().copied());
        let driver = support.ptx_driver.max(LeastDriver::for_gpu(*gpu)).map(LeastDriver::in_words).unwrap_or_default();
        let mut outcome = match (support.by_machine_code, support.by_ptx) {
            (0, 0) => "does not run".to_owned(),
            (_, 0) => "machine code".to_owned(),
            (0, _) => format!("only through PTX, with {driver}"),
            (_, _) => format!("machine code, and for some kernels PTX, with {driver}"),
        };
        if support.share(support.running()) == Share::Some {
            outcome += &format!(", for only {} of {} modules", support.running(), support.modules);
            match files.iter().filter(|file| file.code.support(*gpu).running() == 0).collect::<Vec<_>>()[..] {
                [] => {}
                [only] => outcome += &format!(", and none in {}", only.path),
                ref several => outcome += &format!(", and none in {} files", several.len()),
            }
        }
        format!("  {:6}  {:width$}  {outcome}", gpu.to_string(), gpu.models().unwrap_or_default())
    };
    gpus.iter().map(row).collect()
}

impl File<'_> {
    fn reach(&self, gpus: &BTreeSet<Gpu>) -> FileReach {
        let (code, least_driver) = (self.code, self.least_driver.as_ref().map(|(driver, _)| *driver));
        let gpus = gpus.iter().filter(|_| code.has_kernels());
        FileReach {
            path: self.path.to_owned(),
            cuda_major: self.cuda_major,
            compiled_by: code.release.map(|(major, minor)| format!("{major}.{minor}")),
            least_driver,
            machine_code: code.machine_code().iter().map(|architecture| format!("sm_{architecture}")).collect(),
            ptx: code.ptx().iter().map(|architecture| format!("compute_{architecture}")).collect(),
            entries: code.entry_counts(),
            unknown: code.unknown.clone(),
            gpus: gpus.map(|gpu| on_gpu(*gpu, code.support(*gpu), least_driver)).collect(),
        }
    }
}
