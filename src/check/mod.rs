//! Judges a wheel or an environment by the model of glibc's loader, and by its device code.

pub mod audit;
mod builds;
pub mod doctor;
mod record;

use crate::base::report;

/// `the symbol a`, or `the symbols a, b, c and 7 more`. C++ names are long, so few are shown.
fn symbols_in_words(names: &std::collections::BTreeSet<String>) -> String {
    const SHOWN: usize = 3;
    let shown = report::list(names.iter().take(SHOWN).map(|name| format!("{name:.200}")));
    match names.len() {
        1 => format!("the symbol {shown}"),
        count if count <= SHOWN => format!("the symbols {shown}"),
        count => format!("the symbols {shown} and {} more", count - SHOWN),
    }
}
