//! The claims of pools that one pod has. They are of use only if all are on one node.

use std::collections::BTreeMap;
use std::sync::Arc;

use lso_api::volume::Usage;
use lso_pools_plan::{Claim, PoolVolume};

use super::claims::{class_of, held_node};
use super::room::{Need, class_named};
use crate::cluster::pods::PodFacts;
use crate::plan::View;

#[derive(Default)]
pub struct Group<'a> {
    pub volumes: Vec<&'a PoolVolume>,
    /// The nodes of its claims that have one, but no volume yet.
    pub held_nodes: Vec<&'a String>,
    /// What its claims with no node need.
    pub needs: Vec<Need<'a>>,
    /// Those of its claims with no node that are clones or restores.
    pub copies: Vec<&'a Claim>,
}

impl<'a> Group<'a> {
    pub fn of(view: &'a View, pod: &PodFacts) -> Self {
        let (ClaimsWithoutVolume(claims), mut group) =
            (view.cached(|| ClaimsWithoutVolume::of(view)), Group::default());
        for name in pod.all_claims() {
            let waiting = claims.get(name).and_then(|claim| Some((claim, class_of(view, claim)?)));
            if let Some((claim, class)) = waiting {
                match held_node(view, claim) {
                    Some(node) => group.held_nodes.push(node),
                    None => {
                        group.needs.push(Need::new(view, class, claim.size, claim.mode));
                        group.copies.extend(claim.source.is_some().then_some(claim.as_ref()));
                    }
                }
            } else if let Some(volume) = volume_of_claim(view, name) {
                group.volumes.push(volume);
            } else if let Some(claim) = view.waiting.unbound.get(name) {
                // The scheduler marks a pod's claims one after another, and has not come to this one yet.
                let class = class_named(view, &claim.class);
                group.needs.extend(class.map(|class| Need::new(view, class, claim.size, claim.mode)));
            }
        }
        group
    }

    /// The node to which a volume or another claim already ties the pod.
    pub fn node(&self) -> Option<&'a String> {
        self.volumes.first().map(|volume| &volume.node).or(self.held_nodes.first().copied())
    }
}

/// The PV of this claim, which is given as namespace/name.
pub fn volume_of_claim<'a>(view: &'a View, claim: &str) -> Option<&'a PoolVolume> {
    view.volumes_naming(claim)
        .rfind(|volume| volume.usage != Usage::Released && volume.claim.as_ref().is_some_and(|it| !it.uid.is_empty()))
}

/// By namespace/name.
struct ClaimsWithoutVolume(BTreeMap<String, Arc<Claim>>);

impl ClaimsWithoutVolume {
    fn of(view: &View) -> Self {
        let claims = view.pools.claims.values().filter(|claim| claim.volume.is_none());
        ClaimsWithoutVolume(claims.map(|claim| (claim.full_name(), claim.clone())).collect())
    }
}
