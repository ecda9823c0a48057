//! The list of a LocalVolumeDiscoveryResult, by the same judgement that claims go by.

use lso_api::filter::mechanical_property;
use lso_api::{DeviceState, DeviceStatus, DiscoveredDevice, DiskReport, DiskState, Finding, Reason};
use lso_disk::{Disk, Use};

use crate::needs::Needs;
use crate::report::state_by;
use crate::snapshot::{Machine, Seen};
use crate::survey::{Survey, is_usable};

/// `managed` is what the node's diskmaker reports, if one runs.
pub fn discover(machine: &Machine, managed: &[DiskReport]) -> (Vec<DiscoveredDevice>, Needs) {
    let mut needs = Needs::default();
    let survey = Survey::new(machine, &mut needs);
    let mut devices = Vec::new();
    for seen in survey.devices().into_iter().filter(|seen| survey.is_primary(seen) && is_listed(&seen.disk)) {
        let disk = &seen.disk;
        let mut obstacles = Vec::from_iter(claimed(&survey, seen, managed));
        if seen.reading.is_none() && is_usable(disk) {
            needs.probe(seen, obstacles.is_empty() && disk.uses.is_empty());
        }
        obstacles
            .extend(survey.obstacles(seen, true).into_iter().filter(|obstacle| obstacle.reason != Reason::Removable));
        let state = match state_by(&obstacles) {
            DiskState::Free => DeviceState::Available,
            DiskState::Unknown => DeviceState::Unknown,
            _ => DeviceState::NotAvailable,
        };
        let why = obstacles.into_iter().next().unwrap_or_else(|| Reason::Free.because("it is blank and idle"));
        devices.push(DiscoveredDevice {
            device_id: survey.stable_paths(disk).first().copied().unwrap_or_default().to_owned(),
            path: disk.path(),
            model: disk.model.clone(),
            vendor: disk.vendor.clone(),
            serial: disk.serial.clone(),
            fstype: seen.signature().cloned().unwrap_or_default(),
            size: disk.size,
            kind: disk.kind.clone(),
            property: mechanical_property(disk.rotational).to_owned(),
            transport: Some(disk.transport),
            status: DeviceStatus { state, reason: Some(why.reason), message: why.message },
        });
    }
    (devices, needs)
}

fn is_listed(disk: &Disk) -> bool {
    let is_listed_type = ["disk", "part", "lvm", "mpath"].contains(&disk.kind.as_str())
        || (disk.kind == "loop" && !disk.by_id.is_empty());
    let is_partitioned = disk.uses.iter().any(|usage| matches!(usage, Use::Partitioned(_)));
    is_listed_type && !is_partitioned && !disk.read_only && !disk.suspended && (disk.size > 0 || disk.fault.is_some())
}

/// Whether the disk, or one that it is made of, is a volume: by the diskmaker's word, or by a link that leads to it.
fn claimed<'a>(survey: &Survey<'a>, seen: &'a Seen, managed: &[DiskReport]) -> Option<Finding> {
    [seen].into_iter().chain(survey.ancestors(&seen.disk)).find_map(|member| {
        let disk = &member.disk;
        let is_member = |report: &&DiskReport| report.name == disk.name && report.identity.matches(&disk.identity);
        let report = managed.iter().find(is_member);
        let finding = match report.filter(|report| report.state.is_ours() || report.verdict.reason == Reason::CsiVolume)
        {
            Some(report) => match &report.volume {
                Some(volume) => Reason::Provisioned.because(format!("it is the disk of {}", volume.name)),
                None if report.verdict.reason.is_brief() => Reason::Provisioned.because("it is being provisioned"),
                None => report.verdict.clone(),
            },
            None => {
                let link = survey.machine.links.keys().find(|link| survey.leads_to(link, disk))?;
                Reason::Provisioned.because(format!("the link {link} leads to it"))
            }
        };
        Some(if disk.name == seen.disk.name {
            finding
        } else {
            Reason::PartOfVolume.because(format!("it is part of {}", disk.name))
        })
    })
}
