//! Tables and snapshots of single decisions, above all for hardware that the test bed's loop disks cannot be.
#![allow(clippy::unwrap_used)]

mod clouds;
mod corpus;
mod crowd;
mod hardware;
mod node;
mod volumes;
