//! What a disk looks like to the node that it is plugged into.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// A disk to plug. Start from [`Disk::new`], and set what matters with `..`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Disk {
    /// What the test bed calls it on its node.
    pub name: String,
    /// Names the file that holds the bytes. Disks with one image, on one node or two, are paths to one disk.
    pub image: String,
    /// The size of a new image, in bytes. An image that exists is plugged as it is.
    pub size: u64,
    /// A file that a new image starts as a copy of. It is padded to `size` if that is larger.
    pub content: Option<PathBuf>,
    /// A filesystem to make on a new image, such as `xfs`.
    pub filesystem: Option<String>,
    pub vendor: String,
    pub model: String,
    pub serial: String,
    /// As udev writes it, such as `0x5000c500a0b1c2d3`.
    pub wwn: Option<String>,
    /// Links under `/dev/disk`, such as `by-id/nvme-eui.1`. By default, those that udev gives a SATA disk.
    pub links: Option<BTreeSet<String>>,
    /// More properties for the udev record, such as `ID_FS_TYPE`.
    pub udev: BTreeMap<String, String>,
    pub rotational: bool,
    /// A loop device turns discards into holes, which hides data that a wipe missed. A hard disk does not.
    pub discard: bool,
    pub read_only: bool,
    pub sector_size: u32,
    /// A kernel name to take, such as `loop1003`, which an unplugged disk has left free. By default, a new one.
    pub kernel_name: Option<String>,
}

impl Disk {
    /// A blank SSD whose serial and image are its name.
    pub fn new(name: &str, size: u64) -> Self {
        Self {
            name: name.to_owned(),
            image: name.to_owned(),
            size,
            content: None,
            filesystem: None,
            vendor: "Testbed".to_owned(),
            model: "SSD".to_owned(),
            serial: name.to_owned(),
            wwn: None,
            links: None,
            udev: BTreeMap::new(),
            rotational: false,
            discard: true,
            read_only: false,
            sector_size: 512,
            kernel_name: None,
        }
    }

    /// [`Disk::links`], or their default.
    pub(crate) fn all_links(&self) -> BTreeSet<String> {
        self.links.clone().unwrap_or_else(|| {
            let wwn = self.wwn.iter().map(|wwn| format!("by-id/wwn-{wwn}"));
            wwn.chain([format!("by-id/ata-{}", self.long_serial())]).collect()
        })
    }

    fn long_serial(&self) -> String {
        plain(&format!("{}_{}", self.model, self.serial))
    }

    /// The record that udev keeps for the disk, or for a partition of it, whose links end in `suffix`.
    pub(crate) fn udev_record(&self, suffix: &str, microseconds: u64) -> String {
        let wwn = self.wwn.clone().unwrap_or_default();
        let known = [
            ("ID_VENDOR", plain(&self.vendor)),
            ("ID_VENDOR_ENC", encoded(&self.vendor)),
            ("ID_MODEL", plain(&self.model)),
            ("ID_MODEL_ENC", encoded(&self.model)),
            ("ID_SERIAL", if self.serial.is_empty() { String::new() } else { self.long_serial() }),
            ("ID_SERIAL_SHORT", plain(&self.serial)),
            ("ID_WWN", wwn.chars().take(18).collect()),
            ("ID_WWN_WITH_EXTENSION", wwn),
        ];
        let mut properties: BTreeMap<_, _> = known.into_iter().filter(|(_, value)| !value.is_empty()).collect();
        properties.extend(self.udev.iter().map(|(key, value)| (key.as_str(), value.clone())));
        let links: String = self.all_links().iter().map(|link| format!("S:disk/{link}{suffix}\n")).collect();
        let properties: String = properties.iter().map(|(key, value)| format!("E:{key}={value}\n")).collect();
        format!("{links}I:{microseconds}\n{properties}V:1\n")
    }
}

fn is_safe(character: char) -> bool {
    character.is_alphanumeric() || "#+-.:=@_".contains(character)
}

fn plain(text: &str) -> String {
    text.replace(|character| !is_safe(character), "_")
}

fn encoded(text: &str) -> String {
    let escape = |c: char| if is_safe(c) { c.to_string() } else { format!("\\x{:02x}", u32::from(c)) };
    text.chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_record_is_in_the_form_udev_writes() {
        let disk =
            Disk { model: "Fast 1/2".into(), vendor: String::new(), wwn: Some("0x5".into()), ..Disk::new("a", 1) };
        assert_eq!(
            disk.udev_record("-part1", 7).lines().collect::<Vec<_>>(),
            [
                "S:disk/by-id/ata-Fast_1_2_a-part1",
                "S:disk/by-id/wwn-0x5-part1",
                "I:7",
                "E:ID_MODEL=Fast_1_2",
                r"E:ID_MODEL_ENC=Fast\x201\x2f2",
                "E:ID_SERIAL=Fast_1_2_a",
                "E:ID_SERIAL_SHORT=a",
                "E:ID_WWN=0x5",
                "E:ID_WWN_WITH_EXTENSION=0x5",
                "V:1",
            ]
        );
    }
}
