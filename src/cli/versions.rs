//! One version flag for each product of the table.

use clap::{Arg, ArgMatches, Command};

use crate::catalog::Product;

/// The versions that were given, as typed.
pub struct VersionFlags(pub Vec<(Product, String)>);

impl clap::Args for VersionFlags {
    fn augment_args(command: Command) -> Command {
        command.args(Product::all().map(|product| {
            Arg::new(product.key())
                .long(product.key())
                // The spelling of JAX's build.py.
                .visible_alias(format!("{}_version", product.key()))
                .value_name("V")
                .help(format!("The {product} version [env: {}]", product.version_variable()))
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for VersionFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |product: Product| Some((product, matches.get_one::<String>(product.key())?.clone()));
        Ok(Self(Product::all().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| self.0.extend(flags.0))
    }
}
