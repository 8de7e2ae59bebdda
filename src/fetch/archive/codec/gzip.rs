//! Decodes gzip as the `gzip` command does: member after member, and ignoring zeros at the end.

use std::io::{self, BufRead, Read};

use flate2::bufread::GzDecoder;

/// Holds no decoder once the file has ended.
pub struct Decoder<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Decoder<R> {
    pub fn new(file: R) -> Self {
        Self(Some(GzDecoder::new(file)))
    }
}

impl<R: BufRead> Read for Decoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(mut member) = self.0.take() {
            let count = member.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                self.0 = Some(member);
                return Ok(count);
            }
            let mut rest = member.into_inner();
            if rest.fill_buf()?.first().is_some_and(|byte| *byte != 0) {
                self.0 = Some(GzDecoder::new(rest));
            } else if rest.bytes().find(|byte| !matches!(byte, Ok(0))).transpose()?.is_some() {
                return Err(io::Error::other("other data follows the gzip stream"));
            }
        }
        Ok(0)
    }
}
