//! The custom resources and what they mean: validation, which disks and nodes a spec selects, names and reasons.
//!
//! Nothing here knows of Linux or talks to an API server.

pub mod condition;
pub mod filter;
mod glob;
pub mod kinds;
pub mod names;
pub mod owner;
pub mod quantity;
pub mod reason;
pub mod scheduling;
pub mod text;
pub mod volume;

pub use kinds::*;
pub use reason::{Finding, Reason};
