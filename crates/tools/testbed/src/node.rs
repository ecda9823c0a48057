//! A host that runs pods.

use std::fs::{self, File};
use std::ops::Deref;
use std::path::Path;

use anyhow::{Context, Result};

use crate::control::GATEWAY;
use crate::system::{Run, save, write};
use crate::{Cluster, Host, settings, tools};

#[derive(Clone, Debug)]
pub struct Node {
    host: Host,
    number: u8,
}

impl Deref for Node {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.host
    }
}

impl Node {
    pub(crate) fn new(cluster: &Cluster, number: u8) -> Self {
        Self { host: Host::new(cluster, &format!("node{number}")), number }
    }

    /// The value of `kubernetes.io/hostname`. On the second node it is not the node's name, as on many clouds.
    pub fn hostname_label(&self) -> String {
        if self.number == 1 { self.name().to_owned() } else { format!("host{}", self.number) }
    }

    pub fn address(&self) -> String {
        format!("10.77.0.{}", 10 + self.number)
    }

    fn pod_network(&self) -> String {
        format!("10.78.{}.0/24", self.number)
    }

    /// Drops every packet between this node and the rest, silently. Its pods go on running.
    pub fn cut_off(&self) -> Result<()> {
        self.cluster.control().sh(&format!("ip link set {} nomaster", self.name())).map(drop)
    }

    pub fn reconnect(&self) -> Result<()> {
        self.cluster.control().sh(&format!("ip link set {} master lan", self.name())).map(drop)
    }

    /// Cuts the power. Files outside `/run` and `/dev` stay, and so do the disks.
    pub fn power_off(&self) -> Result<()> {
        let (loops, disks) = (self.cluster.loops()?, self.disks()?);
        let names =
            fs::read_dir(self.path("/dev")?)?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
        let pins: Vec<_> = names.filter(|name| disks.iter().all(|disk| disk.kernel_name() != *name)).collect();
        self.cluster.control().sh(&format!("ip link delete {}", self.name()))?;
        self.halt()?;
        pins.iter().filter_map(|name| loops.named(name)).try_for_each(|pin| pin.pull())
    }

    /// Starts the node again after [`Node::power_off`]. Its Node object and pods catch up a little later.
    pub fn power_on(&self) -> Result<()> {
        self.start()?;
        self.disks()?.iter().try_for_each(|disk| disk.appear())?;
        self.start_kubelet()
    }

    /// Boots the host, and returns once containerd answers.
    pub(crate) fn start(&self) -> Result<()> {
        self.boot()?;
        self.join_network()?;
        let dir = self.dir().display().to_string();
        save(format!("{dir}/cni/pods.conflist"), &settings::pod_network(&self.pod_network()))?;
        let plugins = tools::cni_plugins().context("the CNI plugins are not installed")?;
        let config = settings::containerd(plugins, &format!("{dir}/cni"));
        write(format!("{dir}/containerd.toml"), config)?;
        self.add_service("containerd", &[format!("--config={dir}/containerd.toml")])?;
        let socket = self.path("/run/containerd/containerd.sock")?;
        self.await_service("containerd", || fs::metadata(&socket).map(drop).context("it has no socket"))
    }

    fn join_network(&self) -> Result<()> {
        let (name, pid, address, pods) = (self.name(), self.pid()?, self.address(), self.pod_network());
        // The node's PID means something on the machine only. A fixed MAC keeps ARP entries good across a reboot.
        let wire = format!(
            "ip link add {name} type veth peer name eth0 address 02:00:00:00:01:{:02x} netns {pid}
             ip link set {name} master lan up
             ip route replace {pods} via {address}",
            self.number
        );
        self.cluster.control().network_command("sh")?.args(["-ec", &wire]).run()?;
        self.sh(&format!(
            "ip address add {address}/24 dev eth0; ip link set eth0 up; ip route add default via {GATEWAY}"
        ))
        .map(drop)
    }

    /// The kubelet registers its Node again, and evicts nothing.
    pub fn restart_kubelet(&self) -> Result<()> {
        self.evict_below(0)
    }

    /// Restarts the kubelet so that it evicts pods while its filesystem has fewer bytes free than this. 0 is never.
    pub fn evict_below(&self, free_bytes: u64) -> Result<()> {
        self.stop_service("kubelet")?;
        self.start_kubelet_evicting_below(free_bytes)
    }

    pub(crate) fn start_kubelet(&self) -> Result<()> {
        self.start_kubelet_evicting_below(0)
    }

    fn start_kubelet_evicting_below(&self, free_bytes: u64) -> Result<()> {
        let path = self.dir().join("kubelet.json");
        save(&path, &settings::kubelet(free_bytes))?;
        let flags = [
            format!("--config={}", path.display()),
            format!("--kubeconfig={}", self.cluster.kubeconfig().display()),
            format!("--node-ip={}", self.address()),
            format!("--node-labels=kubernetes.io/hostname={}", self.hostname_label()),
            format!(
                "--node-labels=pool.local.storage.openshift.io/first-loop-device={}",
                self.cluster.loops()?.first_for_pools(self.number)
            ),
        ];
        self.add_service("kubelet", &flags)
    }

    pub(crate) fn await_ready(&self) -> Result<()> {
        self.await_service("kubelet", || self.cluster.check_ready(self.name()))
    }

    pub(crate) fn import(&self, archive: &Path) -> Result<()> {
        let file = File::open(archive).with_context(|| format!("opening {}", archive.display()))?;
        self.command("ctr")?.args(["--namespace=k8s.io", "images", "import", "-"]).stdin(file).run().map(drop)
    }
}
