//! Rewords the advice of the command line for Bazel, where settings are `--repo_env` options.

use crate::request::flags;

/// Rewrites each flag that has a variable, and each `cudapin` command that stands in backticks.
pub fn for_bazel(text: &str) -> String {
    text.split('`').enumerate().map(|(index, span)| if index % 2 == 0 { prose(span) } else { code(span) }).collect()
}

/// A flag that a sentence only mentions has no value to go with it.
fn prose(span: &str) -> String {
    let reword = |word: &str| {
        let flag = word.trim_end_matches([' ', '\n', ',', ';', '.']);
        match flags::variable_of(flag) {
            Some(variable) => word.replacen(flag, &format!("--repo_env={variable}"), 1),
            None if flag == "--out" => word.replacen(flag, "--output_base", 1),
            None => word.to_owned(),
        }
    };
    span.split_inclusive([' ', '\n']).map(reword).collect()
}

fn code(span: &str) -> String {
    let words: Vec<_> = span.split(' ').collect();
    match words[..] {
        ["cudapin", command @ ("lock" | "prewarm"), ref options @ ..] => {
            let (mut settings, mut arguments) = (String::new(), String::new());
            for option in split_options(options) {
                match repo_env(option) {
                    // The variable holds only for the default toolkit, and the argument for all.
                    Some(_) if option[0] == "--platform" => arguments += &format!(" {}", option.join("=")),
                    Some(setting) => settings += &format!(" {setting}"),
                    None => arguments += &format!(" {}", option.join(" ")),
                }
            }
            let separator = if arguments.is_empty() { "" } else { " --" };
            format!("`bazel run @cudapin//bazel:{command}{settings}{separator}{arguments}` (outside Bazel, `{span}`)")
        }
        ["cudapin", ref arguments @ ..] if !arguments.is_empty() => {
            format!("`bazel run @cudapin//bazel:cudapin -- {}`", arguments.join(" "))
        }
        _ => {
            let settings: Option<Vec<_>> = split_options(&words).map(repo_env).collect();
            format!("`{}`", settings.map_or_else(|| span.to_owned(), |settings| settings.join(" ")))
        }
    }
}

/// Each flag with the words that follow it.
fn split_options<'a>(words: &'a [&'a str]) -> impl Iterator<Item = &'a [&'a str]> {
    words.chunk_by(|_, next| !next.starts_with("--"))
}

fn repo_env(option: &[&str]) -> Option<String> {
    let value = if option.len() == 1 { "1".to_owned() } else { option[1..].join(" ") };
    Some(format!("--repo_env={}={value}", flags::variable_of(option[0])?))
}

#[cfg(test)]
mod tests {
    #[test]
    fn flags_become_variables_and_commands_become_targets() {
        for (given, expected) in [
            ("run again with `--from auto`", "run again with `--repo_env=CUDAPIN_FROM=auto`"),
            ("`--cuda 13.0.2 --offline`", "`--repo_env=HERMETIC_CUDA_VERSION=13.0.2 --repo_env=CUDAPIN_OFFLINE=1`"),
            ("choose another --cache-dir or --out,", "choose another --repo_env=CUDAPIN_CACHE_DIR or --output_base,"),
            ("`cudapin list` and `--parts libs`", "`bazel run @cudapin//bazel:cudapin -- list` and `--parts libs`"),
            (
                "run `cudapin lock --nccl 2.28.9 --platform aarch64`",
                "run `bazel run @cudapin//bazel:lock --repo_env=HERMETIC_NCCL_VERSION=2.28.9 -- --platform=aarch64` \
                 (outside Bazel, `cudapin lock --nccl 2.28.9 --platform aarch64`)",
            ),
        ] {
            assert_eq!(super::for_bazel(given), expected);
        }
    }
}
