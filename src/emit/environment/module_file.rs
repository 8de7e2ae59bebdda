//! Module files for Lmod and Environment Modules.

use super::{Change, Environment, marker_of, quoted};
use crate::base::error::{Error, Result};
use crate::base::report;
use crate::catalog::Version;

/// Every module that cudapin writes records its CUDA major here, so that modules of two majors refuse each other.
/// It is a search path because the module systems count the users of a path's entry, and keep it until the last unloads.
const MAJOR_VARIABLE: &str = "CUDAPIN_CUDA_MAJOR";

pub struct ModuleFile<'a> {
    environment: &'a Environment,
    depends_on: &'a [String],
}

impl<'a> ModuleFile<'a> {
    pub fn new(environment: &'a Environment, depends_on: &'a [String]) -> Result<Self> {
        for module in depends_on {
            if module.is_empty()
                || module.starts_with('-')
                || module.contains(|c: char| c.is_whitespace() || c.is_control())
            {
                return Err(Error::request(format!("{module:?} is not the name of a module"))
                    .with_hint("name one module each time, as in `--depends-on CUDA/13.0.2`"));
            }
            let majors = environment.cuda.as_ref().map(Version::major).zip(cuda_major_of(module));
            if let Some((ours, theirs)) = majors.filter(|(ours, theirs)| ours != theirs) {
                return Err(Error::request(format!("the tree is for CUDA {ours}, but {module} is CUDA {theirs}"))
                    .with_hint(format!("depend on a CUDA {ours} module, or fetch the tree for CUDA {theirs}")));
            }
        }
        Ok(Self { environment, depends_on })
    }

    pub fn lua(&self) -> String {
        let (help, description) = (lua(&self.help()), lua(&self.environment.description));
        let mut text = format!("help({help})\nwhatis({description})\nconflict(myModuleName())\n");
        let mut check_again = "";
        if let Some(major) = self.environment.cuda.as_ref().map(Version::major) {
            text += &fill(include_str!("cuda_major.lua"), major);
            check_again = "refuse_other_cuda_major()\n";
        }
        text.extend(self.depends_on.iter().map(|module| format!("depends_on({})\n{check_again}", lua(module))));
        text + &self.environment.lines(|name, change| match change {
            Change::Set(value) => format!("setenv(\"{name}\", {})", lua(value)),
            Change::Default(value) => {
                let (marker, value) = (marker_of(name), lua(value));
                format!(
                    "if (os.getenv(\"{name}\") or \"\") == \"\" or os.getenv(\"{name}\") == os.getenv(\"{marker}\") then\n  \
                     setenv(\"{name}\", {value})\n  setenv(\"{marker}\", {value})\nend"
                )
            }
            Change::Prepend(folders) => format!("prepend_path(\"{name}\", {})", lua(&folders.join(":"))),
            Change::Options(options) => format!("prepend_path(\"{name}\", {}, \" \")", lua(&as_entries(options))),
        })
    }

    pub fn tcl(&self) -> String {
        let (help, description) = (tcl(&self.help()), tcl(&self.environment.description));
        let mut text = format!("#%Module1.0\nproc ModulesHelp {{}} {{\n    puts stderr {help}\n}}\n");
        text += &format!("module-whatis {description}\nconflict [regsub {{/[^/]*$}} [module-info name] {{}}]\n");
        let mut check_again = "";
        if let Some(major) = self.environment.cuda.as_ref().map(Version::major) {
            text += &fill(include_str!("cuda_major.tcl"), major);
            check_again = "refuse_other_cuda_major\n";
        }
        text.extend(self.depends_on.iter().map(|module| format!("depends-on {}\n{check_again}", tcl(module))));
        text + &self.environment.lines(|name, change| match change {
            Change::Set(value) => format!("setenv {name} {}", tcl(value)),
            Change::Default(value) => {
                let (marker, value) = (marker_of(name), tcl(value));
                format!(
                    "if {{![info exists ::env({name})] || $::env({name}) eq \"\"\n    \
                     || ([info exists ::env({marker})] && $::env({name}) eq $::env({marker}))}} {{\n    \
                     setenv {name} {value}\n    setenv {marker} {value}\n}}"
                )
            }
            Change::Prepend(folders) => format!("prepend-path {name} {}", tcl(&folders.join(":"))),
            Change::Options(options) => format!("prepend-path -d \" \" {name} {}", tcl(&as_entries(options))),
        })
    }

    fn help(&self) -> String {
        let names = report::list(self.environment.changes().map(|(name, _)| name));
        format!("{}, from cudapin. Sets {names}.", self.environment.description)
    }
}

/// A module system splits a list at spaces and merges equal entries, so a tab binds `-Xlinker` to its argument.
fn as_entries(options: &[String]) -> String {
    report::join(options.iter().map(|option| option.replace("-Xlinker ", "-Xlinker\t")), " ")
}

/// 12 for `CUDA/12.9.1` or `cuda/12.9`. The checks in the module files recognise a site's own modules the same way.
fn cuda_major_of(module: &str) -> Option<u32> {
    module.to_ascii_lowercase().strip_prefix("cuda/")?.split_once('.')?.0.parse().ok()
}

fn fill(template: &str, major: u32) -> String {
    template.replace("@MAJOR@", &major.to_string()).replace("@VARIABLE@", MAJOR_VARIABLE)
}

fn tcl(text: &str) -> String {
    quoted(text, '"', "\\\"$[]{}")
}

fn lua(text: &str) -> String {
    quoted(text, '"', "\\\"").replace('\n', "\\n")
}
