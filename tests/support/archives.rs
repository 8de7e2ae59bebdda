//! Small archives in NVIDIA's shapes, and in shapes that they should never have.

use std::io::{Cursor, Write};

use base64::Engine;
use sha2::Digest;
use tar::EntryType;
use zip::write::SimpleFileOptions;

#[derive(Clone)]
pub struct Member {
    pub path: String,
    pub kind: EntryType,
    pub mode: u32,
    /// For a link, its target.
    pub content: Vec<u8>,
}

pub fn file(path: &str, content: impl AsRef<[u8]>) -> Member {
    // NVIDIA's wheels give executables this mode.
    let mode = if path.contains("bin/") && !path.contains('.') { 0o744 } else { 0o644 };
    Member { path: path.into(), kind: EntryType::Regular, mode, content: content.as_ref().into() }
}

pub fn special(path: &str, kind: EntryType, target: &str) -> Member {
    Member { kind, ..file(path, target) }
}

pub fn link(path: &str, target: &str) -> Member {
    special(path, EntryType::Symlink, target)
}

pub fn below(folder: &str, members: &[Member]) -> Vec<Member> {
    members.iter().map(|member| Member { path: format!("{folder}/{}", member.path), ..member.clone() }).collect()
}

/// Bytes that do not compress, the same for one seed.
pub fn noise(length: usize, seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

pub fn zip(members: &[Member]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for member in members {
        let options = SimpleFileOptions::DEFAULT.unix_permissions(member.mode).compression_level(Some(1));
        if member.kind == EntryType::Symlink {
            writer
                .add_symlink(&member.path, std::str::from_utf8(&member.content).unwrap(), SimpleFileOptions::DEFAULT)
                .unwrap();
        } else {
            writer.start_file(&member.path, options).unwrap();
            writer.write_all(&member.content).unwrap();
        }
    }
    writer.finish().unwrap().into_inner()
}

/// `name` is `project-version`. RECORD comes last, as in NVIDIA's.
pub fn wheel(name: &str, members: &[Member], requirements: &[&str]) -> Vec<u8> {
    let metadata = format!(
        "Metadata-Version: 2.1\n{}\nRequires-Dist: not-a-header\n",
        requirements.iter().map(|line| format!("Requires-Dist: {line}\n")).collect::<String>()
    );
    let mut members = [
        members,
        &below(&format!("{name}.dist-info"), &[file("licenses/License.txt", "terms"), file("METADATA", metadata)]),
    ]
    .concat();
    members.push(record(name, &members));
    zip(&members)
}

pub fn record(name: &str, members: &[Member]) -> Member {
    let digest = |bytes: &[u8]| base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(sha2::Sha256::digest(bytes));
    let lines: String = members
        .iter()
        .map(|member| format!("{},sha256={},{}\n", member.path, digest(&member.content), member.content.len()))
        .collect();
    file(&format!("{name}.dist-info/RECORD"), format!("{lines}{name}.dist-info/RECORD,,\n"))
}

/// Writes names as they are, which the tar crate's own methods refuse for hostile ones.
pub fn tar_header(member: &Member, size: u64) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    let name = &member.path.as_bytes()[..member.path.len().min(100)];
    header.as_old_mut().name[..name.len()].copy_from_slice(name);
    header.set_entry_type(member.kind);
    header.set_mode(member.mode);
    header.set_size(size);
    if matches!(member.kind, EntryType::Symlink | EntryType::Link) {
        header.set_link_name_literal(&member.content).unwrap();
    }
    header.set_cksum();
    header
}

pub fn tar(members: &[Member]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for member in members {
        if member.path.len() > 100 {
            builder
                .append(
                    &tar_header(&special("././@LongLink", EntryType::GNULongName, ""), member.path.len() as u64),
                    member.path.as_bytes(),
                )
                .unwrap();
        }
        let content = if member.kind == EntryType::Regular { &member.content[..] } else { &[] };
        builder.append(&tar_header(member, content.len() as u64), content).unwrap();
    }
    builder.into_inner().unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn xz(bytes: &[u8]) -> Vec<u8> {
    liblzma::encode_all(bytes, 0).unwrap()
}

pub fn xz_in_blocks(bytes: &[u8], block_size: u64) -> Vec<u8> {
    let stream = liblzma::stream::MtStreamBuilder::new().preset(0).threads(2).block_size(block_size).encoder().unwrap();
    let mut encoder = liblzma::write::XzEncoder::new_stream(Vec::new(), stream);
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}
