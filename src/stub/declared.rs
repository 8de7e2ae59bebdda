//! The interface of a library that comes with the GPU's driver. No wheel holds one, so its headers are read instead.

use std::collections::BTreeSet;

use object::elf;
use regex::bytes::Regex;

use super::interface::{Cpu, Interface, Place, Symbol};
use crate::catalog::{Platform, SystemLibrary};

/// `None` if the headers declare no function of the library.
pub fn declared_in(headers: &[Vec<u8>], library: &SystemLibrary, platform: Platform) -> Option<Interface> {
    let mut names = function_names(headers, &library.prefix);
    if names.is_empty() {
        return None;
    }
    names.extend(library.undeclared.iter().cloned());
    names.retain(|name| !library.not_exported.contains(name));
    let function = |name| Symbol {
        name,
        version: elf::VER_NDX_GLOBAL.0,
        info: elf::SymbolInfo::new(elf::STB_GLOBAL, elf::STT_FUNC).0,
        other: 0,
        place: Place::Code,
        size: 0,
    };
    let symbols = names.into_iter().map(function).collect();
    Some(Interface { cpu: Cpu::of(platform), soname: library.soname.clone(), versions: Vec::new(), symbols })
}

/// Every branch of the preprocessor counts, since the library also exports each function's older versions.
fn function_names(headers: &[Vec<u8>], prefix: &str) -> BTreeSet<String> {
    let name = format!(r"\b{}[A-Z]\w*", regex::escape(prefix));
    let patterns = [
        // Comments are matched only so that nothing inside them is.
        r"/\*(?s:.)*?\*/|//.*".to_owned(),
        // A declaration.
        format!(r"{name}\s*\("),
        // A macro that stands for the current version of a function.
        format!(r"#[ \t]*define[ \t]+{name}[ \t]+{name}"),
        // A function that has a twin for the per-thread default stream.
        format!(r"__CUDA_API_PT(?:DS|SZ)\({name}"),
    ];
    let pattern = Regex::new(&format!("(?-u){}", patterns.join("|"))).expect("the pattern is valid");
    let mut names = BTreeSet::new();
    for found in headers.iter().flat_map(|header| pattern.find_iter(header)) {
        let Some(text) = str::from_utf8(found.as_bytes()).ok().filter(|text| !text.starts_with('/')) else { continue };
        let words: Vec<_> = text.split(['(', ' ', '\t', '\r', '\n']).filter(|word| !word.is_empty()).collect();
        let Some(name) = words.last() else { continue };
        names.insert((*name).to_owned());
        names.extend(words[0].strip_prefix("__CUDA_API_").map(|twin| format!("{name}_{}", twin.to_lowercase())));
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declarations_versions_and_twins_count_and_comments_do_not() {
        let header = "/** See ::cuGone(),\r\n cuAlsoGone() */ // cuGoneToo(\r\n\
            #define cuMemAlloc   cuMemAlloc_v2\r\n\
            # define cuMemcpy __CUDA_API_PTDS(cuMemcpy_v2)\r\n\
            CUresult CUDAAPI cuInit (unsigned cuFlags);\r\n\
            typedef struct cudaThing_st (*not_cuThis)(void);\r\n";
        let names = function_names(&[header.into()], "cu");
        assert_eq!(Vec::from_iter(names), ["cuInit", "cuMemAlloc_v2", "cuMemcpy_v2", "cuMemcpy_v2_ptds"]);
    }
}
