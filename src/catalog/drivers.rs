//! The oldest driver that serves each kind of code, from `third_party/nvidia/drivers.toml`.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize, Serializer};

use super::Version;
use super::gpus::Gpu;

static TABLE: LazyLock<Table> =
    LazyLock::new(|| toml::from_str(include_str!("../../third_party/nvidia/drivers.toml")).expect("the table parses"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    zstd: Version,
    cuda_majors: BTreeMap<Version, Version>,
    ptx: BTreeMap<Version, Ptx>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Ptx {
    cuda: Version,
    driver: Version,
}

/// The oldest driver that serves some code. Of two, the greater serves both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LeastDriver {
    version: &'static Version,
    /// The code is newer than the table, so all that is known is that this branch is too old.
    is_beyond_table: bool,
}

impl LeastDriver {
    /// For the runtime and the machine code of a CUDA major.
    pub fn for_cuda(major: u32) -> Self {
        let row = TABLE.cuda_majors.iter().find(|(known, _)| known.major() >= major);
        row.map_or_else(Self::beyond_table, |(_, version)| Self::exactly(version))
    }

    pub fn for_ptx(isa: (u16, u16)) -> Self {
        ptx_row(isa).map_or_else(Self::beyond_table, |row| Self::exactly(&row.driver))
    }

    /// The driver that came with the first CUDA release for a GPU.
    pub fn for_gpu(gpu: Gpu) -> Option<Self> {
        let since = gpu.since()?;
        TABLE.ptx.values().find(|row| row.cuda.is_at_least(since)).map(|row| Self::exactly(&row.driver))
    }

    pub fn for_zstd() -> Self {
        Self::exactly(&TABLE.zstd)
    }

    /// `None` if the table cannot tell. A bare branch, such as 450, stands for its latest release.
    pub fn is_met_by(self, driver: &Version) -> Option<bool> {
        if self.is_beyond_table {
            return (driver.major() <= self.version.major()).then_some(false);
        }
        Some(driver.is_at_least(self.version) || driver.agrees_with(self.version))
    }

    /// Such as `driver 580 or later`.
    pub fn in_words(self) -> String {
        if self.is_beyond_table { format!("a driver {self}") } else { format!("driver {self} or later") }
    }

    fn exactly(version: &'static Version) -> Self {
        Self { version, is_beyond_table: false }
    }

    fn beyond_table() -> Self {
        Self { version: &TABLE.ptx.values().next_back().expect("the table has rows").driver, is_beyond_table: true }
    }
}

impl fmt::Display for LeastDriver {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", if self.is_beyond_table { "newer than " } else { "" }, self.version)
    }
}

impl Serialize for LeastDriver {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The CUDA major that writes this version of PTX.
pub fn cuda_major_of_ptx(isa: (u16, u16)) -> Option<u32> {
    let mut rows = TABLE.ptx.iter();
    rows.find(|(known, _)| known.major() == u32::from(isa.0)).map(|(_, row)| row.cuda.major())
}

fn ptx_row((major, minor): (u16, u16)) -> Option<&'static Ptx> {
    let mut rows = TABLE.ptx.iter();
    rows.find(|(known, _)| (known.major(), known.minor()) >= (major.into(), minor.into())).map(|(_, row)| row)
}
