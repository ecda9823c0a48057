//! Telling other drivers' volumes from the node's own disks.
//!
//! A CSI volume arrives blank and unmounted, like a new disk. Its VolumeAttachment exists before it does.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use lso_api::{Finding, Reason};
use lso_disk::{Disk, Transport};

use crate::needs::Needs;
use crate::snapshot::{Machine, Seen};

/// How long a new disk waits for an attachment that matches no device, in case it is that one.
const DOUBT: Duration = Duration::from_secs(60);
/// A read counts as made just before a claim for this long.
const FRESH: Duration = Duration::from_secs(5);
/// What virtio-blk keeps of a serial.
const VIRTIO_SERIAL: usize = 20;

const GCE: &str = "pd.csi.storage.gke.io";
const EBS: &str = "ebs.csi.aws.com";
const AZURE: &str = "disk.csi.azure.com";
const CINDER: &str = "cinder.csi.openstack.org";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attachments {
    pub read_at: Timestamp,
    pub list: Vec<Attachment>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attachment {
    pub driver: String,
    /// The PV, or the VolumeAttachment if it names none.
    pub volume: String,
    /// Empty if it could not be found out.
    pub handle: String,
    /// Azure's disks show no trace of their handle, only this.
    pub lun: Option<u64>,
}

impl Attachments {
    pub(crate) fn obstacle(&self, seen: &Seen, machine: &Machine) -> Option<Finding> {
        let disk = &seen.disk;
        if let Some(own) = self.list.iter().find(|attachment| attachment.is(disk)) {
            return Some(Reason::CsiVolume.because(format!("it is {own}")));
        }
        // An attachment that was read before the disk came may have ended long ago. No set claims on such a read.
        if self.read_at < seen.since {
            return None;
        }
        let mut suspects =
            (self.list.iter()).filter(|attachment| attachment.looks_like(disk) || machine.now < seen.since + DOUBT);
        let unmatched = suspects.find(|attachment| !machine.disks.values().any(|other| attachment.is(&other.disk)))?;
        Some(Reason::AttachmentPending.because(format!("{unmatched} is attached to this node and matches no device")))
    }
}

/// Asks for a read if the last one is too old to claim on, or old enough that a disk's wait may be over.
/// Returns whether the last one will do.
pub fn is_current(
    attachments: Option<&Attachments>,
    seen: &Seen,
    waiting: bool,
    now: Timestamp,
    needs: &mut Needs,
) -> bool {
    let Some(read_at) = attachments.map(|attachments| attachments.read_at).filter(|read_at| *read_at >= seen.since)
    else {
        needs.attachments = true;
        return false;
    };
    if waiting {
        let period = if needs.is_due(seen.since + DOUBT, now) { DOUBT } else { FRESH };
        needs.attachments |= needs.is_due(read_at + period, now);
        return true;
    }
    needs.attachments |= now >= read_at + FRESH;
    now < read_at + FRESH
}

impl Attachment {
    fn is(&self, disk: &Disk) -> bool {
        if self.driver == AZURE {
            // Remote NVMe disks are namespaces 2 and up.
            let lun = disk.lun.or_else(|| u64::from(disk.identity.namespace?).checked_sub(2));
            return self.looks_like(disk) && self.lun.is_some() && self.lun == lun;
        }
        let name = self.handle.rsplit('/').next().unwrap_or_default().to_lowercase();
        if name.is_empty() {
            return false;
        }
        let cut = name[..name.floor_char_boundary(VIRTIO_SERIAL)].to_owned();
        let spellings = [format!("{name}_regional"), name.replace('-', ""), cut, name];

        let udev_serial = disk.udev.as_ref().and_then(|udev| udev.serial.as_ref());
        let mut serials = [&disk.serial].into_iter().chain(udev_serial).chain(&disk.identity.serial);
        let mut links =
            disk.by_id.iter().map(|link| link.rsplit_once("-part").map_or(link.as_str(), |(whole, _)| whole));
        serials.any(|serial| spellings.contains(&serial.to_lowercase()))
            || links.any(|link| spellings.iter().any(|spelling| ends_with_word(&link.to_lowercase(), spelling)))
    }

    /// Whether the disk is of the kind that this driver attaches.
    fn looks_like(&self, disk: &Disk) -> bool {
        let model = disk.model.replace('_', " ");
        match self.driver.as_str() {
            GCE => model == "PersistentDisk" || model == "nvme card-pd",
            EBS => model == "Amazon Elastic Block Store" || disk.transport == Transport::Xen,
            AZURE => model == "Virtual Disk" || model.starts_with("MSFT NVMe Accelerator"),
            CINDER => model == "QEMU HARDDISK",
            _ => false,
        }
    }
}

/// Whether the link's name is a prefix of udev's and then `word`. In `google-my-data`, the word is not `data`.
fn ends_with_word(link: &str, word: &str) -> bool {
    let name = link.rsplit('/').next().unwrap_or_default();
    name.strip_suffix(word).is_some_and(|prefix| {
        prefix.ends_with('_') || prefix == "wwn-0x" || prefix.find('-') == Some(prefix.len().wrapping_sub(1))
    })
}

impl std::fmt::Display for Attachment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "volume {} of {}", self.volume, self.driver)?;
        if self.handle.is_empty() { Ok(()) } else { write!(f, " ({})", self.handle) }
    }
}
