//! Decides what a node does with its disks: a pure function from a [`NodeState`] to a [`Plan`].
//!
//! The whole node is planned at once, so two resources cannot race for a disk. Each disk of ours has a [`Record`],
//! whose [`Stage`] changes only by an [`Event`]. `transition` has the diagram.
//!
//! A plan may come from a stale cache and may be cut short after any step. So every step that relies on the cluster's
//! state carries a precondition or follows a live read, and a record is saved before what it announces.
//!
//! Start at [`plan`]. `intake` takes a disk, `lifecycle` follows it, and `lifecycle::erase` alone makes a [`Permit`].
//!
//! This crate is internal. Its public items may change in any release.

mod assign;
mod attachments;
mod contents;
mod discovery;
mod intake;
mod lifecycle;
mod links;
mod manifest;
mod memory;
mod needs;
mod obstacles;
mod pins;
mod plan;
mod preview;
mod record;
mod report;
mod stage;
mod state;
mod step;
mod survey;
mod system_partitions;
mod transition;
mod view;

pub use attachments::{Attachment, Attachments};
pub use contents::Fingerprint;
pub use discovery::discover;
pub use lifecycle::{Permit, WIPES_AT_ONCE};
pub use memory::{LeftVolume, Memory, remember};
pub use needs::Needs;
pub use pins::Pin;
pub use plan::{Plan, plan};
pub use preview::{preview, report_from_discovery};
pub use record::{Ledger, Placement, Record};
pub use report::warnings;
pub use stage::{Cause, Content, Hold, Stage, Wipe};
pub use state::{Class, DeviceLink, Machine, NodeState, Reading, Resolution, Seen, Settings};
pub use step::{Notice, Step, Subject, Task, VolumeRef};
pub use transition::Event;
