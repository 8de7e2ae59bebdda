//! ELF files, their device code, link stubs, the model of glibc's loader, and what is installed on this machine.

pub mod device_code;
pub mod discover;
pub mod driver;
pub mod host_compiler;
pub mod loader;
pub mod stub;
pub mod timed_command;
