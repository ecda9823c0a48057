//! The sources of news about disks. They say what to look at again; what is true is always read afresh.

mod files;
mod source;
mod uevents;

use std::collections::BTreeSet;
use std::fs::File;
use std::future;
use std::path::{Path, PathBuf};

use tokio::io::Interest;

use crate::node::Number;
use crate::{Error, Roots};

pub(crate) use files::Files;
use source::Source;
use uevents::Uevents;

/// What has happened since the last look.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct News {
    /// Devices that the kernel or udev spoke of.
    pub announced: BTreeSet<Number>,
    /// Entries of `/dev` that came or went.
    pub nodes: BTreeSet<String>,
    /// Links, or directories of links, that came or went.
    pub links: BTreeSet<PathBuf>,
    pub mounts: bool,
    /// Anything may have changed.
    pub rescan: bool,
    /// Events were dropped, so any disk may have been written to.
    pub lost: bool,
}

pub(crate) struct Events {
    pub files: Files,
    uevents: Uevents,
    mounts: Table,
    swaps: Table,
}

impl Events {
    pub fn subscribe(roots: &Roots) -> Result<Self, Error> {
        Ok(Self {
            files: Files::new(roots).map_err(|error| Error::new("start inotify", error))?,
            uevents: Uevents::subscribe().map_err(|error| Error::new("listen to the kernel's device events", error))?,
            mounts: Table::watch(&roots.mountinfo()),
            swaps: Table::watch(&roots.swaps()),
        })
    }

    /// Waits for events and adds them to `news`. Cancel-safe: nothing is read before the last await.
    pub async fn collect(&mut self, news: &mut News) {
        tokio::select! {
            () = self.files.source.signalled() => {}
            () = self.uevents.source.signalled() => {}
            () = self.mounts.changed() => news.mounts = true,
            () = self.swaps.changed() => news.mounts = true,
        }
        self.files.drain(news);
        self.uevents.drain(news);
    }
}

/// A table in procfs that signals its changes with `POLLPRI`.
struct Table(Option<Source>);

impl Table {
    /// A table that is absent or an ordinary file never signals. The scan decides whether that is an error.
    fn watch(path: &Path) -> Self {
        Self(File::open(path).and_then(|file| Source::new(file, Interest::PRIORITY)).ok())
    }

    async fn changed(&self) {
        match &self.0 {
            Some(table) => table.signalled().await,
            None => future::pending().await,
        }
    }
}
