//! What is left of a node on which no agent runs: its report, its leases and its volumes.

use super::{LIMITED, Names, Reconciler, Sequence, lost_nodes, pools, reports};
use crate::changes::Changes;
use crate::view::View;

pub const NODES: Reconciler = Reconciler { kind: "Node", concurrency: LIMITED, watches, plan };

fn watches(changes: &Changes) -> Names {
    let affects_all = changes.nodes
        || !changes.classes.is_empty()
        || changes.pools
        || changes.of(|view| (&view.coverage, &view.pool_coverage))
        || changes.objects
        || changes.of(|view| Vec::from_iter(view.owners()));
    let all = affects_all.then(|| changes.now.referenced_nodes()).into_iter().flatten();
    let of_volumes = changes.volumes.iter().filter_map(|volume| Some(&volume.ours.as_ref()?.node));
    changes.reporting_nodes.iter().chain(&changes.pool_nodes).copied().chain(of_volumes).chain(all).cloned().collect()
}

fn plan(view: &View, node: &str) -> Vec<Sequence> {
    let report = reports::plan(view, node);
    report
        .sequences
        .into_iter()
        .chain(lost_nodes::plan(view, node, report.is_behind))
        .chain([pools::drop_report(view, node)])
        .collect()
}
