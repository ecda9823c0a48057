//! The status of the LocalVolumeDiscovery, and the removal of results that no agent keeps.

use lso_api::condition::{AVAILABLE, Condition, DEGRADED, PROGRESSING};
use lso_api::{LocalVolumeDiscoveryStatus, Reason, names};
use serde_json::json;

use super::owners::{finish, stored_conditions};
use super::status::DaemonSetState;
use super::{Sequence, Step, delete};
use crate::objects::{DAEMON_SET, DISCOVERY_RESULT};
use crate::snapshot::{Discovery, Snapshot};

pub fn plan(snapshot: &Snapshot) -> Vec<Sequence> {
    let discovery = snapshot.discovery.as_deref();
    let is_selected = |name: &String| match (discovery, snapshot.nodes.get(name)) {
        (Some(discovery), Some(node)) => {
            discovery.scheduling.as_ref().map_or(true, |scheduling| scheduling.selects(node))
        }
        _ => false,
    };
    let stale = snapshot.discovery_results.iter().filter(|result| !is_selected(&result.node));
    let removals = stale.map(|result| delete(DISCOVERY_RESULT.named(&result.name), &result.uid));
    let status = discovery.and_then(|discovery| write_status(snapshot, discovery));
    status.into_iter().chain(removals).map(|step| vec![step]).collect()
}

fn write_status(snapshot: &Snapshot, discovery: &Discovery) -> Option<Step> {
    let daemon_set = DaemonSetState::of(snapshot, names::DISCOVERY_AGENT);
    let failure = match (&discovery.scheduling, snapshot.failures.get(&DAEMON_SET.named(names::DISCOVERY_AGENT))) {
        (Err(mistake), _) => Some(Reason::InvalidSpec.because(mistake)),
        (_, Some(failure)) => Some(Reason::ApplyFailed.because(failure)),
        _ => (daemon_set.is_current() && daemon_set.status.desired_number_scheduled == 0)
            .then(|| Reason::NoMatchingNodes.because("no node matches the nodeSelector and tolerations")),
    };
    let failed = failure.is_some();
    let (ready, agents) = daemon_set.availability();
    let why = failure.unwrap_or(agents);
    let conditions = [(AVAILABLE, ready && !failed), (PROGRESSING, !ready && !failed), (DEGRADED, failed)]
        .map(|(kind, holds)| Condition::new(kind, holds, &why));
    let status = json!(LocalVolumeDiscoveryStatus {
        phase: if failed { "DiscoveryFailed" } else { "Discovering" }.to_owned(),
        conditions: finish(conditions.into(), &stored_conditions(&discovery.status), discovery.generation, snapshot),
        observed_generation: Some(discovery.generation),
    });
    (status != discovery.status).then(|| Step::WriteDiscoveryStatus { uid: discovery.uid.clone(), status })
}
