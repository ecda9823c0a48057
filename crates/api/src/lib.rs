//! The custom resources and what they mean: validation, which disks and nodes a spec selects, names and reasons.
//!
//! Nothing here knows of Linux or talks to an API server.

pub mod condition;
pub mod filter;
mod glob;
mod kinds;
pub mod names;
pub mod owner;
pub mod quantity;
mod reason;
pub mod scheduling;
pub mod text;
pub mod volume;

pub use kinds::*;
pub use reason::{Finding, Reason};
