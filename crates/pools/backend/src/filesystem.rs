//! Making and growing filesystems, with their own tools.

use std::path::Path;
use std::process::Command;

use lso_api::FsType;

use crate::{Device, Error, program};

/// Overwrites whatever the device holds, so the caller must know that nobody's data is on it.
pub fn format(device: &Device, fs_type: FsType) -> Result<(), Error> {
    // No discards, and no zeroing in the background later: either would give reserved space back.
    let (program, flags): (_, &[&str]) = match fs_type {
        FsType::Xfs => ("mkfs.xfs", &["-q", "-f", "-K"]),
        FsType::Ext4 => ("mkfs.ext4", &["-q", "-F", "-m", "0", "-b", "4096", "-E", "nodiscard,lazy_itable_init=0"]),
    };
    run(program, flags, &device.path)
}

/// Makes the filesystem fill its device, if that is best done before it is mounted. Returns whether it was.
pub fn grow_unmounted(device: &Device, fs_type: FsType) -> Result<bool, Error> {
    if fs_type == FsType::Xfs {
        return Ok(false);
    }
    match run("e2fsck", &["-f", "-p"], &device.path) {
        // It has fixed something, as it does for a snapshot of a mounted filesystem.
        Err(Error::Program { code: Some(1 | 2), .. }) => {}
        outcome => outcome?,
    }
    run("resize2fs", &[], &device.path).map(|()| true)
}

/// Makes the filesystem, which is mounted at `place`, fill its device.
pub fn grow_mounted(device: &Device, fs_type: FsType, place: &Path) -> Result<(), Error> {
    match fs_type {
        FsType::Xfs => run("xfs_growfs", &["-d"], place),
        FsType::Ext4 => run("resize2fs", &[], &device.path),
    }
}

fn run(program: &str, flags: &[&str], subject: &Path) -> Result<(), Error> {
    program::run(Command::new(program).args(flags).arg(subject)).map(drop)
}
