//! Decodes xz with liblzma, on several threads where the file allows it.

use std::io::{self, BufRead, BufReader, Read};

use liblzma::bufread::XzDecoder;
use liblzma::stream::{CONCATENATED, MtStreamBuilder, Stream};

use crate::base::digest::BUFFER;

/// Enough for the 64 MiB dictionary of `xz -9`.
const MAX_DECODER_BYTES: u64 = 200 << 20;
/// liblzma uses fewer threads to stay below this. Each thread holds a whole block, packed and unpacked.
const MAX_BYTES_FOR_THREADS: u64 = 160 << 20;

/// Whether the first block states its sizes, as `xz -T` writes it. Only such blocks can be decoded at the same time.
pub fn suits_threads(mut file: impl Read) -> bool {
    // The block's flags follow the stream's header of 12 bytes and the block header's length.
    const HAS_BOTH_SIZES: u8 = 0xc0;
    let mut start = [0; 14];
    file.read_exact(&mut start).is_ok() && start[13] & HAS_BOTH_SIZES == HAS_BOTH_SIZES
}

/// liblzma's threaded decoder fails where a thread cannot start, and stops after the first stream of a file.
/// In both cases the plain decoder takes over, and skips what has been read already.
pub struct Decoder<R: Read> {
    threaded: Option<XzDecoder<BufReader<R>>>,
    read_by_threads: u64,
    plain: XzDecoder<BufReader<R>>,
}

impl<R: Read + Clone> Decoder<R> {
    pub fn new(file: R, threads: usize) -> io::Result<Self> {
        let decoder = |stream| XzDecoder::new_stream(BufReader::with_capacity(BUFFER, file.clone()), stream);
        let mut builder = MtStreamBuilder::new();
        builder.threads(threads as u32).memlimit_threading(MAX_BYTES_FOR_THREADS).memlimit_stop(MAX_DECODER_BYTES);
        Ok(Self {
            threaded: (threads > 1).then(|| builder.decoder()).transpose()?.map(decoder),
            read_by_threads: 0,
            plain: decoder(Stream::new_stream_decoder(MAX_DECODER_BYTES, CONCATENATED)?),
        })
    }
}

impl<R: Read> Read for Decoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(threaded) = &mut self.threaded {
            if let Ok(count) = threaded.read(buffer)
                && (count > 0 || threaded.get_mut().fill_buf()?.is_empty())
            {
                self.read_by_threads += count as u64;
                return Ok(count);
            }
            self.threaded = None;
            io::copy(&mut self.plain.by_ref().take(self.read_by_threads), &mut io::sink())?;
        }
        self.plain.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;

    use super::*;

    fn in_blocks(content: &[u8]) -> Vec<u8> {
        let stream =
            MtStreamBuilder::new().preset(0).threads(2).block_size(4096).check(liblzma::stream::Check::Crc64).encoder();
        let mut encoder = liblzma::write::XzEncoder::new_stream(Vec::new(), stream.unwrap());
        encoder.write_all(content).unwrap();
        encoder.finish().unwrap()
    }

    fn decode(file: &[u8], threads: usize) -> Option<Vec<u8>> {
        let mut content = Vec::new();
        Decoder::new(file, threads).unwrap().read_to_end(&mut content).ok().map(|_| content)
    }

    fn content() -> Vec<u8> {
        (0..20_000_u32).map(|index| (index * index / 7) as u8).collect()
    }

    #[test]
    fn threads_are_used_only_for_blocks_that_state_their_sizes() {
        assert!(suits_threads(&in_blocks(&content())[..]));
        assert!(!suits_threads(&liblzma::encode_all(&content()[..], 0).unwrap()[..]));
    }

    #[test]
    fn every_stream_of_a_file_is_read() {
        let file = [in_blocks(&content()), vec![0; 8], in_blocks(b"more"), vec![0; 4]].concat();
        assert_eq!(decode(&file, 3), Some([&content()[..], b"more"].concat()));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn threads_judge_a_damaged_file_as_one_thread_does(place in any::<prop::sample::Index>(), change in 0..=255_u8, is_cut_off in any::<bool>()) {
            let mut file = in_blocks(&content());
            let place = place.index(file.len());
            if is_cut_off { file.truncate(place) } else { file[place] ^= change }
            prop_assert!(decode(&file, 3) == decode(&file, 1));
        }
    }
}
