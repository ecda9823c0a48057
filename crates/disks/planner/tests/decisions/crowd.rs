//! A node with more disks than it works on at once.

use lso_api::volume::Usage;
use lso_api::{Reason, WipePolicy};
use lso_planner::{Event, Stage, WIPES_AT_ONCE};
use serde_json::json;

use crate::node::{Node, disk};

const DISKS: usize = 2 * WIPES_AT_ONCE + 8;

fn crowded() -> Node {
    let mut node = Node::with((0..DISKS).map(|number| disk(&format!("sd{number}")))).set(json!({}));
    assert_eq!(node.reasons(), [Reason::Provisioned; DISKS]);
    node
}

#[test]
fn a_mass_release_probes_only_the_disks_whose_turn_it_is() {
    let mut node = crowded();
    node.make_volumes(Usage::Bound);
    node.run(2);
    node.observed.volumes.values_mut().for_each(|volume| volume.usage = Usage::Released);
    assert_eq!(node.run(0).needs.probes.len(), WIPES_AT_ONCE);

    node.observed.running_wipes = node.run(0).wipes;
    assert_eq!(node.observed.running_wipes.len(), WIPES_AT_ONCE);
    assert_eq!(node.run(2).needs.probes.len(), 0, "no room, so no probes");

    let ended = node.observed.running_wipes.pop_first().unwrap();
    let cleaned = node.observed.ledger.records[&ended].after(Event::Erased);
    node.observed.ledger.records.insert(ended, cleaned);
    assert_eq!(node.run(0).needs.probes.len(), 1);
}

#[test]
fn a_quick_wipe_does_not_wait_for_zero_wipes() {
    let mut node = crowded();
    node.make_volumes(Usage::Bound);
    let observed = &mut node.observed;
    for record in observed.ledger.records.values_mut().take(WIPES_AT_ONCE) {
        let cause = json!({ "release": { "claim": "a/b" } });
        let wipe = json!({ "wiping": { "cause": cause, "policy": WipePolicy::Zero, "position": 0 } });
        record.stage = serde_json::from_value::<Stage>(wipe).unwrap();
        observed.volumes.remove(&record.placement.as_ref().unwrap().volume);
        observed.running_wipes.insert(record.id.clone());
    }
    node.run(2);
    node.observed.volumes.values_mut().for_each(|volume| volume.usage = Usage::Released);
    assert_eq!(node.run(0).needs.probes.len(), WIPES_AT_ONCE);
}
