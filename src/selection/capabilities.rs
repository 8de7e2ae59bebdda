//! `HERMETIC_CUDA_COMPUTE_CAPABILITIES`: the GPUs to compile for.

use crate::error::{Error, Result};

/// Normalises to `sm_90` and `compute_120`. In a list of `8.0` spellings, only the newest keeps its PTX.
pub fn parse(text: &str) -> Result<Vec<String>> {
    let lower = text.to_ascii_lowercase();
    let items: Vec<&str> = lower.split(',').map(str::trim).filter(|item| !item.is_empty()).collect();
    let mut names: Vec<String> = Vec::new();
    if let Some(mut numbers) = items.iter().map(|item| dotted(item)).collect::<Option<Vec<_>>>() {
        numbers.sort_unstable();
        numbers.dedup();
        let newest = numbers.pop();
        names.extend(numbers.iter().map(|number| format!("sm_{number}")));
        names.extend(newest.map(|number| format!("compute_{number}")));
        return Ok(names);
    }
    for item in items {
        let name = dotted(item).map_or_else(|| item.to_owned(), |number| format!("compute_{number}"));
        if !number_in(&name)
            .is_some_and(|digits| matches!(digits.len(), 2 | 3) && digits.bytes().all(|byte| byte.is_ascii_digit()))
        {
            return Err(Error::request(format!("{item:?} is not a compute capability"))
                .with_hint("write, for example, sm_80,sm_90a,compute_120 or 8.0,12.0"));
        }
        if !names.contains(&name) {
            names.push(name);
        }
    }
    Ok(names)
}

fn dotted(item: &str) -> Option<u32> {
    let (major, minor) = item.split_once('.')?;
    let (major, minor): (u32, u32) = (major.parse().ok()?, minor.parse().ok()?);
    ((1..100).contains(&major) && minor < 10).then(|| major * 10 + minor)
}

fn number_in(name: &str) -> Option<&str> {
    let rest = name.strip_prefix("sm_").or_else(|| name.strip_prefix("compute_"))?;
    Some(rest.strip_suffix(['a', 'f']).unwrap_or(rest))
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn normalises_every_spelling() {
        for (typed, expected) in [
            ("8.0", "compute_80"),
            ("9.0,7.5,8.0", "sm_75,sm_80,compute_90"),
            ("8.0,12.0", "sm_80,compute_120"),
            ("sm_80,9.0", "sm_80,compute_90"),
            ("sm_100f, SM_90a, sm_100f,", "sm_100f,sm_90a"),
        ] {
            assert_eq!(parse(typed).unwrap().join(","), expected);
        }
    }

    #[test]
    fn refuses_other_text() {
        for typed in ["80", "sm_8", "sm_80x", "8.0.1", "sm_80;sm_90"] {
            assert!(parse(typed).is_err(), "{typed}");
        }
    }
}
