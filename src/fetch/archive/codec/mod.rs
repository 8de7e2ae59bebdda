//! The decoders, and the code that exists only for speed.

mod block_start;
pub mod gzip;
pub mod inflate;
pub mod pump;
mod slices;
pub mod xz;
pub mod zstd;

#[cfg(fuzzing)]
pub use slices::fuzz as fuzz_slices;
