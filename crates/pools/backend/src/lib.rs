//! Where a pool's volumes lie, and how they become devices and mounts.
//!
//! A [`Backend`] finds a pool's [`Store`]s, and a store keeps volumes and hands each out as a [`Device`]. Formatting,
//! mounting, growing and freezing work on a device, and so are the same for every back end. Every call here blocks.
//!
//! Start at [`Store`]. `directory` is the back end that keeps each volume as a file behind a loop device.
//!
//! This crate is internal. Its public items may change in any release.

mod directory;
mod error;
pub mod filesystem;
mod freeze;
mod ioctl;
pub mod mounts;

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

pub use directory::Directories;
pub use error::Error;
pub use freeze::{Freezer, Stillness};
use lso_api::pool::PoolSpec;
use lso_api::scheduling::NodeFacts;
use lso_api::{Finding, PoolPathReport};
use lso_pool_plan::{Permit, Record, Survey};

pub trait Backend: Send + Sync {
    /// The stores that `spec` names on this node, and those of `known` that have volumes. `spec` is `None` for a pool
    /// that is gone or does not select the node.
    fn stores(
        &self,
        pool: &str,
        spec: Option<&PoolSpec>,
        known: &[PoolPathReport],
        node: &NodeFacts,
    ) -> Vec<Arc<dyn Store>>;
}

/// One place in which one pool keeps volumes, each with its record. Two calls must not work on one volume at once.
pub trait Store: Send + Sync {
    /// What users call it.
    fn path(&self) -> &str;

    /// Whether the pool's spec names it.
    fn is_listed(&self) -> bool;

    /// Comes before all else, and prepares a new store. Later calls fail if another disk has taken its place.
    fn survey(&self) -> Result<Survey, Finding>;

    /// Durable when it returns.
    fn save(&self, record: &Record) -> Result<(), Error>;

    /// Removes the record of a volume that has no data.
    fn forget(&self, id: &str) -> Result<(), Error>;

    /// Makes the volume, or grows it, to the record's size. New bytes read as zeros. If that fails, it keeps its size.
    fn allocate(&self, record: &Record) -> Result<(), Error>;

    /// The volume's bytes, for another to be a copy of.
    fn open(&self, id: &str) -> Result<File, Error>;

    /// Gives a new volume the bytes of `source`. Returns whether they are all of one instant, even if the source was
    /// written to meanwhile.
    fn fill(&self, record: &Record, source: &File) -> Result<bool, Error>;

    /// Whether every byte of it is zero.
    fn is_blank(&self, id: &str) -> Result<bool, Error>;

    /// The only way to remove a volume's data. It leaves the record, and fails while the volume is mounted.
    fn erase(&self, permit: &Permit) -> Result<(), Error>;

    /// The volume's device, if it is attached.
    fn device(&self, id: &str) -> Result<Option<Device>, Error>;

    /// Returns the device that it has, if any, at the record's size.
    fn attach(&self, record: &Record) -> Result<Device, Error>;

    /// Fails while the volume is mounted.
    fn detach(&self, id: &str) -> Result<(), Error>;
}

/// A block device.
#[derive(Clone, Debug, PartialEq)]
pub struct Device {
    pub path: PathBuf,
    pub number: u64,
}
