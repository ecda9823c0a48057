//! Labels each VolumeSnapshotContent and PV of a pool for its node, as an agent sees only what has its label.

use std::sync::Arc;

use lso_api::names::annotation::PROBLEM;
use lso_api::names::label_value;
use lso_api::pool::NODE_LABEL;
use lso_api::{Finding, PoolReason, Reason, TransferStep};
use lso_pools_plan::{SnapshotContent, VolumeRecord, given_to};
use serde_json::json;

use super::coverage;
use crate::cluster::pools::NodeReport;
use crate::objects::{Key, SNAPSHOT_CLASS, SNAPSHOT_CONTENT, VOLUME};
use crate::plan::{Changes, LIMITED, Names, Reconciler, Sequence, Step, View, warn};

pub const CONTENTS: Reconciler = Reconciler {
    kind: "VolumeSnapshotContent",
    concurrency: LIMITED,
    watches: contents_to_route,
    plan: |view, name| vec![route_content(view, name).unwrap_or_default()],
};

/// For a PV that was written by hand, or that a tool has stripped of its labels.
pub const VOLUMES: Reconciler = Reconciler {
    kind: "PoolVolume",
    concurrency: LIMITED,
    watches: |changes| {
        changes.now.pool_volumes().filter(|volume| !volume.is_labelled).map(|volume| volume.name.clone()).collect()
    },
    plan: |view, name| vec![label_volume(view, name).unwrap_or_default()],
};

fn contents_to_route(changes: &Changes) -> Names {
    let has_no_node = |content: &SnapshotContent| {
        content.node.as_ref().is_none_or(|node| changes.now.is_lost(node)) || is_left_behind(changes.now, content)
    };
    let unrouted = changes.now.pools.contents.iter().filter(|content| has_no_node(content) || content.is_released);
    unrouted.map(|content| content.name.clone()).collect()
}

fn route_content(view: &View, name: &str) -> Option<Sequence> {
    let content = view.pools.contents.iter().find(|content| content.name == name).filter(|_| coverage(view).needed)?;
    // The snapshot's disk may have moved to another node.
    let own = content.node.as_ref().filter(|node| !view.is_lost(node) && !is_left_behind(view, content));
    let node = own.or_else(|| node_of_snapshot(view, content.snapshot_handle.as_ref()?));
    let node = node.or_else(|| node_of_volume(view, content));
    let patch = match node.filter(|node| !view.is_lost(node)) {
        Some(node) if content.node.as_ref() != Some(node) => {
            let mut patch = given_to(&content.uid, node);
            patch["metadata"]["annotations"][PROBLEM] = json!(refusal(view, content).map(|why| why.to_string()));
            patch
        }
        // No agent is left to remove the finalizer. If the node returns, it reports a snapshot with no object.
        None if content.is_released && content.has_finalizer() => content.without_finalizer(),
        None if is_untaken(content) && content.refusal.is_none() && !is_volume_switching(view, content) => {
            let why =
                PoolReason::SourceUnusable.because("no node has a volume or a snapshot with the handle in its source");
            let flag = json!({ "metadata": { "uid": content.uid, "annotations": { PROBLEM: why.to_string() } } });
            return Some(vec![Step::Merge(SNAPSHOT_CONTENT.named(name), flag), warn(content.reference(), why)]);
        }
        _ => return None,
    };
    Some(vec![Step::Merge(SNAPSHOT_CONTENT.named(name), patch)])
}

fn is_untaken(content: &SnapshotContent) -> bool {
    !content.is_ready && content.deleted.is_none() && !content.is_group_member
}

fn node_of_volume<'a>(view: &'a View, content: &SnapshotContent) -> Option<&'a String> {
    node_of_handle(view, content.volume_handle.as_ref()?)
}

/// The volume may have moved since it had this handle.
pub fn node_of_handle<'a>(view: &'a View, handle: &str) -> Option<&'a String> {
    Some(&view.pool_volumes().find(|volume| VolumeRecord::are_of_one_volume(handle, &volume.handle))?.node)
}

pub fn node_of_snapshot<'a>(view: &'a View, handle: &str) -> Option<&'a String> {
    let has_it =
        |report: &&Arc<NodeReport>| report.snapshots.iter().any(|it| VolumeRecord::are_of_one_volume(handle, &it.id));
    Some(&view.pools.reports.values().find(has_it)?.node)
}

/// Its PV is absent for an instant then.
fn is_volume_switching(view: &View, content: &SnapshotContent) -> bool {
    let committed = view.moves.transfers.values().filter(|transfer| transfer.step == TransferStep::Commit);
    committed.flat_map(|transfer| &transfer.volumes).any(|volume| content.is_of_volume(&volume.source_id))
}

/// Whether its volume has moved to another node, and its own node has found nothing to take it of.
fn is_left_behind(view: &View, content: &SnapshotContent) -> bool {
    let has_no_source = || {
        let problems = content.node.iter().filter_map(|node| view.pools.reports.get(node)).flat_map(|it| &it.problems);
        problems.into_iter().any(|it| it.name == content.name && it.finding.reason == Reason::SourceUnusable)
    };
    is_untaken(content)
        && has_no_source()
        && node_of_volume(view, content).is_some_and(|node| Some(node) != content.node.as_ref())
}

fn refusal(view: &View, content: &SnapshotContent) -> Option<Finding> {
    class_refusal(view, &SNAPSHOT_CLASS.named(content.class.as_ref().filter(|_| content.snapshot_handle.is_none())?))
}

/// A snapshot has no settings, so any parameter of its class would be ignored.
pub fn class_refusal(view: &View, class: &Key) -> Option<Finding> {
    let parameter = view.objects.get(class)?["parameters"].as_object()?.keys().next()?;
    Some(PoolReason::ClaimUnsupported.because(format!(
        "the {} {} has the parameter {parameter}, but pools support none. Remove it, and take a new snapshot",
        class.kind.name, class.name
    )))
}

fn label_volume(view: &View, name: &str) -> Option<Sequence> {
    let volume =
        view.volume_named(name)?.pool.as_deref().filter(|volume| !volume.is_labelled && !volume.node.is_empty())?;
    let labels = json!({ NODE_LABEL: label_value(&volume.node), lso_api::names::label::DIRECTORY_NODE: null });
    let patch = json!({ "metadata": { "uid": volume.uid, "labels": labels } });
    coverage(view).needed.then(|| vec![Step::Merge(VOLUME.named(name), patch)])
}
