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
    let define = r"#[ \t]*define[ \t]+";
    let patterns = [
        // Comments, and macros that look like declarations, are matched only so that nothing inside them is.
        format!(r"/\*(?s:.)*?\*/|//.*|{define}{name}\s*\("),
        format!(r"(?<declared>{name})\s*\("),
        format!(r"{define}(?<alias>{name})[ \t]+(?<target>{name})"),
        // A function that has a twin for the per-thread default stream.
        format!(r"__CUDA_API_(?<suffix>PTDS|PTSZ)\((?<twinned>{name})"),
    ];
    let pattern = Regex::new(&format!("(?-u){}", patterns.join("|"))).expect("the pattern is valid");
    let (mut names, mut aliases) = (BTreeSet::new(), Vec::new());
    for found in headers.iter().flat_map(|header| pattern.captures_iter(header)) {
        let group = |group| found.name(group).map(|text| String::from_utf8_lossy(text.as_bytes()).into_owned());
        names.extend(group("declared"));
        aliases.extend(group("alias").zip(group("target")));
        if let Some((name, suffix)) = group("twinned").zip(group("suffix")) {
            names.extend([format!("{name}_{}", suffix.to_lowercase()), name]);
        }
    }
    // A macro may stand for the current version of a function, but also for a type or a constant.
    aliases.retain(|(alias, _)| names.contains(alias));
    names.extend(aliases.into_iter().map(|(_, target)| target));
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declarations_versions_and_twins_count_and_comments_types_and_constants_do_not() {
        let header = "/** See ::cuGone(),\r\n cuAlsoGone() */ // cuGoneToo(\r\n\
            #define cuMemAlloc   cuMemAlloc_v2\r\n\
            # define cuMemcpy __CUDA_API_PTDS(cuMemcpy_v2)\r\n\
            #define cuOldType_t cuNewType_t\r\n\
            #define cuAllFlags (1 | 2)\r\n\
            CUresult CUDAAPI cuInit (unsigned cuFlags);\r\n\
            CUresult CUDAAPI cuMemAlloc(void **address);\r\n\
            typedef struct cudaThing_st (*not_cuThis)(void);\r\n";
        let names = function_names(&[header.into()], "cu");
        assert_eq!(Vec::from_iter(names), ["cuInit", "cuMemAlloc", "cuMemAlloc_v2", "cuMemcpy_v2", "cuMemcpy_v2_ptds"]);
    }
}
