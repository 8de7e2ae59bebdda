//! The things that have a version of their own, from `third_party/nvidia/products.toml`.

use std::fmt;
use std::ops::Deref;
use std::sync::LazyLock;

use clap::builder::PossibleValue;
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};

static ROWS: LazyLock<Vec<ProductRow>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct Table {
        product: Vec<ProductRow>,
    }
    let table: Table =
        toml::from_str(include_str!("../../third_party/nvidia/products.toml")).expect("the table parses");
    table.product
});

static ALL: LazyLock<Vec<Product>> = LazyLock::new(|| (0..ROWS.len()).map(Product).collect());

/// A row of the table. Products sort in the table's order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "&str")]
pub struct Product(usize);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProductRow {
    key: String,
    /// The name in messages.
    title: String,
    /// The component whose files tell the product's version.
    pub main_component: String,
    /// Read when `HERMETIC_<KEY>_VERSION` is not set.
    pub older_version_variable: Option<String>,
    /// A variable that gives it another platform than the rest, as in rules_ml_toolchain.
    pub platform_variable: Option<String>,
    /// What follows `<KEY>_` in the variables that point to its root folder.
    #[serde(default = "usual_root_variables")]
    pub root_variables: Vec<String>,
    /// The headers that may state its version, best first.
    pub version_headers: Vec<String>,
    /// One macro for each number of the version. A single macro holds 1000 times the major plus 10 times the minor.
    pub version_macros: Vec<String>,
    /// The text that precedes `<version>+cuda<release>` in its library.
    pub version_stamp: Option<String>,
}

fn usual_root_variables() -> Vec<String> {
    ["HOME", "ROOT", "PATH"].map(String::from).into()
}

impl Product {
    pub const CUDA: Self = Self(0);

    pub fn all() -> impl Iterator<Item = Self> {
        ALL.iter().copied()
    }

    /// The name in flags, URLs and files.
    pub fn key(self) -> &'static str {
        &ROWS[self.0].key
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
}

impl Deref for Product {
    type Target = ProductRow;

    fn deref(&self) -> &ProductRow {
        &ROWS[self.0]
    }
}

impl TryFrom<String> for Product {
    type Error = Error;

    fn try_from(key: String) -> Result<Self> {
        Self::all()
            .find(|product| product.key() == key)
            .ok_or_else(|| Error::request(format!("unknown product `{key}`")))
    }
}

impl From<Product> for &str {
    fn from(product: Product) -> Self {
        product.key()
    }
}

impl clap::ValueEnum for Product {
    fn value_variants<'a>() -> &'a [Self] {
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.key()))
    }
}

impl fmt::Display for Product {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.title)
    }
}
