//! What pip and uv are set to use, for the default list of sources.

use std::path::{Path, PathBuf};

use configparser::ini::Ini;
use toml::{Table, Value};

use crate::base::variables::Variables;

/// A setting of another tool.
pub struct Configured {
    pub value: String,
    /// The variable or the file.
    pub origin: String,
}

impl Configured {
    pub fn by_variable(variables: &Variables, name: &str) -> Option<Self> {
        Some(Self { value: variables.value(name)?, origin: name.to_owned() })
    }

    pub fn by_file(file: &Path, value: &str) -> Self {
        Self { value: value.to_owned(), origin: file.display().to_string() }
    }

    /// Each item of a list that is separated by white space.
    fn items(self) -> Vec<Self> {
        let item = |word| Self { value: without_index_name(word).to_owned(), origin: self.origin.clone() };
        self.value.split_whitespace().map(item).collect()
    }
}

/// The indexes that pip or uv would ask, in order. `folder` is the working folder.
pub fn indexes(variables: &Variables, pip: &PipSettings, folder: &Path) -> Vec<Configured> {
    if pip.has_no_index() {
        return Vec::new();
    }
    let variable = |name| Configured::by_variable(variables, name);
    let uv = uv_files(variables, folder);
    let in_files = |pip_files, uv_files: &[PathBuf]| {
        in_pip_files(pip_files, "index-url").or_else(|| uv_files.iter().find_map(|file| uv_indexes(file).main))
    };
    let main = ["PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL"]
        .into_iter()
        .find_map(variable)
        .or_else(|| in_files(&pip.own, &uv.own))
        .or_else(|| in_files(&pip.system, &uv.system))
        .map(|main| Configured { value: without_index_name(&main.value).to_owned(), ..main });
    // uv asks its further indexes before the main one, and pip after it.
    let mut indexes: Vec<_> =
        ["UV_INDEX", "UV_EXTRA_INDEX_URL"].into_iter().filter_map(variable).flat_map(Configured::items).collect();
    indexes.extend(uv.own.iter().chain(&uv.system).flat_map(|file| uv_indexes(file).further));
    indexes.extend(main);
    indexes.extend(pip.get("extra-index-url").into_iter().flat_map(Configured::items));
    indexes
}

/// pip's variables and files.
pub struct PipSettings<'a> {
    variables: &'a Variables,
    own: Vec<(PathBuf, Ini)>,
    system: Vec<(PathBuf, Ini)>,
}

impl<'a> PipSettings<'a> {
    pub fn read(variables: &'a Variables) -> Self {
        let read = |path: PathBuf| {
            let mut file = Ini::new();
            file.set_multiline(true);
            // As in Python, `#` and `;` start a comment only at the start of a line.
            file.set_inline_comment_symbols(Some(&[]));
            file.read(std::fs::read_to_string(&path).ok()?).ok()?;
            Some((path, file))
        };
        let Files { own, system } = pip_files(variables);
        let [own, system] = [own, system].map(|files| files.into_iter().filter_map(read).collect());
        Self { variables, own, system }
    }

    pub fn has_no_index(&self) -> bool {
        let words = ["1", "y", "yes", "t", "true", "on"];
        self.get("no-index").is_some_and(|setting| words.contains(&setting.value.to_ascii_lowercase().as_str()))
    }

    pub fn find_links(&self) -> Vec<Configured> {
        self.get("find-links").map(Configured::items).unwrap_or_default()
    }

    /// The file of root certificates.
    pub fn cert(&self) -> Option<PathBuf> {
        let path = self.get("cert")?.value;
        let in_home = || Some(Path::new(&self.variables.value("HOME")?).join(path.strip_prefix("~/")?));
        in_home().or_else(|| Some(path.as_str().into()))
    }

    fn get(&self, key: &str) -> Option<Configured> {
        Configured::by_variable(self.variables, &format!("PIP_{}", key.to_ascii_uppercase().replace('-', "_")))
            .or_else(|| in_pip_files(&self.own, key))
            .or_else(|| in_pip_files(&self.system, key))
    }
}

fn in_pip_files(files: &[(PathBuf, Ini)], key: &str) -> Option<Configured> {
    files.iter().find_map(|(path, file)| {
        let in_section = |section| file.get(section, key).or_else(|| file.get(section, &key.replace('-', "_")));
        let value = ["download", "global", "install"].into_iter().find_map(in_section)?;
        Some(Configured::by_file(path, value.trim())).filter(|setting| !setting.value.is_empty())
    })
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
    let candidates = folder.ancestors().flat_map(|folder| ["uv.toml", "pyproject.toml"].map(|name| folder.join(name)));
    let project = candidates.into_iter().find(|file| uv_table(file).is_some());
    Files {
        own: project.into_iter().chain(config_home(variables).map(|folder| folder.join("uv/uv.toml"))).collect(),
        system: in_config_folders(variables, "uv/uv.toml").into_iter().chain(["/etc/uv/uv.toml".into()]).collect(),
    }
}

pub fn config_home(variables: &Variables) -> Option<PathBuf> {
    let default = || Some(Path::new(&variables.value("HOME")?).join(".config"));
    variables.value("XDG_CONFIG_HOME").map(PathBuf::from).or_else(default)
}

fn in_config_folders(variables: &Variables, file: &str) -> Vec<PathBuf> {
    let folders = variables.value("XDG_CONFIG_DIRS").unwrap_or("/etc/xdg".into());
    std::env::split_paths(&folders).map(|folder| folder.join(file)).collect()
}

/// All of a `uv.toml`, or the `[tool.uv]` of a `pyproject.toml`.
fn uv_table(path: &Path) -> Option<Table> {
    let file: Table = std::fs::read_to_string(path).ok()?.parse().ok()?;
    if path.ends_with("pyproject.toml") { file.get("tool")?.get("uv")?.as_table().cloned() } else { Some(file) }
}

struct UvIndexes {
    main: Option<Configured>,
    further: Vec<Configured>,
}

fn uv_indexes(path: &Path) -> UvIndexes {
    let file = uv_table(path).unwrap_or_default();
    let has = |index: &Value, flag| index.get(flag) == Some(&Value::Boolean(true));
    // uv resolves a relative folder from the file that names it.
    let setting = |url: &Value| match url.as_str()? {
        url if url.contains(':') => Some(Configured::by_file(path, url)),
        folder => Some(Configured::by_file(path, path.with_file_name(folder).to_str()?)),
    };
    // An explicit index serves only the packages that name it.
    let listed = file.get("index").and_then(Value::as_array).into_iter().flatten();
    let (main, further): (Vec<_>, Vec<_>) =
        listed.filter(|index| !has(index, "explicit")).partition(|index| has(index, "default"));
    let older = |key| file.get("pip").and_then(|pip| pip.get(key)).or_else(|| file.get(key));
    let extra = older("extra-index-url").and_then(Value::as_array).into_iter().flatten();
    UvIndexes {
        main: main.iter().find_map(|index| index.get("url")).or_else(|| older("index-url")).and_then(setting),
        further: further.iter().filter_map(|index| index.get("url")).chain(extra).filter_map(setting).collect(),
    }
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
            crate::base::files::write_atomic(text.as_bytes(), &home.path().join(path), 0o644).unwrap();
        }
        let mut variables = Variables::default();
        for (name, value) in [("HOME", "~")].iter().chain(environment) {
            let value = value.replace('~', home.path().to_str().unwrap());
            variables.environment.insert(name.to_string(), crate::base::variables::Given::variable(name, value));
        }
        let indexes = indexes(&variables, &PipSettings::read(&variables), &home.path().join("project/src"));
        indexes.into_iter().next().map(|index| index.value)
    }

    #[test]
    fn an_index_is_found_wherever_pip_or_uv_would_read_it() {
        for file in [
            (".config/pip/pip.conf", "[global]\nindex-url = URL\n"),
            (".pip/pip.conf", "; mine\r\n[global]\r\nextra-index-url =\r\n  http://localhost/x\r\nIndex_Url: URL \r\n"),
            (".config/pip/pip.conf", "[global]\nindex-url = http://localhost/x\n[download]\nindex-url =\n  URL\n"),
            (
                "project/uv.toml",
                "[[index]]\nurl = 'http://localhost/x'\nexplicit = true\n[[index]]\nurl = 'URL'\ndefault = true\n",
            ),
            (".config/uv/uv.toml", "index-url = \"URL\"\r\n"),
            ("project/pyproject.toml", "[[tool.uv.index]]\nname = 'own'\nurl = 'URL'\n"),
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
            ("UV_INDEX", &format!("own={URL} http://localhost/x")),
            ("VIRTUAL_ENV", "~/env"),
            ("PIP_CONFIG_FILE", "~/env/pip.conf"),
        ] {
            assert_eq!(found(&files, &[variable]).as_deref(), Some(URL), "{variable:?}");
        }
        assert_eq!(found(&files, &[("PIP_CONFIG_FILE", "/dev/null"), ("UV_NO_CONFIG", "1")]), None);
    }
}
