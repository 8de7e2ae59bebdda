//! ELF files, link stubs, the model of glibc's loader, and what is installed on this machine.

pub mod discover;
pub mod host_compiler;
pub mod loader;
pub mod stub;
