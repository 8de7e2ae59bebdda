//! A made-up CUDA release that exists only as wheels.

use super::archives::{Member, below, wheel};
use super::sandbox::Sandbox;

impl Sandbox {
    /// Publishes and locks CUDA 13.99.0 with these wheels, each given as `project==version`, and empties the cache.
    pub fn with_toolkit_wheels(wheels: &[(&str, Vec<Member>)], lock_arguments: &str) -> Self {
        let sandbox = Self::new();
        for (requirement, members) in wheels {
            let name = requirement.replace('-', "_").replace("==", "-");
            let bytes = wheel(&name, &below("nvidia/cu13", members), &[]);
            sandbox.write(&format!("files/{name}-py3-none-manylinux_2_27_x86_64.whl"), bytes);
        }
        let requirements: Vec<_> = wheels.iter().map(|(requirement, _)| *requirement).collect();
        sandbox.write(
            "files/cuda_toolkit-13.99.0-py2.py3-none-any.whl",
            wheel("cuda_toolkit-13.99.0", &[], &requirements),
        );
        sandbox.run(&format!("lock --cuda 13.99.0 {lock_arguments}")).succeeds();
        sandbox.empty_cache();
        sandbox
    }
}
