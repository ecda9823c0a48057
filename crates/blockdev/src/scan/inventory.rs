//! All of a node's devices, and how they use each other.

use std::collections::{BTreeMap, BTreeSet};

use lso_disk::{Disk, Use};

use super::describe::{Device, describe};
use super::mounts::Mounts;
use super::sysfs::list;
use crate::node::Number;
use crate::{Error, Roots};

#[derive(Debug, Default)]
pub(crate) struct Inventory {
    devices: BTreeMap<Number, Device>,
    mounts: Mounts,
}

impl Inventory {
    pub fn rescan(&mut self, roots: &Roots) -> Result<(), Error> {
        let index = roots.sys.join("dev/block");
        let entries = list(&index).map_err(|error| Error::at("list the block devices in", &index, error))?;
        let numbers: BTreeSet<_> = entries.iter().filter_map(|entry| Number::parse(entry)).collect();
        self.devices.retain(|number, _| numbers.contains(number));
        for number in numbers {
            self.reread(roots, number);
        }
        self.reread_mounts(roots)
    }

    pub fn reread_mounts(&mut self, roots: &Roots) -> Result<(), Error> {
        self.mounts = Mounts::read(roots)?;
        Ok(())
    }

    /// Describes these devices again, and those that they were or are built on or carry: a disk gets no event of its
    /// own when it gains a holder.
    pub fn update(&mut self, roots: &Roots, numbers: &BTreeSet<Number>) {
        let mut relatives = BTreeSet::new();
        for number in numbers {
            let before = self.reread(roots, *number);
            relatives.extend(before.iter().chain(self.devices.get(number)).flat_map(Device::relatives).cloned());
        }
        for name in relatives {
            if let Some(number) = self.named(&name).map(|device| device.number).filter(|n| !numbers.contains(n)) {
                self.reread(roots, number);
            }
        }
    }

    pub fn devices(&self) -> impl Iterator<Item = &Device> {
        self.devices.values()
    }

    pub fn named(&self, name: &str) -> Option<&Device> {
        self.devices().find(|device| device.disk.name == name)
    }

    /// Every device with all of its uses, by name.
    pub fn disks(&self) -> BTreeMap<String, Disk> {
        let mut disks = BTreeMap::new();
        for device in self.devices() {
            let mut disk = device.disk.clone();
            disk.uses.extend(self.mounts.uses(device.number, &disk.name));
            disks.insert(disk.name.clone(), disk);
        }
        for device in self.devices() {
            let target = device.loop_target().and_then(|number| self.devices.get(&number));
            if let Some(target) = target.and_then(|target| disks.get_mut(&target.disk.name)) {
                target.uses.push(Use::BacksLoop(device.disk.name.clone()));
            }
        }
        disks
    }

    /// Returns the earlier description.
    fn reread(&mut self, roots: &Roots, number: Number) -> Option<Device> {
        let before = self.devices.remove(&number);
        self.devices.extend(describe(roots, number, before.as_ref()).map(|device| (number, device)));
        before
    }
}
