//! The claims of pools, each with its backups.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::Timestamp;
use lso_api::backup::BackupSpec;
use lso_api::volume::{ClaimRef, Usage};
use lso_pools_plan::PoolVolume;

use super::backups;
use crate::plan::View;

/// The UID of a claim that no schedule backs up.
#[derive(Debug, PartialEq)]
pub struct OptOut(pub String);

/// A bound claim of a pool.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub claim: &'a ClaimRef,
    pub volume: &'a PoolVolume,
    /// `None` if its pool has no backups, or a mistake in their settings.
    pub spec: Option<&'a BackupSpec>,
    pub is_opted_out: bool,
    pub history: History,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct History {
    /// When its latest backup was asked for, whatever came of that.
    pub last_attempt: Option<Timestamp>,
    /// The instant that its latest good backup is of.
    pub last_success: Option<Timestamp>,
    pub has_unfinished: bool,
    /// One has no node yet, so it is not known which other claims that will take in.
    pub has_unassigned: bool,
}

struct Index {
    /// By the claim's namespace/name.
    histories: BTreeMap<String, History>,
    opted_out: BTreeSet<String>,
}

fn bound_claim<'a>(view: &'a View, name: &str) -> Option<(&'a ClaimRef, &'a PoolVolume)> {
    let volume = view.volumes_naming(name).rfind(|volume| volume.usage == Usage::Bound)?;
    Some((volume.claim.as_ref()?, volume))
}

impl Index {
    fn of(view: &View) -> Index {
        let opted_out = view.lists.of::<OptOut>().unwrap_or_default().iter().map(|claim| claim.0.clone());
        let mut index = Index { histories: BTreeMap::new(), opted_out: opted_out.collect() };
        for backup in backups(view).iter().filter(|backup| !backup.spec.imported) {
            let assigned = backup.status.volumes.iter().map(|it| (&it.claim_name, Some(&it.claim_uid)));
            for (name, uid) in assigned.chain([(&backup.spec.claim_name, None)]) {
                let name = format!("{}/{name}", backup.namespace);
                let Some((claim, _)) = bound_claim(view, &name) else { continue };
                let history = index.histories.entry(name).or_default();
                history.last_attempt = history.last_attempt.max(Some(backup.created));
                // A backup of an earlier claim of this name does not protect this one.
                history.last_success = history.last_success.max(backup.taken().filter(|_| uid == Some(&claim.uid)));
                history.has_unfinished |= backup.is_unfinished();
                history.has_unassigned |= backup.is_unfinished() && backup.status.node.is_none();
            }
        }
        index
    }
}

impl<'a> Candidate<'a> {
    pub fn named(view: &'a View, name: &str) -> Option<Self> {
        let index = view.cached(|| Index::of(view));
        let (claim, volume) = bound_claim(view, name)?;
        Some(Candidate {
            claim,
            volume,
            spec: view.pools.pools.get(&volume.pool).and_then(|object| object.pool.backup()),
            is_opted_out: index.opted_out.contains(&claim.uid),
            history: index.histories.get(name).copied().unwrap_or_default(),
        })
    }

    /// Those whose pool has backups. It costs nothing in a cluster that has none.
    pub fn all(view: &'a View) -> impl Iterator<Item = Self> {
        let has_backups = super::is_serving(view) && view.pool_specs().any(|(pool, _)| pool.backup().is_some());
        let names = has_backups.then(|| BTreeSet::from_iter(view.pool_volumes().filter_map(|it| it.claim_name())));
        names.into_iter().flatten().filter_map(|name| Candidate::named(view, &name)).filter(|it| it.spec.is_some())
    }

    /// The other claims of its pods that are backed up with it, by name. `None` until the pods are listed.
    pub fn siblings(&self, view: &'a View) -> Option<Vec<Self>> {
        let own = self.claim.full_name();
        let pods = view.pods.as_ref()?.using(&own).filter(|pod| !pod.has_ended);
        let names = BTreeSet::from_iter(pods.flat_map(|pod| pod.all_claims()).filter(|name| **name != own));
        let others = names.into_iter().filter_map(|name| Candidate::named(view, name));
        Some(others.filter(|it| it.spec.is_some() && !it.is_opted_out && it.volume.node == self.volume.node).collect())
    }
}
