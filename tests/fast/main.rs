//! The real binary on small generated archives. These need only Rust.

#[path = "../support/mod.rs"]
mod support;

mod archives;
mod audit;
mod bazel_command;
mod bazelrc;
mod cache;
mod catalog;
mod compatibility;
mod conda;
mod conda_packages;
mod default_sources;
mod doctor;
mod environment;
mod faults;
mod fetch;
mod hints;
mod layers;
mod local;
mod locate;
mod lock;
mod lock_updates;
mod locked_plans;
mod messages;
mod no_guesses;
mod part_pins;
mod prewarm;
mod programs;
mod python_environment;
mod ranges;
mod refetch;
mod releases;
mod resolve;
mod run;
mod selection;
mod servers;
mod sharing;
mod sources;
mod stubs;
mod toolkits;
mod user_files;
mod whole_trees;
