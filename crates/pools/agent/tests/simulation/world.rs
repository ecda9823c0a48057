//! What is true of the nodes and the cluster, and the part that Kubernetes' own controllers play.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use lso_api::pool::Pool;
use lso_api::volume::Usage;
use lso_api::{Finding, LocalVolumePoolNodeStatus, names};
use lso_pools_agent::Known;
use lso_pools_plan::coordination::NodeState;
use lso_pools_plan::{Claim, PoolVolume, SnapshotContent, Transfer, VolumeRecord};
use lso_pools_transfer::Blocks;
use lso_pools_transfer::remote::Receiver;
use serde_json::{Value, json};

use crate::events::Event;
use crate::gate::Gate;
use crate::moves::Controller;
use crate::rules;
use crate::watches::Cache;

pub const MIB: u64 = 1 << 20;
pub const NODES: [&str; 3] = ["n1", "n2", "n3"];
pub const DISK_SIZE: u64 = 48 * MIB;
pub const DISKS: [&str; 2] = ["/disk0", "/disk1"];
/// The pool of each of a node's stores, and the disk that it is on. The pools share the first disk. Stores and disks are
/// numbered on from one node to the next.
pub const STORES: [(&str, usize); 3] = [("a", 0), ("a", 1), ("b", 0)];
/// Its new volumes have old data until they are zeroed.
pub const THICK: usize = 1;
/// It makes instant copies of its own volumes.
pub const THIN: usize = 2;

/// A volume's first blocks. Each write gives one of them a new number, and 0 is zeros. The rest is always zeros.
pub type Contents = [u64; 6];
pub const OLD_DATA: Contents = [u64::MAX; 6];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Image {
    pub store: usize,
    pub length: u64,
    pub allocated: u64,
    pub contents: Contents,
    /// What a power cut would leave.
    pub durable: Contents,
}

#[derive(Debug, Default)]
pub struct Disk {
    pub is_unmounted: bool,
    /// What other programs have put there.
    pub neighbours: u64,
}

#[derive(Default)]
pub struct Node {
    pub gate: Gate,
    pub known: Known,
    pub label: u64,
    pub decisions: BTreeMap<String, String>,
    pub report: LocalVolumePoolNodeStatus,
    pub cache: Cache,
    pub is_agent_dead: bool,
    /// How many agents it has had before this one.
    pub restarts: u64,
    /// Set while it is turned off, to what the controller makes of that.
    pub outage: Option<NodeState>,
    pub reaches_no_agent: bool,
    pub reaches_no_api_server: bool,
    /// It has reached no API server for a while, so its next report may be long in coming.
    pub has_backed_off: bool,
    /// What broken connections have left on its way here.
    pub late_writes: Gate,
    pub listener: Option<Arc<dyn Receiver>>,
    /// The kubelet has yet to tell the agent.
    pub has_ended_pod: bool,
}

/// A volume that a pod has used, or a snapshot that was said to be ready.
#[derive(Debug, Default)]
pub struct Promise {
    /// The claims that may have it, by name.
    pub heirs: BTreeSet<String>,
    pub may_be_erased: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Crash { takes_effect: bool, cuts_power: bool },
    Fail { takes_effect: bool },
    Meanwhile(Event),
}

/// A fault that the agent cannot see, to show that the rules would catch it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Plant {
    /// A tracker that has lost an event says that it has not.
    MissedWrite,
    /// No claim that waits for a copy shows once its source has been deleted.
    DeletedSource,
}

#[derive(Default)]
pub struct World {
    pub nodes: Vec<Node>,
    pub disks: Vec<Disk>,
    pub hung_disk: Option<usize>,
    /// By id. A record is in the store that is given with it.
    pub records: BTreeMap<String, (usize, VolumeRecord)>,
    pub images: BTreeMap<String, Image>,
    /// The space by which a thick volume is about to grow, and whether that is zeroed.
    pub growths: BTreeMap<String, (u64, bool)>,

    /// The volumes that pods have, each with the claim's name and whether the pod writes all the time.
    pub pods: BTreeMap<String, (String, bool)>,
    /// By a number of its own: each tracker's volume, and what it has seen. `None` once it has lost an event.
    pub trackers: BTreeMap<u64, (String, Option<Blocks>)>,
    /// A volume is in here once for each of its pauses.
    pub paused: Vec<String>,
    pub time_spent_reading: Duration,

    pub pools: Vec<Pool>,
    pub overcommit_ratio: u32,
    /// By name.
    pub claims: BTreeMap<String, Claim>,
    pub volumes: BTreeMap<String, (Value, Arc<PoolVolume>)>,
    pub contents: BTreeMap<String, SnapshotContent>,
    pub groups: crate::groups::Groups,
    pub transfers: BTreeMap<String, Arc<Transfer>>,
    pub backups: crate::backups::Backups,
    pub controller: Controller,
    /// Each with the name of its object.
    pub announced: Vec<(String, Finding)>,
    /// An object may have changed since the agents were last told.
    pub has_news: bool,

    pub promises: BTreeMap<String, Promise>,
    /// All that each complete volume or snapshot has held, the newest last.
    pub versions: BTreeMap<String, Vec<Contents>>,
    /// By a copy's name: the id of what it was asked to be a copy of, and that one's version at the time.
    pub asked: BTreeMap<String, (String, usize)>,
    /// By the id of each copy that a move was to make: that of its source.
    pub move_sources: BTreeMap<String, String>,
    /// By the id of each old copy: that of the copy which a commit has put in its place.
    pub successors: BTreeMap<String, String>,
    /// A store has been unmounted, or so slow that its agent may have taken it to be dead.
    pub has_lost_a_store: bool,
    /// The ids in each transfer that was ended without a node or a store, as that was taken to be lost.
    pub abandoned: BTreeSet<String>,
    /// Each agent has had its whole node in sight ever since it began.
    pub is_undisturbed: bool,
    /// With the number of the agents' steps that come before it.
    pub fault: Option<(usize, Fault)>,
    pub plant: Option<Plant>,
    pub reached: BTreeSet<&'static str>,
    /// How often the agents have done each thing.
    pub counts: BTreeMap<&'static str, usize>,
    counter: u64,
}

/// The world, as one node's agent reaches it.
#[derive(Clone)]
pub struct Shared {
    world: Arc<Mutex<World>>,
    pub node: usize,
    pub gate: Gate,
}

impl Shared {
    pub fn new(nodes: usize, overcommit_ratio: u32) -> Self {
        let pools = [("a", 1), ("b", overcommit_ratio)].map(|(name, ratio)| {
            let metadata = json!({ "name": name, "finalizers": [names::finalizer::OWNER] });
            let spec =
                json!({ "storageClassName": name, "overcommitRatio": ratio, "directories": { "paths": ["/disk*"] } });
            Pool::read(&serde_json::from_value(json!({ "metadata": metadata, "spec": spec })).unwrap())
        });
        let disks = (0..nodes * DISKS.len()).map(|_| Disk::default()).collect();
        let nodes = Vec::from_iter((0..nodes).map(|_| Node::default()));
        let gate = nodes[0].gate.clone();
        let world =
            World { nodes, disks, pools: pools.into(), overcommit_ratio, is_undisturbed: true, ..World::default() };
        Shared { world: Arc::new(Mutex::new(world)), node: 0, gate }
    }

    pub fn on(&self, node: usize) -> Shared {
        Shared { world: self.world.clone(), node, gate: self.lock().nodes[node].gate.clone() }
    }

    /// Of all that waits for this node's agent, which is dead. Each has a reference to the world, which has them.
    pub fn drop_calls(&self) {
        self.gate.clear();
        let (listener, late_writes) = {
            let node = &mut self.lock().nodes[self.node];
            (node.listener.take(), node.late_writes.clone())
        };
        late_writes.clear();
        drop(listener);
    }

    pub fn lock(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// One call or request of the agent. `None` if it gets no answer, whether or not it took effect.
    pub fn step<T>(&self, what: &'static str, subject: &str, effect: impl FnOnce(&mut World) -> T) -> Option<T> {
        let world = &mut *self.lock();
        if world.nodes[self.node].is_agent_dead {
            return None;
        }
        *world.counts.entry(what).or_default() += 1;
        let fault = world.fault.take_if(|(before, _)| *before == 0).map(|(_, fault)| fault);
        world.fault.iter_mut().for_each(|(before, _)| *before -= 1);
        trace(format_args!("  {} {what} {subject} {fault:?}", NODES[self.node]));
        match fault {
            None => Some(effect(world)),
            Some(Fault::Meanwhile(event)) => {
                event.happen(world);
                (!world.nodes[self.node].is_agent_dead).then(|| effect(world))
            }
            Some(Fault::Fail { takes_effect }) => takes_effect.then(|| effect(world)).and(None),
            Some(Fault::Crash { takes_effect, cuts_power }) => {
                takes_effect.then(|| effect(world));
                world.nodes[self.node].is_agent_dead = true;
                if cuts_power {
                    world.cut_power(self.node);
                }
                None
            }
        }
    }
}

pub fn trace(line: std::fmt::Arguments) {
    static IS_TRACED: LazyLock<bool> = LazyLock::new(|| std::env::var_os("TRACE").is_some());
    if *IS_TRACED {
        println!("{line}");
    }
}

pub fn node_named(name: &str) -> usize {
    NODES.iter().position(|node| *node == name).unwrap()
}

pub fn node_of(store: usize) -> usize {
    store / STORES.len()
}

pub fn disk_of(store: usize) -> usize {
    node_of(store) * DISKS.len() + STORES[store % STORES.len()].1
}

impl World {
    pub fn next(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    pub fn now(&mut self) -> Timestamp {
        Timestamp::from_second(self.next().try_into().unwrap()).unwrap()
    }

    pub fn cut_power(&mut self, node: usize) {
        let images = self.images.values_mut().filter(|image| node_of(image.store) == node);
        images.for_each(|image| image.contents = image.durable);
    }

    /// What a new agent does before anything else.
    pub fn restart(&mut self, node: usize) {
        self.growths.retain(|id, _| node_of(self.records[id].0) != node);
        let node = &mut self.nodes[node];
        node.is_agent_dead = false;
        node.restarts += 1;
        if !node.reaches_no_api_server {
            node.cache = Cache::default();
        }
        self.is_undisturbed = false;
        self.reached.insert("crash");
    }

    pub fn relabel_nodes(&mut self) {
        self.nodes.iter_mut().for_each(|node| node.label += 1);
        self.has_news = true;
    }

    /// All that the agents and the controller can change.
    pub fn summary(&self) -> impl PartialEq + use<> {
        let versions = Vec::from_iter(self.volumes.values().map(|(_, volume)| volume.version.clone()));
        let decisions = Vec::from_iter(self.nodes.iter().map(|node| node.decisions.clone()));
        let cluster = (self.claims.clone(), versions, self.contents.clone(), self.transfers.clone(), decisions);
        (self.records.clone(), self.images.clone(), cluster, self.backups.phases(), self.groups.content.clone())
    }

    /// The node that has a record of it.
    pub fn node_with(&self, id: &str) -> Option<usize> {
        self.records.get(id).map(|(store, _)| node_of(*store))
    }

    /// The id that the volume or snapshot has after all its moves.
    pub fn current_id<'a>(&'a self, id: &'a str) -> &'a str {
        self.successors.get(id).map_or(id, |next| self.current_id(next))
    }

    pub fn end_pods(&mut self, has_to_end: impl Fn(&World, &str) -> bool) {
        for id in Vec::from_iter(self.pods.keys().filter(|id| has_to_end(self, id)).cloned()) {
            self.write(&id, true);
            self.pods.remove(&id);
            self.node_with(&id).into_iter().for_each(|node| self.nodes[node].has_ended_pod = true);
        }
    }

    pub fn available(&self, disk: usize) -> u64 {
        let images = self.images.iter().filter(|(_, image)| disk_of(image.store) == disk);
        DISK_SIZE - self.disks[disk].neighbours - images.map(|(id, _)| self.taken_by(id)).sum::<u64>()
    }

    pub fn taken_by(&self, id: &str) -> u64 {
        self.images[id].allocated + self.growths.get(id).map_or(0, |(bytes, _)| *bytes)
    }

    pub fn is_mounted(&self, store: usize) -> bool {
        !self.disks[disk_of(store)].is_unmounted
    }

    pub fn volume(&self, name: &str) -> Option<Arc<PoolVolume>> {
        self.volumes.get(name).map(|(_, volume)| volume.clone())
    }

    pub fn all_volumes(&self) -> Vec<Arc<PoolVolume>> {
        self.volumes.values().map(|(_, volume)| volume.clone()).collect()
    }

    pub fn volume_of(&self, claim: &Claim) -> Option<Arc<PoolVolume>> {
        self.volume(claim.volume.as_ref()?).filter(|volume| volume.claim.as_ref() == Some(&claim.id))
    }

    /// A deleted PV goes once it has no finalizer and is not bound.
    pub fn patch(&mut self, name: &str, patch: &Value) {
        let version = self.next().to_string();
        let (object, volume) = self.volumes.get_mut(name).unwrap();
        json_patch::merge(object, patch);
        object["metadata"]["resourceVersion"] = version.into();
        *volume = Arc::new(PoolVolume::read(serde::Deserialize::deserialize(&*object).unwrap()).unwrap());
        self.has_news = true;
        if self.volume(name).is_some_and(|it| it.deleting && it.finalizers.is_empty() && it.usage != Usage::Bound) {
            self.volumes.remove(name);
        }
    }

    /// Returns its UID, or `None` if the name is taken.
    pub fn create(&mut self, manifest: &Value) -> Option<String> {
        let name = manifest["metadata"]["name"].as_str().filter(|name| !self.volumes.contains_key(*name))?;
        let uid = format!("pv-{}", self.next());
        self.volumes.insert(name.into(), (manifest.clone(), Arc::default()));
        self.patch(name, &json!({ "metadata": { "uid": uid } }));
        rules::check_offer(self, &self.volume(name).unwrap());
        Some(uid)
    }

    /// Each write is a new version of the whole object.
    pub fn put_transfer(&mut self, transfer: Transfer) {
        let source = transfer.status.source.as_ref().map(|it| (it.step, it.attempt, it.state, &it.problem));
        let target = transfer.status.target.as_ref().map(|it| (it.step, it.state, &it.problem));
        trace(format_args!("    {} {:?} {} {source:?} {target:?}", transfer.name, transfer.step, transfer.attempt));
        let version = self.next().to_string();
        self.transfers.insert(transfer.name.clone(), Arc::new(Transfer { version, ..transfer }));
        self.has_news = true;
    }

    pub fn delete(&mut self, name: &str) {
        self.patch(name, &json!({ "metadata": { "deletionTimestamp": "2026-01-01T00:00:00Z" } }));
    }

    /// Binds each PV to the claim that it names, and releases it when that is gone.
    pub fn bind_and_release(&mut self) {
        for volume in self.all_volumes() {
            let wanted = volume.claim.clone().unwrap();
            let claim = self.claims.get_mut(&wanted.name).filter(|it| wanted.uid.is_empty() || it.id.uid == wanted.uid);
            // A move has made this PV in place of the one that the claim was bound to.
            let may_bind = |claim: &Claim| claim.volume.is_none() || claim.id == wanted;
            match claim {
                Some(claim) if volume.usage == Usage::Reserved && may_bind(claim) && !volume.deleting => {
                    claim.volume = Some(volume.name.clone());
                    let patch =
                        json!({ "spec": { "claimRef": { "uid": claim.id.uid } }, "status": { "phase": "Bound" } });
                    self.patch(&volume.name, &patch);
                }
                None if !wanted.uid.is_empty() && volume.usage != Usage::Released => {
                    let status = json!({ "phase": "Released", "lastPhaseTransitionTime": self.now() });
                    self.patch(&volume.name, &json!({ "status": status }));
                }
                _ => {}
            }
        }
    }
}
