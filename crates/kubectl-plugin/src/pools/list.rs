//! `pools` and `volumes`.

use lso_api::quantity::approximate;
use lso_api::{Finding, PoolReport, PoolVolumeReport};
use serde::{Deserialize, Serialize};

use crate::disks::brief;
use crate::output::{View, line, table};
use crate::state::Inventory;

#[derive(Serialize)]
pub struct List<T> {
    items: Vec<OnNode<T>>,
}

#[derive(Serialize)]
struct OnNode<T> {
    node: String,
    #[serde(flatten)]
    report: T,
}

pub fn pools(observed: &Inventory) -> List<PoolReport> {
    let of_nodes =
        observed.pools.reports.iter().flat_map(|(node, report)| report.pools.iter().map(move |it| (node, it)));
    let mut items = Vec::from_iter(of_nodes.map(|(node, pool)| OnNode { node: node.clone(), report: pool.clone() }));
    items.sort_by(|a, b| a.report.name.cmp(&b.report.name));
    List { items }
}

/// Those that the nodes have, and then the PVs whose volume no node lists.
pub fn volumes(observed: &Inventory) -> List<PoolVolumeReport> {
    let listed = || observed.pools.volumes();
    let unlisted = observed.pool_volumes.iter().filter(|volume| listed().all(|(_, it)| it.id != volume.handle));
    let unlisted = unlisted.map(|volume| {
        let problem = volume.problem.as_ref().and_then(|problem| {
            let (reason, message) = problem.split_once(": ")?;
            Finding::deserialize(serde_json::json!({ "reason": reason, "message": message })).ok()
        });
        let report = PoolVolumeReport {
            id: volume.handle.clone(),
            pool: volume.pool.clone(),
            size: volume.capacity,
            object: Some(volume.name.clone()),
            claim: volume.claim_name(),
            problem,
            ..PoolVolumeReport::default()
        };
        OnNode { node: volume.node.clone(), report }
    });
    let listed = listed().map(|(node, volume)| OnNode { node: node.to_owned(), report: volume.clone() });
    List { items: listed.chain(unlisted).collect() }
}

impl View for List<PoolReport> {
    fn text(&self, wide: bool) -> std::io::Result<String> {
        if self.items.is_empty() {
            return Ok(line("No node reports a LocalVolumePool."));
        }
        let rows = self.items.iter().map(|OnNode { node, report }| {
            let paths = Vec::from_iter(report.paths.iter().map(|path| path.path.as_str()));
            let problems =
                Vec::from_iter(report.paths.iter().filter_map(|path| Some(path.problem.as_ref()?.to_string())));
            let [promised, free, largest] = [report.promised, report.free, report.largest].map(approximate);
            [report.name.clone(), node.clone(), promised, free, largest, paths.join(","), problems.join("; ")]
        });
        table(["POOL", "NODE", "PROMISED", "FREE", "LARGEST", "PATHS", "WHY"], rows, wide)
    }
}

impl View for List<PoolVolumeReport> {
    fn text(&self, wide: bool) -> std::io::Result<String> {
        if self.items.is_empty() {
            return Ok(line("No pool has a volume. To find those of a pool that is gone, apply it again."));
        }
        let rows = self.items.iter().map(|OnNode { node, report }| {
            [
                node.clone(),
                report.pool.clone(),
                report.object.as_ref().unwrap_or(&report.id).clone(),
                report.id.clone(),
                if report.snapshot { "snapshot" } else { "volume" }.to_owned(),
                approximate(report.size),
                report.path.clone(),
                report.claim.clone().unwrap_or_default(),
                report.problem.as_ref().map(|problem| brief(problem).to_string()).unwrap_or_default(),
            ]
        });
        table(["NODE", "POOL", "NAME", "+ID", "TYPE", "SIZE", "+PATH", "CLAIM", "WHY"], rows, wide)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::with_pool;

    #[test]
    fn a_pool_has_a_row_for_each_node() {
        let expected = "\
POOL   NODE   PROMISED   FREE   LARGEST   PATHS           WHY
big    n1     2Gi        6Gi    6Gi       /mnt/a,/mnt/b   PathNotMounted: mount it
";
        assert_eq!(pools(&with_pool()).text(false).unwrap(), expected);
    }

    #[test]
    fn a_volume_with_no_pv_and_a_pv_with_no_volume_are_both_listed() {
        let expected = "\
NODE   POOL   NAME      TYPE     SIZE   CLAIM    WHY
n1     big    pvc-a     volume   1Gi    db/a     -
n1     big    pvc-b-2   volume   1Gi    db/old   NoObject: its PV is gone
n9     big    pvc-c     volume   0      -        NodeLost: n9 is gone
";
        assert_eq!(volumes(&with_pool()).text(false).unwrap(), expected);
    }
}
