//! One flag for each version that the tables know.

use clap::{Arg, ArgMatches, Command};

use crate::plan::selection::Given;
use crate::plan::selection::flags::{self, Flag, Key};

/// The versions that were given, as typed.
pub struct VersionFlags(pub Vec<(Key, Given)>);

fn rows() -> impl Iterator<Item = (&'static Flag, &'static str)> {
    let is_version =
        |flag: &&Flag| matches!(flag.key, Key::Version(_) | Key::Release(_) | Key::Gcc | Key::Clang | Key::Glibc);
    flags::all().iter().filter(is_version).filter_map(|flag| Some((flag, flag.name.as_deref()?)))
}

impl clap::Args for VersionFlags {
    fn augment_args(command: Command) -> Command {
        command.args(rows().map(|(flag, name)| {
            // The spelling of JAX's build.py.
            let alias = matches!(flag.key, Key::Version(_)).then(|| format!("{}_version", flag.keyword));
            let help = format!("{} [env: {}]", flag.meaning.replace('`', ""), flag.variable);
            Arg::new(&flag.keyword).long(name.trim_start_matches('-')).visible_aliases(alias).value_name("V").help(help)
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for VersionFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |(flag, name): (&Flag, &str)| {
            Some((flag.key.clone(), Given::flag(name, matches.get_one::<String>(&flag.keyword)?)))
        };
        Ok(Self(rows().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| self.0.extend(flags.0))
    }
}
