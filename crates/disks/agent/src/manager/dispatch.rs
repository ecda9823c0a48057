//! Which of a plan's tasks run now, and what their failures lead to.

use std::cell::RefCell;
use std::future::ready;
use std::time::{Duration, Instant};

use futures::StreamExt;
use lso_api::text::error_chain;
use lso_planner::{Plan, Step, Task};

use super::Manager;
use super::apply::Applier;

/// No task starts later than this. A slow API server must neither keep the agent from looking at its disks again, nor
/// have it take one on an old probe.
const SHELF_LIFE: Duration = Duration::from_secs(2);
/// Few enough that a disk or a release that comes meanwhile hardly waits.
const CHORES_PER_PASS: usize = 32;

/// How many tasks run at once. A new set makes every node ask the API server at the same moment, so a node with a
/// usual number of disks sends one request at a time.
fn lanes(tasks: usize) -> usize {
    tasks.div_ceil(12).clamp(1, 4)
}

impl Manager {
    /// Runs all but the chores. Returns whether the next plan may differ from this one.
    pub(super) async fn do_work(&mut self, plan: &Plan, pins_are_saved: bool) -> bool {
        let failures_before = self.retries.findings();
        if plan.needs.probes.is_empty() {
            self.retries.retain(|key| {
                plan.tasks.iter().any(|task| task.key == key) || self.observed.running_wipes.contains(key)
            });
        }
        let can_run = |step: &Step| match step {
            // One that only waits its turn must not ask the API server again and again.
            Step::Wipe(permit) => pins_are_saved && self.wipes.has_room_for(permit),
            Step::Save(_) | Step::Drop { .. } | Step::Offer { .. } => pins_are_saved,
            _ => true,
        };
        let mut work: Vec<_> =
            self.due(plan).filter(|task| !task.is_chore() && task.steps.iter().all(can_run)).collect();
        // A link that leads to the wrong disk goes before anything that may wait for the API server.
        work.sort_by_key(|task| !matches!(task.steps[..], [Step::Unlink { .. }]));
        self.run(work).await || self.retries.findings() != failures_before
    }

    /// Returns whether there were any.
    pub(super) async fn do_chores(&mut self, plan: &Plan) -> bool {
        self.run(self.due(plan).filter(|task| task.is_chore()).take(CHORES_PER_PASS).collect()).await
    }

    fn due<'p>(&self, plan: &'p Plan) -> impl Iterator<Item = &'p Task> {
        plan.tasks.iter().filter(|task| self.retries.is_due(task, self.node.clock.now()))
    }

    /// Returns whether there were any.
    async fn run(&mut self, tasks: Vec<&Task>) -> bool {
        let Some(store) = &self.store else { return false };
        let applier = Applier {
            context: &self.context,
            observer: &self.observer,
            store,
            link_root: &self.node.link_root,
            announcer: &self.announcer,
            observed: RefCell::new(&mut self.observed),
            wipes: RefCell::new(&mut self.wipes),
            claims: tokio::sync::OnceCell::new(),
        };
        let began = Instant::now();
        // Listing a large cluster's claims can outlast the plan, and is not to be done anew for each release.
        let has_its_list = |task: &Task| {
            applier.claims.initialized() && task.steps.iter().any(|step| matches!(step, Step::ConfirmUnclaimed { .. }))
        };
        let in_time =
            futures::stream::iter(&tasks).filter(|task| ready(began.elapsed() < SHELF_LIFE || has_its_list(task)));
        let running = in_time.map(async |task| (*task, applier.run(task).await));
        let outcomes: Vec<_> = running.buffer_unordered(lanes(tasks.len())).collect().await;
        self.wipes.start();

        let now = self.node.clock.now();
        for (task, outcome) in outcomes {
            self.ended.extend(task.steps.iter().filter_map(|step| match step {
                Step::Drop { record } => Some(record.clone()),
                _ => None,
            }));
            let Err((step, error)) = outcome else {
                self.retries.complete(task, now);
                continue;
            };
            let finding = error.finding();
            if finding.is_some() {
                tracing::warn!(task = task.key, error = error_chain(&error), "step failed");
                self.context.metrics.count_error();
            }
            self.retries.fail(&task.key, step, finding, now);
        }
        !tasks.is_empty()
    }
}
