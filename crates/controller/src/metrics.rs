//! The gauges that only the controller can know.

use lso_cluster::{Gauge, Sample};

use crate::snapshot::Snapshot;

const LOST_VOLUMES: Gauge = Gauge { name: "lso_lost_volume_count", help: "PVs whose Node is gone" };

pub fn samples(snapshot: &Snapshot) -> Vec<Sample> {
    let lost = snapshot.our_volumes().filter(|(_, volume)| volume.flagged_lost);
    lost.map(|(class, volume)| LOST_VOLUMES.sample(&[("nodeName", &volume.node), ("storageClass", class)], 1)).collect()
}
