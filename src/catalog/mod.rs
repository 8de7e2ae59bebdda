//! What exists: products, components, parts, platforms, and the pins of NVIDIA's files.

mod artifact;
mod component;
pub mod conda;
mod correction;
pub mod drivers;
mod facts;
pub mod gpus;
pub mod host_compilers;
pub mod manylinux;
mod part;
mod pins;
mod platform;
mod product;
pub mod projects;
pub mod quirk;
pub mod redist;
pub mod requirement;
mod shared_library;
mod stub_pin;
pub mod tables;
mod version;

pub use artifact::{Artifact, Home, Layout, OtherWay, PinnedBy, Remote};
pub use component::{Component, glob};
pub use correction::Correction;
pub use facts::{Dependencies, SystemLibrary, Target};
pub use part::{Part, Parts};
pub use pins::{ArchivePin, PartPins, Pins, RedistribPin, ReleasePin, WheelName, WheelPin};
pub use platform::Platform;
pub use product::Product;
pub use shared_library::SharedLibrary;
pub use stub_pin::{Extent, RestartPoint, RestartPoints, StubPin, SymbolTables};
pub use version::Version;
