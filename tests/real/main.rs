//! The real binary with real wheels, Bazel, nginx, compilers and module systems. Run by `tests/run`.

#[path = "../support/mod.rs"]
mod support;

mod audit;
mod audit_verdicts;
mod bazel_caches;
mod bazel_gcc;
mod bazel_kernels;
mod bazel_linking;
mod bazel_module;
mod bazel_platforms;
mod bazel_release;
mod bazel_rules;
mod bazel_settings;
mod build_systems;
mod compiler;
mod conda;
mod conda_clients;
mod device_code;
mod doctor;
mod generated_wheels;
mod guides;
mod host_toolchain;
mod incremental;
mod installed;
mod libraries;
mod limits;
mod machine;
mod modules;
mod ownership;
mod packers;
mod pip_source;
mod python_package;
mod releases;
mod run;
mod sbom;
mod stubs;
mod torch;
mod tree;
mod user_files;
mod wheel;
