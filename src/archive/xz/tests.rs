use std::io::Write;

use liblzma::stream::{Check, Filters, LzmaOptions, MtStreamBuilder};
use liblzma::write::XzEncoder;
use proptest::prelude::*;

use super::*;

const CHECKS: [Check; 4] = [Check::None, Check::Crc32, Check::Crc64, Check::Sha256];

fn content(length: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(length as u64);
    (0..length).map(|_| random.u8(0xe0..0xf0)).collect()
}

fn filters(dictionary: u32, for_x86: bool) -> Filters {
    let mut filters = Filters::new();
    if for_x86 {
        filters.x86();
    }
    filters.lzma2(LzmaOptions::new_preset(0).unwrap().dict_size(dictionary));
    filters
}

/// Only the threaded encoder, which a `block_size` selects, states the blocks' sizes.
fn pack(content: &[u8], filters: Filters, check: Check, block_size: Option<u64>) -> Vec<u8> {
    let stream = match block_size {
        Some(size) => MtStreamBuilder::new().threads(1).block_size(size).filters(filters).check(check).encoder(),
        None => Stream::new_stream_encoder(&filters, check),
    };
    let mut encoder = XzEncoder::new_stream(Vec::new(), stream.unwrap());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

fn in_blocks(content: &[u8], block_size: u64) -> Vec<u8> {
    pack(content, filters(4096, false), Check::Crc64, Some(block_size))
}

fn unpack(file: &[u8], threads: usize) -> Result<Vec<u8>, String> {
    let mut content = Vec::new();
    let outcome = decode(Cursor::new(file), threads, |decoded| decoded.read_to_end(&mut content)).unwrap();
    outcome.map(|_| content).map_err(|error| error.to_string())
}

/// With no other decoder to fall back on.
fn unpack_by_blocks(file: &[u8]) -> Option<Vec<u8>> {
    let mut content = Vec::new();
    for block in Blocks::new(Cursor::new(file)) {
        block.ok()?.read_to_end(&mut content).ok()?;
    }
    Some(content)
}

/// A file of several padded streams, and its content.
fn file(block_size: impl Strategy<Value = Option<u64>>) -> impl Strategy<Value = (Vec<u8>, Vec<u8>)> {
    let length = prop_oneof![0..2_usize, 0..20_000_usize];
    let stream = (length, any::<bool>(), 0..CHECKS.len(), block_size, 0..3_usize);
    prop::collection::vec(stream, 1..4).prop_map(|streams| {
        let (mut file, mut all) = (Vec::new(), Vec::new());
        for (length, for_x86, check, block_size, padding) in streams {
            let content = content(length);
            file.extend(pack(&content, filters(4096, for_x86), CHECKS[check], block_size));
            file.extend(vec![0; 4 * padding]);
            all.extend(content);
        }
        (file, all)
    })
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn sized_blocks_need_no_other_decoder((file, content) in file((100..8000_u64).prop_map(Some))) {
        prop_assert!(unpack_by_blocks(&file) == Some(content));
    }

    #[test]
    fn any_file_gives_its_content((file, content) in file(prop::option::weighted(0.7, 100..8000_u64)), threads in 1..5_usize) {
        prop_assert!(unpack(&file, threads) == Ok(content));
    }
}

#[test]
fn threads_judge_every_changed_lost_or_added_byte_as_one_decoder_does() {
    let file = [in_blocks(&content(100), 40), vec![0; 4], in_blocks(&content(50), 40)].concat();
    for place in 0..=file.len() {
        let (before, after) = file.split_at(place);
        let mut damaged = vec![before.to_vec(), [before, &[0], after].concat()];
        if let Some((byte, after)) = after.split_first() {
            damaged.extend([1, 0x80].map(|change| [before, &[byte ^ change], after].concat()));
            damaged.push([before, after].concat());
        }
        for file in damaged {
            assert_eq!(unpack(&file, 3), unpack(&file, 1), "at {place}");
        }
    }
}

#[test]
fn a_block_that_is_dropped_whole_is_missed_by_the_index() {
    let (two, one) = (in_blocks(&[7; 200], 100), in_blocks(&[7; 100], 100));
    let shared = two.iter().zip(&one).take_while(|(left, right)| left == right).count();
    let (stream_header, block) = two[..shared].split_at(12);
    let file = [stream_header, two[12..].strip_prefix(block).unwrap()].concat();
    assert!(file[12..].starts_with(block));
    assert!(unpack_by_blocks(&file).is_none() && unpack(&file, 2).is_err());
}

#[test]
fn blocks_longer_than_what_may_wait_keep_their_order() {
    let block_size = (CHUNKS_AHEAD + 2) * CHUNK;
    let content = [vec![1; block_size], vec![2; block_size], vec![3; CHUNK + 1]].concat();
    assert!(unpack(&in_blocks(&content, block_size as u64), 3) == Ok(content));
}

#[test]
fn a_large_dictionary_is_left_to_one_decoder() {
    let content = content(1000);
    let with = |dictionary| pack(&content, filters(dictionary, false), Check::Crc64, Some(400));
    assert!(suits_threads(Cursor::new(&with(16 << 20)[..])) && !suits_threads(Cursor::new(&with(32 << 20)[..])));
    assert_eq!(unpack(&[with(4096), with(32 << 20)].concat(), 2), Ok(content.repeat(2)));
}

#[test]
fn the_threads_stop_when_the_reader_does() {
    let (file, mut start) = (in_blocks(&content(100_000), 100), [0; 150]);
    decode(Cursor::new(&file[..]), 4, |decoded| decoded.read_exact(&mut start)).unwrap().unwrap();
    assert_eq!(start, content(100_000)[..150]);
}

#[test]
fn a_header_that_lies_about_its_sizes_is_refused() {
    let file = in_blocks(&[7; 200], 100);
    let (header, rest) = file[12..].split_at(4 * (usize::from(file[12]) + 1));
    let (compressed, uncompressed, filter) = (&header[2..3], &header[3..4], &header[4..7]);
    let stating = |compressed: &[u8], uncompressed: &[u8]| {
        let mut changed = [&header[..2], compressed, uncompressed, filter].concat();
        changed.resize(changed.len().next_multiple_of(4).max(header.len() - 4), 0);
        changed[0] = changed.len() as u8 / 4;
        [&file[..12], &changed, &libdeflater::crc32(&changed).to_le_bytes(), rest].concat()
    };
    assert_eq!(stating(compressed, uncompressed), file);
    let large = |length: usize| [vec![0xff; length - 1], vec![0x7f]].concat();
    for lie in [vec![0], vec![1], vec![99], vec![101], large(2), large(8), large(9), large(10)] {
        for file in [stating(&lie, uncompressed), stating(compressed, &lie)] {
            assert!(unpack_by_blocks(&file).is_none() && unpack(&file, 2).is_err(), "{lie:?}");
        }
    }
}
