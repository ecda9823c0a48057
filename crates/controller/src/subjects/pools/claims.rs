//! Gives each claim of a pool to a node, and takes it back from one that cannot serve it.

use lso_api::DiskReason;
use lso_api::names::annotation::SELECTED_NODE;
use lso_api::names::label_value;
use lso_api::pool::NODE_LABEL;
use lso_pools_plan::{Claim, PoolClass};
use serde_json::json;

use super::attributes::{self, AttributesClass};
use super::placement::node_for;
use super::room::class_named;
use super::{coverage, modification};
use crate::plan::{Changes, LIMITED, Names, Reconciler, Sequence, Step, View, warn};

/// Each claim is named by its UID.
pub const CLAIMS: Reconciler =
    Reconciler { kind: "PoolClaim", concurrency: LIMITED, watches, plan: |view, uid| vec![plan(view, uid)] };

fn watches(changes: &Changes) -> Names {
    let affects_all = changes.pools
        || changes.nodes
        || !changes.classes.is_empty()
        || changes.of(coverage)
        || changes.has_changed::<AttributesClass>();
    let may_find_node = changes.snapshots
        || !(changes.snapshot_contents.is_empty() && changes.pool_nodes.is_empty() && changes.pool_claims.is_empty());
    let of_volumes = changes.volumes.iter().filter_map(|volume| Some(&volume.pool.as_ref()?.claim.as_ref()?.uid));
    let has_volumes = of_volumes.clone().next().is_some();
    let needs_node = |claim: &Claim| !is_given(claim) || claim.source.is_some();
    // Pods change all the time, and each plan that finds no node would repeat its warning.
    let is_replanned = |uid| (changes.pods || changes.waiting) && plan(changes.before, uid) != plan(changes.now, uid);
    let waiting = changes.now.pools.claims.values().filter(|claim| {
        affects_all || (needs_node(claim) && (may_find_node || has_volumes || is_replanned(&claim.id.uid)))
    });
    let claims = waiting.map(AsRef::as_ref).chain(changes.pool_claims.iter().copied());
    claims.map(|claim| &claim.id.uid).chain(of_volumes).cloned().collect()
}

fn plan(view: &View, uid: &str) -> Sequence {
    let Some(claim) = view.pools.claims.get(uid).filter(|_| coverage(view).needed) else { return Vec::new() };
    if let Some(name) = &claim.volume {
        let volume =
            view.volume_named(name).and_then(|it| it.pool.as_deref()).filter(|it| it.claim.as_ref() == Some(&claim.id));
        return volume.map(|volume| modification::plan(view, claim, volume)).unwrap_or_default();
    }
    let Some(class) = class_of(view, claim) else { return Vec::new() };
    let fail = |why: String| warn(claim.id.reference(), DiskReason::ProvisioningFailed.because(why));
    if let Some(why) = why_unserved(view, claim) {
        let metadata = json!({ "resourceVersion": claim.version, "labels": { NODE_LABEL: null }, "annotations": { SELECTED_NODE: null } });
        let unselect = Step::MergeClaim(claim.id.clone(), json!({ "metadata": metadata }));
        return vec![unselect, fail(format!("{why}; another node will be chosen"))];
    }
    if let Some(problem) = attributes::problem(view, claim) {
        return Vec::from_iter((!attributes::awaits_list(view, claim)).then(|| fail(problem.to_string())));
    }
    match node_for(view, claim, class) {
        Ok(node) => Vec::from_iter(node.and_then(|node| give_to(claim, node))),
        Err(why) => vec![fail(why.to_string())],
    }
}

pub fn class_of<'a>(view: &'a View, claim: &Claim) -> Option<&'a PoolClass> {
    class_named(view, &claim.class)
}

/// Whether a node's agent has the claim, and may have begun its volume.
pub fn is_given(claim: &Claim) -> bool {
    claim.selected_node.as_ref().is_some_and(|node| claim.label == Some(label_value(node)))
}

/// The claim's node, if that is no longer ours to choose.
pub fn held_node<'a>(view: &View, claim: &'a Claim) -> Option<&'a String> {
    claim.selected_node.as_ref().filter(|_| (is_given(claim) || claim.is_pinned) && why_unserved(view, claim).is_none())
}

/// Why the node that was selected for a claim will not make its volume. No agent is there to say so.
fn why_unserved(view: &View, claim: &Claim) -> Option<String> {
    let name = claim.selected_node.as_ref()?;
    let why = match view.nodes.get(name) {
        None => "does not exist",
        Some(node) if !node.ready && !claim.is_pinned => "is not Ready",
        Some(node) if !coverage(view).selects(node) => "has no pool",
        Some(_) => return None,
    };
    view.volume_named(&claim.volume_name()).is_none().then(|| format!("its selected node {name} {why}"))
}

pub fn give_to(claim: &Claim, node: &str) -> Option<Step> {
    let mut metadata = json!({ "uid": claim.id.uid, "labels": { NODE_LABEL: label_value(node) } });
    let must_select = claim.volume.is_none() && claim.selected_node.as_deref() != Some(node);
    if must_select {
        metadata["annotations"] = json!({ SELECTED_NODE: node });
    }
    let is_due = must_select || claim.label != Some(label_value(node));
    is_due.then(|| Step::MergeClaim(claim.id.clone(), json!({ "metadata": metadata })))
}
