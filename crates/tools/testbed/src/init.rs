//! PID 1 of a host: builds the host's view of the machine, then only reaps.

use std::ffi::CStr;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::fs::{CWD, FileType, Mode, makedev, mknodat};
use rustix::mount::{self, MountFlags, MountPropagationFlags, UnmountFlags};
use rustix::process::{WaitOptions, pivot_root, umask, wait};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use crate::Host;
use crate::cgroups::Cgroup;
use crate::system::{make_dir, write};

/// All that a host sees of the machine, read-only. Every other path is the host's own.
const BORROWED: [&str; 12] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
    "/etc/alternatives",
    "/etc/group",
    "/etc/ld.so.cache",
    "/etc/mke2fs.conf",
    "/etc/os-release",
    "/etc/passwd",
    "/etc/ssl",
];

/// The kubelet would set these for the whole machine. It gets copies that already hold what it wants.
const KUBELET_SYSCTLS: [(&str, &str); 6] = [
    ("vm/overcommit_memory", "1"),
    ("vm/panic_on_oom", "0"),
    ("kernel/panic", "10"),
    ("kernel/panic_on_oops", "1"),
    ("kernel/keys/root_maxkeys", "1000000"),
    ("kernel/keys/root_maxbytes", "25000000"),
];

/// Runs as the first process of new mount, PID, network, UTS and IPC namespaces. Returns only on failure.
#[expect(unsafe_code, reason = "the unshare system call")]
pub fn run(host: &Host) -> Result<()> {
    ensure!(std::process::id() == 1, "a host's init must be the first process of its own namespaces");
    let pid_on_machine = fs::read_link("/proc/self")?;
    let cgroups = host.cgroups()?;
    cgroups.iter().try_for_each(Cgroup::join_root)?;
    // SAFETY: only unsharing the descriptor table can break Rust's assumptions, and this leaves it alone.
    unsafe { unshare_unsafe(UnshareFlags::NEWCGROUP) }.context("making a cgroup namespace")?;
    cgroups.iter().try_for_each(Cgroup::join)?;

    umask(Mode::from_raw_mode(0o022));
    let root = Root(host.dir().join("root"));
    root.populate(host)?;
    root.mount_kernel_filesystems(&cgroups)?;
    root.mount_dev()?;
    root.enter()?;
    write("/proc/sys/kernel/hostname", host.name())?;
    write(host.dir().join("network"), fs::read_link("/proc/self/ns/net")?.as_os_str().as_encoded_bytes())?;
    write(host.dir().join("pid"), pid_on_machine.as_os_str().as_encoded_bytes())?;
    loop {
        if wait(WaitOptions::empty()).is_err() {
            sleep(Duration::from_millis(200));
        }
    }
}

struct Root(PathBuf);

impl Root {
    fn at(&self, path: impl AsRef<Path>) -> PathBuf {
        self.0.join(path.as_ref().strip_prefix("/").unwrap_or(path.as_ref()))
    }

    fn populate(&self, host: &Host) -> Result<()> {
        make_dir(&self.0)?;
        mount::mount_bind(&self.0, &self.0).context("making the host's root a mount point")?;
        for dir in ["/mnt", "/opt", "/root", "/tmp", "/var/lib", "/var/log", "/var/mnt", "/var/tmp"] {
            make_dir(self.at(dir))?;
        }
        for path in BORROWED.map(Path::new).into_iter().filter(|path| path.exists()) {
            self.borrow(path, MountFlags::RDONLY)?;
        }
        self.borrow(&host.cluster.tools().canonicalize()?, MountFlags::RDONLY)?;
        self.borrow(host.cluster.dir(), MountFlags::empty())?;
        write(self.at("/etc/hosts"), format!("127.0.0.1 localhost {}\n", host.name()))?;
        write(self.at("/etc/resolv.conf"), "")?;
        self.link("/etc/mtab", "../proc/self/mounts")?;
        self.link("/var/run", "../run")?;
        self.mount("tmpfs", "/run", c"mode=755")?;
        make_dir(self.at("/run/udev/data"))
    }

    fn mount_kernel_filesystems(&self, cgroups: &[Cgroup]) -> Result<()> {
        self.mount("proc", "/proc", c"")?;
        for (name, value) in KUBELET_SYSCTLS {
            let copy = self.at("/run/sysctl").join(name);
            write(&copy, value)?;
            mount::mount_bind(copy, self.at("/proc/sys").join(name)).with_context(|| format!("covering {name}"))?;
        }
        self.mount("sysfs", "/sys", c"")?;
        self.mount("tmpfs", "/sys/fs/cgroup", c"mode=755")?;
        cgroups.iter().try_for_each(|cgroup| cgroup.mount_under(&self.0))
    }

    /// sysfs lists every disk of the machine, but one that has no node here is out of the host's reach.
    fn mount_dev(&self) -> Result<()> {
        self.mount("tmpfs", "/dev", c"mode=755")?;
        umask(Mode::empty());
        let plain =
            [("null", 1, 3), ("zero", 1, 5), ("full", 1, 7), ("random", 1, 8), ("urandom", 1, 9), ("tty", 5, 0)];
        // The pool agent adds its loop devices through the last one. It gives no way to open any.
        for (name, major, minor) in plain.into_iter().chain([("loop-control", 10, 237)]) {
            let (path, mode) = (self.at("/dev").join(name), Mode::from_raw_mode(0o666));
            mknodat(CWD, path, FileType::CharacterDevice, mode, makedev(major, minor))
                .with_context(|| format!("creating /dev/{name}"))?;
        }
        umask(Mode::from_raw_mode(0o022));
        self.mount("devpts", "/dev/pts", c"newinstance,ptmxmode=666")?;
        self.link("/dev/ptmx", "pts/ptmx")?;
        self.link("/dev/fd", "/proc/self/fd")?;
        // A directory in its place keeps the pool agent from the machine's device mapper, if it has one.
        make_dir(self.at("/dev/mapper/control"))?;
        // The kubelet insists on a kernel log, and gets nothing of the machine's.
        self.link("/dev/kmsg", "null")?;
        ["/dev/shm", "/dev/mqueue", "/dev/disk/by-id"].iter().try_for_each(|dir| make_dir(self.at(dir)))
    }

    fn enter(&self) -> Result<()> {
        std::env::set_current_dir(&self.0)?;
        pivot_root(".", ".").context("changing to the host's root")?;
        mount::unmount(".", UnmountFlags::DETACH).context("letting go of the machine's mounts")?;
        std::env::set_current_dir("/")?;
        // Pods that ask for mount propagation need this.
        mount::mount_change("/", MountPropagationFlags::SHARED | MountPropagationFlags::REC).context("sharing mounts")
    }

    fn mount(&self, kind: &str, path: &str, options: &CStr) -> Result<()> {
        make_dir(self.at(path))?;
        mount::mount(kind, self.at(path), kind, MountFlags::empty(), options)
            .with_context(|| format!("mounting {path}"))
    }

    fn borrow(&self, path: &Path, flags: MountFlags) -> Result<()> {
        let target = self.at(path);
        if path.is_dir() { make_dir(&target) } else { write(&target, "") }?;
        mount::mount_bind(path, &target)
            .and_then(|()| mount::mount_remount(&target, MountFlags::BIND | flags, ""))
            .with_context(|| format!("mounting {}", path.display()))
    }

    /// The link may be there from the last boot.
    fn link(&self, path: &str, target: &str) -> Result<()> {
        if !self.at(path).is_symlink() {
            symlink(target, self.at(path)).with_context(|| format!("creating {path}"))?;
        }
        Ok(())
    }
}
