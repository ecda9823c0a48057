//! Empties a tree of any size and depth, with two descriptors and no recursion.
//!
//! `std::fs::remove_dir_all` crosses mounts, and needs a descriptor and a stack frame for each level.

use std::ffi::CString;
use std::os::fd::OwnedFd;

use rustix::fs::{AtFlags, Dir, Mode, fstat, openat, unlinkat};
use rustix::io::{Errno, Result};

use super::{DIRECTORY, open_beneath};

pub const STOPPED: Errno = Errno::CANCELED;
/// How many subdirectories of one level are noted before we descend. It trades memory against reading a level again.
const BATCH: usize = 256;
/// How many entries go between two questions whether to go on.
const STRIDE: u32 = 1024;

/// A directory above the one that we are in.
struct Level {
    /// Device and inode.
    identity: (u64, u64),
    /// Subdirectories that are not empty. We are inside the last.
    pending: Vec<CString>,
}

pub fn empty(mut current: OwnedFd, may_go_on: &dyn Fn() -> bool) -> Result<()> {
    let mut above: Vec<Level> = Vec::new();
    let mut pending = Vec::new();
    let mut count = 0;
    let mut step = || {
        count = (count + 1) % STRIDE;
        if count != 1 || may_go_on() { Ok(()) } else { Err(STOPPED) }
    };
    loop {
        if pending.is_empty() {
            pending = sweep(&current, &mut step)?;
        }
        if let Some(name) = pending.last() {
            let below = open_beneath(&current, name)?;
            above.push(Level { identity: identity(&current)?, pending: std::mem::take(&mut pending) });
            current = below;
            continue;
        }
        let Some(level) = above.pop() else { return Ok(()) };
        current = openat(&current, "..", DIRECTORY, Mode::empty())?;
        // Someone has moved the directory that we were in, perhaps out of the volume.
        if identity(&current)? != level.identity {
            return Err(Errno::STALE);
        }
        pending = level.pending;
        pending.pop().map_or(Ok(()), |emptied| unlinkat(&current, emptied, AtFlags::REMOVEDIR))?;
    }
}

/// Removes what can go at once, and returns subdirectories that must be emptied first.
fn sweep(directory: &OwnedFd, step: &mut impl FnMut() -> Result<()>) -> Result<Vec<CString>> {
    let mut full = Vec::new();
    for entry in Dir::read_from(directory)? {
        let entry = entry?;
        let name = entry.file_name();
        if [c".", c".."].contains(&name) {
            continue;
        }
        step()?;
        let removed = match unlinkat(directory, name, AtFlags::empty()) {
            Err(Errno::ISDIR) => unlinkat(directory, name, AtFlags::REMOVEDIR),
            other => other,
        };
        match removed {
            Ok(()) | Err(Errno::NOENT) => {}
            Err(Errno::NOTEMPTY | Errno::EXIST) => full.push(name.to_owned()),
            Err(errno) => return Err(errno),
        }
        if full.len() == BATCH {
            break;
        }
    }
    Ok(full)
}

fn identity(directory: &OwnedFd) -> Result<(u64, u64)> {
    fstat(directory).map(|status| (status.st_dev, status.st_ino))
}
