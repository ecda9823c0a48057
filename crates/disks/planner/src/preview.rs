//! What an owner would take, judged from a node's report by the code that takes disks.

use std::collections::BTreeMap;

use lso_api::owner::{Owner, OwnerId, Selection, merged_tolerations};
use lso_api::scheduling::NodeFacts;
use lso_api::{
    DeviceState, DiskReport, DiskState, Finding, LocalVolumeDiscoveryResultStatus, LocalVolumeNodeStatus, Reason,
};
use lso_disk::{Disk, Identity};

use crate::assign::{assign, select, tainted_by, taken_by};

/// The verdict of `subject`, which is among `owners`, on each disk of a set or each path of a LocalVolume.
/// Empty if it does not select the node.
pub fn preview(
    node: &NodeFacts,
    report: &LocalVolumeNodeStatus,
    owners: &[Owner],
    subject: &OwnerId,
) -> Vec<(String, Result<(), Finding>)> {
    let mut active: Vec<&Owner> =
        owners.iter().filter(|owner| owner.active_spec().is_some_and(|spec| spec.scheduling.selects(node))).collect();
    active.sort_by_key(|owner| owner.precedence());
    let Some(own) = active.iter().find(|owner| owner.id == *subject) else { return Vec::new() };
    let taint = node.untolerated_taints(&merged_tolerations(owners, &[])).next().cloned();
    let tainted = taint.map(|taint| tainted_by(&taint));

    let mut disks_by_class = BTreeMap::<String, usize>::new();
    for volume in report.disks.iter().filter_map(|disk| disk.volume.as_ref()) {
        *disks_by_class.entry(volume.storage_class.clone()).or_default() += 1;
    }
    let mut verdicts = Vec::new();
    for entry in report.disks.iter().filter(|entry| !entry.name.is_empty()) {
        let disk = disk_of(entry);
        let names = |path: &str| path == disk.path() || entry.paths.iter().any(|known| known == path);
        let selections = active
            .iter()
            .filter_map(|owner| Some((*owner, select(owner, &disk, names, entry.owner.as_ref() == Some(&owner.id))?)));
        let assignment = assign(selections, |by| match &entry.owner {
            _ if entry.state == DiskState::Held => Some(entry.verdict.clone()),
            // A path wins a free volume from a filter.
            Some(holder)
                if *holder == by.owner.id
                    || (entry.state == DiskState::Available && by.owner.id.kind < holder.kind) =>
            {
                None
            }
            Some(holder) if entry.state.is_ours() => Some(taken_by(holder)),
            _ => (by.stopped_by(&entry.obstacles).cloned())
                .or_else(|| by.over_limit(disks_by_class.get(by.class()).copied().unwrap_or(0)))
                .or_else(|| tainted.clone()),
        });
        if let Some(by) = assignment.winner.filter(|_| entry.volume.is_none()) {
            *disks_by_class.entry(by.class().to_owned()).or_default() += 1;
        }
        let selected = assignment
            .winner
            .map(|by| (by, Ok(())))
            .into_iter()
            .chain(assignment.refused.into_iter().map(|(by, why)| (by, Err(why))));
        let mut own_verdicts = selected
            .filter(|(by, _)| by.owner.id == *subject)
            .map(|(by, verdict)| (by.path.unwrap_or(&entry.name).to_owned(), verdict));
        verdicts.extend(
            own_verdicts
                .next()
                .or_else(|| Some((entry.name.clone(), Err(assignment.mismatched.get(subject)?.clone())))),
        );
    }

    for rule in own.rules() {
        let Selection::Paths { paths, .. } = &rule.selection else { continue };
        let is_known = |path: &String| {
            report.disks.iter().any(|entry| entry.paths.contains(path) || *path == format!("/dev/{}", entry.name))
        };
        let unknown = Reason::PathMissing.because("the node reports no disk by this kernel, by-id or by-path name");
        verdicts.extend(paths.iter().filter(|path| !is_known(path)).map(|path| (path.clone(), Err(unknown.clone()))));
    }
    verdicts
}

fn disk_of(entry: &DiskReport) -> Disk {
    Disk {
        name: entry.name.clone(),
        kind: entry.kind.clone(),
        size: entry.size,
        rotational: entry.rotational,
        model: entry.model.clone(),
        vendor: entry.vendor.clone(),
        transport: entry.transport,
        ..Disk::default()
    }
}

/// A stand-in for the report of a node where only discovery runs.
pub fn report_from_discovery(result: &LocalVolumeDiscoveryResultStatus) -> LocalVolumeNodeStatus {
    let disks = result.discovered_devices.iter().map(|device| {
        let known = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        let (state, fallback) = match device.status.state {
            DeviceState::Available => (DiskState::Free, Reason::Free),
            // That is for each set's own filter to say.
            _ if device.status.reason == Some(Reason::ForeignTransport) => (DiskState::Free, Reason::Free),
            DeviceState::NotAvailable if device.fstype.is_empty() => (DiskState::InUse, Reason::Busy),
            DeviceState::NotAvailable => (DiskState::InUse, Reason::HasSignature),
            DeviceState::Unknown => (DiskState::Unknown, Reason::Unreadable),
        };
        // Upstream's results give no reasons.
        let verdict = device.status.reason.unwrap_or(fallback).because(&device.status.message);
        DiskReport {
            name: device.path.trim_start_matches("/dev/").to_owned(),
            state,
            obstacles: Vec::from_iter((state != DiskState::Free).then(|| verdict.clone())),
            verdict,
            kind: device.kind.clone(),
            size: device.size,
            model: device.model.clone(),
            vendor: device.vendor.clone(),
            transport: device.transport.unwrap_or_default(),
            rotational: device.property == lso_api::filter::mechanical_property(true),
            paths: Vec::from_iter(known(&device.device_id)),
            identity: Identity { serial: known(&device.serial), ..Identity::default() },
            signature: known(&device.fstype),
            ..DiskReport::default()
        }
    });
    LocalVolumeNodeStatus { disks: disks.collect(), ..LocalVolumeNodeStatus::default() }
}
