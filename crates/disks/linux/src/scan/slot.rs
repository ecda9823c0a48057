//! Where a disk is plugged in, in words that do not depend on the order in which drivers found things.

use super::sysfs::{SysDir, is_numbered};

/// Directories that are numbered in the order of probing, and add nothing to those around them.
const COUNTED: [&str; 6] = ["virtio", "host", "target", "usb", "nvme", "mmc"];
/// Below these, only the order of probing tells one disk from the next.
const FABRICS: [&str; 3] = ["session", "rport-", "end_device-"];

/// The slot of a whole disk, such as `pci0000:00/0000:00:1f.2/ata2/0:0:0`; `None` if it has no lasting place.
pub(super) fn of(dir: &SysDir) -> Option<String> {
    // These names come from configuration.
    if let Some(name) = dir.text("dm/name") {
        return Some(format!("mapper/{name}"));
    }
    if is_numbered(dir.name(), "drbd") {
        return Some(dir.name().to_owned());
    }
    let mut parts = Vec::new();
    for up in dir.ancestors() {
        let name = up.name();
        let is_any = |prefixes: &[&str]| prefixes.iter().any(|prefix| is_numbered(name, prefix));
        if matches!(name, "virtual" | "rbd") || is_any(&FABRICS) {
            return None;
        } else if is_any(&COUNTED) || matches!(name, "block" | "nvme" | "mmc_host") {
            continue;
        } else if is_numbered(name, "ata") {
            parts.push(format!("ata{}", up.text(&format!("ata_port/{name}/port_no"))?));
        } else if let Some([_host, channel, target, lun]) = scsi_address(name) {
            parts.push(format!("{channel}:{target}:{lun}"));
        } else if let Some((_bus, port)) = name.split_once('-').filter(|_| is_on_usb(&up)) {
            parts.push(format!("usb{port}"));
        } else {
            parts.push(name.to_owned());
        }
    }
    parts.reverse();
    (!parts.is_empty()).then(|| parts.join("/"))
}

/// Parses `host:channel:target:lun`.
pub(super) fn scsi_address(name: &str) -> Option<[u64; 4]> {
    name.split(':').map(|part| part.parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok()
}

fn is_on_usb(dir: &SysDir) -> bool {
    dir.ancestors().any(|up| is_numbered(up.name(), "usb"))
}
