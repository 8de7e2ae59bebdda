//! What every other layer needs: errors, hints, messages, digests, variables, files and threads.

pub mod digest;
pub mod error;
pub mod exclusive;
pub mod files;
pub mod hint;
pub mod locks;
pub mod ownership;
pub mod parallel;
pub mod report;
pub mod secrets;
pub mod variables;
pub mod versioned;
