//! The sources that are used when none is named.

use std::path::{Path, PathBuf};

use configparser::ini::Ini;
use toml::{Table, Value};

use crate::request::Variables;

const INDEX_VARIABLES: [&str; 3] = ["PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL"];

/// The index that pip or uv is set to use, and where that is set. `folder` is the working folder.
pub fn configured_index(variables: &Variables, folder: &Path) -> Option<(String, String)> {
    if let Some(setting) = variables.get(&INDEX_VARIABLES) {
        return Some((without_index_name(&setting.value).to_owned(), setting.origin));
    }
    let (pip, uv) = (pip_files(variables), uv_files(variables, folder));
    let in_file = |file: &PathBuf, read: fn(String) -> Option<String>| {
        Some((read(std::fs::read_to_string(file).ok()?)?, file.display().to_string()))
    };
    let in_files = |pip: &[PathBuf], uv: &[PathBuf]| {
        let from_pip = pip.iter().find_map(|file| in_file(file, pip_index));
        from_pip.or_else(|| uv.iter().find_map(|file| in_file(file, uv_index)))
    };
    in_files(&pip.own, &uv.own).or_else(|| in_files(&pip.system, &uv.system))
}

/// A tool's configuration files, the strongest first.
#[derive(Default)]
struct Files {
    /// Those of the project or the user, which count before either tool's system files.
    own: Vec<PathBuf>,
    system: Vec<PathBuf>,
}

fn pip_files(variables: &Variables) -> Files {
    let named = variables.value("PIP_CONFIG_FILE").map(PathBuf::from);
    if named.as_deref() == Some(Path::new("/dev/null")) {
        return Files::default();
    }
    let below = |variable, file| variables.value(variable).map(|folder| Path::new(&folder).join(file));
    let user = [config_home(variables).map(|folder| folder.join("pip/pip.conf")), below("HOME", ".pip/pip.conf")];
    // pip skips the user's files if the named one exists.
    let user = user.into_iter().filter(|_| !named.as_ref().is_some_and(|file| file.exists()));
    Files {
        own: [named.clone(), below("VIRTUAL_ENV", "pip.conf")].into_iter().chain(user).flatten().collect(),
        system: ["/etc/pip.conf".into()].into_iter().chain(in_config_folders(variables, "pip/pip.conf")).collect(),
    }
}

fn uv_files(variables: &Variables, folder: &Path) -> Files {
    if let Some(named) = variables.value("UV_CONFIG_FILE") {
        return Files { own: vec![named.into()], system: Vec::new() };
    }
    if variables.value("UV_NO_CONFIG").is_some_and(|value| value == "1" || value.eq_ignore_ascii_case("true")) {
        return Files::default();
    }
    let project = folder.ancestors().map(|folder| folder.join("uv.toml")).find(|file| file.is_file());
    Files {
        own: project.into_iter().chain(config_home(variables).map(|folder| folder.join("uv/uv.toml"))).collect(),
        system: in_config_folders(variables, "uv/uv.toml").into_iter().chain(["/etc/uv/uv.toml".into()]).collect(),
    }
}

fn config_home(variables: &Variables) -> Option<PathBuf> {
    let default = || Some(Path::new(&variables.value("HOME")?).join(".config"));
    variables.value("XDG_CONFIG_HOME").map(PathBuf::from).or_else(default)
}

fn in_config_folders(variables: &Variables, file: &str) -> Vec<PathBuf> {
    let folders = variables.value("XDG_CONFIG_DIRS").unwrap_or("/etc/xdg".into());
    std::env::split_paths(&folders).map(|folder| folder.join(file)).collect()
}

fn pip_index(text: String) -> Option<String> {
    let mut file = Ini::new();
    file.set_multiline(true);
    // As in Python, `#` and `;` start a comment only at the start of a line.
    file.set_inline_comment_symbols(Some(&[]));
    file.read(text).ok()?;
    let in_section = |section| file.get(section, "index-url").or_else(|| file.get(section, "index_url"));
    let url = ["download", "global", "install"].into_iter().find_map(in_section)?;
    Some(url.trim().to_owned()).filter(|url| !url.is_empty())
}

fn uv_index(text: String) -> Option<String> {
    let file: Table = text.parse().ok()?;
    let indexes = file.get("index").and_then(Value::as_array).into_iter().flatten();
    let default =
        indexes.filter(|index| index.get("default") == Some(&Value::Boolean(true))).find_map(|index| index.get("url"));
    let url = default.or_else(|| file.get("pip")?.get("index-url")).or_else(|| file.get("index-url"))?;
    url.as_str().map(str::to_owned)
}

/// uv allows `name=URL`.
fn without_index_name(text: &str) -> &str {
    text.split_once('=').filter(|(name, _)| !name.contains([':', '/'])).map_or(text, |(_, url)| url)
}

#[cfg(test)]
mod tests {
    use super::*;

    const URL: &str = "http://localhost/a;b/simple";

    /// The index that is found in a home folder with these files, from its folder `project/src`.
    fn found(files: &[(&str, &str)], environment: &[(&str, &str)]) -> Option<String> {
        let home = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let text = text.replace("URL", URL);
            crate::sys::files::write_atomic(text.as_bytes(), &home.path().join(path), 0o644).unwrap();
        }
        let mut variables = Variables::default();
        for (name, value) in [("HOME", "~")].iter().chain(environment) {
            let value = value.replace('~', home.path().to_str().unwrap());
            variables.environment.insert(name.to_string(), crate::request::Setting { value, origin: name.to_string() });
        }
        configured_index(&variables, &home.path().join("project/src")).map(|(url, _)| url)
    }

    #[test]
    fn an_index_is_found_wherever_pip_or_uv_would_read_it() {
        for file in [
            (".config/pip/pip.conf", "[global]\nindex-url = URL\n"),
            (".pip/pip.conf", "; mine\r\n[global]\r\nextra-index-url =\r\n  http://localhost/x\r\nIndex_Url: URL \r\n"),
            (".config/pip/pip.conf", "[global]\nindex-url = http://localhost/x\n[download]\nindex-url =\n  URL\n"),
            ("project/uv.toml", "[[index]]\nurl = 'http://localhost/x'\n[[index]]\nurl = 'URL'\ndefault = true\n"),
            (".config/uv/uv.toml", "index-url = \"URL\"\r\n"),
            (".config/uv/uv.toml", "[pip]\nindex-url = 'URL'\n"),
        ] {
            assert_eq!(found(&[file], &[]).as_deref(), Some(URL), "{file:?}");
        }
    }

    #[test]
    fn variables_come_before_files_and_can_name_or_disable_them() {
        let files = [
            (".config/pip/pip.conf", "[global]\nindex-url = http://localhost/user"),
            ("env/pip.conf", "[global]\nindex-url = URL"),
            ("project/uv.toml", "index-url = 'http://localhost/project'"),
        ];
        for variable in [
            ("UV_INDEX_URL", URL),
            ("UV_DEFAULT_INDEX", &format!("own={URL}")),
            ("VIRTUAL_ENV", "~/env"),
            ("PIP_CONFIG_FILE", "~/env/pip.conf"),
        ] {
            assert_eq!(found(&files, &[variable]).as_deref(), Some(URL), "{variable:?}");
        }
        assert_eq!(found(&files, &[("PIP_CONFIG_FILE", "/dev/null"), ("UV_NO_CONFIG", "1")]), None);
    }
}
