//! A host's cgroups. They give its kubelet a tree of its own, and tell for certain which processes are the host's.

use std::ffi::CString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::mount::{MountFlags, mount};
use serde::{Deserialize, Serialize};

use crate::system::{Run, make_dir, read, write};

/// Where the host's own processes live: cgroup v2 hands controllers down only from a cgroup that holds none.
const LEAF: &str = "system";
/// What runc needs on cgroup v2 to apply a pod's requests and limits.
const WANTED: [&str; 4] = ["cpu", "cpuset", "memory", "pids"];

/// A cgroup in one of the machine's hierarchies.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cgroup {
    mount_point: PathBuf,
    /// As `/proc/self/cgroup` lists them, so empty for cgroup v2.
    controllers: String,
    dir: PathBuf,
}

impl Cgroup {
    /// Chooses a place for `name` in every hierarchy, as near to the caller as can be so that its limits still hold.
    pub fn place(name: &str) -> Result<Vec<Self>> {
        let mut cgroups = parse_own(&read("/proc/self/cgroup")?, &read("/proc/self/mountinfo")?);
        for cgroup in &mut cgroups {
            if cgroup.is_v2() {
                cgroup.dir = cgroup.nearest_delegating_ancestor()?;
            }
            cgroup.dir.push(name);
        }
        Ok(cgroups)
    }

    fn is_v2(&self) -> bool {
        self.controllers.is_empty()
    }

    fn nearest_delegating_ancestor(&self) -> Result<PathBuf> {
        let wanted = wanted_in(&self.mount_point.join("cgroup.controllers"))?;
        for dir in self.dir.ancestors().take_while(|dir| dir.starts_with(&self.mount_point)) {
            if wanted_in(&dir.join("cgroup.subtree_control"))? == wanted {
                return Ok(dir.to_owned());
            }
        }
        delegate(&self.mount_point).context("the root cgroup must hold no process, if this is a container")?;
        Ok(self.mount_point.clone())
    }

    pub fn create(&self) -> Result<()> {
        for dir in [self.dir.clone(), self.dir.join(LEAF)] {
            make_dir(&dir)?;
            // A new v1 cpuset is empty, and takes no process until it is filled.
            if self.controllers.split(',').any(|controller| controller == "cpuset") {
                for file in ["cpuset.cpus", "cpuset.mems"] {
                    write(dir.join(file), read(dir.with_file_name(file))?)?;
                }
            }
        }
        Ok(())
    }

    /// Moves this process to the host's top cgroup, where a new cgroup namespace is to be rooted.
    pub fn join_root(&self) -> Result<()> {
        write(self.dir.join("cgroup.procs"), "0")
    }

    /// Moves this process to where the host's processes live.
    pub fn join(&self) -> Result<()> {
        write(self.dir.join(LEAF).join("cgroup.procs"), "0")?;
        if self.is_v2() { delegate(&self.dir) } else { Ok(()) }
    }

    /// Mounts the hierarchy under `root`, as this process's cgroup namespace shows it.
    pub fn mount_under(&self, root: &Path) -> Result<()> {
        let target = root.join(self.mount_point.strip_prefix("/")?);
        make_dir(&target)?;
        let kind = if self.is_v2() { "cgroup2" } else { "cgroup" };
        mount(kind, &target, kind, MountFlags::empty(), CString::new(self.controllers.as_str())?.as_c_str())
            .with_context(|| format!("mounting {}", target.display()))
    }

    /// The host's own processes, without those of its pods.
    pub fn processes(&self) -> Vec<i32> {
        let lists = [self.dir.clone(), self.dir.join(LEAF)].map(|dir| fs::read_to_string(dir.join("cgroup.procs")));
        lists.iter().flatten().flat_map(|list| list.lines()).filter_map(|pid| pid.parse().ok()).collect()
    }

    /// Fails while a process is left in it.
    pub fn remove(&self) -> Result<()> {
        if self.dir.exists() {
            std::process::Command::new("find").arg(&self.dir).args(["-type", "d", "-delete"]).run()?;
        }
        Ok(())
    }
}

fn wanted_in(list: &Path) -> Result<Vec<&'static str>> {
    let list = read(list)?;
    Ok(WANTED.into_iter().filter(|wanted| list.split(' ').any(|name| name == *wanted)).collect())
}

fn delegate(dir: &Path) -> Result<()> {
    let wanted = wanted_in(&dir.join("cgroup.controllers"))?;
    wanted.iter().try_for_each(|name| write(dir.join("cgroup.subtree_control"), format!("+{name}")))
}

/// This process's cgroup in every hierarchy that is mounted under `/sys/fs/cgroup`.
fn parse_own(memberships: &str, mountinfo: &str) -> Vec<Cgroup> {
    let locate = |controllers: &str, path: &str, mount: &str| {
        let fields: Vec<_> = mount.split(' ').collect();
        let [_, _, _, root, mount_point, .., kind, _, options] = fields[..] else { return None };
        let same_hierarchy = match controllers {
            "" => kind == "cgroup2",
            _ => kind == "cgroup" && controllers.split(',').all(|name| options.split(',').any(|other| other == name)),
        };
        let below = Path::new(path).strip_prefix(root).ok()?;
        (same_hierarchy && mount_point.starts_with("/sys/fs/cgroup")).then(|| Cgroup {
            mount_point: mount_point.into(),
            controllers: controllers.into(),
            dir: Path::new(mount_point).join(below),
        })
    };
    let memberships = memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    memberships.filter_map(|(names, path)| mountinfo.lines().find_map(|mount| locate(names, path, mount))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dirs(memberships: &str, mountinfo: &str) -> Vec<PathBuf> {
        parse_own(memberships, mountinfo).into_iter().map(|cgroup| cgroup.dir).collect()
    }

    #[test]
    fn each_v1_hierarchy_is_found_by_its_controllers_and_an_unmounted_one_is_left_out() {
        let mounts = "31 25 0:27 / /sys/fs/cgroup/cpuset rw shared:9 - cgroup cgroup rw,cpuset\n\
                      32 25 0:28 /box /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n\
                      33 25 0:29 / /sys/fs/cgroup/systemd rw - cgroup cgroup rw,xattr,name=systemd";
        assert_eq!(
            dirs("3:cpu,cpuacct:/box/job\n2:name=systemd:/a:b\n1:rdma:/\n0::/", mounts),
            ["/sys/fs/cgroup/cpu,cpuacct/job", "/sys/fs/cgroup/systemd/a:b"].map(PathBuf::from)
        );
    }

    #[test]
    fn on_v2_a_host_goes_under_the_nearest_cgroup_that_hands_down_every_controller() {
        let root = tempfile::tempdir().unwrap();
        write(root.path().join("cgroup.controllers"), "cpu io memory pids").unwrap();
        for (dir, enabled) in [("", "cpu memory pids"), ("a", "cpu io memory pids"), ("a/b", "pids"), ("a/b/c", "")] {
            write(root.path().join(dir).join("cgroup.subtree_control"), enabled).unwrap();
        }
        let own =
            Cgroup { mount_point: root.path().into(), controllers: String::new(), dir: root.path().join("a/b/c") };
        assert_eq!(own.nearest_delegating_ancestor().unwrap(), root.path().join("a"));
    }
}
