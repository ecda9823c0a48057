//! The node's own directories. We reach them through its root and mount none, so we never keep a disk from being
//! unmounted, and always see what the node sees.

use std::fs;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use lso_api::pool::{is_glob, part_matches};
use rustix::fs::{AtFlags, Mode, OFlags, ResolveFlags, StatxAttributes, StatxFlags, openat2};
use rustix::io::Errno;

pub const DIRECTORY: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

#[derive(Clone)]
pub struct Host {
    root: PathBuf,
}

impl Host {
    pub fn new(root: &Path) -> Self {
        Host { root: root.to_owned() }
    }

    /// Links are followed as the node would follow them.
    pub fn open(&self, path: impl AsRef<Path>, flags: OFlags) -> io::Result<OwnedFd> {
        let root = rustix::fs::open(&self.root, DIRECTORY, Mode::empty())?;
        loop {
            // The kernel gives up on a `..` in a link whenever anything is mounted or renamed meanwhile.
            match openat2(&root, path.as_ref(), flags, Mode::empty(), ResolveFlags::IN_ROOT) {
                Err(Errno::AGAIN) => {}
                opened => return Ok(opened?),
            }
        }
    }

    pub fn create(&self, path: &Path) -> io::Result<()> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
        if self.open(path, DIRECTORY).is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
            self.create(parent)?;
            rustix::fs::mkdirat(self.open(parent, DIRECTORY)?, name, Mode::from_raw_mode(0o755))?;
        }
        Ok(())
    }

    /// The directories that a glob matches.
    pub fn expand(&self, pattern: &str) -> Vec<String> {
        pattern.split('/').skip(1).fold(vec![String::new()], |parents, part| {
            let inside = |parent: &String| {
                let names = if is_glob(part) { self.names_in(&format!("{parent}/")) } else { vec![part.to_owned()] };
                Vec::from_iter(
                    names.into_iter().filter(|name| part_matches(part, name)).map(|name| format!("{parent}/{name}")),
                )
            };
            parents.iter().flat_map(inside).collect()
        })
    }

    fn names_in(&self, path: &str) -> Vec<String> {
        let entries = self.open(path, DIRECTORY).and_then(|directory| fs::read_dir(path_of(&directory)));
        entries.into_iter().flatten().flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect()
    }

    pub fn is_mount_point(&self, path: impl AsRef<Path>) -> bool {
        let look = |directory| Ok(rustix::fs::statx(directory, "", AtFlags::EMPTY_PATH, StatxFlags::empty())?);
        let status = self.open(path, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC).and_then(look);
        status.is_ok_and(|status| status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
    }

    /// The path itself, or the nearest directory above it, at which a filesystem is mounted.
    pub fn mount_point_of<'a>(&self, path: &'a Path) -> &'a Path {
        path.ancestors().find(|ancestor| self.is_mount_point(ancestor)).unwrap_or(Path::new("/"))
    }

    /// Where the node's fstab has a filesystem mounted for this path.
    pub fn fstab_mount_of(&self, path: &Path) -> Option<PathBuf> {
        let fstab =
            io::read_to_string(fs::File::from(self.open("/etc/fstab", OFlags::RDONLY | OFlags::CLOEXEC).ok()?)).ok()?;
        let entries = fstab.lines().filter(|line| !line.trim_start().starts_with('#'));
        let points = entries
            .filter_map(|line| line.split_whitespace().nth(1))
            .map(|point| PathBuf::from(point.replace(r"\040", " ")));
        points.filter(|point| path.starts_with(point)).max()
    }
}

/// A path by which std's functions reach an open directory.
pub fn path_of(directory: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", directory.as_raw_fd()).into()
}
