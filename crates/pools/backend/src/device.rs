//! A block device, by its node.

use std::path::PathBuf;
use std::{fs, io};

use rustix::fs::{CWD, FileType, Mode, makedev, mknodat};
use rustix::io::Errno;

use crate::mounts::sysfs;

#[derive(Clone, Debug, PartialEq)]
pub struct Device {
    pub path: PathBuf,
    pub number: u64,
}

impl Device {
    /// By the kernel's name.
    pub(crate) fn named(name: &str) -> io::Result<Device> {
        let text = fs::read_to_string(format!("/sys/block/{name}/dev"))?;
        let parse = |(major, minor): (&str, &str)| Some(makedev(major.parse().ok()?, minor.parse().ok()?));
        let number = text.trim().split_once(':').and_then(parse).ok_or(io::ErrorKind::InvalidData)?;
        let path = PathBuf::from(format!("/dev/{name}"));
        // Where the node is itself a container, its /dev does not follow the kernel.
        match mknodat(CWD, &path, FileType::BlockDevice, Mode::from_raw_mode(0o660), number) {
            Ok(()) | Err(Errno::EXIST) => Ok(Device { path, number }),
            Err(errno) => Err(errno.into()),
        }
    }

    pub(crate) fn size(&self) -> io::Result<u64> {
        size_of_device(self.number)
    }
}

pub fn size_of_device(number: u64) -> io::Result<u64> {
    let sectors: u64 = fs::read_to_string(sysfs(number).join("size"))?.trim().parse().map_err(io::Error::other)?;
    Ok(sectors * 512)
}
