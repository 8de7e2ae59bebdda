//! Spells hints for Bazel, where settings are `--repo_env` options and commands are targets.

use crate::base::hint::{Hint, Setting};
use crate::base::report;
use crate::plan::selection::flags;

pub fn for_bazel(hint: &Hint) -> String {
    match hint {
        Hint::Name("--out") => "--output_base".into(),
        Hint::Name(flag) => flags::variable_of(flag).map_or(hint.for_shell(), |name| format!("--repo_env={name}")),
        Hint::Settings(settings) => match settings.iter().map(repo_env).collect::<Option<Vec<_>>>() {
            Some(options) => format!("`{}`", report::shell_command(options)),
            None => hint.for_shell(),
        },
        Hint::Command(name, settings) if name == "lock" || name == "prewarm" => {
            let mut words = vec![format!("@cudapin//bazel:{name}")];
            let mut arguments = vec!["--".to_owned()];
            for setting in settings {
                // The platform's variable holds only for the default toolkit, and the argument for all.
                match repo_env(setting).filter(|_| setting.flag != "--platform") {
                    Some(option) => words.push(option),
                    None => arguments.push(report::join(setting.words(), "=")),
                }
            }
            words.extend((arguments.len() > 1).then_some(arguments).into_iter().flatten());
            format!("`bazel run {}` (outside Bazel, {})", report::shell_command(words), hint.for_shell())
        }
        Hint::Command(name, settings) => {
            let words = name.split(' ').chain(settings.iter().flat_map(Setting::words));
            format!("`bazel run @cudapin//bazel:cudapin -- {}`", report::shell_command(words))
        }
    }
}

fn repo_env(setting: &Setting) -> Option<String> {
    Some(format!("--repo_env={}={}", flags::variable_of(&setting.flag)?, setting.value.as_deref().unwrap_or("1")))
}

#[cfg(test)]
mod tests {
    use crate::base::hint::{self, Hint, Setting};

    #[test]
    fn flags_become_variables_and_commands_become_targets() {
        let lock = vec![Setting::new("--nccl", "2.28.9"), Setting::new("--platform", "aarch64")];
        for (given, expected) in [
            (hint::setting("--from", "auto"), "`--repo_env=CUDAPIN_FROM=auto`"),
            (Hint::Settings(vec![Setting::switch("--offline")]), "`--repo_env=CUDAPIN_OFFLINE=1`"),
            (hint::name("--cache-dir"), "--repo_env=CUDAPIN_CACHE_DIR"),
            (hint::name("--out"), "--output_base"),
            (hint::command("list"), "`bazel run @cudapin//bazel:cudapin -- list`"),
            (
                Hint::Command("lock".into(), lock),
                "`bazel run @cudapin//bazel:lock --repo_env=HERMETIC_NCCL_VERSION=2.28.9 -- --platform=aarch64` \
                 (outside Bazel, `cudapin lock --nccl 2.28.9 --platform aarch64`)",
            ),
        ] {
            assert_eq!(super::for_bazel(&given), expected);
        }
    }
}
