//! One machine of the cluster, seen from outside: starting and ending it, its services, and commands on it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

use crate::Cluster;
use crate::cgroups::Cgroup;
use crate::system::{Run, load, make_dir, read, retry, save};

#[derive(Clone, Debug)]
pub struct Host {
    pub(crate) cluster: Cluster,
    name: String,
}

impl Host {
    pub(crate) fn new(cluster: &Cluster, name: &str) -> Self {
        Self { cluster: cluster.clone(), name: name.to_owned() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Holds the host's settings, its services' logs and, under `root`, its files.
    pub fn dir(&self) -> PathBuf {
        self.cluster.dir().join(&self.name)
    }

    /// A command that runs on this host.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Result<Command> {
        self.enter(&["--mount", "--pid", "--uts", "--ipc", "--cgroup"], program)
    }

    /// A command that has this host's network, and the caller's files and processes.
    pub fn network_command(&self, program: impl AsRef<OsStr>) -> Result<Command> {
        let mut command = self.enter(&[], program)?;
        let caller = std::env::var_os("PATH").unwrap_or_default();
        let dirs = [self.cluster.dir().join("bin"), self.cluster.tools().join("bin")];
        let dirs = dirs.into_iter().chain(std::env::split_paths(&caller));
        command.env("PATH", std::env::join_paths(dirs)?).env("KUBECACHEDIR", self.cluster.dir().join("kubectl-cache"));
        // No proxy is within reach, and the API server needs none.
        command.env_remove("HTTPS_PROXY").env_remove("https_proxy");
        Ok(command)
    }

    /// Runs a shell script on this host, and returns its output.
    pub fn sh(&self, script: &str) -> Result<String> {
        self.command("sh")?.args(["-ec", script]).run()
    }

    fn enter(&self, namespaces: &[&str], program: impl AsRef<OsStr>) -> Result<Command> {
        let mut command = Command::new("nsenter");
        command.args(["--target", &self.pid()?.to_string(), "--net"]).args(namespaces).arg("--").arg(program);
        let (own, tools) = (self.cluster.dir().display(), self.cluster.tools());
        command.env("PATH", format!("{own}/shims:{own}/bin:{}/bin:{}", tools.display(), crate::tools::SYSTEM_PATH));
        command.env("KUBECONFIG", self.cluster.kubeconfig()).env(crate::DIRECTORY_VARIABLE, self.cluster.dir());
        Ok(command)
    }

    /// Where the caller finds a path of this host. An absolute link on the way would lead back to the machine.
    pub(crate) fn path(&self, absolute: &str) -> Result<PathBuf> {
        Ok(format!("/proc/{}/root{absolute}", self.pid()?).into())
    }

    /// The host's PID 1, checked against its cgroup in case the number has been reused.
    pub(crate) fn pid(&self) -> Result<i32> {
        let pid = read(self.dir().join("pid")).ok().and_then(|pid| pid.parse().ok());
        let cgroups = self.cgroups().unwrap_or_default();
        pid.filter(|pid| cgroups.first().is_some_and(|cgroup| cgroup.processes().contains(pid)))
            .with_context(|| format!("{} is not running", self.dir().display()))
    }

    pub(crate) fn cgroups(&self) -> Result<Vec<Cgroup>> {
        load(&self.dir().join("cgroups.json"))
    }

    pub(crate) fn boot(&self) -> Result<()> {
        let cgroups = Cgroup::place(&format!("testbed-{}-{}", self.cluster.loops()?.first(), self.name))?;
        // Recorded first, so that a halt finds them wherever this is interrupted.
        save(self.dir().join("cgroups.json"), &cgroups)?;
        cgroups.iter().try_for_each(Cgroup::create)?;
        let mut init = Command::new("unshare");
        init.args(["--net", "--mount", "--pid", "--uts", "--ipc", "--fork", "--"]).arg(self.cluster.program());
        self.detach(init.args(["init", &self.name]), "init")?;
        retry(&format!("{} to boot", self.name), || {
            self.pid().with_context(|| read(self.dir().join("init.log")).unwrap_or_default())
        })?;
        self.sh("ip link set lo up; echo 1 >/proc/sys/net/ipv4/ip_forward").map(drop)
    }

    /// Cuts the power: the kernel ends every process of a PID namespace with its PID 1.
    pub(crate) fn halt(&self) -> Result<()> {
        let cgroups = self.cgroups().unwrap_or_default();
        retry(&format!("{} to halt", self.name), || {
            self.resume_reapers();
            let is_inside = |pid: &i32| read(format!("/proc/{pid}/comm")).is_ok_and(|name| name != "nsenter");
            for pid in cgroups.iter().flat_map(Cgroup::processes).filter(is_inside).filter_map(Pid::from_raw) {
                kill_process(pid, Signal::KILL).ok();
            }
            cgroups.iter().try_for_each(Cgroup::remove)
        })?;
        fs::remove_file(self.dir().join("pid")).ok();
        fs::remove_file(self.dir().join("network")).ok();
        Ok(())
    }

    /// Each service and command has an nsenter outside the PID namespace, which must live to reap it. When its child is
    /// stopped, nsenter stops too.
    fn resume_reapers(&self) {
        let Ok(network) = read(self.dir().join("network")) else { return };
        for process in fs::read_dir("/proc").into_iter().flatten().flatten() {
            let is_ours = fs::read_link(process.path().join("ns/net")).is_ok_and(|link| link == Path::new(&network))
                && read(process.path().join("comm")).is_ok_and(|name| name == "nsenter");
            let pid = process.file_name().to_str().and_then(|name| Pid::from_raw(name.parse().ok()?));
            pid.filter(|_| is_ours).map(|pid| kill_process(pid, Signal::CONT));
        }
    }

    /// Records a service, named after its program, and starts it.
    pub(crate) fn add_service(&self, program: &str, flags: &[String]) -> Result<()> {
        save(self.dir().join(format!("{program}.flags")), &flags)?;
        self.start_service(program)
    }

    /// Starts `kube-apiserver`, `kubelet` or another of this host's services again.
    pub fn start_service(&self, program: &str) -> Result<()> {
        self.detach(Command::new(self.cluster.program()).args(["service", &self.name, program]), program)
    }

    /// Kills a service, and waits until it is gone.
    pub fn stop_service(&self, program: &str) -> Result<()> {
        let pid = read(self.dir().join(format!("{program}.pid")))?;
        self.sh(&format!("kill -KILL {pid}"))?;
        let process = self.path(&format!("/proc/{pid}"))?;
        retry(&format!("{program} to end"), || {
            self.resume_reapers();
            ensure!(!process.exists(), "it still runs");
            Ok(())
        })
    }

    /// Turns this process into the service. Returns only on failure.
    pub fn become_service(&self, program: &str) -> Result<()> {
        self.cgroups()?.iter().try_for_each(Cgroup::join)?;
        let flags: Vec<String> = load(&self.dir().join(format!("{program}.flags")))?;
        let mut command = self.command("sh")?;
        command.args(["-c", r#"echo $$ >"$0" && exec "$@""#]).arg(self.dir().join(format!("{program}.pid")));
        Err(command.arg(program).args(flags).exec()).with_context(|| format!("starting {program}"))
    }

    /// Starts a process that outlives the caller, and takes none of its environment, proxies included.
    fn detach(&self, command: &Command, log: &str) -> Result<()> {
        make_dir(self.dir())?;
        let log = File::options().create(true).append(true).open(self.log(log))?;
        let mut setsid = Command::new("setsid");
        setsid.arg("--fork").arg(command.get_program()).args(command.get_args()).current_dir(Path::new("/"));
        setsid.env_clear().env("PATH", crate::tools::SYSTEM_PATH).env(crate::DIRECTORY_VARIABLE, self.cluster.dir());
        setsid.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).run().map(drop)
    }

    pub fn log(&self, service: &str) -> PathBuf {
        self.dir().join(format!("{service}.log"))
    }

    /// Retries `attempt`, and on failure adds what `service` last said.
    pub(crate) fn await_service<T>(&self, service: &str, attempt: impl FnMut() -> Result<T>) -> Result<T> {
        retry(&format!("{service} on {}", self.name), attempt)
            .with_context(|| Command::new("tail").arg(self.log(service)).run().unwrap_or_default())
    }
}
