//! What an agent learns from the machine that it runs on.

use std::collections::BTreeMap;
use std::path::Path;

use futures::future::{BoxFuture, LocalBoxFuture};
use futures::{FutureExt, StreamExt, TryFutureExt};
use inotify::{EventStream, Inotify, WatchMask};
use lso_blockdev::{Monitor, ResolveError, Roots};
use lso_disk::{Disk, Probe};
use lso_planner::Resolution;

use crate::Error;

/// [`Linux`], or one of the benchmark's simulated nodes.
pub trait Host {
    /// Where wipes open their disks, and where other programs' processes are.
    fn roots(&self) -> &Roots;

    /// By kernel name.
    fn disks(&self) -> &BTreeMap<String, Disk>;

    fn has_udev(&self) -> bool;

    /// Returns when a disk or a watched directory has changed. Cancel-safe.
    fn changed(&mut self) -> LocalBoxFuture<'_, ()>;

    /// Does nothing if there is no such directory.
    fn watch(&mut self, directory: &Path);

    /// Looks at the disks now, without waiting for an event.
    fn refresh(&mut self);

    /// `None` if the path leads nowhere.
    fn resolve(&self, path: &str) -> Option<Resolution>;

    /// Reads the disk's signatures. `check_busy` also tries an exclusive open.
    fn probe(&self, disk: Disk, check_busy: bool) -> BoxFuture<'static, Result<Probe, String>>;
}

pub struct Linux {
    roots: Roots,
    monitor: Monitor,
    directories: EventStream<[u8; 1024]>,
}

impl Linux {
    /// Call it within a tokio runtime.
    pub fn start() -> Result<Self, Error> {
        let roots = Roots::default();
        Ok(Linux {
            monitor: Monitor::start(roots.clone()).map_err(Error::Disks)?,
            directories: Inotify::init().and_then(|it| it.into_event_stream([0; 1024])).map_err(Error::Links)?,
            roots,
        })
    }
}

impl Host for Linux {
    fn roots(&self) -> &Roots {
        &self.roots
    }

    fn disks(&self) -> &BTreeMap<String, Disk> {
        self.monitor.disks()
    }

    fn has_udev(&self) -> bool {
        self.monitor.has_udev()
    }

    fn changed(&mut self) -> LocalBoxFuture<'_, ()> {
        Box::pin(async {
            tokio::select! {
                () = self.monitor.changed() => {}
                _ = self.directories.next() => {}
            }
            while let Some(Some(Ok(_))) = self.directories.next().now_or_never() {}
        })
    }

    fn watch(&mut self, directory: &Path) {
        let _ = self.directories.watches().add(directory, WatchMask::CREATE | WatchMask::DELETE | WatchMask::MOVE);
    }

    fn refresh(&mut self) {
        self.monitor.refresh();
    }

    fn resolve(&self, path: &str) -> Option<Resolution> {
        match lso_blockdev::resolve(&self.roots, Path::new(path)) {
            Ok(name) => Some(Resolution::Disk(name)),
            Err(ResolveError::NotBlockDevice) => Some(Resolution::NotBlockDevice),
            Err(ResolveError::Missing | ResolveError::Other(_)) => None,
        }
    }

    fn probe(&self, disk: Disk, check_busy: bool) -> BoxFuture<'static, Result<Probe, String>> {
        let roots = self.roots.clone();
        async move { lso_blockdev::probe(&roots, &disk, check_busy).await }.map_err(|error| error.to_string()).boxed()
    }
}
