//! zstd, with a limit on the memory that a frame may ask for.

use std::io::{self, BufReader, Read};

/// 128 MiB, which is the most that zstd's own levels use.
const MAX_WINDOW_LOG: u32 = 27;

pub struct Decoder<R>(zstd::Decoder<'static, BufReader<R>>);

impl<R: Read> Decoder<R> {
    pub fn new(compressed: R) -> io::Result<Self> {
        let mut decoder = zstd::Decoder::new(compressed)?;
        decoder.window_log_max(MAX_WINDOW_LOG)?;
        Ok(Self(decoder))
    }
}

impl<R: Read> Read for Decoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // The crate gives zstd's errors only as text.
        self.0.read(buffer).map_err(|error| match error.to_string().contains("too much memory") {
            true => io::Error::other("a zstd frame needs a window larger than the limit of 128 MiB"),
            false => error,
        })
    }
}
