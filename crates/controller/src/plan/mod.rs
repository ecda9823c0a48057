//! From a snapshot to steps. Nothing here reads a clock or talks to the cluster.

mod agents;
mod classes;
mod directories;
mod discovery;
mod lost_nodes;
mod owners;
mod reclaim;
mod rendered;
mod reports;
mod status;
#[cfg(test)]
mod tests;

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::jiff::Timestamp;
use lso_api::owner::OwnerId;
use lso_api::volume::ClaimRef;
use lso_api::{Finding, names};
use lso_cluster::Event;
use serde_json::Value;

use crate::objects::{Key, Rendered};
use crate::snapshot::Snapshot;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Server-side apply.
    Apply(Rendered),
    /// Replaces a DaemonSet's pod template and drops its owners, then applies. An apply alone would keep what others
    /// have added, such as upstream's sidecar.
    Replace(Rendered),
    /// Fails rather than change a StorageClass that someone made first.
    CreateClass(Rendered),
    /// A JSON merge patch.
    Merge(Key, Value),
    Delete {
        key: Key,
        uid: Option<String>,
        version: Option<String>,
    },
    DeleteClaim(ClaimRef),
    /// A JSON merge patch.
    MergeClaim(ClaimRef, Value),
    MergeClaimStatus(ClaimRef, Value),
    SetFinalizers {
        owner: OwnerId,
        version: String,
        finalizers: Vec<String>,
    },
    WriteOwnerStatus {
        owner: OwnerId,
        uid: String,
        status: Value,
    },
    WriteDiscoveryStatus {
        uid: String,
        status: Value,
    },
    MergeReportStatus {
        node: String,
        patch: Value,
    },
    Announce(Box<Event>),
}

/// Steps of which each needs the one before it. Sequences are independent, and run in order.
pub type Sequence = Vec<Step>;

pub fn plan(snapshot: &Snapshot) -> Vec<Sequence> {
    let coverage = agents::Coverage::of(snapshot);
    let (mut sequences, for_directories) = directories::plan(snapshot);
    sequences.extend(classes::plan(snapshot));
    sequences.extend(rendered::plan(snapshot, [agents::render(snapshot, &coverage), for_directories].concat()));
    // After the classes, so that a class is gone by the time that its owner is.
    sequences.extend(owners::plan(snapshot));
    sequences.extend(discovery::plan(snapshot));
    let reports = reports::plan(snapshot, &coverage);
    sequences.extend(reports.sequences);
    sequences.extend(lost_nodes::plan(snapshot, &reports.behind));
    sequences.retain(|sequence| !sequence.is_empty());
    sequences
}

/// When the plan will change, although nothing else has.
pub fn next_change(snapshot: &Snapshot) -> Option<Timestamp> {
    let losses = snapshot.absent_since.values().map(|since| *since + snapshot.settings.node_grace_period);
    let classes = snapshot.owners.iter().flat_map(|object| object.classes_last_seen());
    losses.chain(classes.filter_map(|class| classes::remade_at(&class))).filter(|time| *time > snapshot.now).min()
}

fn delete(key: Key, uid: &str) -> Step {
    Step::Delete { key, uid: Some(uid.to_owned()), version: None }
}

fn warn(about: ObjectReference, finding: Finding) -> Step {
    announce(about, true, finding)
}

fn announce(about: ObjectReference, warning: bool, finding: Finding) -> Step {
    Step::Announce(Box::new(Event {
        about,
        component: names::OPERATOR,
        warning,
        reason: finding.reason.to_string(),
        message: finding.message,
    }))
}
