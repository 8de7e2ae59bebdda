//! Compute capabilities such as `sm_80` and `compute_90`, as PyTorch and CMake spell them.

use crate::base::report;

/// The variables for a list that is not empty. `compute_90` means machine code and PTX, and `sm_90` machine code alone.
pub fn variables(capabilities: &[String]) -> Vec<(&'static str, String)> {
    // Each GPU once, with whether it gets PTX.
    let mut gpus: Vec<(&str, bool)> = Vec::new();
    for (kind, gpu) in capabilities.iter().filter_map(|name| name.split_once('_')) {
        match gpus.iter_mut().find(|(other, _)| *other == gpu) {
            Some((_, has_ptx)) => *has_ptx |= kind == "compute",
            None if matches!(kind, "sm" | "compute") => gpus.push((gpu, kind == "compute")),
            None => {}
        }
    }
    let for_torch = |(gpu, has_ptx): &(&str, bool)| {
        let (major, minor) = gpu.split_at(gpu.rfind(|c: char| c.is_ascii_digit()).unwrap_or(0));
        format!("{major}.{minor}{}", if *has_ptx { "+PTX" } else { "" })
    };
    let for_cmake = |(gpu, has_ptx): &(&str, bool)| format!("{gpu}{}", if *has_ptx { "" } else { "-real" });
    let mut variables = vec![
        ("TORCH_CUDA_ARCH_LIST", report::join(gpus.iter().map(for_torch), ";")),
        ("CUDAARCHS", report::join(gpus.iter().map(for_cmake), ";")),
    ];
    variables.retain(|(_, value)| !value.is_empty());
    variables
}
