//! What exists: products, components, parts, platforms, and the pins of NVIDIA's files.

mod artifact;
mod component;
pub mod gpus;
mod part;
mod pins;
mod platform;
mod product;
pub mod quirk;
pub mod redist;
mod stub_pin;
pub mod tables;
mod version;

pub use artifact::{Artifact, Home, Layout, PinnedBy, Remote};
pub use component::{Component, SystemLibrary, Target, glob};
pub use part::{Part, Parts};
pub use pins::{ArchivePin, ManifestPin, PartPins, Pins, ReleasePin, WheelName, WheelPin};
pub use platform::Platform;
pub use product::Product;
pub use stub_pin::{Extent, StubPin, SymbolTables};
pub use version::Version;
