//! From a snapshot to jobs. Nothing here touches a file or talks to the cluster.

mod claims;
mod volumes;

use std::collections::BTreeMap;
use std::sync::Arc;

use lso_api::{Finding, Reason};
use lso_local_path::{Claim, Directory, Order, Seal, paths};

use crate::records::Draft;
use crate::snapshot::Snapshot;

#[derive(Clone, Debug, PartialEq)]
pub enum Job {
    /// Records the draft, and makes the directory and then the PV.
    Provision { order: Box<Order>, draft: Draft },
    /// Says why a claim has to wait.
    Refuse { claim: Claim, finding: Finding },
    /// Sends a claim back to the scheduler.
    Reschedule { claim: Claim, finding: Finding },
    /// Undoes a draft that has no PV and is no longer wanted.
    Abandon(Draft),
    /// Drops a draft that has done its work.
    Forget,
    /// `filesystem` is `None` if the base has yet to be marked.
    Seal { volume: Arc<Directory>, base: String, filesystem: Option<String> },
    /// Sets or clears the problem that a PV shows.
    Flag { volume: Arc<Directory>, finding: Option<Finding> },
    /// Deletes the directory and then the PV.
    Delete { volume: Arc<Directory>, seal: Seal },
}

/// At most one job for each volume, by the name that its PV has or will have.
pub type Plan = BTreeMap<String, Job>;

pub fn plan(snapshot: &Snapshot) -> Plan {
    let of_volumes =
        snapshot.volumes.iter().filter_map(|volume| Some((volume.name.clone(), volumes::plan(snapshot, volume)?)));
    let mut plan: Plan = of_volumes.collect();
    plan.extend(claims::plan(snapshot));
    plan
}

/// Fails if deleting `path`, or one of the `others`, would take something of the other with it.
fn check_alone<'a>(
    snapshot: &Snapshot,
    path: &str,
    others: impl Iterator<Item = &'a Directory>,
    mut drafts: impl Iterator<Item = (&'a String, &'a Draft)>,
) -> Result<(), Finding> {
    let mut bases = snapshot.surveys.keys().chain(&snapshot.configured);
    let other = (others.filter(|other| paths::overlap(path, &other.path)).map(|other| &other.name).next())
        .or_else(|| drafts.find(|(_, draft)| paths::overlap(path, &draft.path())).map(|(name, _)| name))
        .map(|name| format!("the directory of {name}"))
        .or_else(|| bases.find(|base| paths::contains(path, base)).map(|base| format!("the base {base}")));
    other.map_or(Ok(()), |other| Err(Reason::DirectoryOverlap.because(format!("{path} overlaps {other}"))))
}

#[cfg(test)]
mod tests;
