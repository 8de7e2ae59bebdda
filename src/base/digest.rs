//! SHA-256 digests.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use sha2::Digest;

use crate::base::error::{Error, Result};

/// Large enough to make system calls rare.
pub const BUFFER: usize = 256 << 10;
/// What a hasher or an inflater reads at a time. It stays in a core's cache beside the inflater's output.
pub const INPUT_BUFFER: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Sha256(pub [u8; 32]);

impl Sha256 {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        let mut hasher = Hasher::default();
        hasher.update(bytes.as_ref());
        hasher.finish()
    }

    pub fn of_reader(reader: impl Read) -> io::Result<Self> {
        let mut reader = BufReader::with_capacity(INPUT_BUFFER, reader);
        let mut hasher = Hasher::default();
        loop {
            let chunk = reader.fill_buf()?;
            if chunk.is_empty() {
                return Ok(hasher.finish());
            }
            hasher.update(chunk);
            let length = chunk.len();
            reader.consume(length);
        }
    }

    pub fn of_file(path: &Path) -> io::Result<Self> {
        Self::of_reader(fs_err::File::open(path)?)
    }
}

#[derive(Clone)]
pub enum Hasher {
    Sha2(sha2::Sha256),
    /// For processors without SHA instructions. AWS-LC has vector code for them, and TLS links it anyway.
    /// On a Skylake Xeon, a cold fetch took half as long again with `sha2`.
    AwsLc(aws_lc_rs::digest::Context),
}

impl Default for Hasher {
    fn default() -> Self {
        if has_sha_instructions() { Self::Sha2(sha2::Sha256::new()) } else { Self::aws_lc() }
    }
}

impl Hasher {
    fn aws_lc() -> Self {
        Self::AwsLc(aws_lc_rs::digest::Context::new(&aws_lc_rs::digest::SHA256))
    }

    pub fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Sha2(hasher) => hasher.update(bytes),
            Self::AwsLc(hasher) => hasher.update(bytes),
        }
    }

    pub fn finish(self) -> Sha256 {
        Sha256(match self {
            Self::Sha2(hasher) => hasher.finalize().into(),
            Self::AwsLc(hasher) => hasher.finish().as_ref().try_into().expect("SHA-256 gives 32 bytes"),
        })
    }
}

fn has_sha_instructions() -> bool {
    cfg_select! {
        target_arch = "x86_64" => std::arch::is_x86_feature_detected!("sha"),
        target_arch = "aarch64" => std::arch::is_aarch64_feature_detected!("sha2"),
        _ => false,
    }
}

impl FromStr for Sha256 {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut digest = [0; 32];
        // The length also rules out a leading `0x`, which the decoder would skip.
        let digits = text.trim();
        if digits.len() != 64 || const_hex::decode_to_slice(digits, &mut digest).is_err() {
            return Err(Error::request(format!("{text:?} is not a SHA-256 digest of 64 hexadecimal digits")));
        }
        Ok(Self(digest))
    }
}

impl fmt::Display for Sha256 {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&const_hex::encode(self.0))
    }
}

impl TryFrom<String> for Sha256 {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Sha256> for String {
    fn from(digest: Sha256) -> Self {
        digest.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The example of FIPS 180-2, appendix B.1.
    #[test]
    fn both_hashers_give_the_standard_digest() {
        for mut hasher in [Hasher::Sha2(sha2::Sha256::new()), Hasher::aws_lc()] {
            hasher.update(b"a");
            hasher.update(b"bc");
            assert_eq!(hasher.finish().to_string(), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
        }
    }
}
