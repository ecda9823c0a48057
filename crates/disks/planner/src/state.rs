//! Everything that a plan is made from.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::api::core::v1::Toleration;
use k8s_openapi::jiff::Timestamp;
use lso_api::names::{self, annotation};
use lso_api::owner::{Owner, Selection};
use lso_api::scheduling::NodeFacts;
use lso_api::volume::Volume;
use lso_api::{Finding, LinkPolicy, LocalVolumeDeviceLinkStatus, LocalVolumeNodeStatus, ReclaimPolicy};
use lso_disk::{Disk, Probe};

use crate::attachments::Attachments;
use crate::links;
use crate::record::Ledger;

#[derive(Clone, Debug, Default)]
pub struct NodeState {
    pub settings: Settings,
    pub machine: Machine,
    pub ledger: Ledger,
    /// The ids of records that exist and cannot be read.
    pub damaged_records: BTreeSet<String>,

    pub node: NodeFacts,
    pub owners: Vec<Owner>,
    pub classes: BTreeMap<String, Class>,
    /// The PVs that carry this node's labels, whoever made them.
    pub volumes: BTreeMap<String, Volume>,
    pub device_links: BTreeMap<String, DeviceLink>,
    /// The names of the disk locks that this node holds.
    pub locks: BTreeSet<String>,
    /// Values of decision annotations, by the id of their hold.
    pub decisions: BTreeMap<String, String>,
    /// The report as last written.
    pub report: LocalVolumeNodeStatus,

    /// The last live read of this node's VolumeAttachments.
    pub attachments: Option<Attachments>,
    /// UIDs of PVs that are known to have been deleted while no claim had them.
    pub withdrawn_volumes: BTreeSet<String>,
    /// PV names that turned out to belong to another node.
    pub foreign_names: BTreeSet<String>,
    /// Disk locks that turned out to be held, with the node that holds each.
    pub foreign_locks: BTreeMap<String, String>,
    /// The records whose wipe is running.
    pub running_wipes: BTreeSet<String>,
    /// The last plan's [`watched`](crate::Plan::watched). Empty when the agent starts.
    pub watched: BTreeSet<String>,
    /// Why the last task of a record failed.
    pub failures: BTreeMap<String, Finding>,
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub namespace: String,
    pub link_root: String,
    pub settle_time: Duration,
    /// Tolerations that agents have beside those of the owners.
    pub tolerations: Vec<Toleration>,
}

/// What is on the node itself.
#[derive(Clone, Debug, Default)]
pub struct Machine {
    pub now: Timestamp,
    pub has_udev: bool,
    /// By kernel name.
    pub disks: BTreeMap<String, Seen>,
    /// Every link under the link root, with its literal target.
    pub links: BTreeMap<String, String>,
    /// What each path of interest leads to. A path that leads nowhere is left out.
    pub paths: BTreeMap<String, Resolution>,
}

#[derive(Clone, Debug, Default)]
pub struct Seen {
    pub disk: Disk,
    /// When it appeared, or when udev had processed it if that was later.
    pub since: Timestamp,
    /// The last probe, unless the disk has changed since.
    pub reading: Option<Reading>,
}

#[derive(Clone, Debug)]
pub struct Reading {
    pub at: Timestamp,
    pub outcome: Result<Probe, String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Resolution {
    /// The block device of this kernel name.
    Disk(String),
    NotBlockDevice,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Class {
    pub reclaim_policy: ReclaimPolicy,
    pub mount_options: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeviceLink {
    pub uid: String,
    pub owner_uid: Option<String>,
    pub policy: LinkPolicy,
    pub status: Option<LocalVolumeDeviceLinkStatus>,
}

impl Seen {
    pub fn probe(&self) -> Option<&Probe> {
        self.reading.as_ref()?.outcome.as_ref().ok()
    }

    /// What the disk holds, by our own reading or else by udev's.
    pub fn signature(&self) -> Option<&String> {
        match self.probe() {
            Some(probe) => probe.signatures.first(),
            None => self.disk.udev.as_ref()?.signature.as_ref(),
        }
    }
}

impl Machine {
    pub fn disk_at(&self, path: &str) -> Option<&Seen> {
        match self.paths.get(path)? {
            Resolution::Disk(name) => self.disks.get(name),
            Resolution::NotBlockDevice => None,
        }
    }

    /// The paths that must be resolved into [`paths`](Self::paths) before discovery.
    pub fn paths_of_interest(&self) -> BTreeSet<String> {
        let of_disks = self.disks.values().flat_map(|seen| seen.disk.by_id.iter().chain(&seen.disk.by_path));
        of_disks.chain(self.links.keys()).cloned().collect()
    }
}

impl NodeState {
    /// The paths that must be resolved into [`Machine::paths`] before planning.
    pub fn paths_of_interest(&self) -> BTreeSet<String> {
        let mut paths = self.machine.paths_of_interest();
        for rule in self.owners.iter().flat_map(Owner::rules) {
            if let Selection::Paths { paths: listed, .. } = &rule.selection {
                paths.extend(listed.iter().cloned());
            }
        }
        let placements = self.ledger.records.values().filter_map(|record| record.placement.as_ref());
        paths.extend(placements.map(|placement| placement.target.clone()));
        paths.extend(self.volumes.values().flat_map(|volume| self.leads_to_disk_of(volume)));
        // A relative path would be resolved against wherever the agent happens to be.
        paths.retain(|path| path.starts_with('/'));
        paths
    }

    /// Paths that may lead to the disk of a PV that records no identity, the most trusted first.
    pub(crate) fn leads_to_disk_of(&self, volume: &Volume) -> Vec<String> {
        let mut paths = vec![volume.path.clone()];
        if let Some(status) = self.device_links.get(&volume.name).and_then(|link| link.status.as_ref()) {
            let recorded = [&status.current_link_target].into_iter().chain(&status.valid_link_targets);
            paths.extend(recorded.filter(|path| links::is_by_id(path)).cloned());
        }
        paths.extend(volume.annotation_or_label(annotation::DEVICE_ID).map(|name| format!("{}{name}", links::BY_ID)));
        paths
    }

    /// Whether this node's diskmaker, ours or upstream's, made the PV for an owner in our namespace.
    pub fn is_ours(&self, volume: &Volume) -> bool {
        let is_from_this_node = match volume.annotations.get(annotation::PROVISIONED_BY) {
            Some(provisioner) => names::is_provisioner_of(provisioner, &self.node.name),
            // A tool has stripped its annotations, which the record then restores.
            None => (self.ledger.records.values().filter_map(|record| record.placement.as_ref()))
                .any(|placement| placement.volume == volume.name && placement.link == volume.path),
        };
        is_from_this_node
            && volume.owner().is_none_or(|(_, namespace)| namespace == self.settings.namespace)
            && !volume.path.is_empty()
    }
}
