//! The status of the LocalVolumeDiscovery, and the removal of results that no agent keeps.

use lso_api::condition::{AVAILABLE, Condition, DEGRADED, PROGRESSING};
use lso_api::{LocalVolumeDiscoveryStatus, ResourceReason, names};
use serde_json::json;

use super::owners::{finish, stored_conditions};
use super::status::DaemonSetState;
use super::{LIMITED, Names, Reconciler, Step, UNLIMITED, delete};
use crate::changes::Changes;
use crate::objects::{DAEMON_SET, DISCOVERY_RESULT};
use crate::state::{ClusterState, Discovery};

pub const DISCOVERY: Reconciler = Reconciler {
    kind: "LocalVolumeDiscovery",
    concurrency: UNLIMITED,
    watches: |changes| {
        let is_affected = changes.of(|view| &view.discovery) || changes.objects || changes.failures;
        Names::from_iter(is_affected.then(|| names::DISCOVERY.to_owned()))
    },
    plan: |view, _| vec![Vec::from_iter(view.discovery.as_ref().and_then(|discovery| write_status(view, discovery)))],
};

pub const RESULTS: Reconciler = Reconciler {
    kind: "LocalVolumeDiscoveryResult",
    concurrency: LIMITED,
    watches: watched_results,
    plan: |view, name| vec![Vec::from_iter(remove_if_stale(view, name))],
};

fn watched_results(changes: &Changes) -> Names {
    let affects_all = changes.nodes || changes.of(|view| &view.discovery);
    let all = changes.now.discovery_results.iter().map(AsRef::as_ref).filter(|_| affects_all);
    changes.discovery_results.iter().copied().chain(all).map(|result| result.name.clone()).collect()
}

fn remove_if_stale(observed: &ClusterState, name: &str) -> Option<Step> {
    let result = observed.discovery_results.iter().find(|result| result.name == name)?;
    let is_selected = match (&observed.discovery, observed.nodes.get(&result.node)) {
        (Some(discovery), Some(node)) => {
            discovery.scheduling.as_ref().map_or(true, |scheduling| scheduling.selects(node))
        }
        _ => false,
    };
    (!is_selected).then(|| delete(DISCOVERY_RESULT.named(name), &result.uid))
}

fn write_status(observed: &ClusterState, discovery: &Discovery) -> Option<Step> {
    let daemon_set = DaemonSetState::of(observed, names::DISCOVERY_AGENT);
    let failure = match (&discovery.scheduling, observed.failures.get(&DAEMON_SET.named(names::DISCOVERY_AGENT))) {
        (Err(mistake), _) => Some(ResourceReason::InvalidSpec.because(mistake)),
        (_, Some(failure)) => Some(ResourceReason::ApplyFailed.because(failure)),
        _ => (daemon_set.is_current() && daemon_set.status.desired_number_scheduled == 0)
            .then(|| ResourceReason::NoMatchingNodes.because("no node matches the nodeSelector and tolerations")),
    };
    let failed = failure.is_some();
    let (ready, agents) = daemon_set.availability();
    let why = failure.unwrap_or(agents);
    let conditions = [(AVAILABLE, ready && !failed), (PROGRESSING, !ready && !failed), (DEGRADED, failed)]
        .map(|(kind, holds)| Condition::new(kind, holds, &why));
    let status = json!(LocalVolumeDiscoveryStatus {
        phase: if failed { "DiscoveryFailed" } else { "Discovering" }.to_owned(),
        conditions: finish(conditions.into(), &stored_conditions(&discovery.status), discovery.generation, observed),
        observed_generation: Some(discovery.generation),
    });
    (status != discovery.status).then(|| Step::WriteDiscoveryStatus { uid: discovery.uid.clone(), status })
}
