//! The interface of a library that comes with the GPU's driver. No wheel holds one, so its headers are read instead.

use std::collections::BTreeSet;

use object::elf;
use regex::bytes::Regex;

use crate::catalog::{Platform, SystemLibrary};
use crate::fetch::exports::{Cpu, Interface, Place, Symbol};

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
        alias_group: None,
        alignment: None,
    };
    let symbols = names.into_iter().map(function).collect();
    Some(Interface {
        callbacks: Vec::new(),
        cpu: Cpu::of(platform),
        soname: library.soname.clone(),
        versions: Vec::new(),
        symbols,
    })
}

/// Every branch of the preprocessor counts, since the library also exports each function's older versions.
fn function_names(headers: &[Vec<u8>], prefix: &str) -> BTreeSet<String> {
    let name = format!(r"\b{}[A-Z]\w*", regex::escape(prefix));
    let define = r"#[ \t]*define[ \t]+";
    let patterns = [
        // Comments, and macros that look like declarations, are matched only so that nothing inside them is.
        format!(r"/\*(?s:.)*?\*/|//.*|{define}{name}\s*\("),
        // A declaration.
        format!(r"{name}\s*\("),
        // A macro that gives something another name.
        format!(r"{define}{name}[ \t]+{name}"),
        // A function that has a twin for the per-thread default stream.
        format!(r"__CUDA_API_PT(?:DS|SZ)\({name}"),
    ];
    let pattern = Regex::new(&format!("(?-u){}", patterns.join("|"))).expect("the pattern is valid");
    let (mut names, mut aliases) = (BTreeSet::new(), Vec::new());
    // Every default fetch comes here, and capture groups would make a warm one a quarter slower.
    for found in headers.iter().flat_map(|header| pattern.find_iter(header)) {
        let Some(text) = str::from_utf8(found.as_bytes()).ok().filter(|text| !text.starts_with('/')) else { continue };
        let words: Vec<_> = text.split(['#', '(']).flat_map(str::split_whitespace).collect();
        match words[..] {
            [name] => names.extend([name.to_owned()]),
            ["define", alias, target] => aliases.push((alias, target)),
            ["__CUDA_API_PTDS", name] => names.extend([name.to_owned(), format!("{name}_ptds")]),
            ["__CUDA_API_PTSZ", name] => names.extend([name.to_owned(), format!("{name}_ptsz")]),
            _ => {}
        }
    }
    // A macro may stand for the current version of a function, but also for a type or a constant.
    aliases.retain(|(alias, _)| names.contains(*alias));
    names.extend(aliases.into_iter().map(|(_, target)| target.to_owned()));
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
