//! From the observed state to jobs.

use std::collections::BTreeMap;
use std::sync::Arc;

use lso_api::Finding;

use crate::objects::{Claim, PoolVolume, SnapshotContent, VolumeOrder};
use crate::record::Request;
use crate::state::PoolState;
use crate::{claims, orphans, snapshots, volumes};

/// Each `id` is that of a volume or a snapshot.
#[derive(Clone, Debug, PartialEq)]
pub enum Job {
    /// Makes the volume and then its PV. `can_move` sends a claim that does not fit back to the scheduler.
    Provision {
        claim: Arc<Claim>,
        request: Request,
        order: VolumeOrder,
        can_move: bool,
    },
    /// Says why a claim has to wait.
    Refuse {
        claim: Arc<Claim>,
        finding: Finding,
    },
    /// Sends a claim back to the scheduler.
    Reschedule {
        claim: Arc<Claim>,
        finding: Finding,
    },

    /// Puts on record that this PV, and its claim, have the volume.
    Adopt(Arc<PoolVolume>),
    Protect(Arc<PoolVolume>),
    /// Grows the volume and its filesystem, and then its PV.
    Expand {
        volume: Arc<PoolVolume>,
        size: u64,
    },
    /// Sets aside again what was given back of a reserved volume.
    Reserve {
        id: String,
    },
    /// Sets or clears the problem that a PV shows.
    Flag {
        volume: Arc<PoolVolume>,
        finding: Option<Finding>,
    },
    /// Erases a released volume, and deletes its PV.
    Delete(Arc<PoolVolume>),
    /// Lets a deleted PV go, and leaves its volume. The last PV of a volume stays until that is unmounted, and with it
    /// the agent that the kubelet needs for that.
    LetGo {
        volume: Arc<PoolVolume>,
        is_last: bool,
    },

    /// Takes the snapshot, unless it exists, and says in the content's status that it is ready.
    Snapshot {
        content: Arc<SnapshotContent>,
        request: Request,
    },
    /// Says the same of a snapshot that the content was written for.
    DescribeSnapshot {
        content: Arc<SnapshotContent>,
        id: String,
    },
    RefuseSnapshot {
        content: Arc<SnapshotContent>,
        finding: Finding,
    },
    /// Erases the snapshot if there is an `id`, and lets the content go.
    ReleaseSnapshot {
        content: Arc<SnapshotContent>,
        id: Option<String>,
    },

    /// Removes what holds nobody's data and has no object.
    Abandon {
        id: String,
    },
    /// The user has said `wipe`.
    Wipe {
        id: String,
        hold: String,
    },
    /// The user has said `keep`.
    Restore {
        id: String,
        order: VolumeOrder,
    },
    ClearDecision {
        hold: String,
    },
}

/// At most one job for each PV, content or record, by its name or id.
pub type Plan = BTreeMap<String, Job>;

pub fn plan(observed: &PoolState) -> Plan {
    let of_volumes =
        observed.volumes.iter().filter_map(|volume| Some((volume.name.clone(), volumes::plan(observed, volume)?)));
    let of_contents = observed
        .contents
        .iter()
        .filter_map(|content| Some((content.name.clone(), snapshots::plan(observed, content)?)));
    let of_claims =
        observed.claims.iter().filter_map(|claim| Some((claim.volume_name(), claims::plan(observed, claim)?)));
    let of_requests = of_claims.chain(of_contents).map(|(name, job)| clear_up_first(observed, name, job));
    orphans::plan(observed).chain(of_requests).chain(of_volumes).collect()
}

/// What a crash left of a volume or a snapshot must not take up room for as long as its request is refused.
fn clear_up_first(observed: &PoolState, name: String, job: Job) -> (String, Job) {
    let is_refusal = matches!(job, Job::Refuse { .. } | Job::RefuseSnapshot { .. });
    let left =
        observed.inventory.all().find(|it| is_refusal && it.record.request.name == name && !it.record.is_complete);
    (name, left.map_or(job, |found| Job::Abandon { id: found.record.id.clone() }))
}
