//! Renders the cluster objects that LocalVolumes, LocalVolumeSets and discovery need, and derives their status.
//!
//! One pass covers the whole namespace: [`observe`] takes a snapshot, [`plan`] turns it into steps, and [`apply`]
//! performs them. The controller never sees a disk.

mod apply;
mod directories;
mod drift;
mod election;
mod metrics;
mod objects;
mod observe;
mod plan;
pub mod render;
mod run;
mod settings;
mod snapshot;

pub use run::{Error, run};
pub use settings::{AgentSettings, DirectorySettings, Settings};
