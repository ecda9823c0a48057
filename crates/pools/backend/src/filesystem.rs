//! Making and growing filesystems, with their own tools.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};

use lso_api::{FsType, text};

use crate::Device;
use crate::error::{During, Error};

const MAX_OUTPUT: usize = 600;

/// Overwrites whatever the device holds, so the caller must know that nobody's data is on it.
pub fn format(device: &Device, fs_type: FsType) -> Result<(), Error> {
    // No discards, and no zeroing in the background later: either would give reserved space back.
    let (program, flags): (_, &[&str]) = match fs_type {
        FsType::Xfs => ("mkfs.xfs", &["-q", "-f", "-K"]),
        FsType::Ext4 => ("mkfs.ext4", &["-q", "-F", "-m", "0", "-b", "4096", "-E", "nodiscard,lazy_itable_init=0"]),
    };
    run(program, flags, &device.path, &[0])
}

/// Makes the filesystem fill its device, if that is best done before it is mounted. Returns whether it was.
pub fn grow_unmounted(device: &Device, fs_type: FsType) -> Result<bool, Error> {
    if fs_type == FsType::Xfs {
        return Ok(false);
    }
    // 1 and 2 mean that it fixed something, as it does for a snapshot of a mounted filesystem.
    run("e2fsck", &["-f", "-p"], &device.path, &[0, 1, 2])?;
    run("resize2fs", &[], &device.path, &[0]).map(|()| true)
}

/// Makes the filesystem, which is mounted at `place`, fill its device.
pub fn grow_mounted(device: &Device, fs_type: FsType, place: &Path) -> Result<(), Error> {
    match fs_type {
        FsType::Xfs => run("xfs_growfs", &["-d"], place, &[0]),
        FsType::Ext4 => run("resize2fs", &[], &device.path, &[0]),
    }
}

fn run(program: &'static str, flags: &[&str], subject: impl AsRef<OsStr>, successes: &[i32]) -> Result<(), Error> {
    let outcome = Command::new(program)
        .args(flags)
        .arg(subject)
        .stdin(Stdio::null())
        .output()
        .during(format!("run {program}"))?;
    if outcome.status.code().is_some_and(|code| successes.contains(&code)) {
        return Ok(());
    }
    let said = [outcome.stderr, outcome.stdout].concat();
    let words = Vec::from_iter(String::from_utf8_lossy(&said).split_whitespace().map(str::to_owned));
    Err(Error::Program { program, output: text::printable(&words.join(" "), MAX_OUTPUT) })
}
