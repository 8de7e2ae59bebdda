//! What uv is set to use. It has no command that tells, so its variables and files are read here.

use std::path::{Path, PathBuf};

use globset::Glob;
use toml::{Table, Value};

use super::pip_settings::is_true;
use crate::base::variables::Variables;

pub struct UvSettings {
    variables: Variables,
    /// The strongest first.
    files: Vec<(PathBuf, Table)>,
}

/// An index, or a place that `find-links` names.
#[derive(Debug, PartialEq)]
pub struct Place {
    pub address: String,
    /// Whether it is one page or folder of files, and not an index with a page for each project.
    pub is_flat: bool,
    /// The user and the password that variables give it.
    pub login: Option<(String, String)>,
}

impl UvSettings {
    /// `folder` is the working folder.
    pub fn read(variables: &Variables, folder: &Path) -> Self {
        Self { variables: variables.clone(), files: files(variables, folder) }
    }

    pub fn is_offline(&self) -> bool {
        self.variables.value("UV_OFFLINE").map_or_else(|| self.is_on("offline"), |value| is_true(&value))
    }

    pub fn has_no_index(&self) -> bool {
        self.is_on("no-index")
    }

    pub fn find_links(&self) -> Vec<Place> {
        let variable = self.variables.value("UV_FIND_LINKS").unwrap_or_default();
        let named = variable.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned);
        let addresses = named.chain(self.addresses("find-links"));
        addresses.map(|address| Place { address, is_flat: true, login: None }).collect()
    }

    /// In the order in which uv asks them, so the main one comes last.
    pub fn indexes(&self) -> Vec<Place> {
        let in_variables = |names: [&str; 2]| -> Vec<_> {
            let values: Vec<_> = names.iter().filter_map(|name| self.variables.value(name)).collect();
            // uv allows `name=URL`.
            let index = |word: &str| match word.split_once('=').filter(|(name, _)| !name.contains([':', '/'])) {
                Some((name, address)) => self.index(Some(name), address.to_owned(), false),
                None => self.index(None, word.to_owned(), false),
            };
            values.iter().flat_map(|value| value.split_whitespace()).map(index).collect()
        };
        let under_older_key = |key| self.addresses(key).map(|address| self.index(None, address, false));
        let main = in_variables(["UV_DEFAULT_INDEX", "UV_INDEX_URL"]).into_iter();
        let main = main.chain(self.listed_indexes(true)).chain(under_older_key("index-url")).next();
        let further = in_variables(["UV_INDEX", "UV_EXTRA_INDEX_URL"]).into_iter();
        further.chain(self.listed_indexes(false)).chain(under_older_key("extra-index-url")).chain(main).collect()
    }

    /// Those of `[[index]]`. An explicit one serves only the packages that name it.
    fn listed_indexes(&self, is_default: bool) -> impl Iterator<Item = Place> {
        self.items("index").filter_map(move |(file, index)| {
            let text = |key| index.get(key).and_then(Value::as_str);
            let has = |flag| index.get(flag) == Some(&Value::Boolean(true));
            let place = self.index(text("name"), from_file(file, text("url")?), text("format") == Some("flat"));
            (!has("explicit") && has("default") == is_default).then_some(place)
        })
    }

    fn index(&self, name: Option<&str>, address: String, is_flat: bool) -> Place {
        let variable = |ending: &str| {
            let name = name?.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            self.variables.value(&format!("UV_INDEX_{name}_{ending}"))
        };
        let login = match (variable("USERNAME"), variable("PASSWORD")) {
            (None, None) => None,
            (user, password) => Some((user.unwrap_or_default(), password.unwrap_or_default())),
        };
        Place { address, is_flat, login }
    }

    fn is_on(&self, key: &str) -> bool {
        self.items(key).find_map(|(_, value)| value.as_bool()).unwrap_or(false)
    }

    fn addresses(&self, key: &str) -> impl Iterator<Item = String> {
        self.items(key).filter_map(|(file, value)| Some(from_file(file, value.as_str()?)))
    }

    /// The key's values, or the items of its lists, each with its file. Those for `uv pip` count too.
    fn items(&self, key: &str) -> impl Iterator<Item = (&Path, &Value)> {
        self.files.iter().flat_map(move |(file, table)| {
            let values = [table.get("pip").and_then(|pip| pip.get(key)), table.get(key)].into_iter().flatten();
            let items = values.flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
            items.map(|item| (file.as_path(), item))
        })
    }
}

/// uv resolves a relative folder from the file that names it.
fn from_file(file: &Path, address: &str) -> String {
    if address.contains(':') { address.to_owned() } else { file.with_file_name(address).display().to_string() }
}

fn files(variables: &Variables, folder: &Path) -> Vec<(PathBuf, Table)> {
    if let Some(named) = variables.value("UV_CONFIG_FILE") {
        return Vec::from_iter(read(named.into()));
    }
    if variables.value("UV_NO_CONFIG").is_some_and(|value| is_true(&value)) {
        return Vec::new();
    }
    let start = workspace_root(folder).unwrap_or(folder);
    let nearby = start.ancestors().flat_map(|folder| ["uv.toml", "pyproject.toml"].map(|name| folder.join(name)));
    let in_home = || Some(Path::new(&variables.value("HOME")?).join(".config"));
    let user = variables.value("XDG_CONFIG_HOME").map(PathBuf::from).or_else(in_home);
    let system = variables.value("XDG_CONFIG_DIRS").unwrap_or("/etc/xdg".into());
    let in_folder = |folder: PathBuf| read(folder.join("uv/uv.toml"));
    let system = std::env::split_paths(&system).chain(["/etc".into()]).find_map(in_folder);
    [nearby.into_iter().find_map(read), user.and_then(in_folder), system].into_iter().flatten().collect()
}

/// The root of the workspace that has the project around `folder` as a member. uv ignores a member's own settings.
fn workspace_root(folder: &Path) -> Option<&Path> {
    let mut projects = folder.ancestors().filter(|folder| folder.join("pyproject.toml").is_file());
    let (member, root) = (projects.next()?, projects.next()?);
    let (path, (_, settings)) = (member.strip_prefix(root).ok()?, read(root.join("pyproject.toml"))?);
    let workspace = settings.get("workspace")?;
    let lists_it = |key| {
        let patterns = workspace.get(key).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
        let mut globs = patterns.filter_map(|text| Glob::new(text.trim_start_matches("./").trim_end_matches('/')).ok());
        globs.any(|glob| glob.compile_matcher().is_match(path))
    };
    (lists_it("members") && !lists_it("exclude")).then_some(root)
}

/// All of a `uv.toml`, or the `[tool.uv]` of a `pyproject.toml`.
fn read(path: PathBuf) -> Option<(PathBuf, Table)> {
    let file: Table = std::fs::read_to_string(&path).ok()?.parse().ok()?;
    let table = if path.ends_with("pyproject.toml") { file.get("tool")?.get("uv")?.as_table()?.clone() } else { file };
    Some((path, table))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::variables::Given;

    const URL: &str = "http://localhost/a;b/simple";

    /// The first index that is found in a home folder with this file, from its folder `project/src`.
    fn found((path, text): (&str, &str), environment: &[(&str, &str)]) -> Option<String> {
        let home = tempfile::tempdir().unwrap();
        crate::base::files::write_atomic(text.replace("URL", URL).as_bytes(), &home.path().join(path), 0o644).unwrap();
        let mut variables = Variables::default();
        for (name, value) in [("HOME", home.path().to_str().unwrap())].iter().chain(environment) {
            variables.environment.insert(name.to_string(), Given::variable(name, value));
        }
        let indexes = UvSettings::read(&variables, &home.path().join("project/src")).indexes();
        indexes.into_iter().next().map(|index| index.address)
    }

    #[test]
    fn an_index_is_found_wherever_uv_would_read_it() {
        for file in [
            (
                "project/uv.toml",
                "[[index]]\nurl = 'http://localhost/x'\nexplicit = true\n[[index]]\nurl = 'URL'\ndefault = true\n",
            ),
            (".config/uv/uv.toml", "index-url = \"URL\"\r\n"),
            ("project/pyproject.toml", "[[tool.uv.index]]\nname = 'own'\nurl = 'URL'\n"),
            (".config/uv/uv.toml", "index-url = 'http://localhost/x'\n[pip]\nindex-url = 'URL'\n"),
        ] {
            assert_eq!(found(file, &[]).as_deref(), Some(URL), "{file:?}");
        }
    }

    #[test]
    fn variables_come_before_files_and_can_disable_them() {
        let file = ("project/uv.toml", "index-url = 'http://localhost/project'");
        for variable in [
            ("UV_INDEX_URL", URL),
            ("UV_DEFAULT_INDEX", &format!("own={URL}")),
            ("UV_INDEX", &format!("own={URL} http://localhost/x")),
        ] {
            assert_eq!(found(file, &[variable]).as_deref(), Some(URL), "{variable:?}");
        }
        assert_eq!(found(file, &[("UV_NO_CONFIG", "1")]), None);
    }
}
