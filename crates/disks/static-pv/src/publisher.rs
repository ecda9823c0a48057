//! What each of custody's questions means for a whole-disk PV.

use std::collections::BTreeSet;

use lso_api::names::{annotation, label};
use lso_api::owner::OwnerKind;
use lso_api::volume::Volume;
use lso_api::{DiskReason, EventReason, Finding, WipePolicy};
use lso_custody::{DiskUse, Match, Origin, Placement, Publisher, Record};
use lso_disk::Disk;

use crate::state::{StaticVolumes, is_ours};
use crate::step::VolumeStep;
use crate::{ManagedDisk, NodeState, Step, Task, View, device_link, links, manifest, placement, upkeep};

impl Publisher for StaticVolumes {
    type Step = VolumeStep;

    const NOUN: &'static str = "PV";

    fn uses(observed: &NodeState) -> Vec<DiskUse> {
        observed.published.volumes.values().map(|volume| as_use(observed, volume)).collect()
    }

    fn origin(observed: &NodeState, disk_use: &DiskUse) -> Origin {
        let Some(volume) = observed.published.volumes.get(&disk_use.name) else { return Origin::default() };
        let paths = observed.published.leads_to_disk_of(volume);
        // Upstream never refreshes the kernel name, so it tells which disk a path like /dev/sdb meant at the time.
        let kernel_path = || {
            let is_listed = disk_use.owner.as_ref().is_some_and(|owner| owner.kind == OwnerKind::LocalVolume);
            volume.annotation_or_label(annotation::DEVICE_NAME).filter(|_| is_listed).map(|name| format!("/dev/{name}"))
        };
        let is_zeroed = volume.annotations.get(annotation::WIPE_POLICY) == Some(&WipePolicy::Zero.to_string());
        Origin {
            identity: manifest::identity(volume),
            target: observed.machine.links.get(&volume.path).or(paths.get(1)).cloned().unwrap_or_default(),
            paths,
            listed_path: volume.annotations.get(annotation::DEVICE_PATH).cloned().or_else(kernel_path),
            wipe_policy: if is_zeroed { WipePolicy::Zero } else { WipePolicy::Quick },
        }
    }

    fn paths_of_interest(&self) -> Vec<String> {
        self.volumes.values().flat_map(|volume| self.leads_to_disk_of(volume)).collect()
    }

    fn objection(view: &View, disk: &Disk, by: &Match, taken: &BTreeSet<String>) -> Option<Finding> {
        let root = &view.observed.published.link_root;
        let link = links::strays(view, disk, taken).find(|link| links::class_of(link, root) != Some(by.class()))?;
        Some(DiskReason::LinkedElsewhere.because(format!("the link {link} leads to it; remove that to free the disk")))
    }

    fn prerequisite(observed: &NodeState, by: &Match) -> Option<Finding> {
        if observed.node.hostname().is_none() {
            return Some(DiskReason::NoHostnameLabel.because(format!("label the node with {}", label::HOSTNAME)));
        }
        let has_class = by.owner.protected && observed.published.classes.contains_key(by.class());
        (!has_class)
            .then(|| DiskReason::NoStorageClass.because(format!("it waits for the StorageClass {}", by.class())))
    }

    fn place(view: &View, disk: &Disk, before: Option<&Placement>, by: &Match, taken: &BTreeSet<String>) -> Placement {
        placement::place(view, disk, before, by, taken)
    }

    fn offer(view: &View, record: &Record, placement: &Placement, disk: &Disk, by: &Match) -> Vec<VolumeStep> {
        let manifest = manifest::volume(view, record, placement, disk, by);
        vec![
            VolumeStep::Link { link: placement.link.clone(), target: placement.target.clone() },
            VolumeStep::Offer { manifest, record: Box::new(record.clone()) },
        ]
    }

    fn caveat(placement: &Placement, disk: &Disk) -> Option<Finding> {
        let message = format!("{} has no stable name, so its link is led anew after each reboot", disk.name);
        (placement.target == disk.path()).then(|| EventReason::SymlinkedOnDeivceName.because(message))
    }

    fn mismatch(view: &View, disk_use: &DiskUse, by: &Match, created_here: bool) -> Option<String> {
        let (observed, template) = (view.observed, &by.rule.template);
        let volume = observed.published.volumes.get(&disk_use.name)?;
        let hostnames = observed.node.hostname().zip(volume.hostname.as_deref());
        let what = if volume.class != template.storage_class_name || volume.mode != template.volume_mode {
            "its class or volume mode"
        } else if hostnames.is_some_and(|(now, then)| now != then) {
            "the node's hostname label"
        } else if created_here && volume.fs_type != manifest::fs_type(by) {
            "its fsType"
        } else if links::class_of(&volume.path, &observed.published.link_root).is_none() {
            "the link root"
        } else {
            return None;
        };
        Some(format!("{what} has changed"))
    }

    fn close(view: &View, Placement { link, .. }: &Placement) -> Option<VolumeStep> {
        let is_in_root = links::class_of(link, &view.observed.published.link_root).is_some();
        (is_in_root && view.observed.machine.links.contains_key(link))
            .then(|| VolumeStep::Unlink { link: link.clone() })
    }

    fn misleads(managed: &ManagedDisk) -> bool {
        upkeep::link_misleads(managed)
    }

    fn reopen(managed: &ManagedDisk, disk_use: &DiskUse) -> (Vec<Step>, Option<Finding>) {
        upkeep::restore_link(managed, &disk_use.name)
    }

    fn update(managed: &ManagedDisk, disk_use: &DiskUse, problem: Option<&Finding>) -> Option<VolumeStep> {
        let volume = managed.view.observed.published.volumes.get(&disk_use.name)?;
        let disk = managed.disk().map(|seen| &seen.disk);
        Some(VolumeStep::Patch(disk_use.into(), manifest::patch(managed.view, &managed.record, volume, disk, problem)?))
    }

    fn chore(managed: &ManagedDisk, disk_use: &DiskUse) -> Option<VolumeStep> {
        device_link::tend(managed, &disk_use.name)
    }

    fn let_go(observed: &NodeState, disk_use: &DiskUse) -> Option<VolumeStep> {
        let volume = observed.published.volumes.get(&disk_use.name).filter(|_| disk_use.is_protected)?;
        Some(VolumeStep::Patch(disk_use.into(), manifest::without_finalizer(volume)))
    }

    fn leftovers(observed: &NodeState) -> Vec<Task> {
        device_link::leftovers(observed)
    }

    fn is_offer(step: &VolumeStep) -> bool {
        matches!(step, VolumeStep::Offer { .. })
    }

    fn is_chore(step: &VolumeStep) -> bool {
        use VolumeStep::{ApplyDeviceLink, DeleteDeviceLink, WriteDeviceLinkStatus};
        matches!(step, ApplyDeviceLink { .. } | WriteDeviceLinkStatus { .. } | DeleteDeviceLink { .. })
    }
}

pub fn as_use(observed: &NodeState, volume: &Volume) -> DiskUse {
    let unsupported =
        || EventReason::VolumeUnsupportedReclaimPolicy.because("Recycle is not supported, so the data is retained");
    DiskUse {
        name: volume.name.clone(),
        id: volume.uid.clone(),
        version: volume.version.clone(),
        is_ours: is_ours(observed, volume),
        owner: volume.owner().map(|(owner, _)| owner),
        class: volume.class.clone(),
        link: volume.path.clone(),
        mode: volume.mode,
        capacity: volume.capacity,
        usage: volume.usage,
        claim: volume.claim.clone(),
        had_tenant: volume.annotations.contains_key(annotation::BOUND_BY_CONTROLLER),
        is_erased_on_release: volume.is_deleted_on_release(),
        unsupported_policy: (volume.reclaim_policy == "Recycle").then(unsupported),
        deleting: volume.deleting,
        is_protected: manifest::has_finalizer(volume),
    }
}
