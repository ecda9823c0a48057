//! The agent's start, and its pass.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::StreamExt;
use inotify::{EventStream, Inotify, WatchMask};
use k8s_openapi::jiff::Timestamp;
use lso_api::pool::{Pool, SECRETS_DIRECTORY};
use lso_api::text::error_chain;
use lso_api::{Finding, PoolReason};
use lso_cluster::agent::{self, Agent};
use lso_cluster::{Clock, Context, Jobs, StateDir, StateError, Wake, blocking};
use lso_members::MemberDir;
use lso_pool_backend::{Backends, Freezer};
use lso_pool_plan::{PoolState, plan, report};

use crate::cluster::{ApiServer, StoredReport, Watches};
use crate::reporter::Reporter;
use crate::{Applier, Error, Known, Settings, Volumes, grpc, metrics};

/// The pod shares the node's processes, so this is the node's own root directory.
const HOST_ROOT: &str = "/proc/1/root";
/// Its name has its format.
const KNOWN_PATHS: &str = "paths.v1.json";
/// No event tells of free space, of a hole in a volume, or of a disk that is mounted.
const RESURVEY: Duration = Duration::from_secs(10);
const RESURVEY_IN_TROUBLE: Duration = Duration::from_secs(2);
/// A kubelet finds a new driver within a second or two. Until this has passed, the last report stands.
const REGISTRATION: Duration = Duration::from_secs(20);

struct PoolAgent {
    settings: Settings,
    backend: Arc<Backends>,
    /// Of the disks that the disk agent hands over, and of the Secrets.
    changes: EventStream<[u8; 1024]>,
    is_registered: Arc<AtomicBool>,
    started: Timestamp,
    context: Context,
    clock: Clock,
    applier: Arc<Applier<ApiServer>>,
    jobs: Jobs<Applier<ApiServer>>,
    reporter: Reporter,
    /// Locked, so that two agents never run on one node.
    state: Arc<StateDir>,
    /// What [`KNOWN_PATHS`] holds.
    saved: Option<Known>,
    /// As of the last pass.
    pools: Vec<Pool>,
}

/// Runs until it is dropped, or its sockets fail.
pub async fn run(context: Context, settings: Settings) -> Result<(), Error> {
    let (wake, clock, state_dir) = (Wake::default(), Clock::start(), settings.state_dir.clone());
    // Before the cluster is asked anything: a pod may be waiting on a filesystem that the last agent froze.
    let (state, backend, freezer, saved) = blocking(move || open_state(&state_dir)).await?;
    let changes = Inotify::init().and_then(|it| it.into_event_stream([0; 1024])).map_err(Error::Watch)?;
    let watches = Watches::start(&context, &settings, &wake).await;
    let reported =
        || watches.report.cloned().flat_map(|stored| stored.status.pools).map(|pool| (pool.name, pool.paths)).collect();
    let volumes = Arc::new(Volumes::new(backend.clone(), freezer, saved.clone().unwrap_or_else(reported), clock));
    let node = watches.node.cloned().next().unwrap_or_default();
    volumes.configure(node, watches.pools.cloned());

    // The kubelet may ask for a volume before the first pass.
    read_members(&backend, &settings, &changes).await;

    let cluster = ApiServer::new(&context.client, &settings.node, watches, clock);
    let applier = Applier::new(cluster, volumes.clone(), &settings.node, context.metrics.clone());
    let agent = PoolAgent {
        settings,
        backend,
        changes,
        is_registered: Arc::default(),
        started: clock.now(),
        context: context.clone(),
        clock,
        jobs: Jobs::new(&applier, &wake, clock),
        applier,
        reporter: Reporter::new(),
        state: Arc::new(state),
        saved,
        pools: Vec::new(),
    };
    let serving = grpc::bind(&agent.settings, volumes, wake.clone(), agent.is_registered.clone()).await?;
    tokio::select! {
        outcome = serving => outcome,
        outcome = agent::run(&context, &wake, clock, agent) => outcome,
    }
}

fn open_state(path: &Path) -> Result<(StateDir, Arc<Backends>, Freezer, Option<Known>), Error> {
    let state = StateDir::open(path)?;
    state.lock()?;
    let backend = Backends::start(Path::new(HOST_ROOT), MemberDir::new(path), Path::new(SECRETS_DIRECTORY));
    let freezer = Freezer::start(&state.path_of("frozen"))?;
    let known = state.read(KNOWN_PATHS).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    Ok((state, Arc::new(backend), freezer, known))
}

async fn read_members(backend: &Arc<Backends>, settings: &Settings, changes: &EventStream<[u8; 1024]>) {
    let (backend, members, mut watches) = (backend.clone(), MemberDir::new(&settings.state_dir), changes.watches());
    let read = move || {
        StateDir::open(members.path())?;
        let secrets = fs::read_dir(SECRETS_DIRECTORY).into_iter().flatten().flatten().map(|entry| entry.path());
        // Without a watch, the next survey finds the change.
        secrets
            .chain([members.path().to_owned()])
            .for_each(|it| _ = watches.add(it, WatchMask::MOVED_TO | WatchMask::DELETE));
        backend.read_members()
    };
    if let Err(error) = blocking(read).await {
        tracing::warn!(error = error_chain(&error), "the pools' disks are taken to be as they were");
    }
}

impl Agent for PoolAgent {
    type Error = Error;

    const PACE: Duration = Duration::from_millis(50);

    async fn pass(&mut self) -> Result<Option<Timestamp>, Error> {
        self.jobs.reap();
        let applier = self.applier.clone();
        let watches = &applier.cluster.watches;
        // An absent Node must not read as an unlabelled one.
        let Some(node) = watches.node.cloned().next() else { return Ok(None) };
        if std::mem::replace(&mut self.pools, watches.pools.cloned().collect()) != self.pools {
            self.jobs.retry_now();
        }
        applier.volumes.configure(node, self.pools.clone());
        let StoredReport { status: before, decisions, .. } = watches.report.cloned().next().unwrap_or_default();
        // The objects come before the survey, so that none refers to a volume that the survey has missed.
        let mut observed = PoolState {
            namespace: self.context.namespace.clone(),
            classes: watches.classes.items(),
            claims: watches.claims.items(),
            volumes: watches.volumes.items(),
            contents: watches.contents(),
            decisions,
            driver_problem: self.driver_problem(),
            ..PoolState::default()
        };
        read_members(&self.backend, &self.settings, &self.changes).await;
        observed.inventory = applier.volumes.survey().await;
        observed.let_go_of_dead_stores();
        let has_all_sources = self.read_sources(&mut observed).await;
        applier.volumes.remember(&observed.inventory);
        self.save_known().await;

        let now = self.clock.now();
        self.jobs.start(plan(&observed), now);
        let failures = BTreeMap::from_iter(self.jobs.failing().map(|(name, finding)| (name.clone(), finding.clone())));
        let status = report(&observed, &failures, &before);
        if observed.driver_problem.is_none() || now >= self.started + REGISTRATION {
            self.context.metrics.publish(metrics::samples(&observed, &status));
            self.reporter.publish(watches, &observed, &status, self.jobs.is_idle(), now).await;
        }

        let is_in_trouble = !has_all_sources || observed.inventory.stores.iter().any(|store| store.survey.is_err());
        let resurvey = now + if is_in_trouble { RESURVEY_IN_TROUBLE } else { RESURVEY };
        Ok([self.jobs.next_retry(now), self.reporter.due(), Some(resurvey)].into_iter().flatten().min())
    }

    async fn node_changed(&mut self) {
        self.changes.next().await;
    }
}

impl PoolAgent {
    fn driver_problem(&self) -> Option<Finding> {
        (!self.is_registered.load(Ordering::Relaxed)).then(|| {
            PoolReason::DriverNotRegistered.because(format!(
                "the kubelet has not registered the driver from {}. If its root directory is another, set KUBELET_DIR \
                 on the controller, or kubeletDir in the chart; otherwise see the kubelet's log",
                self.settings.kubelet_dir.display()
            ))
        })
    }

    /// Returns whether each waiting claim's source was found.
    async fn read_sources(&self, observed: &mut PoolState) -> bool {
        let waiting = observed.claims.iter().filter(|claim| claim.source.is_some() && observed.waits_here(claim));
        let waiting = Vec::from_iter(waiting.cloned());
        for claim in &waiting {
            match self.applier.cluster.watches.read_source(claim).await {
                Ok(source) => observed.sources.extend(source.map(|source| (claim.id.uid.clone(), source))),
                Err(error) => tracing::warn!(error = error_chain(&error), "a claim's source is unknown"),
            }
        }
        observed.sources.len() == waiting.len()
    }

    /// The report has a copy, so the work goes on if this fails.
    async fn save_known(&mut self) {
        let known = self.applier.volumes.known();
        if self.saved.as_ref() == Some(&known) {
            return;
        }
        let (state, copy) = (self.state.clone(), known.clone());
        let outcome: Result<(), StateError> =
            blocking(move || state.write(KNOWN_PATHS, || serde_json::to_vec(&copy))).await;
        match outcome {
            Ok(()) => self.saved = Some(known),
            Err(error) => {
                self.context.metrics.count_error();
                tracing::warn!(error = error_chain(&error), "the pools' paths are not on record");
            }
        }
    }
}
