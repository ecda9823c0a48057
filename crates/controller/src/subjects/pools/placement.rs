//! Chooses the node of a claim. The scheduler checks each claim's room alone and does not know where a source lies, so
//! its choice is sometimes overruled.

use std::cell::Cell;

use lso_api::names::label_value;
use lso_api::quantity::approximate;
use lso_api::{Finding, PoolReason};
use lso_pools_plan::{Claim, PoolClass, PoolVolume};

use super::claims::{class_of, held_node, is_given};
use super::group::Group;
use super::room::{Need, has_reports, has_room, is_cordoned, roomiest};
use super::source::{deleted_source, source_of};
use crate::cluster::pods::PodFacts;
use crate::fit::why_unfit;
use crate::plan::View;

/// `None` if the claim waits for something that is on its way. `Err` says why no node can be found.
type Choice<'a> = Result<Option<&'a String>, Finding>;

/// Whether a pod could run on a node. Only this needs the cluster's pods, so it is asked last.
type Fits<'a> = &'a dyn Fn(&PodFacts, &str) -> bool;

pub fn node_for<'a>(view: &'a View, claim: &'a Claim, class: &'a PoolClass) -> Choice<'a> {
    if view.pods.is_none() && needs_pods(view, claim) {
        return Ok(None);
    }
    choose(view, claim, class, &|pod, node| why_unfit(view, &[pod], node).is_none())
}

/// Whether the claim's node depends on where its pod could run.
pub fn needs_pods(view: &View, claim: &Claim) -> bool {
    let was_asked = Cell::new(false);
    if let Some(class) = class_of(view, claim).filter(|_| claim.volume.is_none() && claim.selected_node.is_some()) {
        let _ = choose(view, claim, class, &|_, _| {
            was_asked.set(true);
            true
        });
    }
    was_asked.get()
}

fn choose<'a>(view: &'a View, claim: &'a Claim, class: &'a PoolClass, fits: Fits) -> Choice<'a> {
    check_kept_volume(view, claim)?;
    if is_given(claim) {
        // It stays whatever becomes of its source. A source that is lost before the copy has begun is reported.
        let report = claim.selected_node.as_ref().and_then(|node| view.pools.reports.get(node));
        if !report.is_some_and(|report| report.being_made.contains(&claim.volume_name())) {
            source_of(view, claim)?;
        }
        return Ok(claim.selected_node.as_ref());
    }
    // A deleted source is kept for the claim, so it is copied at once, with or without a pod.
    let is_urgent = claim.source.is_some() && deleted_source(view, claim).is_some();
    if claim.awaits_consumer && !is_urgent {
        return Ok(None);
    }
    let source = source_of(view, claim)?.map(|source| source.node);
    if claim.source.is_some() && source.is_none() {
        return Ok(None);
    }
    let Some(selected) = &claim.selected_node else {
        let node = without_pod(view, claim, class, source)?;
        return Ok(node.filter(|_| is_urgent || !class.waits_for_consumer));
    };
    if held_node(view, claim).is_some() {
        return Ok(Some(selected));
    }
    if view.waiting.awaits_pods {
        return Ok(None);
    }
    let name = claim.full_name();
    match view.waiting.pods.iter().find(|pod| pod.all_claims().any(|other| *other == name)) {
        Some(pod) => with_pod(view, claim, class, pod, selected, fits),
        None if source.is_some() => without_pod(view, claim, class, source),
        None => Ok(Some(selected)),
    }
}

fn check_kept_volume(view: &View, claim: &Claim) -> Result<(), Finding> {
    let is_by_name_alone = |volume: &&PoolVolume| volume.claim.as_ref().is_some_and(|claim| claim.uid.is_empty());
    match view.volumes_naming(&claim.full_name()).find(is_by_name_alone) {
        Some(kept) if !claim.awaits_consumer => Err(PoolReason::ClaimUnsupported.because(format!(
            "the PV {} is kept for this claim, so it gets no empty volume. If it does not bind, create it again with that \
             PV's class, access mode and volume mode, and at most its size",
            kept.name
        ))),
        _ => Ok(()),
    }
}

fn with_pod<'a>(
    view: &'a View,
    claim: &'a Claim,
    class: &'a PoolClass,
    pod: &PodFacts,
    selected: &'a String,
    fits: Fits,
) -> Choice<'a> {
    let group = Group::of(view, pod);
    let needs = &group.needs;
    if let Some(node) = group.node() {
        // Were a node that has no room given the claim, it would hand it back without end.
        if node == selected || has_room(view, &[Need::new(view, class, claim.size, claim.mode)], node) {
            return Ok(Some(node));
        }
        return Err(PoolReason::NoRoom.because(format!(
            "the pod {} has another volume on {node}, which has no room for {}. Add space to pool {} there",
            pod.full_name(),
            approximate(claim.size),
            class.pool
        )));
    }
    if needs.len() == 1 && group.copies.is_empty() {
        return Ok(Some(selected));
    }
    // The scheduler weighs even a rule that is only preferred, which we cannot.
    let is_free_to_follow = pod.rules.as_ref().is_none_or(|rules| !rules.minds_other_pods);
    let mut copies = group.copies.clone();
    copies.sort_by_key(|copy| std::cmp::Reverse(copy.size));
    let sources =
        copies.iter().filter(|_| is_free_to_follow).filter_map(|copy| Some(source_of(view, copy).ok()??.node));
    let preferred = sources.chain([selected]).filter(|node| !is_cordoned(view, node) && has_room(view, needs, node));
    let is_untried = |node: &str| !copies.iter().chain([&claim]).any(|claim| was_handed_back(claim, node));
    let mut candidates = preferred.chain(roomiest(view, needs));
    match candidates.find(|node| *node == selected || (is_untried(node) && fits(pod, node))) {
        Some(node) => Ok(Some(node)),
        None => Err(PoolReason::NoRoom.because(format!(
            "no node on which the pod {} can run has room for all its new volumes, which take {}. Ask for less, or add \
             space to pool {}",
            pod.full_name(),
            approximate(needs.iter().map(|need| need.size).fold(0, u64::saturating_add)),
            class.pool
        ))),
    }
}

fn without_pod<'a>(view: &'a View, claim: &Claim, class: &'a PoolClass, source: Option<&'a String>) -> Choice<'a> {
    if view.pools.pools.get(&class.pool).is_none_or(|object| object.pool.spec.is_err()) {
        return Err(PoolReason::NoSuchPool.because(format!("the class {} names no valid LocalVolumePool", class.name)));
    }
    let needs = [Need::new(view, class, claim.size, claim.mode)];
    let source = source.filter(|node| has_room(view, &needs, node));
    // A cordoned node is likely to be emptied, so a copy stays there only if no other node has room.
    let preferred = source.filter(|node| !is_cordoned(view, node) && !was_handed_back(claim, node));
    match preferred.or_else(|| roomiest(view, &needs).next()).or(source) {
        None if has_reports(view, &class.pool) => Err(PoolReason::NoRoom.because(format!(
            "no node has room for {}, of those that are Ready, not cordoned, and allowed by its class. Ask for less, or \
             add space to pool {}",
            approximate(claim.size),
            class.pool
        ))),
        node => Ok(node),
    }
}

/// An agent that cannot make a volume removes the claim's selected node, and leaves its label.
fn was_handed_back(claim: &Claim, node: &str) -> bool {
    claim.label == Some(label_value(node)) && !is_given(claim)
}
