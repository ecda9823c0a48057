//! A node, its claims and its PVs, for the tests of the plan.

mod claims;
mod troubles;
mod volumes;

use std::collections::BTreeMap;
use std::sync::Arc;

use lso_api::Lifecycle;
use lso_api::scheduling::NodeFacts;
use lso_api::volume::{ClaimRef, Usage};
use lso_directories_local_path::names::{FINALIZER, REFUSE_OVERCOMMIT};
use lso_directories_local_path::{Claim, Config, Directory, DirectoryClass, Files, Order, Seal, paths};
use serde_json::{from_value, json};

use super::*;

const BY_ANNOTATION: [(&str, &str); 2] =
    [("pathPattern", "{{ .PVC.Annotations.dir }}"), ("allowUnsafePathPattern", "true")];

/// A node whose base `/a` has 50 of 100 bytes free, and `/b` has 70.
fn node() -> DirectoryState {
    let survey = |base: &str, device, available| {
        let survey =
            Survey { filesystem: Some(format!("id{base}")), device, size: 100, available, ..Survey::default() };
        (base.to_owned(), Ok(survey))
    };
    let surveys = BTreeMap::from([survey("/a", 1, 50), survey("/b", 2, 70)]);
    DirectoryState {
        node: "n1".to_owned(),
        configured: surveys.keys().cloned().collect(),
        surveys,
        ..DirectoryState::default()
    }
}

fn survey<'a>(observed: &'a mut DirectoryState, base: &str) -> &'a mut Survey {
    observed.surveys.get_mut(base).unwrap().as_mut().unwrap()
}

fn claim_id(uid: &str) -> ClaimRef {
    ClaimRef { namespace: "shop".to_owned(), name: "db".to_owned(), uid: uid.to_owned() }
}

/// For 40 bytes. `directory` is the claim's annotation `dir`.
fn order(uid: &str, directory: &str, parameters: &[(&str, &str)]) -> Order {
    let json = json!({ "nodePathMap": [{ "node": "n1", "paths": ["/a", "/b"] }] }).to_string();
    let config = Config::load(&Files { config: Some(json), ..Files::default() }, false).unwrap();
    let parameters = parameters.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect();
    let class = DirectoryClass { parameters, waits_for_consumer: true, ..DirectoryClass::default() };
    let annotations = [("dir".to_owned(), directory.to_owned())].into();
    let claim = Claim { id: claim_id(uid), size: 40, annotations, ..Claim::default() };
    Order::new(&claim, &class, &config, Some(&NodeFacts { name: "n1".to_owned(), ..NodeFacts::default() })).unwrap()
}

/// The unsealed PV `pvc-old`, under `Delete`.
fn volume(path: &str, usage: Usage) -> Directory {
    let (name, uid, path) = ("pvc-old".to_owned(), "u".to_owned(), path.to_owned());
    let (claim, served_by) = (Some(claim_id("old")), Some("n1".to_owned()));
    Directory {
        lifecycle: Lifecycle { name, uid, usage, claim, deleted_on_release: true, ..Lifecycle::default() },
        path,
        served_by,
        ..Directory::default()
    }
}

fn edited(mut volume: Directory, edit: impl FnOnce(&mut Lifecycle)) -> Directory {
    edit(&mut volume);
    volume
}

fn sealed(path: &str, usage: Usage) -> Directory {
    let seal =
        Seal { uid: "u".to_owned(), base: path[..2].to_owned(), filesystem: format!("id{}", &path[..2]), mount: None };
    edited(Directory { seal: Some(seal), ..volume(path, usage) }, |it| it.finalizers = vec![FINALIZER.to_owned()])
}

fn with_volume(volume: Directory) -> DirectoryState {
    let mut observed = node();
    survey(&mut observed, "/a").existing.extend(paths::beneath("/a", &volume.path).map(str::to_owned));
    observed.records.extend(volume.seal.as_ref().map(|seal| (volume.name.clone(), DirectoryRecord::of(&volume, seal))));
    DirectoryState { volumes: vec![Arc::new(volume)], ..observed }
}

fn summary(observed: &DirectoryState) -> Vec<String> {
    let describe = |job: Job| match job {
        Job::Provision { draft, .. } => format!("provision {} {:?}", draft.path(), draft.content),
        Job::Refuse { finding, .. } => format!("refuse {}", finding.reason),
        Job::Reschedule { .. } => "reschedule".to_owned(),
        Job::Abandon(draft) => format!("abandon {}", draft.path()),
        Job::Forget => "forget".to_owned(),
        Job::Seal { base, .. } => format!("seal {base}"),
        Job::Flag { finding, .. } => finding.map_or("unflag".to_owned(), |finding| format!("flag {}", finding.reason)),
        Job::Restore { record, .. } => format!("restore {:?}", record.provisioner),
        Job::Remember(_) => "remember".to_owned(),
        Job::DropRecord => "drop record".to_owned(),
        Job::LetGo(_) => "let go".to_owned(),
        Job::Expand(volume) => format!("expand {}", volume.name),
        Job::Tell(ids) => format!("tell {ids:?}"),
        Job::Report(_) => "report".to_owned(),
        Job::Delete { volume, .. } => format!("delete {}", volume.path),
    };
    plan(observed).into_values().map(describe).collect()
}

/// `/a` is on the disk A, and `/b` on a partition of the disk B.
fn on_disks(cordoned: &[&str], health_of_b: &str, health_ignored: &[&str]) -> DirectoryState {
    let mut observed = DirectoryState { orders: vec![order("1", "x", &BY_ANNOTATION)], ..node() };
    survey(&mut observed, "/a").site.devices = ["sda".to_owned()].into();
    survey(&mut observed, "/b").site.devices = ["sdb1".to_owned(), "sdb".to_owned()].into();
    let disk = |(name, serial, state): (&str, &str, &str)| {
        let (identity, health) = (from_value(json!({ "serial": serial })).unwrap(), json!({ "state": state }));
        let health = from_value(health).unwrap();
        lso_api::DiskReport { name: name.to_owned(), identity, health, ..Default::default() }.into()
    };
    observed.service.disks =
        [("sda", "A", "Good"), ("sdb", "B", health_of_b), ("sdc", "C", "Failing")].map(disk).into();
    observed.service.cordons.cordoned = cordoned.iter().map(|name| (*name).to_owned()).collect();
    observed.service.cordons.health_ignored = health_ignored.iter().map(|name| (*name).to_owned()).collect();
    observed
}
