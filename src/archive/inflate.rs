//! Picks the fastest way to inflate a zip member in bounded memory.

use std::io::{self, BufReader, Cursor, Read};

use flate2::bufread::DeflateDecoder;
use libdeflater::Decompressor;

use super::slices::SlicingInflater;
use crate::digest::{BUFFER, INPUT_BUFFER};

/// Only the longest members set the pace, and they are too few for their buffers to add up.
const WORTH_SLICING: u64 = 180_000_000;

/// The sizes and the CRC-32 are what the zip directory claims.
pub fn reader<'a>(
    mut deflated: impl Read + 'a,
    deflated_size: u64,
    size: u64,
    crc: u32,
) -> io::Result<Box<dyn Read + 'a>> {
    if deflated_size.max(size) <= BUFFER as u64 {
        let (mut input, mut output) = (vec![0; deflated_size as usize], vec![0; size as usize]);
        deflated.read_exact(&mut input)?;
        return Ok(match Decompressor::new().deflate_decompress(&input, &mut output) {
            Ok(length) if length == output.len() => Box::new(Cursor::new(output)),
            // zlib shows what is wrong with it.
            _ => Box::new(DeflateDecoder::new(Cursor::new(input))),
        });
    }
    // One that shrank less is mostly stored blocks, which zlib copies as fast. Slices of one that shrank more overflow.
    if deflated_size >= WORTH_SLICING && (1.2..2.0).contains(&(size as f64 / deflated_size as f64)) {
        return Ok(Box::new(SlicingInflater::new(deflated, crc)));
    }
    Ok(Box::new(DeflateDecoder::new(BufReader::with_capacity(INPUT_BUFFER, deflated))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn deflate(content: &[u8]) -> Vec<u8> {
        read(flate2::read::DeflateEncoder::new(content, flate2::Compression::fast())).unwrap()
    }

    fn read(mut reader: impl Read) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes).map(|_| bytes)
    }

    #[test]
    fn a_false_size_changes_no_content_and_a_short_stream_fails() {
        for size in [12, BUFFER, BUFFER + 1] {
            let content: Vec<u8> = (0..size).map(|index| (index % 251) as u8).collect();
            let deflated = deflate(&content);
            let inflate = |deflated: &[u8], claimed| read(reader(deflated, deflated.len() as u64, claimed as u64, 0)?);
            for claimed in [0, size - 1, size, size + 1] {
                assert!(inflate(&deflated, claimed).unwrap() == content, "{claimed} for {size}");
            }
            assert!(inflate(&deflated[..deflated.len() / 2], size).is_err(), "{size}");
        }
    }

    /// Only slicing looks at the CRC-32.
    #[test]
    fn nccl_is_sliced_for_cuda_12_and_not_for_cuda_13() {
        let is_sliced =
            |deflated_size, size| read(reader(&deflate(b"a")[..], deflated_size, size, 0).unwrap()).is_err();
        assert!(is_sliced(322_537_125, 430_126_192) && !is_sliced(196_416_213, 217_995_896));
    }
}
