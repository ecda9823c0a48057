//! StorageClasses: made when an owner names one, and replaced or removed only if they are ours.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use lso_api::ClassStatus;
use lso_api::names::label::{CLASS_OWNER_KIND, CLASS_OWNER_NAME, CLASS_OWNER_NAMESPACE};
use lso_api::owner::{Owner, OwnerId};
use serde_json::{Value, json};

use super::{Sequence, Step, delete, reclaim};
use crate::objects::STORAGE_CLASS;
use crate::snapshot::{Class, Snapshot};

/// Most of a class cannot be edited, so whoever deletes ours may be about to apply their own.
const PAUSE: Duration = Duration::from_secs(10);

pub fn plan(snapshot: &Snapshot) -> Vec<Sequence> {
    let mut wanted = BTreeMap::<&str, &Owner>::new();
    for owner in snapshot.owners().filter(|owner| owner.active_spec().is_some()) {
        for rule in owner.rules() {
            wanted.entry(&rule.template.storage_class_name).or_insert(owner);
        }
    }
    let with_volumes: BTreeSet<&str> = snapshot.volumes.iter().map(|volume| volume.class.as_str()).collect();

    let (mut steps, mut replacements) = (Vec::new(), Vec::new());
    for class in &snapshot.classes {
        let key = STORAGE_CLASS.named(&class.name);
        let labelled_for = class.labels.get(CLASS_OWNER_NAMESPACE);
        let relabel =
            |labels: Value| Step::Merge(key.clone(), json!({ "metadata": { "uid": class.uid, "labels": labels } }));
        match wanted.remove(class.name.as_str()) {
            _ if labelled_for.is_some_and(|namespace| *namespace != snapshot.namespace) => {}
            Some(owner) if !is_labelled_for_a_user(snapshot, class) => steps.push(relabel(labels(snapshot, owner))),
            Some(_) => replacements.extend(replace(snapshot, class)),
            None if labelled_for.is_none()
                || with_volumes.contains(class.name.as_str())
                || is_paused(snapshot, class) => {}
            None if class.made_by_operator => steps.push(delete(key.clone(), &class.uid)),
            None => steps
                .push(relabel(json!({ CLASS_OWNER_KIND: null, CLASS_OWNER_NAME: null, CLASS_OWNER_NAMESPACE: null }))),
        }
    }
    steps.extend(wanted.into_iter().filter_map(|(name, owner)| create(snapshot, name, owner)));
    steps.into_iter().map(|step| vec![step]).chain(replacements).collect()
}

fn create(snapshot: &Snapshot, name: &str, owner: &Owner) -> Option<Step> {
    let policy = reclaim::for_missing_class(snapshot, name)?;
    if reclaim::last_seen(snapshot, name).is_some_and(|last| remade_at(&last).is_none_or(|time| snapshot.now < time)) {
        return None;
    }
    let class = json!({
        "metadata": { "labels": labels(snapshot, owner) },
        "provisioner": "kubernetes.io/no-provisioner",
        "reclaimPolicy": policy,
        "volumeBindingMode": "WaitForFirstConsumer",
    });
    Some(Step::CreateClass(STORAGE_CLASS.render(name, class)))
}

pub fn remade_at(class: &ClassStatus) -> Option<Timestamp> {
    class.missing_since.as_ref().map(|since| since.0 + PAUSE)
}

/// A class's reclaim policy cannot be patched. After a crash between the two steps it is made as any missing one is.
fn replace(snapshot: &Snapshot, class: &Class) -> Option<Sequence> {
    let policy = reclaim::requested(snapshot, &class.name).filter(|policy| *policy != class.reclaim_policy)?;
    let mut manifest = json!(class.manifest.as_ref()?);
    manifest["reclaimPolicy"] = json!(policy);
    let create = Step::CreateClass(STORAGE_CLASS.render(&class.name, manifest));
    Some(vec![delete(STORAGE_CLASS.named(&class.name), &class.uid), create])
}

fn labels(snapshot: &Snapshot, owner: &Owner) -> Value {
    let OwnerId { kind, name } = &owner.id;
    json!({ CLASS_OWNER_KIND: kind, CLASS_OWNER_NAME: name, CLASS_OWNER_NAMESPACE: snapshot.namespace })
}

fn is_labelled_for_a_user(snapshot: &Snapshot, class: &Class) -> bool {
    let mut users = snapshot.owners().filter(|owner| owner.names_class(&class.name));
    users.any(|owner| crate::drift::covers(&json!(class.labels), &labels(snapshot, owner)))
}

/// Whether an owner that is unmanaged, or cannot be read, may still want the class.
fn is_paused(snapshot: &Snapshot, class: &Class) -> bool {
    snapshot
        .owners()
        .filter(|owner| owner.deleted.is_none() && owner.active_spec().is_none())
        .any(|owner| owner.names_class(&class.name) || class.labels.get(CLASS_OWNER_NAME) == Some(&owner.id.name))
}
