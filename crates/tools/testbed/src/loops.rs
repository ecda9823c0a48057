//! Loop devices. Their numbers are machine-wide, so each cluster claims a range and uses no other.
//!
//! The first device of a range is attached to a file in the cluster's directory. That is the claim: it is atomic,
//! it outlives a crash and it ends with a reboot. The kernel hands out the lowest free number, so the machine's own
//! users never get one of these.

#![expect(unsafe_code, reason = "loop devices are driven by ioctls")]

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::fs::{CWD, Dev, FileType, Mode, makedev, mknodat};
use rustix::io::Errno;
use rustix::ioctl::{IntegerSetter, Opcode, Setter, ioctl};

use crate::system::{read, retry, write};

const RANGE: u32 = 1000;
const RANGES: u32 = 64;
/// The top of a range is for the pool agents, which add loop devices of their own. Each node gets this many.
const FOR_POOLS: u32 = 150;
const FOR_DISKS: u32 = RANGE - 2 * FOR_POOLS;

// From linux/loop.h.
const CLR_FD: Opcode = 0x4C01;
const SET_STATUS64: Opcode = 0x4C04;
const SET_CAPACITY: Opcode = 0x4C07;
const CONFIGURE: Opcode = 0x4C0A;
const CTL_ADD: Opcode = 0x4C80;
const CTL_REMOVE: Opcode = 0x4C81;
const FLAG_PARTSCAN: u32 = 8;

/// `struct loop_info64`, naming only the fields in use.
#[repr(C)]
#[derive(Default)]
struct Info {
    _backing: [u64; 3],
    offset: u64,
    _limit: u64,
    _number_and_cipher: [u32; 3],
    flags: u32,
    _names_and_key: [u64; 22],
}

/// `struct loop_config`.
#[repr(C)]
#[derive(Default)]
struct Config {
    fd: i32,
    block_size: u32,
    info: Info,
    _reserved: [u64; 8],
}

const _: () = assert!(size_of::<Info>() == 232 && size_of::<Config>() == 304);

/// One cluster's range.
pub struct Loops {
    first: u32,
    counter: PathBuf,
}

impl Loops {
    pub fn claim(dir: &Path) -> Result<Self> {
        let anchor = dir.join("loops.anchor");
        write(&anchor, vec![0; 1 << 16])?;
        for first in (1..=RANGES).map(|index| index * RANGE) {
            if Loop(first).create(&File::open(&anchor)?, 512)? {
                return Ok(Self::at(first, dir));
            }
        }
        bail!("{RANGES} test beds are up already; take one down")
    }

    /// The range that the cluster in `dir` holds, if any.
    pub fn find(dir: &Path) -> Option<Self> {
        let anchor = dir.join("loops.anchor");
        let is_ours = |first: &u32| Loop(*first).backing_file().is_some_and(|file| file == anchor);
        (1..=RANGES).map(|index| index * RANGE).find(is_ours).map(|first| Self::at(first, dir))
    }

    fn at(first: u32, dir: &Path) -> Self {
        Self { first, counter: dir.join("loops.counter") }
    }

    pub fn first(&self) -> u32 {
        self.first
    }

    /// `node` is 1 or 2.
    pub fn first_for_pools(&self, node: u8) -> u32 {
        self.first + FOR_DISKS + FOR_POOLS * u32::from(node - 1)
    }

    /// The device of this name or path, if it is in the range.
    pub fn named(&self, name: &str) -> Option<Loop> {
        let number = name.trim_start_matches("/dev/").strip_prefix("loop")?.parse().ok()?;
        (self.first + 1..self.first + RANGE).contains(&number).then_some(Loop(number))
    }

    /// Makes a device. Numbers go round, so a name that one test still mentions does not pass to another's disk.
    pub fn attach(&self, backing: &File, sector_size: u32) -> Result<Loop> {
        let lock = File::options().create(true).append(true).open(&self.counter)?;
        lock.lock()?;
        let last: u32 = read(&self.counter)?.parse().unwrap_or_default();
        for index in (last + 1..FOR_DISKS).chain(1..=last) {
            let device = Loop(self.first + index);
            if device.create(backing, sector_size)? {
                write(&self.counter, index.to_string())?;
                return Ok(device);
            }
        }
        bail!("a test bed has room for {} loop devices, and all are in use", FOR_DISKS - 1)
    }

    /// Removes every device, and last the claim.
    pub fn release(self) -> Result<()> {
        let rest = || (self.first + 1..self.first + RANGE).map(Loop).filter(|device| device.sysfs().exists());
        // One device can back another, so each round tries them all.
        retry("the loop devices to be let go", || rest().map(Loop::remove).fold(Ok(()), Result::and))?;
        retry("the first loop device to be let go", || Loop(self.first).remove())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Loop(u32);

impl Loop {
    pub fn name(self) -> String {
        format!("loop{}", self.0)
    }

    pub fn sysfs(self) -> PathBuf {
        Path::new("/sys/block").join(self.name())
    }

    fn backing_file(self) -> Option<PathBuf> {
        read(self.sysfs().join("loop/backing_file")).ok().map(PathBuf::from)
    }

    /// False if the number is taken. The device is read-only if `backing` is.
    pub fn create(self, backing: &File, sector_size: u32) -> Result<bool> {
        match request::<CTL_ADD>(&control()?, self.0) {
            Err(Errno::EXIST) => return Ok(false),
            outcome => outcome.with_context(|| format!("adding {}", self.name()))?,
        }
        let info = Info { flags: FLAG_PARTSCAN, ..Info::default() };
        let config = Config { fd: backing.as_raw_fd(), block_size: sector_size, info, ..Config::default() };
        let device = self.open()?;
        // SAFETY: LOOP_CONFIGURE reads a `struct loop_config`, which `Config` mirrors.
        let attached = unsafe { ioctl(device, Setter::<CONFIGURE, _>::new(config)) };
        if attached.is_err() {
            request::<CTL_REMOVE>(&control()?, self.0).ok();
        }
        attached.with_context(|| format!("attaching {}", self.name()))?;
        Ok(true)
    }

    pub fn open(self) -> Result<File> {
        open_unlisted(FileType::BlockDevice, device_number(&self.sysfs())?)
            .with_context(|| format!("opening {}", self.name()))
    }

    pub fn follow_backing_size(self) -> Result<()> {
        request::<SET_CAPACITY>(&self.open()?, 0).with_context(|| format!("resizing {}", self.name()))
    }

    /// Fails while something has the device open.
    fn remove(self) -> Result<()> {
        if self.backing_file().is_some() {
            request::<CLR_FD>(&self.open()?, 0).with_context(|| format!("detaching {}", self.name()))?;
        }
        request::<CTL_REMOVE>(&control()?, self.0).with_context(|| format!("removing {}", self.name()))
    }

    /// Takes the device away even if it is in use, as a hand would.
    pub fn pull(self) -> Result<()> {
        // A probe holds a disk for a moment only.
        let deadline = Instant::now() + Duration::from_secs(3);
        while Instant::now() < deadline {
            if self.remove().is_ok() {
                return Ok(());
            }
            sleep(Duration::from_millis(20));
        }
        // The kernel keeps a device that is open. Starting it past its file's end leaves it no bytes.
        let (device, info) = (self.open()?, Info { offset: 1 << 60, ..Info::default() });
        // SAFETY: LOOP_SET_STATUS64 reads a `struct loop_info64`, which `Info` mirrors.
        match unsafe { ioctl(device, Setter::<SET_STATUS64, _>::new(info)) } {
            Err(Errno::NXIO) => retry("a loop device to be let go", || self.remove()),
            outcome => outcome.with_context(|| format!("emptying {}", self.name())),
        }
    }
}

fn request<const REQUEST: Opcode>(device: &File, argument: u32) -> rustix::io::Result<()> {
    // SAFETY: every request sent through here takes an integer, or nothing, and touches no memory of ours.
    unsafe { ioctl(device, IntegerSetter::<REQUEST>::new_usize(argument as usize)) }
}

fn control() -> Result<File> {
    open_unlisted(FileType::CharacterDevice, makedev(10, 237)).context("opening loop-control (try `modprobe loop`)")
}

/// Opens a device through a node that lasts only for this call, as a host's `/dev` must not list it.
fn open_unlisted(kind: FileType, number: Dev) -> Result<File> {
    let dir = tempfile::tempdir_in("/dev")?;
    let path = dir.path().join("device");
    mknodat(CWD, &path, kind, Mode::RUSR | Mode::WUSR, number)?;
    Ok(File::options().read(true).write(true).open(path)?)
}

fn device_number(sysfs: &Path) -> Result<Dev> {
    let text = read(sysfs.join("dev"))?;
    let (major, minor) = text.split_once(':').with_context(|| format!("{text:?} is no device number"))?;
    Ok(makedev(major.parse()?, minor.parse()?))
}

/// Creates `path` as a node for the block device that `sysfs` describes.
pub fn expose(sysfs: &Path, path: &Path) -> Result<()> {
    mknodat(CWD, path, FileType::BlockDevice, Mode::from_raw_mode(0o660), device_number(sysfs)?)
        .with_context(|| format!("creating {}", path.display()))
}
