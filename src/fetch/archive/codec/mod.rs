//! The decoders, and the code that exists only for speed.

mod block_start;
pub mod gzip;
pub mod inflate;
pub mod pump;
pub mod restart;
mod slices;
pub mod xz;
pub mod zstd;

#[cfg(fuzzing)]
pub fn fuzz_deflate(deflated: &[u8]) {
    slices::fuzz(deflated);
    restart::fuzz(deflated);
}
