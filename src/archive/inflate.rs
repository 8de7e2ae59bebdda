//! Picks the fastest way to inflate a zip member in bounded memory.

use std::io::{self, BufReader, Cursor, Read};

use flate2::bufread::DeflateDecoder;
use libdeflater::{DecompressionError, Decompressor};

use super::slices::SlicingInflater;
use crate::digest::BUFFER;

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
        // One byte more shows a member that is larger than it claims.
        let (mut input, mut output) = (vec![0; deflated_size as usize], vec![0; size as usize + 1]);
        deflated.read_exact(&mut input)?;
        match Decompressor::new().deflate_decompress(&input, &mut output) {
            Ok(length) => output.truncate(length),
            Err(DecompressionError::InsufficientSpace) => {}
            Err(DecompressionError::BadData) => return Err(io::Error::other("corrupt deflate stream")),
        }
        return Ok(Box::new(Cursor::new(output)));
    }
    // One that hardly shrank is mostly stored blocks, which zlib copies as fast.
    if deflated_size >= WORTH_SLICING && size / 6 >= deflated_size / 5 {
        return Ok(Box::new(SlicingInflater::new(deflated, crc)));
    }
    Ok(Box::new(DeflateDecoder::new(BufReader::with_capacity(BUFFER, deflated))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inflated_length(content: &[u8], claimed: usize, keep: fn(usize) -> usize) -> io::Result<u64> {
        let mut deflated = Vec::new();
        flate2::read::DeflateEncoder::new(content, flate2::Compression::fast()).read_to_end(&mut deflated)?;
        deflated.truncate(keep(deflated.len()));
        io::copy(&mut reader(&deflated[..], deflated.len() as u64, claimed as u64, 0)?, &mut io::sink())
    }

    #[test]
    fn a_false_size_or_a_short_stream_shows_on_both_sides_of_the_limit() {
        for size in [2, BUFFER - 1, BUFFER, BUFFER + 1] {
            let content: Vec<u8> = (0..size).map(|index| (index % 251) as u8).collect();
            for claimed in [0, size - 1, size, size + 1] {
                let length = inflated_length(&content, claimed, |all| all).unwrap();
                assert_eq!(length == claimed as u64, claimed == size, "{claimed} for {size}");
            }
            assert!(inflated_length(&content, size, |all| all / 2).is_err(), "{size}");
        }
    }
}
