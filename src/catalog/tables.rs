//! The catalog's files: tab-separated tables in `third_party/nvidia/`, embedded in the binary.

use std::path::Path;
use std::sync::LazyLock;

use serde::{Serialize, de::DeserializeOwned};

use super::Pins;
use crate::base::error::{Error, Result};
use crate::base::files::write_atomic;
use crate::base::parallel;

const NAMES: [&str; 6] = ["releases.tsv", "manifests.tsv", "wheels.tsv", "parts.tsv", "stubs.tsv", "archives.tsv"];

pub static CATALOG: LazyLock<Pins> = LazyLock::new(|| {
    parse([
        include_str!("../../third_party/nvidia/releases.tsv"),
        include_str!("../../third_party/nvidia/manifests.tsv"),
        include_str!("../../third_party/nvidia/wheels.tsv"),
        include_str!("../../third_party/nvidia/parts.tsv"),
        include_str!("../../third_party/nvidia/stubs.tsv"),
        include_str!("../../third_party/nvidia/archives.tsv"),
    ])
    .expect("the embedded catalog parses")
});

pub fn read(folder: &Path) -> Result<Pins> {
    let [a, b, c, d, e, f] = NAMES.map(|name| fs_err::read_to_string(folder.join(name)));
    parse([&a?, &b?, &c?, &d?, &e?, &f?]).map_err(|error| Error::from(error).context(folder.display()))
}

pub fn write(folder: &Path, mut pins: Pins) -> Result<()> {
    pins.wheels.iter_mut().for_each(|wheel| wheel.from_server = false);
    pins.redistribs.iter_mut().for_each(|list| list.from_server = false);
    let tables = [
        print(&pins.releases)?,
        print(&pins.redistribs)?,
        print(&pins.wheels)?,
        print(&pins.parts)?,
        print(&pins.stubs)?,
        print(&pins.archives)?,
    ];
    Ok(NAMES.iter().zip(tables).try_for_each(|(name, table)| write_atomic(&table[..], &folder.join(name), 0o644))?)
}

fn parse([releases, release_lists, wheels, parts, stubs, archives]: [&str; 6]) -> std::io::Result<Pins> {
    // Every run waits for this, and the table of archives takes longest to parse, so it gets a thread of its own.
    let others = || {
        Ok::<_, csv::Error>(Pins {
            releases: rows(releases)?,
            redistribs: rows(release_lists)?,
            wheels: rows(wheels)?,
            parts: rows(parts)?,
            stubs: rows(stubs)?,
            ..Pins::default()
        })
    };
    let (others, archives) = parallel::both(others, || rows(archives));
    Ok(Pins { archives: archives?, ..others? })
}

pub(super) fn rows<T: DeserializeOwned>(text: &str) -> csv::Result<Vec<T>> {
    csv::ReaderBuilder::new().delimiter(b'\t').from_reader(text.as_bytes()).deserialize().collect()
}

pub(super) fn print(rows: &[impl Serialize]) -> std::io::Result<Vec<u8>> {
    let mut writer = csv::WriterBuilder::new().delimiter(b'\t').from_writer(Vec::new());
    rows.iter().try_for_each(|row| writer.serialize(row))?;
    writer.into_inner().map_err(|error| error.into_error())
}
