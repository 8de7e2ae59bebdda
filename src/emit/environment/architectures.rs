//! Compute capabilities such as `sm_80` and `compute_90`, as build systems and well-known projects spell them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::{Environment, is_set_by_user, marker_of, present};
use crate::base::hint;
use crate::base::report;
use crate::catalog::gpus;

const TORCH_GPUS: &str = "TORCH_CUDA_ARCH_LIST";
pub const CMAKE_GPUS: &str = "CUDAARCHS";
/// Code for one of these also runs on the later GPUs of its generation.
const USUAL_GPUS: [&str; 5] = ["75", "80", "90", "100", "120"];

static TABLE: LazyLock<Table> =
    LazyLock::new(|| toml::from_str(include_str!("well_known.toml")).expect("the table parses"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    without_gpu: BTreeMap<String, String>,
    gpu_lists: BTreeMap<String, GpuList>,
}

/// How one variable spells a list of GPUs. `{gpu}` stands for a name such as `90a`, and `{dotted}` for `9.0a`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GpuList {
    /// The entry for `sm_90`.
    machine_code: String,
    /// The entry for `compute_90`, which means machine code and PTX, if it differs.
    with_ptx: Option<String>,
    /// What goes between entries, if not a semicolon.
    separator: Option<String>,
    /// Whether `90a` is written as `90`.
    #[serde(default)]
    drops_letter: bool,
    /// For a GPU that the variable's readers do not know, the ones that give code for it.
    #[serde(default)]
    in_place_of: BTreeMap<String, Vec<String>>,
}

impl GpuList {
    fn spell(&self, capabilities: &[String]) -> String {
        // Each GPU once, with whether it gets PTX.
        let mut gpus: Vec<(String, bool)> = Vec::new();
        for (kind, gpu) in capabilities.iter().filter_map(|name| name.split_once('_')) {
            let gpu = if self.drops_letter { gpu.trim_end_matches(char::is_alphabetic) } else { gpu };
            for gpu in self.in_place_of.get(gpu).cloned().unwrap_or_else(|| vec![gpu.to_owned()]) {
                match gpus.iter_mut().find(|(other, _)| *other == gpu) {
                    Some((_, has_ptx)) => *has_ptx |= kind == "compute",
                    None if matches!(kind, "sm" | "compute") => gpus.push((gpu, kind == "compute")),
                    None => {}
                }
            }
        }
        let entry = |(gpu, has_ptx): &(String, bool)| {
            let (major, minor) = gpu.split_at(gpu.rfind(|c: char| c.is_ascii_digit()).unwrap_or(0));
            let template = self.with_ptx.as_ref().filter(|_| *has_ptx).unwrap_or(&self.machine_code);
            template.replace("{gpu}", gpu).replace("{dotted}", &format!("{major}.{minor}"))
        };
        report::join(gpus.iter().map(entry), self.separator.as_deref().unwrap_or(";"))
    }
}

/// Each variable that lists GPUs, with its value. An empty list gives none.
pub fn gpu_variables(capabilities: &[String]) -> BTreeMap<&'static str, String> {
    let spelled = TABLE.gpu_lists.iter().map(|(name, list)| (name.as_str(), list.spell(capabilities)));
    spelled.filter(|(_, value)| !value.is_empty()).collect()
}

impl Environment {
    /// The lists of GPUs that the user has set, and that differ from the tree's, as `NAME=value`.
    pub fn contradicting_gpu_lists(&self) -> Vec<String> {
        let lists = self.defaults.iter().filter(|(name, _)| TABLE.gpu_lists.contains_key(**name));
        let differing = lists.filter(|(name, ours)| is_set_by_user(name) && present(name) != Some(ours.into()));
        differing.map(|(name, _)| format!("{name}={}", present(name).unwrap_or_default().display())).collect()
    }

    /// Settles what one command compiles for. The GPUs of the selection replace the shell's lists. With none named,
    /// each project keeps its own choice, unless it could not make one for lack of a GPU.
    pub fn choose_gpus(&mut self, has_gpu: impl FnOnce() -> bool) {
        let replaced = self.contradicting_gpu_lists();
        if !replaced.is_empty() {
            report::note(format!("the selection's compute capabilities replace {}", report::list(replaced)));
        }
        for name in TABLE.gpu_lists.keys().chain(TABLE.without_gpu.keys()) {
            // A value that is not the user's was left by an outer run, for its own selection.
            if self.defaults.contains_key(name.as_str()) || !is_set_by_user(name) {
                self.corrected.extend([name.clone(), marker_of(name)].map(|name| (name, String::new())));
            }
        }
        let Some(cuda) = self.cuda.as_ref().filter(|_| self.has_nvcc() && !has_gpu()) else { return };
        self.defaults.extend(TABLE.without_gpu.iter().map(|(name, value)| (name.as_str(), value.clone())));
        if self.defaults.contains_key(TORCH_GPUS) || is_set_by_user(TORCH_GPUS) {
            return;
        }
        let mut usual = USUAL_GPUS.map(|gpu| format!("sm_{gpu}")).to_vec();
        usual.retain(|name| gpus::refusal(name, cuda).is_none());
        // PTX for the newest lets the result run on GPUs that come later.
        if let Some(newest) = usual.last_mut() {
            *newest = newest.replace("sm_", "compute_");
        }
        self.defaults.insert(TORCH_GPUS, TABLE.gpu_lists[TORCH_GPUS].spell(&usual));
        report::note(format!(
            "there is no GPU here and none is named, so {TORCH_GPUS} offers {} to builds on PyTorch; {} names GPUs for every build",
            usual.join(","),
            hint::name("--compute-capabilities")
        ));
    }
}
