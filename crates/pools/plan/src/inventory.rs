//! What the node's pools hold.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use lso_api::Finding;
use lso_api::pool::{Pool, PoolSpec};
use lso_api::scheduling::NodeFacts;

use crate::record::VolumeRecord;

#[derive(Clone, Debug, Default)]
pub struct Inventory {
    pub node: NodeFacts,
    /// By name.
    pub pools: BTreeMap<String, Pool>,
    pub stores: Vec<StoreState>,
}

/// One place in which one pool keeps volumes.
#[derive(Clone, Debug)]
pub struct StoreState {
    pub pool: String,
    pub path: String,
    /// Whether the pool's spec names it. Any other is served only for the volumes that it has.
    pub is_listed: bool,
    /// Where its filesystem was mounted, and whether it had volumes, when it was last usable.
    pub mount_point: String,
    pub in_use: bool,
    /// Empty for a directory.
    pub disks: Vec<StoreDisk>,
    pub survey: Result<Survey, Finding>,
    /// A survey is under way, so `survey` is an earlier one, with what the agent itself has changed since.
    pub is_late: bool,
    /// That survey will find space that the agent has given back.
    pub is_gaining_room: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Survey {
    /// Equal for stores that share their space.
    pub device: u64,
    /// With `device`, equal for two paths to one store.
    pub inode: u64,
    pub mount_point: String,
    pub size: u64,
    pub available: u64,
    /// Set if something other than bytes limits how many volumes fit.
    pub volume_limit: Option<VolumeLimit>,
    /// Whether space that is set aside here can always be written.
    pub can_reserve: bool,
    pub is_read_only: bool,
    /// Whether the kubelet evicts pods when this filesystem runs low.
    pub is_kubelets: bool,
    pub copies: Copies,
    /// Why it takes no new volume, although those that it has can be listed and erased.
    pub problem: Option<Finding>,
    /// Why a directory's disk is to get no new volumes, although it works: it is cordoned, or failing.
    pub out_of_service: Option<Finding>,
    pub passphrase_changed: Option<Timestamp>,
    /// Of each passphrase in the Secret, if that has unlocked the store. The first is the one that it now has.
    pub passphrase_checks: Vec<String>,
    /// By id.
    pub volumes: BTreeMap<String, Stored>,
}

impl Survey {
    /// One that is new counts against the limit.
    pub fn insert(&mut self, stored: Stored) {
        if let (None, Some(limit)) = (self.volumes.insert(stored.record.id.clone(), stored), &mut self.volume_limit) {
            limit.left = limit.left.saturating_sub(1);
        }
    }
}

/// Which volumes a survey reads.
#[derive(Clone, Debug)]
pub enum Listing {
    All,
    /// The survey takes the others from `unchanged`, so that it costs only what has changed.
    Only {
        changed: BTreeSet<String>,
        unchanged: BTreeMap<String, Stored>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct VolumeLimit {
    /// How many more volumes and snapshots fit, beside those of the survey.
    pub left: u64,
    /// What runs out, and how to get more of it. It follows the store's name in a sentence.
    pub cause: &'static str,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoreDisk {
    pub name: String,
    pub is_selected: bool,
    pub failure: Option<String>,
}

/// Where a snapshot of a store's volume can be, and a clone at no extra cost. The later is the stricter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Copies {
    /// In any store that says the same.
    #[default]
    Anywhere,
    /// In this store, as it shares blocks or a key with its source.
    Here,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stored {
    pub record: Arc<VolumeRecord>,
    /// The bytes that it takes up. `None` if its data is not there: not yet, or no more.
    pub allocated: Option<u64>,
    /// The size that it has been promised while it grows, and otherwise 0.
    pub growing_to: u64,
}

impl Stored {
    pub fn new(record: VolumeRecord, allocated: Option<u64>) -> Self {
        Stored { record: Arc::new(record), allocated, growing_to: 0 }
    }
}

/// A volume or snapshot, with the index of its store.
#[derive(Clone, Copy, Debug)]
pub struct Found<'a> {
    pub store: usize,
    pub record: &'a VolumeRecord,
    pub allocated: Option<u64>,
    /// Its size, or the one that it is growing to.
    pub promised: u64,
}

impl<'a> Found<'a> {
    fn new(store: usize, Stored { record, allocated, growing_to }: &'a Stored) -> Self {
        Found { store, record, allocated: *allocated, promised: record.request.size.max(*growing_to) }
    }

    /// Whether it was finished, and its data is still there.
    pub fn is_whole(&self) -> bool {
        self.record.is_complete() && self.allocated.is_some()
    }
}

impl StoreState {
    /// Whether nothing is known of its volumes, and should be in a moment.
    pub fn is_unread(&self) -> bool {
        self.survey.as_ref().is_err_and(|problem| problem.reason.is_brief())
    }

    /// Whether its answer, which should come in a moment, may overturn a refusal.
    pub fn is_early(&self) -> bool {
        self.is_gaining_room || self.is_unread()
    }
}

impl Inventory {
    fn surveys(&self) -> impl Iterator<Item = (usize, &Survey)> {
        self.stores.iter().enumerate().filter_map(|(store, state)| Some((store, state.survey.as_ref().ok()?)))
    }

    pub fn all(&self) -> impl Iterator<Item = Found<'_>> {
        self.surveys().flat_map(|(store, survey)| survey.volumes.values().map(move |stored| Found::new(store, stored)))
    }

    /// More than one only if someone has copied it to a second store, or a transfer has begun again in another.
    pub fn copies_of<'a>(&'a self, id: &str) -> impl Iterator<Item = Found<'a>> {
        self.surveys().filter_map(move |(store, survey)| Some(Found::new(store, survey.volumes.get(id)?)))
    }

    /// `None` also if two stores have it, as either copy may be the stale one.
    pub fn find(&self, id: &str) -> Option<Found<'_>> {
        let mut copies = self.copies_of(id);
        copies.next().filter(|_| copies.next().is_none())
    }

    /// Whether one of the pool's stores will answer in a moment, as after a reboot. What seems to be missing may be there.
    pub fn is_early(&self, pool: &str) -> bool {
        self.stores.iter().any(|store| store.pool == pool && store.is_early())
    }

    pub fn is_early_anywhere(&self) -> bool {
        self.stores.iter().any(StoreState::is_early)
    }

    pub fn spec(&self, pool: &str) -> Option<&PoolSpec> {
        self.pools.get(pool)?.spec.as_ref().ok()
    }
}
