//! The four things that have a version of their own.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Product {
    #[default]
    Cuda,
    Cudnn,
    Nccl,
    Nvshmem,
}

impl Product {
    pub const ALL: [Self; 4] = [Self::Cuda, Self::Cudnn, Self::Nccl, Self::Nvshmem];

    /// The name in flags, URLs and files.
    pub fn key(self) -> &'static str {
        match self {
            Self::Cuda => "cuda",
            Self::Cudnn => "cudnn",
            Self::Nccl => "nccl",
            Self::Nvshmem => "nvshmem",
        }
    }

    /// The name in variables.
    pub fn upper(self) -> String {
        self.key().to_uppercase()
    }

    pub fn version_variable(self) -> String {
        format!("HERMETIC_{}_VERSION", self.upper())
    }

    pub fn local_variable(self) -> String {
        format!("LOCAL_{}_PATH", self.upper())
    }

    /// The component whose files tell the product's version.
    pub fn main_component(self) -> &'static str {
        if self == Self::Cuda { "cudart" } else { self.key() }
    }
}

impl fmt::Display for Product {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Cudnn => f.pad("cuDNN"),
            _ => f.pad(&self.upper()),
        }
    }
}
