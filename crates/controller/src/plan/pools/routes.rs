//! Labels each VolumeSnapshotContent and PV of a pool for its node, as an agent sees only what has its label.

use lso_api::names::label_value;
use lso_api::pool::{NODE_KEY, NODE_LABEL};
use serde_json::json;

use crate::changes::Changes;
use crate::objects::{SNAPSHOT_CONTENT, VOLUME};
use crate::plan::{LIMITED, Names, Reconciler, Sequence, Step};
use crate::view::View;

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
    let unrouted = changes.now.pools.contents.iter().filter(|content| content.node.is_none() || content.is_released);
    unrouted.map(|content| content.name.clone()).collect()
}

fn route_content(view: &View, name: &str) -> Option<Sequence> {
    let content =
        view.pools.contents.iter().find(|content| content.name == name).filter(|_| view.pool_coverage.needed)?;
    let of_volume =
        || Some(&view.pool_volumes().find(|volume| Some(&volume.handle) == content.volume_handle.as_ref())?.node);
    let holds_it = |report: &&std::sync::Arc<crate::pools::NodeReport>| {
        content.snapshot_handle.as_ref().is_some_and(|id| report.snapshots.contains_key(id))
    };
    let node =
        content.node.as_ref().or_else(|| Some(&view.pools.reports.values().find(holds_it)?.node)).or_else(of_volume);
    let patch = match node.filter(|node| !view.is_lost(node)) {
        Some(node) if content.node.is_none() => {
            json!({ "metadata": { "uid": content.uid, "labels": { NODE_LABEL: label_value(node) }, "annotations": { NODE_KEY: node } } })
        }
        // No agent will ever let it go. If its node returns, that lists the snapshot as one with no object.
        None if content.is_released && content.has_finalizer() => content.without_finalizer(),
        _ => return None,
    };
    Some(vec![Step::Merge(SNAPSHOT_CONTENT.named(name), patch)])
}

fn label_volume(view: &View, name: &str) -> Option<Sequence> {
    let volume =
        view.pool_volumes().find(|volume| volume.name == name && !volume.is_labelled && !volume.node.is_empty())?;
    let patch = json!({ "metadata": { "uid": volume.uid, "labels": { NODE_LABEL: label_value(&volume.node) } } });
    view.pool_coverage.needed.then(|| vec![Step::Merge(VOLUME.named(name), patch)])
}
