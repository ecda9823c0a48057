//! One pool's files in one directory.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use lso_api::pool::{self, is_glob};
use lso_api::text::error_chain;
use lso_api::{Finding, PoolReason};
use lso_cluster::{StateDir, StateError};
use lso_pool_plan::{Permit, Record, Stored, Survey};
use rustix::fs::{Mode, OFlags, StatVfsMountFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::host::{DIRECTORY, Host, path_of};
use super::image;
use super::loop_device::Loop;
use crate::error::{During, Error};
use crate::{Device, Store};

/// Raised only with a migration from every earlier version.
const FORMAT: u32 = 1;
const RECORD: &str = ".json";
const IMAGE: &str = ".img";
/// XFS, ext4 and tmpfs. A filesystem that copies on write needs free space to overwrite what it has set aside.
const RESERVING: [i64; 3] = [0x5846_5342, 0xef53, 0x0102_1994];

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format: u32,
    content: T,
}

pub struct DirectoryStore {
    pub host: Host,
    pub pool: String,
    pub path: String,
    pub is_listed: bool,
    /// A filesystem has to be mounted here, or further down towards the path.
    pub expected_mount: Option<String>,
    pub first_loop: u32,
    /// The filesystem that the survey found.
    pub device: OnceLock<u64>,
}

/// Open for one call only.
struct Directory(OwnedFd);

impl Directory {
    fn at(&self, id: &str, suffix: &str) -> PathBuf {
        path_of(&self.0).join(format!("{id}{suffix}"))
    }

    fn records(&self) -> Result<StateDir, StateError> {
        StateDir::open(&path_of(&self.0))
    }

    fn image(&self, id: &str) -> io::Result<File> {
        File::options().read(true).write(true).open(self.at(id, IMAGE))
    }
}

impl DirectoryStore {
    fn check_mounted(&self) -> Result<String, Finding> {
        let (path, mounted) = (&self.path, self.host.mount_point_of(Path::new(&self.path)));
        let expected = self.expected_mount.as_ref().map(PathBuf::from).max(self.host.fstab_mount_of(Path::new(path)));
        match expected.filter(|expected| !mounted.starts_with(expected)) {
            None => Ok(mounted.display().to_string()),
            Some(_) if is_glob(path) => Err(PoolReason::PathNotMounted.because(format!(
                "{path} matches no directory at which a filesystem is mounted; mount a disk there, or list a plain \
                 directory by its name"
            ))),
            Some(expected) => Err(PoolReason::PathNotMounted
                .because(format!("nothing is mounted at {}; mount its disk", expected.display()))),
        }
    }

    /// Below the path, no link is followed, and nobody but us may have made the directories.
    fn open_directory(&self, may_create: bool) -> io::Result<Directory> {
        if may_create {
            self.host.create(Path::new(&self.path))?;
        }
        let mut directory = self.host.open(&self.path, DIRECTORY)?;
        for name in [pool::DIRECTORY, &self.pool] {
            let open = || rustix::fs::openat(&directory, name, DIRECTORY | OFlags::NOFOLLOW, Mode::empty());
            directory = match open() {
                Err(Errno::NOENT) if may_create => {
                    rustix::fs::mkdirat(&directory, name, Mode::RWXU)
                        .or_else(|errno| if errno == Errno::EXIST { Ok(()) } else { Err(errno) })?;
                    rustix::fs::fsync(&directory)?;
                    open()?
                }
                opened => opened?,
            };
            if rustix::fs::fstat(&directory)?.st_uid != rustix::process::geteuid().as_raw() {
                return Err(io::Error::other(format!("{name} belongs to another user")));
            }
        }
        Ok(Directory(directory))
    }

    fn directory(&self) -> Result<Directory, Error> {
        let action = format!("open the pool in {}", self.path);
        let directory = self.open_directory(false).during(&action)?;
        let device = rustix::fs::fstat(&directory.0).during(&action)?.st_dev;
        if self.device.get() == Some(&device) { Ok(directory) } else { Err(Error::Moved(self.path.clone())) }
    }

    fn measure(&self, mount_point: String) -> Result<Survey, Error> {
        let action = format!("open the pool in {}", self.path);
        let directory = self.open_directory(self.is_listed).during(&action)?;
        // The volumes come first. Space that one takes meanwhile then counts twice, rather than not at all.
        let volumes = self.volumes(&directory)?;
        let (status, space) =
            (rustix::fs::fstat(&directory.0).during(&action)?, rustix::fs::fstatvfs(&directory.0).during(&action)?);
        Ok(Survey {
            device: *self.device.get_or_init(|| status.st_dev),
            inode: status.st_ino,
            mount_point,
            size: space.f_blocks * space.f_frsize,
            available: space.f_bavail * space.f_frsize,
            can_reserve: RESERVING.contains(&rustix::fs::fstatfs(&directory.0).during(&action)?.f_type),
            is_read_only: space.f_flag.contains(StatVfsMountFlags::RDONLY),
            volumes,
        })
    }

    fn volumes(&self, directory: &Directory) -> Result<Vec<Stored>, Error> {
        let action = format!("list the pool in {}", self.path);
        let names: io::Result<Vec<_>> = fs::read_dir(path_of(&directory.0))
            .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
        let names = names.during(&action)?;
        let id_in = |name: &str| name.strip_suffix(RECORD).or_else(|| name.strip_suffix(IMAGE)).map(str::to_owned);
        let mut volumes = BTreeMap::new();
        for id in BTreeSet::from_iter(names.iter().filter_map(|name| id_in(name.to_str()?))) {
            // A record comes before its data and goes after it, so data with no record has really lost it.
            let record = self.read(directory, &id)?;
            let data = unless_absent(fs::metadata(directory.at(&id, IMAGE))).during(&action)?;
            let Some(mut record) = record.or_else(|| Some(Record::rebuilt(&id, &self.pool, data.as_ref()?.len())))
            else {
                continue;
            };
            // A crash may have come between its growth and the record of that.
            record.request.size = record.request.size.max(data.as_ref().map_or(0, fs::Metadata::len));
            volumes.insert(id, Stored { record, allocated: data.map(|data| data.blocks() * 512) });
        }
        Ok(volumes.into_values().collect())
    }

    /// `None` if it is absent or damaged.
    fn read(&self, directory: &Directory, id: &str) -> Result<Option<Record>, Error> {
        let path = Path::new(&self.path).join(pool::DIRECTORY).join(&self.pool).join(format!("{id}{RECORD}"));
        let bytes = unless_absent(fs::read(directory.at(id, RECORD))).during(format!("read {}", path.display()))?;
        match bytes.and_then(|bytes| serde_json::from_slice::<Envelope<Value>>(&bytes).ok()) {
            Some(Envelope { format, .. }) if format > FORMAT => Err(StateError::Newer { path, format }.into()),
            envelope => {
                Ok(envelope.and_then(|it| Record::deserialize(it.content).ok()).filter(|record| record.id == id))
            }
        }
    }

    fn loop_of(&self, id: &str) -> Result<Option<Loop>, Error> {
        let action = format!("find the device of {id}");
        let Some(image) = unless_absent(self.directory()?.image(id)).during(&action)? else { return Ok(None) };
        Loop::behind(&image, &format!("/{id}{IMAGE}")).during(&action)
    }
}

impl Store for DirectoryStore {
    fn path(&self) -> &str {
        &self.path
    }

    fn is_listed(&self) -> bool {
        self.is_listed
    }

    fn survey(&self) -> Result<Survey, Finding> {
        self.measure(self.check_mounted()?).map_err(|error| PoolReason::PathUnusable.because(error_chain(&error)))
    }

    fn save(&self, record: &Record) -> Result<(), Error> {
        let content = || serde_json::to_vec_pretty(&Envelope { format: FORMAT, content: record });
        let directory = self.directory()?;
        directory.records()?.write(&format!("{}{RECORD}", record.id), content).map_err(|error| match error {
            StateError::Io { source, .. } => {
                Error::Io { action: format!("write the record of {} in {}", record.id, self.path), source }
            }
            other => other.into(),
        })
    }

    fn forget(&self, id: &str) -> Result<(), Error> {
        let (directory, action) = (self.directory()?, format!("remove the record of {id}"));
        if fs::exists(directory.at(id, IMAGE)).during(&action)? {
            return Err(Errno::EXIST).during(&action);
        }
        unless_absent(fs::remove_file(directory.at(id, RECORD))).map(drop).during(&action)
    }

    fn allocate(&self, record: &Record) -> Result<(), Error> {
        let (directory, action) = (self.directory()?, format!("allocate {} in {}", record.id, self.path));
        // The data of a complete volume is never made anew, as zeros would pass for it.
        let image =
            File::options().write(true).create(!record.is_complete).mode(0o600).open(directory.at(&record.id, IMAGE));
        image::extend(&image.during(&action)?, record.request.size, record.is_reserved).during(&action)?;
        rustix::fs::fsync(&directory.0).during(&action)
    }

    fn open(&self, id: &str) -> Result<File, Error> {
        File::open(self.directory()?.at(id, IMAGE)).during(format!("read {id}"))
    }

    fn fill(&self, record: &Record, source: &File) -> Result<bool, Error> {
        let action = format!("copy into {} in {}", record.id, self.path);
        let target = self.directory()?.image(&record.id).during(&action)?;
        let source_is_reserved = source.metadata().is_ok_and(|it| it.blocks() * 512 >= it.len());
        image::copy(source, &target, !record.is_reserved && !source_is_reserved).during(&action)
    }

    fn is_blank(&self, id: &str) -> Result<bool, Error> {
        image::is_blank(&self.open(id)?).during(format!("read {id}"))
    }

    fn erase(&self, permit: &Permit) -> Result<(), Error> {
        self.detach(permit.id())?;
        let (directory, action) = (self.directory()?, format!("erase {}", permit.id()));
        unless_absent(fs::remove_file(directory.at(permit.id(), IMAGE))).during(&action)?;
        rustix::fs::fsync(&directory.0).during(&action)
    }

    fn device(&self, id: &str) -> Result<Option<Device>, Error> {
        self.loop_of(id)?.map(Loop::device).transpose().during(format!("find the device of {id}"))
    }

    fn attach(&self, record: &Record) -> Result<Device, Error> {
        let action = format!("attach {} to a loop device", record.id);
        let device = match self.loop_of(&record.id)? {
            Some(device) => device,
            None => self
                .directory()?
                .image(&record.id)
                .and_then(|image| Loop::attach(&image, self.first_loop))
                .during(&action)?,
        };
        device.prepare(record.is_reserved).during(&action)
    }

    fn detach(&self, id: &str) -> Result<(), Error> {
        let (Some(device), action) = (self.loop_of(id)?, format!("detach {id}")) else { return Ok(()) };
        device.device().during(&action)?.check_unmounted(None)?;
        device.detach().during(&action)
    }
}

fn unless_absent<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
