//! Which bases each node's agent has mounted. Nodes with the same ones share a DaemonSet.

use std::collections::{BTreeMap, BTreeSet};

use lso_local_path::{Config, Published, paths};

use crate::objects::Rendered;
use crate::render::directory_agent::{self, Nodes};
use crate::snapshot::Snapshot;

pub fn render(snapshot: &Snapshot, published: &Published, config: &Config) -> Vec<Rendered> {
    let listed = config.listed_nodes();
    let mut common = config.bases(None);
    let mut own: BTreeMap<&str, BTreeSet<String>> =
        listed.iter().map(|node| (*node, config.bases(Some(node)))).collect();

    // A base that has left the config stays mounted for as long as it has volumes.
    let configured: BTreeMap<Option<&str>, _> =
        own.iter().map(|(node, bases)| (Some(*node), bases.clone())).chain([(None, common.clone())]).collect();
    for volume in super::volumes(snapshot) {
        let Some(node) = volume.served_by.as_deref().filter(|node| snapshot.nodes.contains_key(*node)) else {
            continue;
        };
        let entry = listed.get(node).copied();
        // An agent writes the seal, so it only chooses among bases that an admin once configured.
        let holds_it = |base: &String| {
            paths::beneath(base, &volume.path).is_some() && volume.seal.as_ref().is_none_or(|seal| seal.base == *base)
        };
        let retired =
            published.known_bases.iter().filter(|(base, _)| holds_it(base) && !configured[&entry].contains(*base));
        for (base, was_common) in retired {
            // Were each node to leave the common DaemonSet and come back, all its pods would restart each time.
            let bases = if entry.is_none() && *was_common { &mut common } else { own.entry(node).or_default() };
            bases.insert(base.clone());
        }
    }

    let mut groups = BTreeMap::<BTreeSet<String>, Vec<&str>>::new();
    for (node, bases) in &own {
        let inherited = common.iter().filter(|_| !listed.contains(node));
        groups.entry(bases.iter().chain(inherited).cloned().collect()).or_default().push(node);
    }
    let groups = groups.into_iter().map(|(bases, nodes)| (Nodes::Only(nodes), bases));
    let groups = [(Nodes::AllBut(own.keys().copied().collect()), common)].into_iter().chain(groups);
    let groups: Vec<_> = groups.filter(|(_, bases)| !bases.is_empty()).collect();
    directory_agent::render(&groups, config.needs_helpers(), &snapshot.namespace, &snapshot.settings)
}
