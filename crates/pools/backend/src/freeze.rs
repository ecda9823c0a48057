//! Keeping a volume still while it is copied.
//!
//! Linux leaves a filesystem frozen when the process that froze it dies. So each freeze is announced by a link to its
//! mount, and the next agent thaws whatever such links lead to before it does anything else.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use lso_api::text::error_chain;
use rustix::io::Errno;

use crate::Device;
use crate::error::{During, Error};
use crate::ioctl::{FIFREEZE, FITHAW, request};
use crate::mounts::{self, Mount};

#[derive(Clone)]
pub struct Freezer {
    links: PathBuf,
}

/// Lasts until it is dropped.
pub enum Stillness {
    Frozen {
        root: File,
        link: PathBuf,
    },
    /// A raw volume cannot be frozen. We can only tell afterwards whether it was written to.
    Watched {
        device: Device,
        writes: String,
    },
}

impl Freezer {
    /// Thaws what an earlier agent left frozen. `links` is a directory for this alone.
    pub fn start(links: &Path) -> Result<Freezer, Error> {
        let action = format!("open {}", links.display());
        fs::create_dir_all(links).during(&action)?;
        for entry in fs::read_dir(links).during(&action)? {
            let link = entry.during(&action)?.path();
            // After a reboot, the link may lead to a plain directory on a filesystem that is not ours.
            let place = fs::read_link(&link).during(&action)?;
            match File::open(&place) {
                Ok(root) if mounts::is_mounted(&place)? => drop(Stillness::Frozen { root, link }),
                _ => fs::remove_file(link).during(&action)?,
            }
        }
        Ok(Freezer { links: links.to_owned() })
    }

    /// Everything written so far reaches the volume's store, but for what a filesystem that we may not freeze still caches.
    pub fn still(&self, device: &Device, may_freeze: bool) -> Result<Stillness, Error> {
        let action = format!("freeze {}", device.path.display());
        let watch = || {
            File::open(&device.path).and_then(|device| device.sync_all()).during(&action)?;
            Ok(Stillness::Watched { device: device.clone(), writes: writes_to(device)? })
        };
        let Some(Mount::Filesystem(place)) = device.mount()?.filter(|_| may_freeze) else { return watch() };
        let (root, link) = (File::open(&place).during(&action)?, self.links.join(device.number.to_string()));
        std::os::unix::fs::symlink(&place, &link).during(&action)?;
        match request::<FIFREEZE>(&root, 0) {
            Ok(()) => Ok(Stillness::Frozen { root, link }),
            Err(errno) => {
                fs::remove_file(link).during(&action)?;
                // A backup tool's hook has frozen it, and will thaw it when it likes.
                if errno == Errno::BUSY { watch() } else { Err(errno).during(&action) }
            }
        }
    }
}

impl Stillness {
    /// Whether the volume is as it was when this began.
    pub fn has_held(&self) -> Result<bool, Error> {
        match self {
            Stillness::Frozen { .. } => Ok(true),
            Stillness::Watched { device, writes } => Ok(writes_to(device)? == *writes),
        }
    }
}

impl Drop for Stillness {
    fn drop(&mut self) {
        let Stillness::Frozen { root, link } = self else { return };
        let thawed = match request::<FITHAW>(root, 0) {
            // It was not frozen.
            Ok(()) | Err(Errno::INVAL) => fs::remove_file(&link).during(format!("remove {}", link.display())),
            Err(errno) => Err(errno).during("thaw a volume; restart the agent's pod to try again"),
        };
        thawed.unwrap_or_else(|error| tracing::error!(error = error_chain(&error), "a freeze was not ended cleanly"));
    }
}

/// The sectors written and discarded so far, and the writes that are under way.
fn writes_to(device: &Device) -> Result<String, Error> {
    let read = |file| fs::read_to_string(mounts::sysfs(device.number).join(file)).during("read a device's statistics");
    let (done, under_way) = (read("stat")?, read("inflight")?);
    let field = |text: &str, index| text.split_whitespace().nth(index).unwrap_or_default().to_owned();
    Ok([field(&done, 6), field(&done, 13), field(&under_way, 1)].join(" "))
}
