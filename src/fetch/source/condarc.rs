//! The copy of conda-forge that conda or micromamba is set to use, for the default list of sources.

use std::path::{Path, PathBuf};

use serde_yaml::Value;

use super::defaults::{Configured, config_home};
use crate::base::variables::Variables;
use crate::catalog::conda::CHANNEL;

pub fn configured_channel(variables: &Variables) -> Option<Configured> {
    let variable = |name| Configured::by_variable(variables, name);
    let listed = ["MAMBA_CHANNELS", "CONDA_CHANNELS"].into_iter().filter_map(variable).find_map(|channels| {
        let value = channels.value.split(',').map(str::trim).find(|channel| is_copy(channel))?.to_owned();
        Some(Configured { value, ..channels })
    });
    let alias = || ["MAMBA_CHANNEL_ALIAS", "CONDA_CHANNEL_ALIAS"].into_iter().find_map(variable);
    let in_file = |path: PathBuf| Some(Configured::by_file(&path, &channel_in(&std::fs::read_to_string(&path).ok()?)?));
    listed
        .or_else(|| alias().map(|alias| Configured { value: below(&alias.value), ..alias }))
        .or_else(|| files(variables).into_iter().find_map(in_file))
}

/// The strongest first.
fn files(variables: &Variables) -> Vec<PathBuf> {
    let folder = |name| variables.value(name).map(PathBuf::from);
    let home = |name| Some(Path::new(&variables.value("HOME")?).join(name));
    let folders = [
        folder("CONDA_PREFIX"),
        folder("HOME"),
        home(".mamba"),
        home(".conda"),
        config_home(variables).map(|config| config.join("mamba")),
        config_home(variables).map(|config| config.join("conda")),
        folder("MAMBA_ROOT_PREFIX"),
        folder("CONDA_ROOT"),
        Some("/etc/conda".into()),
    ];
    let in_folder = |folder: PathBuf| [".mambarc", ".condarc", "condarc"].map(|name| folder.join(name));
    ["MAMBARC", "CONDARC"]
        .into_iter()
        .filter_map(folder)
        .chain(folders.into_iter().flatten().flat_map(in_folder))
        .collect()
}

fn channel_in(text: &str) -> Option<String> {
    let file: Value = serde_yaml::from_str(text).ok()?;
    let mut listed = file["channels"].as_sequence().into_iter().flatten().filter_map(Value::as_str);
    let whole = file["mirrored_channels"][CHANNEL][0].as_str().or_else(|| listed.find(|channel| is_copy(channel)));
    let server = || file["custom_channels"][CHANNEL].as_str().or(file["channel_alias"].as_str());
    whole.map(str::to_owned).or_else(|| server().map(below))
}

/// Servers name their copies `conda-forge`, `conda-forge-remote` and the like.
fn is_copy(channel: &str) -> bool {
    channel.contains("://")
        && channel.trim_end_matches('/').rsplit('/').next().is_some_and(|name| name.contains(CHANNEL))
}

fn below(server: &str) -> String {
    format!("{}/{CHANNEL}", server.trim_end_matches('/'))
}

#[cfg(test)]
mod tests {
    use super::channel_in;

    #[test]
    fn a_copy_is_found_under_each_of_condas_keys() {
        for text in [
            "channel_alias: http://localhost/\r\n",
            "# mine\nchannel_alias: http://other\ncustom_channels:\n  conda-forge: 'http://localhost'\n",
            "channels: [defaults, http://localhost/bioconda, http://localhost/conda-forge]",
            "channels:\n  - conda-forge\nmirrored_channels:\n  conda-forge:\n    - http://localhost/conda-forge\n",
        ] {
            assert_eq!(channel_in(text).as_deref(), Some("http://localhost/conda-forge"), "{text}");
        }
        for text in ["", "channels: [conda-forge]", "channels: 3", "- a", "{"] {
            assert_eq!(channel_in(text), None, "{text}");
        }
    }
}
