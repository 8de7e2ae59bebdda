//! The folders of `src/` are layers, and each uses only those before it.

use std::path::Path;

const LAYERS: [&str; 8] = ["base", "catalog", "fetch", "machine", "plan", "emit", "check", "commands"];

#[test]
fn each_layer_uses_only_those_before_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let used = regex::Regex::new(r"\bcrate::(\w+|\{)").unwrap();
    let files = walkdir::WalkDir::new(&source).min_depth(2).into_iter().map(Result::unwrap);
    for file in files.filter(|file| file.path().extension().is_some_and(|extension| extension == "rs")) {
        let path = file.path().strip_prefix(&source).unwrap();
        let own = LAYERS.iter().position(|layer| path.starts_with(layer));
        let allowed = &LAYERS[..=own.unwrap_or_else(|| panic!("{} is in no layer", path.display()))];
        for name in used.captures_iter(&std::fs::read_to_string(file.path()).unwrap()) {
            // `seeded` configures the property tests of every layer.
            assert!(allowed.contains(&&name[1]) || &name[1] == "seeded", "{} uses {}", path.display(), &name[0]);
        }
    }
}
