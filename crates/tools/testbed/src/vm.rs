//! A third node, which is a virtual machine. It has a kernel of its own, with the device mapper and a real udev.

use std::fs;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::control::GATEWAY;
use crate::system::{Run, make_dir, retry, save, write};
use crate::{Cluster, settings};

pub const VM: &str = "vm1";
const ADDRESS: &str = "10.77.0.20";
const PODS: &str = "10.78.10.0/24";
/// See `tests/vm/node-init.sh`.
const COMMAND_PORT: u16 = 2323;

/// It is reached from the control host's network only.
pub struct Vm {
    cluster: Cluster,
    dir: PathBuf,
}

impl Cluster {
    /// `None` unless [`Cluster::add_vm`] has made it.
    pub fn vm(&self) -> Option<Vm> {
        Some(Vm { cluster: self.clone(), dir: self.dir().join(VM) }).filter(|vm| vm.dir.exists())
    }

    /// `system` is the directory that `tests/vm/node-root.sh` has made, and `image` an archive for the node to import.
    pub fn add_vm(&self, system: &Path, image: &Path) -> Result<()> {
        let vm = Vm { cluster: self.clone(), dir: self.dir().join(VM) };
        ["plugged", "pulled"].iter().try_for_each(|place| make_dir(vm.dir.join(place)))?;
        Command::new("cp")
            .arg("--archive")
            .args(["root", "vmlinuz", "initrd"].map(|it| system.join(it)))
            .arg(&vm.dir)
            .run()?;
        let (root, own) = (vm.dir.join("root"), vm.dir.join("root/testbed"));
        write(own.join("kubeconfig"), self.kubectl()?.args(["config", "view", "--raw", "--flatten"]).run()?)?;
        write(own.join("containerd.toml"), settings::containerd("/usr/lib/cni", "/testbed/cni"))?;
        save(own.join("cni/pods.conflist"), &settings::pod_network(PODS))?;
        save(own.join("kubelet.json"), &settings::kubelet(0))?;
        Command::new("cp")
            .args([&self.tools().join("bin/kubelet"), &self.dir().join("busybox.tar"), image, &own])
            .run()?;
        Command::new("/usr/sbin/mkfs.ext4")
            .args(["-q", "-d"])
            .args([&root, &vm.dir.join("root.img")])
            .arg("8G")
            .run()?;
        fs::remove_dir_all(root)?;

        self.control().sh(&format!(
            "mkdir -p /dev/net; [ -e /dev/net/tun ] || mknod /dev/net/tun c 10 200
             ip tuntap add {VM} mode tap; ip link set {VM} master lan up; ip route add {PODS} via {ADDRESS}"
        ))?;
        vm.power_on(false)?;
        retry("the virtual node to be ready", || self.check_ready(VM))
    }
}

impl Vm {
    /// Returns once it takes commands. `is_reversed` has it find its disks in the other order.
    pub fn power_on(&self, is_reversed: bool) -> Result<()> {
        let (dir, mut names) = (self.dir.display(), self.disk_names());
        if is_reversed {
            names.reverse();
        }
        // Inside the control host, so that it ends with the cluster.
        let mut qemu = self.cluster.control().command("qemu-system-x86_64")?;
        let machine = format!(
            "-accel tcg,thread=multi,tb-size=1024 -cpu Nehalem -smp 2 -m 3G -nodefaults -display none -daemonize \
             -kernel {dir}/vmlinuz -initrd {dir}/initrd -serial file:{dir}/console.log \
             -monitor unix:{dir}/monitor,server,nowait -device virtio-rng-pci -device virtio-scsi-pci \
             -drive file={dir}/root.img,format=raw,if=virtio,cache=unsafe \
             -netdev tap,id=lan,ifname={VM},script=no,downscript=no -device virtio-net-pci,netdev=lan"
        );
        let kernel = format!(
            "console=ttyS0 quiet mitigations=off apparmor=0 net.ifnames=0 scsi_mod.scan=sync \
             LSO_NODE={VM} LSO_ADDRESS={ADDRESS} LSO_GATEWAY={GATEWAY}"
        );
        qemu.args(machine.split(' ')).args(["-append", &kernel]);
        for [drive, device] in names.iter().map(|name| self.options_of(name)) {
            qemu.args(["-drive", &drive, "-device", &device]);
        }
        qemu.run()?;
        retry("the virtual node to boot", || self.sh("true").map(drop))
            .with_context(|| fs::read_to_string(self.dir.join("console.log")).unwrap_or_default())
    }

    /// Whatever it has not flushed is lost.
    pub fn cut_power(&self) -> Result<()> {
        self.monitor("quit")?;
        retry("QEMU to end", || self.cluster.control().sh("! grep -qs qemu /proc/[0-9]*/comm").map(drop))
    }

    /// Runs a shell script on it, and returns its output.
    pub fn sh(&self, script: &str) -> Result<String> {
        let (mut stream, mut answer) = (TcpStream::connect((ADDRESS, COMMAND_PORT))?, String::new());
        stream.write_all(script.as_bytes())?;
        stream.shutdown(Shutdown::Write)?;
        stream.read_to_string(&mut answer)?;
        let (output, code) = answer.rsplit_once('\n').unwrap_or_default();
        ensure!(code == "0", "`{script}` failed on {VM}: {output}");
        Ok(output.trim().to_owned())
    }

    /// A SCSI disk whose serial is `name`. Its model is the last 16 characters before the name's last dash. A disk that
    /// was pulled keeps its size and its content.
    pub fn plug(&self, name: &str, size: u64) -> Result<()> {
        if fs::rename(self.image("pulled", name), self.image("plugged", name)).is_err() {
            fs::File::create_new(self.image("plugged", name))?.set_len(size)?;
        }
        let [drive, device] = self.options_of(name);
        self.monitor(&format!("drive_add 0 {drive}"))?;
        self.monitor(&format!("device_add {device}"))
    }

    /// An NVMe disk whose serial is `name`. It does not last through a power cut.
    pub fn plug_nvme(&self, name: &str, size: u64) -> Result<()> {
        fs::File::create_new(self.image("plugged", name))?.set_len(size)?;
        self.monitor(&format!("drive_add 0 {}", self.options_of(name)[0]))?;
        self.monitor(&format!("device_add nvme,id={name},drive=drive-{name},serial={name}"))
    }

    /// Has an NVMe disk say that its reliability is degraded.
    pub fn degrade(&self, name: &str) -> Result<()> {
        self.monitor(&format!("qom-set /machine/peripheral/{name} smart_critical_warning 4"))
    }

    pub fn unplug(&self, name: &str) -> Result<()> {
        self.monitor(&format!("device_del {name}"))?;
        Ok(fs::rename(self.image("plugged", name), self.image("pulled", name))?)
    }

    pub fn disk_names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.dir.join("plugged")).into_iter().flatten().flatten();
        let mut names = Vec::from_iter(entries.filter_map(|entry| entry.file_name().into_string().ok()));
        names.sort();
        names
    }

    /// The model of the disks that are named `owner-…`.
    pub fn model_for(owner: &str) -> &str {
        &owner[owner.len().saturating_sub(16)..]
    }

    fn image(&self, place: &str, name: &str) -> PathBuf {
        self.dir.join(place).join(name)
    }

    fn options_of(&self, name: &str) -> [String; 2] {
        let (file, model) = (self.image("plugged", name), Vm::model_for(name.rsplit_once('-').unwrap_or_default().0));
        [
            format!("if=none,id=drive-{name},format=raw,cache=unsafe,discard=unmap,file={}", file.display()),
            format!("scsi-hd,id={name},drive=drive-{name},serial={name},device_id={name},product={model}"),
        ]
    }

    fn monitor(&self, command: &str) -> Result<()> {
        let (mut stream, mut answer) = (UnixStream::connect(self.dir.join("monitor"))?, Vec::new());
        writeln!(stream, "{command}")?;
        // It prompts once before the command and once after it.
        let mut buffer = [0; 4096];
        while String::from_utf8_lossy(&answer).matches("(qemu) ").count() < 2 {
            match stream.read(&mut buffer) {
                Ok(length @ 1..) => answer.extend(&buffer[..length]),
                _ => break,
            }
        }
        let answer = String::from_utf8_lossy(&answer);
        let complaint = answer.lines().find(|line| line.starts_with("Error"));
        ensure!(complaint.is_none(), "QEMU refused `{command}`: {}", complaint.unwrap_or_default());
        Ok(())
    }
}
