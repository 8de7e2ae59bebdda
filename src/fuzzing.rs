//! Entry points for `tests/fuzz`. Compiled only by `cargo fuzz`.

use std::io::Cursor;

use crate::catalog::{Layout, Part, Product, RedistribPin, RestartPoints, Version, redist};
use crate::fetch::archive::{Kind, Staging, conda, restart_points, tarball, wheel::Zip};
use crate::fetch::exports;
use crate::machine::stub;
use crate::plan::selection::{Override, bazelrc, capabilities};

/// Versions, capabilities, overrides, locks and manifests.
pub fn text(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    if let Ok(version) = text.parse::<Version>() {
        assert_eq!(version.to_string().parse::<Version>().ok().as_ref(), Some(&version));
        assert!(version.may_mean(&version) && version.is_at_least(&version.release()));
    }
    if let Ok(names) = capabilities::parse(&text) {
        assert_eq!(capabilities::parse(&names.join(",")).ok(), Some(names));
    }
    if let Ok(replacement) = Override::parse(&text, std::path::Path::new("")) {
        assert!(replacement.shareable().url.is_none_or(|url| url.password().is_none()));
        Kind::of(&replacement.filename).ok();
    }
    if let Ok(lock) = crate::plan::lock::parse(&text) {
        assert_eq!(
            crate::plan::lock::parse(&crate::plan::lock::to_text(&lock, &text).unwrap()).ok().map(|again| again.sets),
            Some(lock.sets)
        );
    }
    if let Ok(points) = RestartPoints::try_from(text.to_string()) {
        assert_eq!(RestartPoints::try_from(String::from(points.clone())).ok(), Some(points));
    }
    let release = "1".parse().unwrap();
    let pin = RedistribPin {
        product: Product::CUDA,
        release,
        sha256: crate::base::digest::Sha256([0; 32]),
        from_server: false,
    };
    redist::parse(&pin, bytes).ok();
}

/// A `.bazelrc` that imports nothing outside its folder.
pub fn rc(bytes: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let contained: Vec<u8> = String::from_utf8_lossy(bytes).replace('/', "").replace('%', "%workspace%/").into();
    std::fs::write(folder.path().join("rc"), contained).unwrap();
    bazelrc::repo_env(&folder.path().join("rc"), &["a".into()]).ok();
}

/// Index pages, and the headers of a ranged answer.
pub fn http(bytes: &[u8]) {
    crate::fetch::source::fuzz(bytes);
}

/// A raw deflate stream.
pub fn deflate(bytes: &[u8]) {
    crate::fetch::archive::fuzz_deflate(bytes);
}

/// A shared library. Its tables give what the whole gives, also through a wheel, and so does its stub.
pub fn library(bytes: &[u8]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let Ok((interface, tables)) = exports::read_library(file.path()) else { return };
    let mut wheel = zip::ZipWriter::new(Cursor::new(Vec::new()));
    wheel.start_file("nvidia/a/lib/liba.so", zip::write::SimpleFileOptions::DEFAULT).unwrap();
    std::io::Write::write_all(&mut wheel, bytes).unwrap();
    let (wheel, folder) = (wheel.finish().unwrap().into_inner(), tempfile::tempdir().unwrap());
    let staging = Staging::new(folder.path(), "a.whl", &Layout::default(), [Part::Headers].into()).unwrap();
    let zip = Zip::open(Cursor::new(&wheel), &staging).unwrap();
    let points = restart_points(Cursor::new(&wheel), &staging, "lib/liba.so", &tables).unwrap();
    for points in [None, Some(&points)] {
        let mut excerpt = zip.excerpt("lib/liba.so", &tables, points).unwrap();
        assert_eq!(exports::read_tables(&tables, |extent| excerpt.read(extent)).unwrap(), interface);
    }
    std::fs::write(&file, stub::write(&interface).unwrap()).unwrap();
    assert_eq!(exports::read_library(file.path()).unwrap().0.symbols.len(), interface.symbols.len());
}

/// A section of device code, or a cubin.
pub fn device_code(bytes: &[u8]) {
    let (mut reader, size) = (crate::machine::device_code::fatbin::Reader::default(), bytes.len() as u64);
    reader.read_section(bytes, 0..size, size % 2 == 0).ok();
    reader.read_cubin(bytes, size).ok();
}

/// A conda package, or the two tarballs of one. Checksums and compression would hide most changes from the fuzzer.
pub fn conda(bytes: &[u8]) {
    use std::io::Write;
    let wrap = |(info, files): (&[u8], &[u8])| {
        let mut package = zip::ZipWriter::new(Cursor::new(Vec::new()));
        let compress = |tar| zstd::encode_all(tar, 1).unwrap();
        let metadata = br#"{"conda_pkg_format_version": 2}"#.to_vec();
        for (name, content) in
            [("metadata.json", metadata), ("info-a.tar.zst", compress(info)), ("pkg-a.tar.zst", compress(files))]
        {
            package.start_file(name, zip::write::SimpleFileOptions::DEFAULT).unwrap();
            package.write_all(&content).unwrap();
        }
        package.finish().unwrap().into_inner()
    };
    let package =
        bytes.split_at_checked(2048).filter(|_| !bytes.starts_with(b"PK")).map_or_else(|| bytes.to_vec(), wrap);
    for layout in
        [Layout::default(), Layout { folder: Some("gcc".into()), only: vec!["**".into()], ..Layout::default() }]
    {
        let folder = tempfile::tempdir().unwrap();
        let staging = Staging::new(folder.path(), "a-1-0.conda", &layout, Part::ALL.into()).unwrap();
        let parts = conda::unpack(Cursor::new(&package), &staging).and_then(|()| staging.finish());
        assert!(parts.iter().flat_map(|parts| parts.values()).all(|inventory| inventory.stays_inside()));
    }
}

/// Whatever is accepted stays inside its tree.
pub fn archive(bytes: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let is_zip = bytes.starts_with(b"PK");
    let staging =
        Staging::new(folder.path(), if is_zip { "a.whl" } else { "a.tar" }, &Layout::default(), Part::ALL.into())
            .unwrap();
    let unpacked = match is_zip {
        true => Zip::open(Cursor::new(bytes), &staging)
            .and_then(|zip| zip.unpack(&zip.claimed_digests()).and(zip.check_skipped())),
        false => tarball::unpack(Cursor::new(bytes), Kind::Tar, 0, &staging),
    };
    for inventory in unpacked.and_then(|()| staging.finish()).into_iter().flat_map(|parts| parts.into_values()) {
        assert!(inventory.stays_inside());
    }
}
