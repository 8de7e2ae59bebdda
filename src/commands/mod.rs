//! Each command's work, and the command line that parses and prints.

pub mod cli;
mod operations;
