//! Cuts an xz file into its blocks while it arrives, and makes each a whole stream, which liblzma checks like any other.
//!
//! The section numbers are those of "The .xz File Format".

use std::io::{BufReader, Chain, Cursor, Read, Seek, Take};

use libdeflater::crc32;
use liblzma::bufread::XzDecoder;
use liblzma::stream::{Action, Stream};

use crate::digest::INPUT_BUFFER;

/// Enough for the 16 MiB dictionary of `xz -7`.
const MAX_DECODER_BYTES: u64 = 17 << 20;
/// Bounds the memory for a stream's index.
const MAX_BLOCKS: usize = 100_000;
const HAS_BOTH_SIZES: u8 = 0xc0;
const INDEX_INDICATOR: u8 = 0;

/// A block that states no sizes or needs much memory, or damage.
pub struct Unsplittable;

pub type Block<R> = XzDecoder<BufReader<Chain<Take<R>, Cursor<Vec<u8>>>>>;

pub struct Blocks<R> {
    file: R,
    /// None between two streams.
    stream: Option<StreamSoFar>,
    has_ended: bool,
}

struct StreamSoFar {
    header: Vec<u8>,
    records: Vec<Record>,
}

/// What the index says of a block (4.3).
#[derive(Clone, Copy)]
struct Record {
    unpadded_size: u64,
    uncompressed_size: u64,
}

impl<R: Read + Seek + Clone> Iterator for Blocks<R> {
    type Item = Result<Block<R>, Unsplittable>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.has_ended {
            match self.step() {
                Ok(None) => {}
                Ok(Some(block)) => return Some(Ok(block)),
                Err(Unsplittable) => {
                    self.has_ended = true;
                    return Some(Err(Unsplittable));
                }
            }
        }
        None
    }
}

impl<R: Read + Seek + Clone> Blocks<R> {
    pub fn new(file: R) -> Self {
        Self { file, stream: None, has_ended: false }
    }

    /// Passes a block, or the end of a stream.
    fn step(&mut self) -> Result<Option<Block<R>>, Unsplittable> {
        let stream = match &mut self.stream {
            Some(stream) => stream,
            none => none.insert(StreamSoFar { header: next_bytes(&mut self.file, 12)?, records: Vec::new() }),
        };
        // liblzma checks both headers before a size in them is believed.
        let mut decoder = Stream::new_stream_decoder(MAX_DECODER_BYTES, 0)?;
        decoder.process(&stream.header, &mut [], Action::Run)?;
        let first = next_bytes(&mut self.file.clone(), 1)?[0];
        if first == INDEX_INDICATOR {
            let ending = stream.ending(&stream.records);
            require(next_bytes(&mut self.file, ending.len())? == ending)?;
            self.stream = None;
            return self.skip_padding().map(|()| None);
        }
        let header = next_bytes(&mut self.file, 4 * (usize::from(first) + 1))?;
        decoder.process(&header, &mut [], Action::Run)?;
        require(header[1] & HAS_BOTH_SIZES == HAS_BOTH_SIZES && stream.records.len() < MAX_BLOCKS)?;
        let mut sizes = &header[2..];
        let (compressed_size, uncompressed_size) = (take_number(&mut sizes)?, take_number(&mut sizes)?);
        let unpadded_size = header.len() as u64 + compressed_size + stream.check_size();
        let record = Record { unpadded_size, uncompressed_size };
        stream.records.push(record);
        let length = compressed_size.next_multiple_of(4) + stream.check_size();
        let rest = self.file.clone().take(length).chain(Cursor::new(stream.ending(&[record])));
        self.file.seek_relative(length.try_into()?)?;
        Ok(Some(XzDecoder::new_stream(BufReader::with_capacity(INPUT_BUFFER, rest), decoder)))
    }

    /// 2.2.
    fn skip_padding(&mut self) -> Result<(), Unsplittable> {
        let (mut rest, mut padding) = (BufReader::new(self.file.clone()).bytes(), 0);
        self.has_ended = loop {
            match rest.next().transpose()? {
                Some(0) => padding += 1,
                next => break next.is_none(),
            }
        };
        require(padding % 4 == 0)?;
        Ok(self.file.seek_relative(padding)?)
    }
}

impl StreamSoFar {
    /// 2.1.1.2.
    fn check_size(&self) -> u64 {
        match self.header[7] {
            0 => 0,
            kind => 2 << kind.div_ceil(3),
        }
    }

    /// The index (4) and the footer (2.1.2) of a stream with these blocks. The format allows no other bytes.
    fn ending(&self, records: &[Record]) -> Vec<u8> {
        let mut index = vec![INDEX_INDICATOR];
        put_number(&mut index, records.len() as u64);
        for record in records {
            put_number(&mut index, record.unpadded_size);
            put_number(&mut index, record.uncompressed_size);
        }
        index.resize(index.len().next_multiple_of(4), 0);
        let footer = [&(index.len() as u32 / 4).to_le_bytes(), &self.header[6..8]].concat();
        [&index[..], &crc32(&index).to_le_bytes(), &crc32(&footer).to_le_bytes(), &footer, b"YZ"].concat()
    }
}

/// The cause is dropped, since the decoder for the whole file will name it.
impl<E: std::error::Error> From<E> for Unsplittable {
    fn from(_: E) -> Self {
        Self
    }
}

fn require(holds: bool) -> Result<(), Unsplittable> {
    holds.then_some(()).ok_or(Unsplittable)
}

fn next_bytes(file: &mut impl Read, count: usize) -> Result<Vec<u8>, Unsplittable> {
    let mut bytes = vec![0; count];
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}

/// Seven bits a byte, lowest first, in at most nine bytes (1.2).
fn take_number(bytes: &mut &[u8]) -> Result<u64, Unsplittable> {
    let length = bytes.iter().take(9).position(|byte| *byte < 0x80).ok_or(Unsplittable)? + 1;
    let own;
    (own, *bytes) = bytes.split_at(length);
    Ok(own.iter().rfold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
}

fn put_number(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}
