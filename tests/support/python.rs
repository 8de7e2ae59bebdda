//! A made-up Python environment, whose interpreter only says where its packages are.

use serde_json::json;

use super::archives::{Member, below, file, record};
use super::sandbox::Sandbox;

impl Sandbox {
    /// Makes the environment `env`, with no packages.
    pub fn new_environment(&self) {
        let (prefix, site) = (self.path("env"), self.path("env/site"));
        std::fs::create_dir_all(&site).unwrap();
        let executable = prefix.join("bin/python");
        let answer = json!({"executable": executable, "version": "3.12", "prefix": prefix, "is_virtual": true, "search_path": [site],
            "base_prefix": "/opt/python", "link_commands": {"LDSHARED": "gcc -shared -Wl,-rpath,/opt/python/lib -s"}});
        self.script("env/bin/python", &format!("echo '{answer}'"));
    }

    /// Installs one of NVIDIA's wheels there. `name` is `project-version`, with `_` for each `-` of the project.
    pub fn install_wheel(&self, name: &str, folder: &str, members: &[Member]) {
        let mut members = below(&format!("nvidia/{folder}"), members);
        members.push(file(&format!("{name}.dist-info/licenses/License.txt"), "terms"));
        members.push(record(name, &members));
        for member in members {
            self.write(&format!("env/site/{}", member.path), member.content);
        }
    }

    /// `cuda` is the Python expression that `torch.version.cuda` has.
    pub fn install_torch(&self, version: &str, cuda: &str) {
        self.write(&format!("env/site/torch-{version}.dist-info/METADATA"), "");
        self.write("env/site/torch/version.py", format!("cuda: Optional[str] = {cuda}\n"));
    }
}
