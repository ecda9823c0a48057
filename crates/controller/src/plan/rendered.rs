//! Makes the rendered objects so, and removes those that are no longer rendered.

use lso_api::names::{self, label};
use serde_json::Value;

use super::{Sequence, Step, delete};
use crate::drift::{covers, same_template};
use crate::objects::{DAEMON_SET, Key, Rendered, SERVICE_MONITOR};
use crate::render::monitoring;
use crate::snapshot::Snapshot;

/// Set by `kubectl rollout restart`. Taking it out again would restart the agents a second time.
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

pub fn plan(snapshot: &Snapshot, mut wanted: Vec<Rendered>) -> Vec<Sequence> {
    wanted.retain(|object| snapshot.kinds.contains(&object.key.kind));
    let is_wanted = |key: &Key| wanted.iter().any(|object| object.key == *key);
    let mut obsolete: Vec<_> =
        snapshot.objects.iter().filter(|(key, live)| !is_wanted(key) && is_ours(key, live)).collect();
    // Agents go before their rights do.
    obsolete.sort_by_key(|(key, _)| key.kind != DAEMON_SET);
    let removals = obsolete
        .into_iter()
        .map(|(key, live)| delete(key.clone(), live["metadata"]["uid"].as_str().unwrap_or_default()));
    let removals: Vec<Step> = removals.collect();

    let repairs = wanted.into_iter().filter_map(|object| match snapshot.objects.get(&object.key) {
        Some(live) => repair(object, live),
        None => Some(Step::Apply(object)),
    });
    repairs.chain(removals).map(|step| vec![step]).collect()
}

fn repair(mut object: Rendered, live: &Value) -> Option<Step> {
    if object.key.kind == DAEMON_SET {
        let (template, live_template) = (&mut object.body["spec"]["template"], &live["spec"]["template"]);
        if let Some(time) = live_template["metadata"]["annotations"].get(RESTARTED_AT) {
            template["metadata"]["annotations"][RESTARTED_AT] = time.clone();
        }
        if !same_template(live_template, template) || live["metadata"].get("ownerReferences").is_some() {
            return Some(Step::Replace(object));
        }
    }
    (!covers(live, &object.body)).then_some(Step::Apply(object))
}

/// Other kinds are watched by our label. All DaemonSets and ServiceMonitors are watched, to find upstream's.
fn is_ours(key: &Key, live: &Value) -> bool {
    let labels = &live["metadata"]["labels"];
    let app = labels[label::APP].as_str().unwrap_or_default();
    let is_upstreams = match key.kind {
        DAEMON_SET => {
            [names::DISKMAKER, names::DISCOVERY_AGENT].contains(&key.name.as_str()) || names::is_legacy_agent(app)
        }
        SERVICE_MONITOR => key.name == monitoring::UPSTREAMS_LEFTOVER,
        _ => false,
    };
    let is_rendered = labels[label::MANAGED_BY] == names::OPERATOR;
    live["metadata"].get("deletionTimestamp").is_none() && (is_rendered || is_upstreams)
}
