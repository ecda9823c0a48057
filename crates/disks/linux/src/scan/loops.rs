//! What a loop device reads.

use std::ffi::CStr;

use rustix::fs::OFlags;
use rustix::io::Errno;

use super::sysfs::SysDir;
use crate::node::{self, Number};
use crate::{Error, Roots, ioctl};

#[derive(Clone, Debug)]
pub(super) struct Backing {
    /// The file's path, and `@offset` if the loop does not start at its first byte.
    pub file: String,
    /// Set if the file is a block device's node. The kubelet pins a raw volume so, through a bind mount whose path
    /// means nothing in our namespace.
    pub device: Option<Number>,
}

/// `None` unless this is a loop that is bound.
pub(super) fn backing(roots: &Roots, dir: &SysDir) -> Result<Option<Backing>, Error> {
    let Some(rendered) = dir.text("loop/backing_file") else { return Ok(None) };
    let path = roots.dev.join(dir.name());
    let status = match ioctl::loop_status(&node::open(&path, OFlags::RDONLY)?) {
        Ok(status) => Some(status),
        Err(Errno::NXIO) => return Ok(None),
        Err(Errno::NOTTY) if cfg!(test) => None,
        Err(errno) => return Err(Error::at("get the status of", &path, errno)),
    };
    // sysfs renders the path anew for each reader, and differently once the mount it was opened through is gone.
    // The name given at set-up never changes, but may be missing, relative or cut short.
    let given = status.as_ref().and_then(|status| {
        let name = CStr::from_bytes_until_nul(&status.file_name).ok()?.to_str().ok()?;
        (name.starts_with('/') && name.len() < status.file_name.len() - 1).then_some(name)
    });
    let file = given.unwrap_or(rendered.trim_end_matches(" (deleted)"));
    let file = match dir.parse::<u64>("loop/offset") {
        None | Some(0) => file.to_owned(),
        Some(offset) => format!("{file}@{offset}"),
    };
    let device = status.filter(|status| status.rdevice != 0).map(|status| Number::from_raw(status.rdevice));
    Ok(Some(Backing { file, device }))
}
