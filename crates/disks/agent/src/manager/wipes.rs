//! Wipes as threads beside the loop.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, mpsc};
use std::time::{Duration, Instant};

use lso_blockdev::{Census, Erasure, Roots, WipeError};
use lso_cluster::Wake;
use lso_planner::{Cause, Permit, WIPES_AT_ONCE};

/// Each report of progress costs a synced record and a status write.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Census(Arc<lso_blockdev::Error>),
    #[error(transparent)]
    Wipe(WipeError),
}

pub enum News {
    /// Everything before this position is durably done.
    Progress(u64),
    Finished(Result<Erasure, Failure>),
}

#[derive(Clone)]
struct Job {
    permit: Arc<Permit>,
    stop: Arc<AtomicBool>,
}

pub struct Wipes {
    roots: Roots,
    wake: Wake,
    /// By record.
    jobs: BTreeMap<String, Job>,
    /// Those of the jobs that have no thread yet.
    accepted: Vec<Job>,
    sender: mpsc::Sender<(Arc<Permit>, News)>,
    receiver: mpsc::Receiver<(Arc<Permit>, News)>,
}

impl Wipes {
    pub fn new(roots: Roots, wake: Wake) -> Self {
        let (sender, receiver) = mpsc::channel();
        Wipes { roots, wake, jobs: BTreeMap::new(), accepted: Vec::new(), sender, receiver }
    }

    pub fn has_room_for(&self, permit: &Permit) -> bool {
        self.jobs.values().filter(|job| job.permit.wipe().policy == permit.wipe().policy).count() < WIPES_AT_ONCE
    }

    /// Without room this does nothing. The record says that a wipe is due, so a later plan asks again.
    pub fn accept(&mut self, permit: Permit) {
        if self.has_room_for(&permit) && !self.jobs.contains_key(permit.record()) {
            let job = Job { permit: Arc::new(permit), stop: Arc::default() };
            self.jobs.insert(job.permit.record().to_owned(), job.clone());
            self.accepted.push(job);
        }
    }

    /// Starts the accepted wipes. They share a census, as one each would make a mass release cost the square.
    pub fn start(&mut self) {
        let roots = self.roots.clone();
        let census = Arc::new(LazyLock::new(move || Census::take(&roots).map(Arc::new).map_err(Arc::new)));
        for Job { permit, stop } in self.accepted.drain(..) {
            let (census, wake, sender) = (census.clone(), self.wake.clone(), self.sender.clone());
            tokio::task::spawn_blocking(move || {
                let tell = |news| {
                    // The receiver goes only when the agent stops.
                    let _ = sender.send((permit.clone(), news));
                    wake.notify_one();
                };
                let mut told: Option<Instant> = None;
                let mut progress = |position| {
                    if told.is_none_or(|told| told.elapsed() >= PROGRESS_INTERVAL) {
                        told = Some(Instant::now());
                        tell(News::Progress(position));
                    }
                    if stop.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
                };
                let taken = Result::clone(&census).map_err(Failure::Census);
                drop(census);
                let erase = |census| lso_blockdev::erase(census, &permit, &mut progress).map_err(Failure::Wipe);
                tell(News::Finished(taken.and_then(erase)));
            });
        }
    }

    pub fn stop_unless(&self, may_go_on: impl Fn(&str) -> bool) {
        let doomed = self.jobs.iter().filter(|(record, _)| !may_go_on(record));
        doomed.for_each(|(_, job)| job.stop.store(true, Ordering::Relaxed));
    }

    pub fn running(&self) -> impl Iterator<Item = &String> {
        self.jobs.keys()
    }

    pub fn take_news(&mut self) -> Option<(Arc<Permit>, News)> {
        let (permit, news) = self.receiver.try_recv().ok()?;
        if matches!(news, News::Finished(_)) {
            self.jobs.remove(permit.record());
        }
        Some((permit, news))
    }
}

/// Which disk was erased, how, and why.
pub fn describe(permit: &Permit, erasure: Erasure) -> String {
    let how = match erasure {
        Erasure::Quick(outcome) if outcome.discarded => "Quick: signatures cleared, and the rest discarded",
        Erasure::Quick(_) => {
            "Quick: signatures cleared; the device could not discard the rest, which stays readable \
            (wipePolicy: Zero clears it)"
        }
        Erasure::Zero(outcome) if outcome.offloaded => "Zero: every byte zeroed by the device, and verified",
        Erasure::Zero(_) => "Zero: every byte overwritten, and verified",
    };
    let why = match &permit.wipe().cause {
        Cause::Release { claim } => format!("claim {claim} released it"),
        Cause::ForceWipe => "forceWipeDevicesAndDestroyAllData is set".to_owned(),
        Cause::Decision { hold } => format!("hold {hold} was ended by the decision wipe, or by erasing its signature"),
    };
    format!("erased {} ({}) because {why}. {how}", permit.device(), permit.identity())
}
