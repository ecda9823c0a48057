//! Where the data of a clone or a restore lies, and whether the claim may have it.

use std::sync::Arc;

use lso_api::volume::Usage;
use lso_api::{Finding, PoolReason};
use lso_pools_plan::{Claim, DataSource, PoolVolume, SnapshotContent};

use super::claims::class_of;
use crate::plan::View;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CopySource<'a> {
    pub node: &'a String,
    /// The handle of the volume or the snapshot.
    pub id: &'a String,
}

/// `None` for a blank claim, and while the source is still being made.
///
/// Anyone can name a PV in a claim, or a content in a VolumeSnapshot. So only a PV or content counts that points back at
/// the source, in the claim's own namespace.
pub fn source_of<'a>(view: &'a View, claim: &Claim) -> Result<Option<CopySource<'a>>, Finding> {
    let full_name = |name| format!("{}/{name}", claim.id.namespace);
    let (found, is_coming) = match &claim.source {
        None => return Ok(None),
        Some(DataSource::Claim(name)) => of_claim(view, &full_name(name)),
        Some(DataSource::Snapshot(name)) => of_snapshot(view, &full_name(name)),
        Some(DataSource::Foreign) => (None, false),
    };
    match deleted_source(view, claim).or(found) {
        Some(CopySource { node, .. }) if !view.is_ready(node) => {
            Err(PoolReason::SourceUnusable.because(format!("its data source is on {node}, which is gone or not Ready")))
        }
        None if !is_coming => Err(PoolReason::SourceUnusable.because(
            "its data source is not a ready claim or snapshot of a pool in this namespace. If that is gone, delete this claim",
        )),
        source => Ok(source),
    }
}

/// A source that was deleted while the claim waited for it, and that is kept until it has been copied.
pub fn deleted_source<'a>(view: &'a View, claim: &Claim) -> Option<CopySource<'a>> {
    match claim.source.as_ref()? {
        DataSource::Claim(name) => {
            let volumes = view.volumes_naming(&format!("{}/{name}", claim.id.namespace));
            volumes.filter(|volume| claim.outlived_claim_of(volume)).min_by_key(|volume| volume.released).map(in_volume)
        }
        DataSource::Snapshot(_) => {
            let contents = view.pools.contents.iter().filter(|content| claim.outlived_snapshot_of(content));
            in_content(contents.min_by_key(|content| content.deleted)?)
        }
        DataSource::Foreign => None,
    }
}

fn in_volume(volume: &PoolVolume) -> CopySource<'_> {
    CopySource { node: &volume.node, id: &volume.handle }
}

fn in_content(content: &SnapshotContent) -> Option<CopySource<'_>> {
    Some(CopySource { node: content.node.as_ref()?, id: content.snapshot_handle.as_ref()? })
}

/// The source, and whether it is on its way.
fn of_claim<'a>(view: &'a View, name: &str) -> (Option<CopySource<'a>>, bool) {
    let waiting = view.pools.claims.values().find(|other| other.full_name() == name);
    // The PV of an earlier claim of that name stays Bound until Kubernetes notices.
    let is_bound_to_it = |volume: &&PoolVolume| {
        volume.usage == Usage::Bound && waiting.is_none_or(|claim| volume.claim.as_ref() == Some(&claim.id))
    };
    let is_being_made =
        |other: &Arc<Claim>| (other.source.is_none() || other.label.is_some()) && class_of(view, other).is_some();
    (view.volumes_naming(name).find(is_bound_to_it).map(in_volume), waiting.is_some_and(is_being_made))
}

/// The source, and whether it is on its way.
fn of_snapshot<'a>(view: &'a View, name: &str) -> (Option<CopySource<'a>>, bool) {
    let Some(snapshot) = view.pools.snapshots.iter().find(|snapshot| snapshot.name == name) else {
        return (None, false);
    };
    let mut contents = view.pools.contents.iter().filter(|content| Some(&content.name) == snapshot.content.as_ref());
    let content = contents.find(|content| content.snapshot_full_name() == name);
    let is_refused = content.is_some_and(|content| content.refusal.is_some());
    let source = content.filter(|content| content.is_ready && !content.is_released).and_then(|it| in_content(it));
    (source, !snapshot.is_ready && snapshot.error.is_none() && !is_refused)
}
