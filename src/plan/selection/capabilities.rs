//! `HERMETIC_CUDA_COMPUTE_CAPABILITIES`: the GPUs to compile for.

use crate::base::error::{Error, Result};
use crate::catalog::gpus;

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
        let Some(number) = number_in(&name) else {
            return Err(Error::request(format!("{item:?} is not a compute capability"))
                .with_hint("write, for example, sm_80,sm_90a,compute_120 or 8.0,12.0"));
        };
        if let Some(oldest) = name.chars().last().and_then(gpus::oldest_with_suffix).filter(|oldest| number < *oldest) {
            return Err(Error::request(format!("there is no {name}: that letter exists only from sm_{oldest} on"))
                .with_hint(format!("write {}", &name[..name.len() - 1])));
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

fn number_in(name: &str) -> Option<u32> {
    let rest = name.strip_prefix("sm_").or_else(|| name.strip_prefix("compute_"))?;
    let digits = rest.strip_suffix(|letter| gpus::oldest_with_suffix(letter).is_some()).unwrap_or(rest);
    digits.parse().ok().filter(|number: &u32| (10..1000).contains(number) && number.to_string() == digits)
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
        for typed in ["80", "sm_8", "sm_80x", "8.0.1", "sm_80;sm_90", "sm_80a", "sm_90f", "sm_+80"] {
            assert!(parse(typed).is_err(), "{typed}");
        }
    }
}
