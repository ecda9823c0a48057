//! Plugging disks into a node, and all that can happen to one there.
//!
//! No udev daemon runs. This module does its part, in its order: the kernel announces a device, then its links
//! appear, then its record. Nothing notices a write to a disk, so call [`Plugged::changed`] after one.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::loops::{Loop, expose};
use crate::system::{Run, load, make_dir, read, save, write};
use crate::{Disk, Node};

/// A disk in a node.
#[derive(Clone, Debug)]
pub struct Plugged {
    node: Node,
    device: Loop,
    state: State,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct State {
    disk: Disk,
    kernel_name: String,
    /// Microseconds after boot.
    plugged_at: u64,
}

impl Node {
    pub fn plug(&self, disk: &Disk) -> Result<Plugged> {
        for name in [&disk.name, &disk.image] {
            ensure!(!name.is_empty() && !name.contains('/'), "{name:?} cannot name a disk: it must be a file name");
        }
        ensure!(!self.disk_file(&disk.name).exists(), "{} already has a disk {}", self.name(), disk.name);
        let image = self.image(disk);
        if !image.exists() {
            create_image(disk, &image).with_context(|| format!("making the disk {}", disk.name))?;
        }
        let backing = File::options().read(true).write(!disk.read_only).open(image)?;
        let loops = self.cluster.loops()?;
        let device = match &disk.kernel_name {
            None => loops.attach(&backing, disk.sector_size)?,
            Some(name) => {
                let device = loops.named(name).with_context(|| format!("{name} is not the test bed's"))?;
                ensure!(device.create(&backing, disk.sector_size)?, "{name} is in use");
                device
            }
        };
        write(device.sysfs().join("queue/rotational"), u8::from(disk.rotational).to_string())?;
        if !disk.discard {
            write(device.sysfs().join("queue/discard_max_bytes"), "0")?;
        }
        let state = State { disk: disk.clone(), kernel_name: device.name(), plugged_at: microseconds_since_boot()? };
        save(self.disk_file(&disk.name), &state)?;
        let plugged = Plugged { node: self.clone(), device, state };
        plugged.appear()?;
        Ok(plugged)
    }

    pub fn disk(&self, name: &str) -> Result<Plugged> {
        let state: State =
            load(&self.disk_file(name)).with_context(|| format!("{} has no disk {name}", self.name()))?;
        let device = self.cluster.loops()?.named(&state.kernel_name).context("the disk is not the test bed's")?;
        Ok(Plugged { node: self.clone(), device, state })
    }

    pub fn disks(&self) -> Result<Vec<Plugged>> {
        self.disk_names().iter().map(|name| self.disk(name)).collect()
    }

    pub fn disk_names(&self) -> Vec<String> {
        let files = fs::read_dir(self.dir().join("disks")).into_iter().flatten().flatten();
        files.filter_map(|file| file.file_name().into_string().ok()).collect()
    }

    fn disk_file(&self, name: &str) -> PathBuf {
        self.dir().join("disks").join(name)
    }

    fn image(&self, disk: &Disk) -> PathBuf {
        self.cluster.dir().join("images").join(&disk.image)
    }
}

fn create_image(disk: &Disk, image: &Path) -> Result<()> {
    let dir = image.parent().context("an image needs a directory")?;
    make_dir(dir)?;
    let new = tempfile::NamedTempFile::new_in(dir)?;
    if let Some(content) = &disk.content {
        Command::new("cp").args(["--sparse=always", "--"]).args([content, new.path()]).run()?;
    }
    let size = new.as_file().metadata()?.len().max(disk.size);
    ensure!(size > 0, "a new disk needs a size or content");
    new.as_file().set_len(size)?;
    if let Some(filesystem) = &disk.filesystem {
        // A file does not tell mkfs the sector size.
        let geometry = match filesystem.as_str() {
            "xfs" => vec![format!("-ssize={}", disk.sector_size)],
            "ext4" => vec!["-b4096".to_owned()],
            _ => vec![],
        };
        Command::new(format!("mkfs.{filesystem}")).args(geometry).arg(new.path()).run()?;
    }
    new.persist(image)?;
    Ok(())
}

fn microseconds_since_boot() -> Result<u64> {
    let uptime = read("/proc/uptime")?;
    let hundredths: u64 = uptime.split(' ').next().unwrap_or_default().replace('.', "").parse()?;
    Ok(hundredths * 10_000)
}

impl Plugged {
    pub fn node(&self) -> &Node {
        &self.node
    }

    /// The disk as it is now. Plugging this after [`Plugged::unplug`] brings it back.
    pub fn disk(&self) -> &Disk {
        &self.state.disk
    }

    pub fn kernel_name(&self) -> &str {
        &self.state.kernel_name
    }

    /// `/dev/loopN`.
    pub fn device_path(&self) -> String {
        format!("/dev/{}", self.kernel_name())
    }

    /// The first of its links, such as `/dev/disk/by-id/ata-SSD_a`, or its device if it has none.
    pub fn path(&self) -> String {
        self.disk().all_links().first().map_or_else(|| self.device_path(), |link| format!("/dev/disk/{link}"))
    }

    /// The file that holds its bytes, and outlives an unplug.
    pub fn image(&self) -> PathBuf {
        self.node.image(self.disk())
    }

    /// Goes through the device, as its page cache may be ahead of the image.
    pub fn read_at(&self, offset: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.device.open()?.read_exact_at(&mut bytes, offset).with_context(|| format!("reading {}", self.path()))?;
        Ok(bytes)
    }

    pub fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let device = self.device.open()?;
        device.write_all_at(bytes, offset).and_then(|()| device.sync_all()).context(format!("writing {}", self.path()))
    }

    /// What udev does once someone has written to the disk, as mkfs does.
    pub fn changed(&self) -> Result<()> {
        write(self.device.sysfs().join("uevent"), "change")?;
        self.write_records()
    }

    pub fn resize(&mut self, size: u64) -> Result<()> {
        File::options().write(true).open(self.image())?.set_len(size)?;
        self.device.follow_backing_size()?;
        self.update(|disk| disk.size = size)
    }

    /// Gives the disk a link such as `by-id/wwn-0x1`. If another disk has it, both claim it and it leads to this one.
    pub fn link(&mut self, link: &str) -> Result<()> {
        self.point(link, self.kernel_name())?;
        self.update(|disk| disk.links = Some(disk.all_links().into_iter().chain([link.to_owned()]).collect()))
    }

    /// Gives up a link. To rename one, or move it to another disk, call [`Plugged::link`] as well.
    pub fn unlink(&mut self, link: &str) -> Result<()> {
        ensure!(self.disk().all_links().contains(link), "{} has no link {link}", self.disk().name);
        self.remove_link(link, self.kernel_name())?;
        self.update(|disk| disk.links = Some(disk.all_links().into_iter().filter(|other| other != link).collect()))
    }

    /// Changes what udev says of the disk, such as its serial or [`Disk::udev`].
    pub fn update(&mut self, change: impl FnOnce(&mut Disk)) -> Result<()> {
        self.state.disk.links = Some(self.disk().all_links());
        change(&mut self.state.disk);
        save(self.node.disk_file(&self.disk().name), &self.state)?;
        self.changed()
    }

    /// Tells the kernel of a partition, in bytes, and returns its device's path. No table is written.
    pub fn add_partition(&self, number: u32, start: u64, size: u64) -> Result<String> {
        let place = [u64::from(number), start / 512, size / 512].map(|value| value.to_string());
        self.node.command("addpart")?.arg(self.device_path()).args(place).run()?;
        self.appear()?;
        Ok(format!("{}p{number}", self.device_path()))
    }

    /// Pulls the disk. If something holds it open, it stays in sysfs with no bytes and no node in `/dev`.
    pub fn unplug(&self) -> Result<()> {
        fs::remove_file(self.node.disk_file(&self.disk().name))
            .with_context(|| format!("{} is not plugged", self.disk().name))?;
        if self.node.pid().is_err() {
            return self.device.pull();
        }
        let parts = self.parts();
        let records: Vec<_> = parts.iter().map(|part| self.record_path(part)).collect::<Result<_>>()?;
        // By name, as a partition that the kernel has forgotten leaves its node behind.
        let partition = format!("{}p", self.kernel_name());
        for node in fs::read_dir(self.node.path("/dev")?)?.flatten() {
            if node.file_name().to_str().is_some_and(|name| name == self.kernel_name() || name.starts_with(&partition))
            {
                fs::remove_file(node.path()).ok();
            }
        }
        self.device.pull()?;
        for (part, record) in parts.iter().zip(records) {
            for link in self.disk().all_links() {
                self.remove_link(&(link + &part.suffix), &part.name)?;
            }
            fs::remove_file(record).ok();
        }
        Ok(())
    }

    /// Makes the nodes, links and records of the disk and its partitions.
    pub(crate) fn appear(&self) -> Result<()> {
        for part in self.parts() {
            let path = self.node.path(&format!("/dev/{}", part.name))?;
            fs::remove_file(&path).ok();
            expose(&part.sysfs, &path)?;
            // The kernel's own event came before the node had the device.
            write(part.sysfs.join("uevent"), "add")?;
            for link in self.disk().all_links() {
                self.point(&(link + &part.suffix), &part.name)?;
            }
        }
        self.write_records()
    }

    fn parts(&self) -> Vec<Part> {
        let whole = Part { name: self.kernel_name().to_owned(), sysfs: self.device.sysfs(), suffix: String::new() };
        let partitions = fs::read_dir(self.device.sysfs()).into_iter().flatten().flatten().filter_map(|entry| {
            let suffix = format!("-part{}", read(entry.path().join("partition")).ok()?);
            Some(Part { name: entry.file_name().into_string().ok()?, sysfs: entry.path(), suffix })
        });
        [whole].into_iter().chain(partitions).collect()
    }

    fn record_path(&self, part: &Part) -> Result<PathBuf> {
        self.node.path(&format!("/run/udev/data/b{}", read(part.sysfs.join("dev"))?))
    }

    fn write_records(&self) -> Result<()> {
        self.parts().iter().try_for_each(|part| {
            let record = self.disk().udev_record(&part.suffix, self.state.plugged_at);
            replace(&self.record_path(part)?, |temporary| fs::write(temporary, record))
        })
    }

    fn point(&self, link: &str, kernel_name: &str) -> Result<()> {
        replace(&self.link_path(link)?, |temporary| symlink(format!("../../{kernel_name}"), temporary))
    }

    /// Leaves a link that leads to another device.
    fn remove_link(&self, link: &str, kernel_name: &str) -> Result<()> {
        let path = self.link_path(link)?;
        if fs::read_link(&path).is_ok_and(|target| target.ends_with(kernel_name)) {
            fs::remove_file(&path).with_context(|| format!("removing /dev/disk/{link}"))?;
        }
        Ok(())
    }

    fn link_path(&self, link: &str) -> Result<PathBuf> {
        let well_formed = link.starts_with("by-") && link.matches('/').count() == 1;
        ensure!(well_formed, "{link:?} is not a link like by-id/NAME");
        self.node.path(&format!("/dev/disk/{link}"))
    }
}

/// The whole disk, or one of its partitions.
struct Part {
    name: String,
    sysfs: PathBuf,
    /// What udev appends to the disk's links.
    suffix: String,
}

/// Replaces a file in one step, through a name of the kind that udev uses.
fn replace(path: &Path, make: impl FnOnce(&Path) -> std::io::Result<()>) -> Result<()> {
    path.parent().map(make_dir).transpose()?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    // The name itself may be as long as a name can be.
    let temporary = path.with_file_name(format!(".#{name:.200}"));
    make(&temporary).and_then(|()| fs::rename(&temporary, path)).with_context(|| format!("writing {}", path.display()))
}
