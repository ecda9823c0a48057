//! The diskmaker's loop: observe, plan, apply, report.

mod announcer;
mod apply;
mod dispatch;
mod metrics;
pub(crate) mod observe;
mod preconditions;
mod reporter;
mod retries;
mod store;
mod upstream;
mod wipe_news;
mod wipes;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use lso_api::text::error_chain;
use lso_api::{Finding, LogLevel, Reason};
use lso_cluster::{Context, Counter, StateError, Wake};
use lso_planner::{Attachments, NodeState, Plan, Record};

use self::announcer::Announcer;
use self::observe::Observer;
use self::reporter::Reporter;
use self::retries::Retries;
use self::store::Store;
use self::wipes::Wipes;
use crate::node::{Host, Linux, Node};
use crate::{Error, Settings, attachments};

/// For a state whose end nothing announces.
const POLL: Duration = Duration::from_secs(2);
/// How long another node is believed to keep a disk before we ask again.
const FOREIGN_LOCK_MEMORY: Duration = Duration::from_secs(300);

/// Runs until it is dropped.
pub async fn manage(context: Context, settings: Settings) -> Result<(), Error> {
    manage_host(context, settings, Box::new(Linux::start()?)).await
}

/// [`manage`], on any host.
pub async fn manage_host(context: Context, settings: Settings, host: Box<dyn Host>) -> Result<(), Error> {
    let wake = Wake::default();
    let node = Node::new(host, &settings.link_root);
    let planner_settings = lso_planner::Settings {
        namespace: context.namespace.clone(),
        link_root: settings.link_root.clone(),
        settle_time: settings.settle_time,
        tolerations: settings.tolerations.clone(),
    };
    let announcer = Announcer::new(&context, &settings.node);
    let mut manager = Manager {
        observer: Observer::start(&context, &settings.node, &wake).await,
        reporter: Reporter::new(&settings.node, announcer.clone()),
        announcer,
        wipes: Wipes::new(node.host.roots().clone(), wake.clone()),
        wipe_failures: context.metrics.counter("lso_wipe_failures", "Wipes that failed"),
        observed: NodeState { settings: planner_settings, ..NodeState::default() },
        store: None,
        retries: Retries::default(),
        ended: BTreeSet::new(),
        attachments_failure: None,
        upstream_is_gone: false,
        foreign_locks_expire: None,
        log_level: LogLevel::Normal,
        node,
        context: context.clone(),
        settings,
    };
    context.health.set_ready();
    loop {
        let started = Instant::now();
        let next = context.health.watch(manager.pass()).await;
        context.metrics.observe_pass(started.elapsed());
        if manager.store.as_ref().is_some_and(Store::is_removed) {
            return Err(Error::StateDirRemoved);
        }
        let clock = manager.node.clock;
        tokio::select! {
            () = wake.notified() => {}
            () = manager.node.changed() => {}
            () = clock.sleep_until(next.into_iter().chain(manager.reporter.due()).min()) => {}
        }
    }
}

struct Manager {
    context: Context,
    settings: Settings,
    node: Node,
    observer: Observer,
    reporter: Reporter,
    announcer: Announcer,
    /// `None` until the records are loaded.
    store: Option<Store>,
    observed: NodeState,
    wipes: Wipes,
    wipe_failures: Counter,
    retries: Retries,
    /// The records that were ended on purpose, and of which the store still has a mark.
    ended: BTreeSet<String>,
    attachments_failure: Option<Finding>,
    upstream_is_gone: bool,
    foreign_locks_expire: Option<Timestamp>,
    log_level: LogLevel,
}

/// The ledger in memory is never ahead of the one on disk.
async fn save(store: &Store, observed: &mut NodeState, record: Record) -> Result<(), StateError> {
    store.save(record.clone()).await?;
    note_saved(observed, record);
    Ok(())
}

fn note_saved(observed: &mut NodeState, record: Record) {
    observed.damaged_records.remove(&record.id);
    observed.ledger.records.insert(record.id.clone(), record);
}

impl Manager {
    /// Returns when the next pass is due, if nothing changes before then.
    async fn pass(&mut self) -> Option<Timestamp> {
        self.take_wipe_news().await;
        self.node.update(&mut self.observed.machine);
        let now = self.observed.machine.now;
        // A pass that makes no plan may miss a disk's absence.
        let watched = std::mem::take(&mut self.observed.watched);
        if !self.observer.update(&mut self.observed) {
            return Some(now + POLL);
        }
        self.follow_log_level();
        if let Err(trouble) = self.ensure_preconditions().await {
            self.wipes.stop_unless(|_| false);
            // The rest of the report stays as it is: it may be the only copy of the records.
            let report = self.observed.report.clone();
            self.reporter.publish(&self.observer.report, &self.observed, report, Some(trouble), true).await;
            return Some(now + POLL);
        }
        self.clear_ended().await;

        self.observed.watched = watched;
        let mut plan = self.plan();
        self.observed.watched = std::mem::take(&mut plan.watched);
        self.node.start_probes(&self.observed.machine, &plan.needs);
        self.wipes.stop_unless(|record| plan.wipes.contains(record));
        self.context.metrics.publish(metrics::samples(&self.observed, &plan));
        let pins_failure = self.save_pins(&plan).await.err();
        let has_acted = self.do_work(&plan, pins_failure.is_none()).await;
        self.attachments_failure = None;
        let attachments_due = if plan.needs.attachments { Some(self.read_attachments().await) } else { None };

        let trouble = self.trouble().or(pins_failure.clone());
        let is_settled = plan.settled && !has_acted && plan.needs.probes.is_empty();
        let report = std::mem::take(&mut plan.report);
        self.reporter.publish(&self.observer.report, &self.observed, report, trouble, is_settled).await;
        let has_acted = has_acted || self.do_chores(&plan).await;

        let pins_due = pins_failure.map(|_| now + POLL);
        let due = [
            has_acted.then_some(now),
            plan.needs.wake_at,
            attachments_due,
            pins_due,
            self.retries.next(now),
            self.foreign_locks_expire,
        ];
        due.into_iter().flatten().min()
    }

    fn plan(&mut self) -> Plan {
        let observed = &mut self.observed;
        let now = observed.machine.now;
        if self.foreign_locks_expire.take_if(|expiry| *expiry <= now).is_some() {
            observed.foreign_locks.clear();
        } else if !observed.foreign_locks.is_empty() {
            self.foreign_locks_expire.get_or_insert(now + FOREIGN_LOCK_MEMORY);
        }
        let records = &observed.ledger.records;
        observed.withdrawn_volumes.retain(|uid| records.values().any(|record| record.stage.volume() == Some(uid)));
        observed.running_wipes = self.wipes.running().cloned().collect();
        observed.failures = self.retries.findings();
        let paths = observed.paths_of_interest();
        self.node.resolve(&mut observed.machine, paths);
        let plan = lso_planner::plan(observed);
        tracing::debug!(
            disks = observed.machine.disks.len(),
            tasks = plan.tasks.len(),
            settled = plan.settled,
            "planned"
        );
        tracing::trace!(?plan.needs, ?plan.report.disks, "planned");
        plan
    }

    /// Why the node as a whole cannot take disks.
    fn trouble(&self) -> Option<Finding> {
        let link_root = self.node.link_root.prepare().err().map(|error| {
            Reason::LinkRootUnusable
                .because(format!("{}; set LOCAL_DISK_LOCATION to a writable host path", error_chain(&error)))
        });
        let is_of_records = |failure: &&Finding| failure.reason == Reason::RecordsUnusable;
        link_root
            .or_else(|| self.observed.failures.values().find(is_of_records).cloned())
            .or_else(|| self.store.as_ref()?.check_writable().err().map(records_unusable))
            .or_else(|| self.attachments_failure.clone())
    }

    async fn save_pins(&mut self, plan: &Plan) -> Result<(), Finding> {
        if let (Some(store), Some(pins)) = (&self.store, &plan.pins) {
            store.save_pins(pins.clone()).await.map_err(records_unusable)?;
            self.observed.ledger.pins.clone_from(pins);
        }
        Ok(())
    }

    /// Returns when to plan again.
    async fn read_attachments(&mut self) -> Timestamp {
        match attachments::read(&self.context.client, &self.settings.node).await {
            Ok(list) => self.observed.attachments.insert(Attachments { read_at: self.node.clock.now(), list }).read_at,
            Err(error) => {
                let error = error_chain(&error);
                tracing::warn!(error, "no disk is taken or erased until the VolumeAttachments are read");
                self.context.metrics.count_error();
                self.attachments_failure = Some(Reason::AttachmentsUnreadable.because(error));
                self.node.clock.now() + POLL
            }
        }
    }

    fn follow_log_level(&mut self) {
        let specs = self.observed.owners.iter().filter_map(|owner| owner.spec.as_ref().ok());
        let levels = specs.filter(|spec| spec.scheduling.selects(&self.observed.node)).map(|spec| spec.log_level);
        let level = levels.max().unwrap_or_default();
        if level != self.log_level {
            self.log_level = level;
            (self.context.set_log_level)(level);
            tracing::info!(?level, "log level changed");
        }
    }
}

fn records_unusable(error: StateError) -> Finding {
    Reason::RecordsUnusable.because(error_chain(&error))
}
