//! What the controller watches for local-path volumes. Until someone opts in, that is one ConfigMap.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, ObjectReference, PersistentVolumeClaim, Pod};
use k8s_openapi::api::storage::v1::StorageClass;
use kube::{Api, Client, Resource, ResourceExt};
use lso_cluster::{Mirror, Wake, everything, labelled, named};
use lso_local_path::names::{AGENT, DEFAULT_PROVISIONER, ORIGINAL_PODS, SERVED_BY};
use lso_local_path::{Claim, Class, Files, Published};

use crate::objects::CONFIG_MAP;
use crate::settings::DirectorySettings;
use crate::snapshot::Snapshot;

#[derive(Clone, Debug, Default)]
pub struct Directories {
    /// What the agents were last told.
    pub published: Option<Published>,
    /// Whether every watch has had its first list. Until then the fields below say nothing.
    pub is_complete: bool,
    pub source: Option<Arc<Source>>,
    pub classes: Vec<Arc<Class>>,
    pub claims: Vec<Arc<Claim>>,
    /// A running pod of Rancher's provisioner, as `namespace/name`.
    pub original: Option<String>,
}

/// The user's ConfigMap.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Source {
    pub reference: ObjectReference,
    pub files: Files,
}

pub struct Watches {
    client: Client,
    wake: Wake,
    provisioner: String,
    source: Mirror<ConfigMap, Source>,
    in_use: Option<InUse>,
}

struct InUse {
    classes: Mirror<StorageClass, Class>,
    claims: Mirror<PersistentVolumeClaim, Claim>,
    originals: [Mirror<Pod, String>; 2],
}

impl Watches {
    /// Does not wait for the ConfigMap: a missing right to read it must not stop the work on disks.
    pub fn start(client: &Client, namespace: &str, settings: &DirectorySettings, wake: &Wake) -> Self {
        let api = Api::namespaced(client.clone(), settings.config_namespace.as_deref().unwrap_or(namespace));
        let source = Mirror::start(api, named(&settings.config_name), &wake.unawaited(), |map: ConfigMap| {
            let reference = ObjectReference { resource_version: None, ..map.object_ref(&()) };
            Some(Source { reference, files: map.into() })
        });
        Watches {
            client: client.clone(),
            wake: wake.clone(),
            provisioner: settings.provisioner.clone(),
            source,
            in_use: None,
        }
    }

    pub fn observe(&mut self, snapshot: &Snapshot) -> Directories {
        let published = snapshot.objects.get(&CONFIG_MAP.named(AGENT)).and_then(|map| Published::read(&map["data"]));
        let source = self.source.only();
        let is_in_use = source.is_some() || published.is_some();
        self.in_use = is_in_use.then(|| self.in_use.take().unwrap_or_else(|| self.watch_the_rest()));
        let Some(InUse { classes, claims, originals }) = &self.in_use else { return Directories::default() };
        Directories {
            published,
            is_complete: self.source.is_synced()
                && classes.is_synced()
                && claims.is_synced()
                && originals.iter().all(Mirror::is_synced),
            source,
            classes: classes.items(),
            claims: claims.items(),
            original: originals.iter().find_map(Mirror::only).map(Arc::unwrap_or_clone),
        }
    }

    /// Takes in the answer to a write.
    pub fn put(&self, claim: PersistentVolumeClaim) {
        if let Some(in_use) = &self.in_use {
            in_use.claims.put(claim);
        }
    }

    fn watch_the_rest(&self) -> InUse {
        let (client, wake) = (|| self.client.clone(), &self.wake);
        let [for_classes, for_claims] = [(); 2].map(|()| self.provisioner.clone());
        InUse {
            classes: Mirror::start(Api::all(client()), everything(), wake, move |class| {
                Class::read(class, &for_classes)
            }),
            claims: Mirror::start(Api::all(client()), everything(), wake, move |claim| Claim::read(claim, &for_claims)),
            originals: ORIGINAL_PODS.map(|selector| {
                // The chart's template gives our helper pods the same labels.
                let (selection, provisioner) =
                    (labelled(&format!("{selector},!{SERVED_BY}")), self.provisioner.clone());
                Mirror::start(Api::all(client()), selection, wake, move |pod: Pod| {
                    may_serve(&pod, &provisioner)
                        .then(|| format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any()))
                })
            }),
        }
    }
}

/// Whether a pod of the original has not ended, and is not known to go by another name.
fn may_serve(pod: &Pod, provisioner: &str) -> bool {
    let has_ended =
        matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"));
    let mut containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    !has_ended
        && containers.any(|container| {
            let words =
                container.command.iter().chain(&container.args).flatten().flat_map(|word| word.split(['=', ' ']));
            let flag = words.skip_while(|word| word.trim_start_matches('-') != "provisioner-name").nth(1);
            let variable = container.env.iter().flatten().find(|variable| variable.name == "PROVISIONER_NAME");
            let default = container.env_from.is_none().then_some(DEFAULT_PROVISIONER);
            let name = flag.or_else(|| variable.map_or(default, |variable| variable.value.as_deref()));
            name.is_none_or(|name| name == provisioner || !lso_api::names::is_label_key(name))
        })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_original_counts_as_running_unless_it_surely_serves_other_classes() {
        for (container, phase, serves) in [
            (json!({ "command": ["start"] }), "Running", true),
            (json!({}), "Pending", true),
            (json!({}), "Failed", false),
            (json!({ "command": ["start", "--provisioner-name", "cluster.local/other"] }), "Running", false),
            (json!({ "args": ["--provisioner-name=rancher.io/local-path"] }), "Running", true),
            (json!({ "args": ["--provisioner-name=$(NAME)"] }), "Running", true),
            (json!({ "env": [{ "name": "PROVISIONER_NAME", "value": "other" }] }), "Running", false),
            (json!({ "env": [{ "name": "PROVISIONER_NAME", "valueFrom": {} }] }), "Running", true),
        ] {
            let pod = json!({ "spec": { "containers": [container] }, "status": { "phase": phase } });
            assert_eq!(may_serve(&serde_json::from_value(pod).unwrap(), DEFAULT_PROVISIONER), serves, "{container}");
        }
    }
}
