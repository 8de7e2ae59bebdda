use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::options::SelectionFlags;
use crate::base::error::Result;
use crate::base::report;
use crate::catalog::{Platform, Product, Version};
use crate::plan::provider::PinIndex;

/// Print the versions that the catalog and the lock know; with --cuda, those for that CUDA and platform
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cudapin list nccl --cuda 13")]
pub struct Arguments {
    /// Only this product
    #[arg(ignore_case = true)]
    product: Option<Product>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selection: SelectionFlags,
}

#[derive(Serialize)]
struct Listed {
    version: Version,
    /// The platforms, by CUDA major. Empty for CUDA itself, and where only a release list is pinned.
    builds: BTreeMap<u32, BTreeSet<Platform>>,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let operations = self.selection.operations()?;
        let request = operations.settings.cuda_switched_off_by().is_none().then(|| operations.request()).transpose()?;
        let build = request.and_then(|request| Some((request.versions.get(&Product::CUDA)?.major(), request.platform)));
        let index = operations.planner()?.index;
        let products = Product::all().filter(|product| self.product.is_none_or(|only| only == *product));
        let all: BTreeMap<_, _> = products.map(|product| (product, listed(&index, product, build))).collect();
        if self.json {
            return report::result(report::json(&all)?);
        }
        let width = all.keys().map(|product| product.key().len()).max().unwrap_or(0);
        let line = |product: &Product, listed: &Listed| {
            let builds = listed.builds.iter().map(|(major, platforms)| {
                format!(
                    "CUDA {major}: {}",
                    report::join(platforms.iter().map(|platform| platform.variable_value()), " ")
                )
            });
            format!("{:width$} {:22} {}", product.key(), listed.version, report::join(builds, "; "))
                .trim_end()
                .to_owned()
        };
        report::result(report::join(
            all.iter().flat_map(|(product, versions)| versions.iter().map(|listed| line(product, listed))),
            "\n",
        ))
    }
}

fn listed(index: &PinIndex, product: Product, build: Option<(u32, Platform)>) -> Vec<Listed> {
    let builds = index.builds_by_version(product);
    index
        .versions(product, build)
        .into_iter()
        .map(|version| Listed { builds: builds.get(&version).cloned().unwrap_or_default(), version })
        .collect()
}
