//! Firmware projects for Cargo, made from the files in `template/`.

pub mod fit;
pub mod folder;
pub mod frame;
pub mod model;
mod platforms;
pub mod report;
mod template;
