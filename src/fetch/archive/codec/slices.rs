//! Inflates a long deflate stream with libdeflate, which is faster than zlib but takes only whole streams.
//!
//! The stream is cut where a block seems to start, and each slice is wrapped to make it a whole stream. Before it goes
//! a stored block with the earlier output that it may refer to, and after it a final stored block with a marker. If the
//! marker comes out at the end, the cut did lie between two blocks. zlib takes over for the end of the stream, or from
//! where no good cut is found. Since cuts are guesses, the caller must check the output's CRC-32.
//!
//! With libdeflate and slicing, a cold fetch of NCCL for CUDA 12 takes 16% less processor time.

use std::io::{self, BufReader, Cursor, Read};
use std::mem;
use std::ops::Range;

use flate2::bufread::DeflateDecoder;

use super::block_start;
use super::pump::fill;
use crate::base::digest::BUFFER;

/// How far back deflate may refer.
const WINDOW: usize = 32 << 10;
const STORED_HEADER: usize = 5;
const PREFIX: usize = STORED_HEADER + WINDOW;
const MARK: &[u8] = b"\xf7\x1ccudapin's cut\x9d";

#[derive(Clone, Copy)]
struct Limits {
    /// What is read before each search for a cut.
    step: usize,
    /// The shortest slice. Without this limit, an odd stream could cost a whole search for every few bytes.
    shortest_slice: usize,
    input: usize,
    output: usize,
}

const LIMITS: Limits = Limits { step: 1 << 20, shortest_slice: 32 << 10, input: 2 << 20, output: 4 << 20 };

pub struct SlicingInflater<'a> {
    source: Box<dyn Read + 'a>,
    limits: Limits,
    libdeflate: libdeflater::Decompressor,
    /// The window as a stored block, then, up to `filled`, what has been read since the last cut.
    input: Vec<u8>,
    filled: usize,
    output: Vec<u8>,
    unread: Range<usize>,
    zlib: Option<Box<dyn Read + 'a>>,
}

impl<'a> SlicingInflater<'a> {
    pub fn new(deflated: impl Read + 'a) -> Self {
        Self::with_limits(deflated, LIMITS)
    }

    fn with_limits(deflated: impl Read + 'a, limits: Limits) -> Self {
        let mut input = vec![0; PREFIX + limits.input];
        input[..STORED_HEADER].copy_from_slice(&stored_header(false, WINDOW));
        Self {
            source: Box::new(deflated),
            limits,
            libdeflate: libdeflater::Decompressor::new(),
            input,
            filled: PREFIX,
            output: vec![0; limits.output],
            unread: 0..0,
            zlib: None,
        }
    }

    fn advance(&mut self) -> io::Result<()> {
        let mut guess = None;
        while guess.is_none() && self.read_more()? {
            guess = self.guess_cut_before(self.filled);
        }
        while let Some(cut) = guess {
            if self.inflate_until(cut) {
                return Ok(());
            }
            // The guess was wrong, or the output does not fit.
            guess = self.guess_cut_before(PREFIX.midpoint(cut));
        }
        self.hand_over_to_zlib()
    }

    fn guess_cut_before(&self, end: usize) -> Option<usize> {
        let start = PREFIX + self.limits.shortest_slice;
        Some(start + block_start::guess_last(self.input.get(start..end)?)?)
    }

    fn read_more(&mut self) -> io::Result<bool> {
        let end = self.input.len().min(self.filled + self.limits.step);
        let count = fill(&mut self.source, &mut self.input[self.filled..end])?;
        self.filled += count;
        Ok(count > 0)
    }

    fn inflate_until(&mut self, cut: usize) -> bool {
        let mut ending = [&stored_header(true, MARK.len()), MARK].concat();
        let end = cut + ending.len();
        self.input[cut..end].swap_with_slice(&mut ending);
        let length = self.libdeflate.deflate_decompress(&self.input[..end], &mut self.output).unwrap_or(0);
        self.input[cut..end].swap_with_slice(&mut ending);
        let Some(fresh) = self.output.get(WINDOW..length).and_then(|output| output.strip_suffix(MARK)) else {
            return false;
        };
        self.unread = WINDOW..WINDOW + fresh.len();
        self.input[STORED_HEADER..PREFIX].copy_from_slice(&self.output[self.unread.end - WINDOW..self.unread.end]);
        self.input.copy_within(cut..self.filled, PREFIX);
        self.filled -= cut - PREFIX;
        true
    }

    fn hand_over_to_zlib(&mut self) -> io::Result<()> {
        self.output = Vec::new();
        self.input.truncate(self.filled);
        let source = BufReader::with_capacity(BUFFER, mem::replace(&mut self.source, Box::new(io::empty())));
        let zlib = DeflateDecoder::new(Cursor::new(mem::take(&mut self.input)).chain(source));
        self.zlib.insert(Box::new(zlib)).read_exact(&mut [0; WINDOW])
    }
}

impl Read for SlicingInflater<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() && self.zlib.is_none() {
            self.advance()?;
        }
        match &mut self.zlib {
            Some(zlib) => zlib.read(buffer),
            None => (&self.output[self.unread.clone()]).read(buffer).inspect(|count| self.unread.start += count),
        }
    }
}

fn stored_header(is_final: bool, length: usize) -> [u8; STORED_HEADER] {
    let [low, high] = (length as u16).to_le_bytes();
    [is_final.into(), low, high, !low, !high]
}

/// Whatever zlib inflates gives the same content in slices.
#[cfg(fuzzing)]
pub fn fuzz(deflated: &[u8]) {
    const TINY: Limits = Limits { step: 1 << 10, shortest_slice: 16, input: 4 << 10, output: 64 << 10 };
    let (mut expected, mut sliced) = (Vec::new(), Vec::new());
    let is_valid = DeflateDecoder::new(deflated).read_to_end(&mut expected).is_ok();
    let outcome = SlicingInflater::with_limits(deflated, TINY).read_to_end(&mut sliced);
    assert!(!is_valid || (outcome.is_ok() && sliced == expected));
}

#[cfg(test)]
mod tests {
    use flate2::{Compress, Compression, FlushCompress};
    use proptest::prelude::*;

    use super::*;
    use crate::fetch::archive::codec::inflate::CrcChecked;

    const SMALL: Limits = Limits { step: 4 << 10, shortest_slice: 64, input: 40 << 10, output: 100 << 10 };

    /// Short words from a short list, so that matches reach back across cuts.
    fn words(length: usize, seed: u64) -> Vec<u8> {
        let mut random = fastrand::Rng::with_seed(seed);
        let word = |number: u64| {
            let mut letters = fastrand::Rng::with_seed(number);
            (0..3 + number % 6).map(move |_| letters.lowercase() as u8)
        };
        std::iter::repeat_with(|| random.u64(..2000)).flat_map(word).take(length).collect()
    }

    fn deflate(pieces: &[(Vec<u8>, FlushCompress)], level: u32) -> Vec<u8> {
        let mut compress = Compress::new(Compression::new(level), false);
        let mut deflated =
            Vec::with_capacity(pieces.iter().map(|(bytes, _)| 2 * bytes.len() + 100).sum::<usize>() + 100);
        for (bytes, flush) in pieces.iter().chain([&(Vec::new(), FlushCompress::Finish)]) {
            compress.compress_vec(bytes, &mut deflated, *flush).unwrap();
        }
        deflated
    }

    /// Content, and its stream, in which a block starts on a byte boundary every few kilobytes.
    fn many_blocks(count: u64) -> (Vec<u8>, Vec<u8>) {
        let pieces: Vec<_> = (0..count).map(|seed| (words(4000, seed), FlushCompress::Sync)).collect();
        (content_of(&pieces), deflate(&pieces, 6))
    }

    fn content_of(pieces: &[(Vec<u8>, FlushCompress)]) -> Vec<u8> {
        pieces.iter().flat_map(|(bytes, _)| bytes).copied().collect()
    }

    fn inflate(deflated: impl Read, crc: u32) -> io::Result<Vec<u8>> {
        let mut output = Vec::new();
        CrcChecked::new(SlicingInflater::with_limits(deflated, SMALL), crc, "").read_to_end(&mut output).map(|_| output)
    }

    /// The first `length` bytes come out with no help from zlib, and the whole is right.
    fn assert_sliced_until(length: usize, deflated: &[u8], content: &[u8], limits: Limits) {
        let mut inflater = SlicingInflater::with_limits(deflated, limits);
        let mut output = vec![0; length];
        inflater.read_exact(&mut output).unwrap();
        assert!(inflater.zlib.is_none());
        inflater.read_to_end(&mut output).unwrap();
        assert!(output == content);
    }

    fn piece() -> impl Strategy<Value = (Vec<u8>, FlushCompress)> {
        let noise = |(length, seed)| {
            let mut bytes = vec![0; length];
            fastrand::Rng::with_seed(seed).fill(&mut bytes);
            bytes
        };
        let bytes = prop_oneof![
            12 => (0..9000_usize, any::<u64>()).prop_map(|(length, seed)| words(length, seed)),
            2 => (0..9000_usize, any::<u64>()).prop_map(noise),
            1 => (0..90_000_usize).prop_map(|length| vec![0; length]),
            1 => (1..5_u64).prop_map(|count| many_blocks(count).1),
            1 => Just(MARK.to_vec()),
        ];
        (bytes, prop::sample::select(&[FlushCompress::None, FlushCompress::Partial, FlushCompress::Sync][..]))
    }

    #[test]
    fn an_ordinary_stream_is_sliced_several_times() {
        let content = words(9 << 20, 1);
        let deflated = deflate(&[(content.clone(), FlushCompress::None)], 6);
        assert_sliced_until(6 << 20, &deflated, &content, LIMITS);
    }

    #[test]
    fn a_block_start_inside_stored_bytes_is_no_cut() {
        let (_, inner) = many_blocks(20);
        assert!(block_start::guess_last(&inner).is_some());
        let outer = deflate(&[(inner.clone(), FlushCompress::None)], 0);
        assert!(inflate(&outer[..], libdeflater::crc32(&inner)).unwrap() == inner);
    }

    #[test]
    fn a_slice_whose_output_does_not_fit_is_shortened() {
        let piece = |seed| ([words(600, seed), vec![0; 20_000]].concat(), FlushCompress::Sync);
        let pieces: Vec<_> = (0..40).map(piece).collect();
        let (content, deflated) = (content_of(&pieces), deflate(&pieces, 6));
        assert_sliced_until(SMALL.output, &deflated, &content, SMALL);
    }

    #[test]
    fn the_sources_own_error_comes_through() {
        struct Broken;
        impl Read for Broken {
            fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
                Err(io::ErrorKind::ConnectionReset.into())
            }
        }
        let (content, deflated) = many_blocks(20);
        let error = inflate(deflated[..deflated.len() / 2].chain(Broken), libdeflater::crc32(&content)).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::ConnectionReset);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_stream_gives_its_content(pieces in prop::collection::vec(piece(), 0..24), level in 0..10_u32) {
            let content = content_of(&pieces);
            prop_assert!(inflate(&deflate(&pieces, level)[..], libdeflater::crc32(&content)).unwrap() == content);
        }

        #[test]
        fn a_damaged_stream_gives_no_other_content(place in any::<prop::sample::Index>(), change in 1..=255_u8, is_cut_off in any::<bool>()) {
            let (content, mut deflated) = many_blocks(12);
            let place = place.index(deflated.len());
            if is_cut_off { deflated.truncate(place) } else { deflated[place] ^= change }
            prop_assert!(inflate(&deflated[..], libdeflater::crc32(&content)).ok().is_none_or(|output| output == content));
        }
    }
}
