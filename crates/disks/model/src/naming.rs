//! The names by which a person can point at a disk, none of which a reboot changes.

use crate::{Disk, Identity};

/// What sysfs, udev and lsblk put before the same world-wide name.
const WWN_PREFIXES: [&str; 6] = ["wwn-", "nvme-", "naa.", "eui.", "uuid.", "0x"];

impl Identity {
    /// The one name that tells it best from its node's other disks. It has no comma, so it can stand in a list.
    pub fn best_name(&self) -> Option<String> {
        let names = [self.partition_uuid.as_deref(), self.uuid.as_deref(), self.real_wwid(), self.serial.as_deref()];
        Some(names.into_iter().flatten().chain(self.slot.as_deref()).next()?.replace(',', "_"))
    }

    /// Whether `name` is its serial, WWN, UUID or slot, or one of these `links` of it, however a person may write that.
    /// A partition also answers to the names of its disk.
    pub fn answers_to<'a>(&'a self, name: &str, links: impl IntoIterator<Item = &'a String>) -> bool {
        let of_whole = |link: &'a String| link.rsplit_once("-part").filter(|(_, number)| number.parse::<u32>().is_ok());
        let links = links.into_iter().flat_map(|link| [link.as_str(), of_whole(link).map_or("", |(whole, _)| whole)]);
        let (name, mut own) = (plain(name), self.names().chain(self.slot.as_deref()).chain(links));
        !name.is_empty() && own.any(|own| plain(own) == name)
    }
}

impl Disk {
    /// See [`Identity::answers_to`].
    pub fn answers_to(&self, name: &str) -> bool {
        self.identity.answers_to(name, self.by_id.iter().chain([&self.serial]))
    }
}

fn plain(name: &str) -> String {
    let name = name.trim().to_lowercase().replace(',', "_");
    let prefixes = ["/dev/disk/by-id/"].into_iter().chain(WWN_PREFIXES);
    prefixes.fold(name.as_str(), |name, prefix| name.strip_prefix(prefix).unwrap_or(name)).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disk_answers_to_each_way_of_writing_its_names_and_to_no_part_of_one() {
        let (wwid, serial) = (Some("naa.5000c500a0b1c2d3".to_owned()), Some("Z1,X2".to_owned()));
        let identity = Identity { wwid, serial, ..Identity::default() };
        let by_id = vec!["/dev/disk/by-id/ata-Fast_Z1-part2".to_owned()];
        let disk = Disk { name: "sda2".to_owned(), identity, by_id, ..Disk::default() };
        for name in [
            "naa.5000c500a0b1c2d3",
            "0x5000C500A0B1C2D3",
            "/dev/disk/by-id/wwn-0x5000c500a0b1c2d3",
            " z1,x2\r\n",
            "Z1_X2",
            "ata-Fast_Z1-part2",
            "/dev/disk/by-id/ata-Fast_Z1",
        ] {
            assert!(disk.answers_to(name), "{name}");
        }
        for name in ["", "0x", "sda2", "Z1", "5000c500", "ata-Fast_Z1-part1"] {
            assert!(!disk.answers_to(name), "{name}");
        }
    }

    #[test]
    fn the_best_name_is_never_one_that_many_disks_share() {
        let name = |wwid: &str| {
            Identity { wwid: Some(wwid.to_owned()), serial: Some("a,b".to_owned()), ..Identity::default() }.best_name()
        };
        assert_eq!(name("eui.0025388b91b2c3d4").unwrap(), "eui.0025388b91b2c3d4");
        assert_eq!(name("naa.5000000000000001").unwrap(), "a_b");
        assert_eq!(Identity::default().best_name(), None);
    }
}
