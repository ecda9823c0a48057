//! Where a disk's link should lead, and what it is called.

use lso_api::names;
use lso_disk::Disk;

use crate::survey::Survey;

pub const BY_ID: &str = "/dev/disk/by-id/";
/// Upstream's ranking. Any other name comes after these, and ties go by byte order.
const RANKS: [&str; 10] =
    ["wwn", "scsi-3", "scsi-2", "scsi-8", "scsi-S", "scsi-1", "scsi-0", "scsi", "nvme-eui", "nvme"];
/// udev makes this from the disk's content, so a wipe takes it away.
const FROM_CONTENT: &str = "lvm-pv-uuid-";

pub fn is_by_id(path: &str) -> bool {
    path.starts_with(BY_ID)
}

pub fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

/// The class directory of a link that is where we may write: `<root>/<class>/<name>`.
pub fn class_of<'a>(link: &'a str, root: &str) -> Option<&'a str> {
    let (class, name) = link.strip_prefix(root)?.strip_prefix('/')?.split_once('/')?;
    (names::is_subdomain(class) && !name.contains('/') && !matches!(name, "" | "." | "..")).then_some(class)
}

impl Survey<'_> {
    /// Whether a link to `target` leads to this disk, and can be relied on to go on doing so.
    pub fn is_sound(&self, target: &str, disk: &Disk) -> bool {
        self.leads_to(target, disk) && !self.is_contested(target)
    }

    /// The disk's sound by-id paths, the best first.
    pub fn stable_paths<'d>(&self, disk: &'d Disk) -> Vec<&'d str> {
        let rank =
            |path: &str| RANKS.iter().position(|prefix| base_name(path).starts_with(prefix)).unwrap_or(RANKS.len());
        let mut paths: Vec<&str> = disk.by_id.iter().map(String::as_str).collect();
        paths.retain(|path| self.is_sound(path, disk) && !base_name(path).starts_with(FROM_CONTENT));
        paths.sort_by_key(|path| (rank(path), *path));
        paths
    }

    /// The target of a new link. `listed` is the path by which a LocalVolume names the disk.
    pub fn best_target(&self, disk: &Disk, listed: Option<&str>) -> String {
        let is_plain = |path: &&str| {
            path.strip_prefix("/dev/").is_some_and(|rest| rest.split('/').all(|part| !matches!(part, "" | "." | "..")))
        };
        let from_content = |path: &str| {
            path.starts_with("/dev/disk/by-uuid/")
                || path.starts_with("/dev/disk/by-label/")
                || base_name(path).starts_with(FROM_CONTENT)
        };
        let listed = listed.filter(is_plain).filter(|path| self.is_sound(path, disk) && !from_content(path));
        let by_path = || disk.by_path.iter().map(String::as_str).find(|path| self.is_sound(path, disk));
        (listed.filter(|path| is_by_id(path)))
            .or_else(|| self.stable_paths(disk).first().copied())
            .or(listed.filter(|path| *path != disk.path()))
            .or_else(by_path)
            .map_or_else(|| disk.path(), str::to_owned)
    }
}
