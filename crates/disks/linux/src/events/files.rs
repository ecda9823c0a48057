//! Following the udev database, the nodes in `/dev` and the links to them, through inotify.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::{fs, io};

use inotify::{EventMask, Inotify, WatchDescriptor, WatchMask};
use tokio::io::Interest;

use super::{News, Source};
use crate::Roots;
use crate::node::Number;
use crate::scan::file_name;

/// The directories of `/dev` that hold links to disks.
const LINK_TREES: [&str; 3] = ["disk", "mapper", "md"];

pub(crate) struct Files {
    roots: Roots,
    inotify: Inotify,
    pub(super) source: Source,
    watched: HashMap<WatchDescriptor, PathBuf>,
    /// Each link, and the name of the node that it leads to.
    links: BTreeMap<PathBuf, String>,
}

impl Files {
    pub(super) fn new(roots: &Roots) -> io::Result<Self> {
        let inotify = Inotify::init()?;
        let source = Source::new(&inotify, Interest::READABLE)?;
        Ok(Self { roots: roots.clone(), inotify, source, watched: HashMap::new(), links: BTreeMap::new() })
    }

    /// The links directly in a directory of `/dev`, as the host spells them, each with its device's name.
    pub fn links_in(&self, directory: &str) -> impl Iterator<Item = (String, &String)> {
        let parent = self.roots.dev.join(directory);
        let within = self.links.range(parent.clone()..).take_while(move |(link, _)| link.starts_with(&parent));
        let depth = self.roots.dev.join(directory).components().count() + 1;
        let direct = within.filter(move |(link, _)| link.components().count() == depth);
        direct.map(move |(link, name)| (format!("/dev/{directory}/{}", file_name(link)), name))
    }

    /// Watches whatever exists by now and reads all links again. Returns whether any link changed.
    pub fn reload(&mut self) -> bool {
        // The directory above each is watched too, to see it appear.
        let data = self.roots.udev_data();
        for directory in data.ancestors().take(if self.roots.udev.is_dir() { 2 } else { 3 }) {
            self.watch(directory);
        }
        let dev = self.roots.dev.clone();
        self.watch(&dev);
        LINK_TREES.iter().fold(false, |changed, tree| changed | self.reload_links(&dev.join(tree)))
    }

    /// Reads the link at `path`, or all links below it, again. Returns whether any changed.
    pub fn reload_links(&mut self, path: &Path) -> bool {
        let known = self.links.range(path.to_owned()..).take_while(|(link, _)| link.starts_with(path));
        let before: BTreeMap<_, _> = known.map(|(link, name)| (link.clone(), name.clone())).collect();
        let mut after = BTreeMap::new();
        self.walk(path, &mut after);
        let changed = before != after;
        for link in before.keys() {
            self.links.remove(link);
        }
        self.links.extend(after);
        changed
    }

    fn walk(&mut self, path: &Path, links: &mut BTreeMap<PathBuf, String>) {
        // udev makes a link under a name like these, then renames it.
        if file_name(path).starts_with(".#") || file_name(path).contains(".tmp-") {
            return;
        }
        if let Ok(target) = fs::read_link(path) {
            // A link may come before its node.
            let target = fs::canonicalize(path).unwrap_or(target);
            links.insert(path.to_owned(), file_name(&target).to_owned());
        } else if path.is_dir() {
            // Watch first, so that no entry falls between the listing and the watch.
            self.watch(path);
            for entry in fs::read_dir(path).into_iter().flatten().flatten() {
                self.walk(&entry.path(), links);
            }
        }
    }

    fn watch(&mut self, directory: &Path) {
        let mut mask = WatchMask::CREATE | WatchMask::DELETE | WatchMask::MOVE | WatchMask::ONLYDIR;
        mask.set(WatchMask::CLOSE_WRITE, directory == self.roots.udev_data());
        match self.inotify.watches().add(directory, mask) {
            Ok(descriptor) => drop(self.watched.insert(descriptor, directory.to_owned())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => tracing::warn!(
                directory = %directory.display(), %error,
                "cannot watch for changes, so they wait for the next rescan; check fs.inotify.max_user_watches",
            ),
        }
    }

    pub(super) fn drain(&mut self, news: &mut News) {
        let mut buffer = [0; 4096];
        while let Ok(events) = self.inotify.read_events(&mut buffer) {
            for event in events {
                news.lost |= event.mask.contains(EventMask::Q_OVERFLOW);
                if event.mask.contains(EventMask::IGNORED) {
                    self.watched.remove(&event.wd);
                } else if let (Some(directory), Some(name)) = (self.watched.get(&event.wd), event.name) {
                    note(&self.roots, directory, directory.join(name), news);
                }
            }
        }
    }
}

fn note(roots: &Roots, directory: &Path, path: PathBuf, news: &mut News) {
    let data = roots.udev_data();
    if directory == data {
        news.announced.extend(file_name(&path).strip_prefix('b').and_then(Number::parse));
    } else if data.starts_with(&path) {
        news.rescan = true;
    } else if LINK_TREES.iter().any(|tree| path.starts_with(roots.dev.join(tree))) {
        news.links.insert(path);
    } else if directory == roots.dev {
        news.nodes.insert(file_name(&path).to_owned());
    }
}
