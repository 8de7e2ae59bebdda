//! The machines that NVIDIA builds for.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::base::hint;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Platform {
    #[serde(rename = "linux-x86_64")]
    X86_64,
    /// Arm servers.
    #[serde(rename = "linux-sbsa")]
    Sbsa,
    #[serde(rename = "linux-aarch64")]
    Tegra,
}

impl Platform {
    pub fn host() -> Self {
        if !cfg!(target_arch = "aarch64") {
            Self::X86_64
        } else if std::fs::read_to_string("/proc/sys/kernel/osrelease").is_ok_and(|kernel| kernel.contains("tegra")) {
            Self::Tegra
        } else {
            Self::Sbsa
        }
    }

    /// The key in NVIDIA's release lists.
    pub fn key(self) -> &'static str {
        match self {
            Self::X86_64 => "linux-x86_64",
            Self::Sbsa => "linux-sbsa",
            Self::Tegra => "linux-aarch64",
        }
    }

    /// The value of `CUDA_REDIST_TARGET_PLATFORM` that rules_ml_toolchain understands too.
    pub fn variable_value(self) -> &'static str {
        match self {
            Self::X86_64 => "amd64",
            Self::Sbsa => "aarch64",
            Self::Tegra => "tegra-aarch64",
        }
    }

    /// The CPU as wheel tags and library folders spell it.
    pub fn cpu(self) -> &'static str {
        if self == Self::X86_64 { "x86_64" } else { "aarch64" }
    }
}

impl FromStr for Platform {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "amd64" | "x86_64" | "x86-64" | "linux-x86_64" => Ok(Self::X86_64),
            "aarch64" | "arm64" | "sbsa" | "linux-sbsa" => Ok(Self::Sbsa),
            "tegra-aarch64" | "linux-aarch64" => Ok(Self::Tegra),
            _ => Err(Error::request(format!(
                "{text:?} is not a platform; use amd64, aarch64 (Arm servers) or tegra-aarch64"
            ))
            .with_hint(format!(
                "cudapin fetches for Linux only; run again with, for example, {}",
                hint::setting("--platform", "amd64")
            ))),
        }
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.key())
    }
}
