//! The cluster's state, with what many objects' plans need worked out once.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use lso_pools_plan::PoolVolume;

use crate::cluster::ClusterState;
use crate::cluster::nodes::NodeLease;
use crate::cluster::volumes::{OurVolume, VolumeFacts};
use crate::objects::{Key, Rendered};

#[derive(Default)]
pub struct View {
    observed: ClusterState,
    /// The agents, their rights and their monitoring, as they should be.
    pub rendered: BTreeMap<Key, Rendered>,
    hostnames: BTreeSet<String>,
    by_node: BTreeMap<String, OnNode>,
    cache: Cache,
}

/// At most one value of each type. It is a list that only grows, so a value can be borrowed while others are added.
#[derive(Default)]
struct Cache(OnceLock<(Box<dyn Any + Send + Sync>, Box<Cache>)>);

impl Cache {
    fn get<T: Any>(&self) -> Option<&T> {
        let (value, rest) = self.0.get()?;
        value.downcast_ref().or_else(|| rest.get())
    }

    fn push(&self, value: Box<dyn Any + Send + Sync>) {
        if let Err((value, _)) = self.0.set((value, Box::default()))
            && let Some((_, rest)) = self.0.get()
        {
            rest.push(value);
        }
    }
}

#[derive(Default)]
struct OnNode {
    volumes: Vec<Arc<VolumeFacts>>,
    leases: Vec<Arc<NodeLease>>,
}

struct VolumesByName(Vec<Arc<VolumeFacts>>);

/// Only those of pools.
struct VolumesByClaim(Vec<Arc<VolumeFacts>>);

impl Deref for View {
    type Target = ClusterState;

    fn deref(&self) -> &ClusterState {
        &self.observed
    }
}

impl View {
    /// `rendered` is left empty, as the subjects fill it.
    pub fn new(observed: ClusterState) -> Self {
        let mut by_node = BTreeMap::<String, OnNode>::new();
        for (ours, volume) in observed.volumes.iter().filter_map(|volume| Some((volume.ours.as_ref()?, volume))) {
            by_node.entry(ours.node.clone()).or_default().volumes.push(volume.clone());
        }
        for lease in &observed.leases {
            by_node.entry(lease.object.node.clone()).or_default().leases.push(lease.clone());
        }
        View {
            rendered: BTreeMap::new(),
            hostnames: observed.nodes.values().filter_map(|node| node.hostname().map(str::to_owned)).collect(),
            cache: Cache::default(),
            by_node,
            observed,
        }
    }

    /// The `T` that `derive` works out from this view, which it does only for the first caller.
    pub fn cached<T: Any + Send + Sync>(&self, derive: impl Fn() -> T) -> &T {
        loop {
            match self.cache.get() {
                Some(value) => return value,
                None => self.cache.push(Box::new(derive())),
            }
        }
    }

    pub fn volume_named(&self, name: &str) -> Option<&VolumeFacts> {
        let by_name = self.cached(|| {
            let mut volumes = Vec::from_iter(self.volumes.iter().filter(|volume| volume.name().is_some()).cloned());
            // A watch lists them in this order already, which the sort only has to see.
            volumes.sort_by(|a, b| a.name().cmp(&b.name()));
            VolumesByName(volumes)
        });
        let index = by_name.0.binary_search_by(|volume| volume.name().map(String::as_str).cmp(&Some(name))).ok()?;
        Some(&by_name.0[index])
    }

    /// The PVs of pools that name this claim, or an earlier one of its name. It is given as namespace/name.
    pub fn volumes_naming(&self, claim: &str) -> impl DoubleEndedIterator<Item = &PoolVolume> + use<'_> {
        fn claim_of(volume: &VolumeFacts) -> Option<(&str, &str)> {
            volume.pool.as_ref()?.claim.as_ref().map(|claim| (claim.namespace.as_str(), claim.name.as_str()))
        }
        let VolumesByClaim(volumes) = self.cached(|| {
            let mut volumes = Vec::from_iter(self.volumes.iter().filter(|volume| claim_of(volume).is_some()).cloned());
            volumes.sort_by(|a, b| claim_of(a).cmp(&claim_of(b)));
            VolumesByClaim(volumes)
        });
        let first = volumes.partition_point(|volume| claim_of(volume) < claim.split_once('/'));
        let end = volumes.partition_point(|volume| claim_of(volume) <= claim.split_once('/'));
        volumes[first..end].iter().filter_map(|volume| volume.pool.as_deref())
    }

    pub fn volumes_on(&self, node: &str) -> impl Iterator<Item = (&VolumeFacts, &OurVolume)> {
        let volumes = self.by_node.get(node).into_iter().flat_map(|on_node| &on_node.volumes);
        volumes.filter_map(|volume| Some((volume.as_ref(), volume.ours.as_deref()?)))
    }

    /// Affinity follows the label, so pods still reach the volume if a Node of another name carries it.
    pub fn is_reachable(&self, volume: &OurVolume) -> bool {
        volume.hostname.as_ref().is_some_and(|hostname| self.hostnames.contains(hostname))
    }

    pub fn leases_of(&self, node: &str) -> impl Iterator<Item = &NodeLease> {
        self.by_node.get(node).into_iter().flat_map(|on_node| &on_node.leases).map(AsRef::as_ref)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_derived_once_and_may_need_another() {
        let view = View::default();
        assert_eq!(*view.cached(|| u64::from(*view.cached(|| 1_u8)) + 1), 2);
        assert_eq!((*view.cached(|| 9_u8), *view.cached(|| 9_u64)), (1, 2));
    }
}
