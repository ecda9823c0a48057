//! The real planner on the real disks. What an agent keeps in its records and in the cluster is in one file here.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::Duration;

use k8s_openapi::api::core::v1::PersistentVolume;
use k8s_openapi::jiff::Timestamp;
use lso_api::names::{finalizer, label};
use lso_api::owner::{Owner, OwnerKind};
use lso_api::{DiskReport, LocalVolumeNodeStatus};
use lso_blockdev::{Exclusive, resolve};
use lso_disk::Disk;
use lso_planner::{Attachments, Class, DeviceLink, Ledger, Reading, Resolution, Seen, Snapshot, Step, plan};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::machine::Machine;

const STATE: &str = "/state/agent.json";
const LINK_ROOT: &str = "/state/links";
const CLASS: &str = "all";

/// What outlives a boot, beside the links.
#[derive(Default, Serialize, Deserialize)]
pub struct State {
    ledger: Ledger,
    volumes: BTreeMap<String, Value>,
    locks: BTreeSet<String>,
    last_uid: u32,
    pub report: LocalVolumeNodeStatus,
}

pub struct Agent {
    pub machine: Machine,
    pub state: State,
    /// The kernel names of the disks erased in this boot.
    pub wiped: Vec<String>,
    /// It stands still, so that a slow machine cannot make a probe stale.
    now: Timestamp,
    readings: BTreeMap<String, Reading>,
    device_links: BTreeMap<String, DeviceLink>,
}

impl Agent {
    pub fn start() -> Self {
        let machine = Machine::start();
        let state = fs::read(STATE).map_or_else(|_| State::default(), |saved| serde_json::from_slice(&saved).unwrap());
        fs::create_dir_all(Path::new(LINK_ROOT).join(CLASS)).unwrap();
        let (readings, device_links) = Default::default();
        Self { machine, state, wiped: Vec::new(), now: Timestamp::now(), readings, device_links }
    }

    /// Plans and acts until nothing is left to do.
    pub async fn converge(&mut self) {
        for _ in 0..30 {
            self.machine.monitor.refresh();
            let plan = plan(&self.snapshot());
            self.state.report = plan.report;
            if plan.settled && plan.tasks.is_empty() && plan.needs.probes.is_empty() {
                return fs::write(STATE, serde_json::to_vec(&self.state).unwrap()).unwrap();
            }
            for task in plan.tasks {
                task.steps.into_iter().for_each(|step| self.apply(&task.key, step));
            }
            for (name, check_busy) in plan.needs.probes {
                let disk = &self.machine.monitor.disks()[&name];
                let outcome = lso_blockdev::probe(&self.machine.roots, disk, check_busy).await;
                self.readings.insert(name, Reading { at: self.now, outcome: outcome.map_err(|e| e.to_string()) });
            }
        }
        panic!("the planner does not come to rest: {:#?}", plan(&self.snapshot()));
    }

    pub fn report_of(&self, disk: &Disk) -> &DiskReport {
        self.state.report.disks.iter().find(|report| report.name == disk.name).unwrap()
    }

    /// Each PV's name, with the disk that a pod would get.
    pub fn volumes(&self) -> BTreeMap<String, Disk> {
        let disk = |volume: &Value| self.machine.at(volume["spec"]["local"]["path"].as_str().unwrap());
        self.state.volumes.iter().map(|(name, volume)| (name.clone(), disk(volume))).collect()
    }

    /// Gives a PV a claim, in the phase `Bound` or `Released`.
    pub fn set_phase(&mut self, volume: &str, phase: &str) {
        let claim = json!({ "namespace": "tenant", "name": volume, "uid": "claim" });
        self.patch(volume, &json!({ "spec": { "claimRef": claim }, "status": { "phase": phase } }));
    }

    /// Takes note that a disk was written to.
    pub fn touch(&mut self, disk: &Disk) {
        self.machine.run("");
        self.readings.remove(&disk.name);
    }

    fn snapshot(&self) -> Snapshot {
        let set = json!({
            "metadata": { "name": CLASS, "uid": "set", "finalizers": [finalizer::OWNER] },
            "spec": {
                "storageClassName": CLASS,
                "volumeMode": "Block",
                "deviceInclusionSpec": { "deviceTypes": ["disk", "part", "lvm", "mpath", "raid1"] },
            },
        });
        let volume = |json: &Value| serde_json::from_value::<PersistentVolume>(json.clone()).unwrap().into();
        let mut snapshot = Snapshot {
            owners: vec![Owner::read(OwnerKind::LocalVolumeSet, &serde_json::from_value(set).unwrap())],
            classes: [(CLASS.into(), Class { reclaim_policy: "Delete".into(), ..Class::default() })].into(),
            volumes: self.state.volumes.iter().map(|(name, json)| (name.clone(), volume(json))).collect(),
            attachments: Some(Attachments { read_at: self.now, list: Vec::new() }),
            ledger: self.state.ledger.clone(),
            locks: self.state.locks.clone(),
            report: self.state.report.clone(),
            device_links: self.device_links.clone(),
            ..Snapshot::default()
        };
        (snapshot.settings.namespace, snapshot.settings.link_root) = ("storage".into(), LINK_ROOT.into());
        (snapshot.node.name, snapshot.node.labels) = ("vm".into(), [(label::HOSTNAME.into(), "vm".into())].into());
        (snapshot.machine.now, snapshot.machine.has_udev) = (self.now, self.machine.monitor.has_udev());
        for disk in self.machine.disks().cloned() {
            let (since, reading) = (self.now - Duration::from_secs(600), self.readings.get(&disk.name).cloned());
            snapshot.machine.disks.insert(disk.name.clone(), Seen { disk, since, reading });
        }
        for link in fs::read_dir(Path::new(LINK_ROOT).join(CLASS)).unwrap().map(|entry| entry.unwrap().path()) {
            let target = link.read_link().unwrap();
            snapshot.machine.links.insert(link.display().to_string(), target.display().to_string());
        }
        for path in snapshot.paths_of_interest() {
            if let Ok(name) = resolve(&self.machine.roots, path.as_ref()) {
                snapshot.machine.paths.insert(path, Resolution::Disk(name));
            }
        }
        snapshot
    }

    fn apply(&mut self, key: &str, step: Step) {
        let state = &mut self.state;
        match step {
            Step::Save(record) => _ = state.ledger.records.insert(record.id.clone(), *record),
            Step::Link { link, target } => {
                fs::remove_file(&link).ok();
                symlink(target, link).unwrap();
            }
            Step::Unlink { link } => _ = fs::remove_file(link),
            Step::Offer { mut manifest, record } => {
                state.last_uid += 1;
                let uid = format!("uid-{}", state.last_uid);
                manifest["metadata"]["uid"] = uid.as_str().into();
                let name = manifest["metadata"]["name"].as_str().unwrap().to_owned();
                assert_eq!(state.volumes.insert(name, manifest), None);
                state.ledger.records.insert(record.id.clone(), record.offered_as(&uid));
            }
            Step::Patch(volume, patch) => self.patch(&volume.name, &patch),
            Step::Delete(volume) => self.patch(&volume.name, &json!({ "metadata": { "deletionTimestamp": self.now } })),
            Step::Lock { name } => _ = state.locks.insert(name),
            Step::Unlock { name } => _ = state.locks.remove(&name),
            Step::Wipe(permit) => {
                Exclusive::open(
                    &lso_blockdev::Census::take(&self.machine.roots).unwrap(),
                    permit.device(),
                    permit.identity(),
                )
                .unwrap()
                .wipe_quick()
                .unwrap();
                let record = state.ledger.records.get_mut(key).unwrap();
                *record = record.cleaned();
                self.wiped.push(permit.device().to_owned());
                self.touch(&self.machine.monitor.disks()[permit.device()].clone());
            }
            Step::ApplyDeviceLink { manifest } => {
                let name = manifest["metadata"]["name"].as_str().unwrap().to_owned();
                self.device_links.entry(name).or_default().owner_uid = Some("set".into());
            }
            Step::WriteDeviceLinkStatus { name, status, .. } => {
                self.device_links.get_mut(&name).unwrap().status = Some(*status);
            }
            Step::Drop { .. } => panic!("the record {key} was dropped, though no disk has left"),
            // The rest only confirm or announce things.
            _ => {}
        }
    }

    fn patch(&mut self, name: &str, patch: &Value) {
        let volume = self.state.volumes.get_mut(name).unwrap();
        json_patch::merge(volume, patch);
        let metadata = &volume["metadata"];
        if metadata["deletionTimestamp"].is_string() && metadata["finalizers"][0].is_null() {
            self.state.volumes.remove(name);
        }
    }
}
