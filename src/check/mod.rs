//! Judges a wheel or an environment by the model of glibc's loader.

pub mod audit;
pub mod doctor;
