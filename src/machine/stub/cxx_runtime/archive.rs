//! Writes a static archive in GNU's format, with an index. The same members always give the same bytes.

use object::archive::{Header, MAGIC};

pub struct Member {
    pub name: String,
    pub bytes: Vec<u8>,
    /// The global symbols for which a linker takes it.
    pub defined: Vec<String>,
}

pub fn write(members: &[Member]) -> Vec<u8> {
    // Every name goes into the table of long names, to which a member refers by an offset.
    let (mut long_names, mut body, mut index) = (String::new(), Vec::new(), Vec::new());
    for member in members {
        index.extend(member.defined.iter().map(|symbol| (body.len(), symbol)));
        append(&mut body, &format!("/{}", long_names.len()), &member.bytes);
        long_names += &format!("{}/\n", member.name);
    }

    // The index is a count, the offset of each symbol's member, and the symbols' names.
    let symbols: Vec<u8> = index.iter().flat_map(|(_, symbol)| symbol.bytes().chain([0])).collect();
    let index_size = size_of::<u32>() * (1 + index.len()) + symbols.len();
    let body_start = MAGIC.len() + stored_size(index_size) + stored_size(long_names.len());
    let numbers = [index.len()].into_iter().chain(index.iter().map(|(offset, _)| body_start + offset));
    let index: Vec<u8> = numbers.flat_map(|number| (number as u32).to_be_bytes()).chain(symbols).collect();

    let mut archive = MAGIC.to_vec();
    append(&mut archive, "/", &index);
    append(&mut archive, "//", long_names.as_bytes());
    archive.extend_from_slice(&body);
    archive
}

fn append(archive: &mut Vec<u8>, name: &str, content: &[u8]) {
    let (time, owner, group, mode, size) = (0, 0, 0, 644, content.len());
    archive.extend_from_slice(format!("{name:<16}{time:<12}{owner:<6}{group:<6}{mode:<8}{size:<10}`\n").as_bytes());
    archive.extend_from_slice(content);
    archive.resize(archive.len().next_multiple_of(2), b'\n');
}

fn stored_size(content_size: usize) -> usize {
    size_of::<Header>() + content_size.next_multiple_of(2)
}
