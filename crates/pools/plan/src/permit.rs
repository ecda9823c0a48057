//! The only ways to erase a volume or a snapshot. A [`Permit`] cannot be made anywhere else.
//!
//! Each takes the record as it is on disk, and the answers of live reads. A cache is not good enough.

use crate::objects::{PoolVolume, SnapshotContent};
use crate::orphans::hold_id;
use crate::record::Record;

/// Leave to erase one volume or snapshot.
#[derive(Clone, Debug, PartialEq)]
pub struct Permit {
    id: String,
}

impl Permit {
    pub fn id(&self) -> &str {
        &self.id
    }

    /// `live` is its PV, deleted by now so that nothing can bind it, and `naming_claim` any claim that still names that.
    pub fn for_release(record: &Record, live: &PoolVolume, naming_claim: Option<&String>) -> Option<Permit> {
        Permit::of(record, live.is_due() && live.deleting && record.is_erased_by(live) && naming_claim.is_none())
    }

    pub fn for_snapshot(record: &Record, live: &SnapshotContent) -> Option<Permit> {
        Permit::of(record, live.is_released && live.deleted_with_it && live.stands_for(record))
    }

    /// Nothing refers to a volume before it is complete.
    pub fn for_unfinished(record: &Record) -> Option<Permit> {
        Permit::of(record, !record.is_complete)
    }

    /// `has_object` is whether any PV or content in the cluster stands for it.
    pub fn for_unused(record: &Record, has_object: bool) -> Option<Permit> {
        Permit::of(record, record.is_unused() && !has_object)
    }

    /// `hold` is the one on which the user has said `wipe`.
    pub fn for_decision(record: &Record, hold: &str, has_object: bool) -> Option<Permit> {
        Permit::of(record, hold_id(record) == hold && !has_object)
    }

    /// A caller of the CSI service may delete what such a caller has made, and nothing that a claim has had.
    pub fn for_caller(record: &Record) -> Option<Permit> {
        Permit::of(record, record.is_direct())
    }

    fn of(record: &Record, is_allowed: bool) -> Option<Permit> {
        is_allowed.then(|| Permit { id: record.id.clone() })
    }
}
