//! Inflates a zip member in bounded memory, and checks its CRC-32.

use std::io::{self, BufReader, Cursor, Read};

use flate2::CrcReader;
use flate2::bufread::DeflateDecoder;

use super::slices::SlicingInflater;
use crate::base::digest::{BUFFER, INPUT_BUFFER};

/// Only the longest members set the pace of a fetch, and they are too few for the slices' buffers to add up.
const WORTH_SLICING: u64 = 180_000_000;

/// The sizes are those that the zip directory claims.
pub fn reader<'a>(mut deflated: impl Read + 'a, deflated_size: u64, size: u64) -> io::Result<Box<dyn Read + 'a>> {
    // libdeflate needs a member whole, in memory. Without it, fetching the CUDA 13 set's headers takes 12% longer.
    if deflated_size.max(size) <= BUFFER as u64 {
        let (mut input, mut output) = (vec![0; deflated_size as usize], vec![0; size as usize]);
        deflated.read_exact(&mut input)?;
        return Ok(match libdeflater::Decompressor::new().deflate_decompress(&input, &mut output) {
            Ok(length) if length == output.len() => Box::new(Cursor::new(output)),
            // zlib's error says what is wrong with the member.
            _ => Box::new(DeflateDecoder::new(Cursor::new(input))),
        });
    }
    if is_worth_slicing(deflated_size, size) {
        return Ok(Box::new(SlicingInflater::new(deflated)));
    }
    Ok(Box::new(DeflateDecoder::new(BufReader::with_capacity(INPUT_BUFFER, deflated))))
}

/// A member that shrank less is mostly stored blocks, which zlib copies just as fast. With one that shrank more,
/// the output of a slice would not fit its buffer.
fn is_worth_slicing(deflated_size: u64, size: u64) -> bool {
    deflated_size >= WORTH_SLICING && (1.2..2.0).contains(&(size as f64 / deflated_size as f64))
}

/// Reports an error in place of the end of `content`, unless what was read has the expected CRC-32.
pub struct CrcChecked<'a, R> {
    content: CrcReader<R>,
    expected: u32,
    name: &'a str,
}

impl<'a, R: Read> CrcChecked<'a, R> {
    pub fn new(content: R, expected: u32, name: &'a str) -> Self {
        Self { content: CrcReader::new(content), expected, name }
    }
}

impl<R: Read> Read for CrcChecked<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.content.read(buffer)?;
        if count == 0 && !buffer.is_empty() && self.content.crc().sum() != self.expected {
            return Err(io::Error::other(format!("the member {:?} has the wrong CRC-32", self.name)));
        }
        Ok(count)
    }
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
            let inflate = |deflated: &[u8], claimed| read(reader(deflated, deflated.len() as u64, claimed as u64)?);
            for claimed in [0, size - 1, size, size + 1] {
                assert!(inflate(&deflated, claimed).unwrap() == content, "{claimed} for {size}");
            }
            assert!(inflate(&deflated[..deflated.len() / 2], size).is_err(), "{size}");
        }
    }

    #[test]
    fn nccl_is_sliced_for_cuda_12_and_not_for_cuda_13() {
        assert!(is_worth_slicing(322_537_125, 430_126_192) && !is_worth_slicing(196_416_213, 217_995_896));
    }
}
