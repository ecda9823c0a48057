//! Writes the node's report.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::core::DynamicObject;
use lso_api::condition::{self, Condition, READY, UDEV_AVAILABLE};
use lso_api::text::error_chain;
use lso_api::{Finding, LocalVolumeNode, LocalVolumeNodeSpec, LocalVolumeNodeStatus, Reason};
use lso_cluster::{self as cluster, Mirror};
use lso_planner::NodeState;
use serde_json::json;

use super::announcer::Announcer;
use super::observe::StoredReport;
use crate::pacing::Pacing;

const PATIENCE: Duration = Duration::from_secs(2);

pub struct Reporter {
    node: String,
    announcer: Announcer,
    pacing: Pacing,
}

impl Reporter {
    pub fn new(node: &str, announcer: Announcer) -> Self {
        Reporter { node: node.to_owned(), announcer, pacing: Pacing::new(PATIENCE) }
    }

    pub fn due(&self) -> Option<Timestamp> {
        self.pacing.due()
    }

    /// Writes the report if it differs from the stored one. `trouble` is why the agent cannot work.
    pub async fn publish(
        &mut self,
        mirror: &Mirror<DynamicObject, StoredReport>,
        observed: &NodeState,
        mut status: LocalVolumeNodeStatus,
        trouble: Option<Finding>,
        settled: bool,
    ) {
        let now = observed.machine.now;
        let udev = match observed.machine.has_udev {
            true => Reason::UdevFound.because("disks are followed through udev"),
            false => Reason::NoUdev
                .because("/run/udev/data is missing, so disks have no stable names and writes to them go unnoticed"),
        };
        status.conditions = vec![
            Condition::new(
                READY,
                trouble.is_none(),
                &trouble.unwrap_or_else(|| Reason::AgentReady.because("the agent is at work")),
            ),
            Condition::new(UDEV_AVAILABLE, observed.machine.has_udev, &udev),
        ];
        condition::stamp(&mut status.conditions, &observed.report.conditions, now);
        if status == observed.report {
            self.pacing.rest();
            return;
        }
        if !self.pacing.allows(now, settled) {
            return;
        }
        match self.write(mirror, &status).await {
            Ok(()) => {
                self.pacing.succeed(now, status.disks.len());
                for notice in lso_planner::warnings(observed, &status) {
                    self.announcer.announce(observed, &notice);
                }
            }
            Err(error) => {
                tracing::warn!(error = error_chain(&error), "report not written");
                self.pacing.fail(now);
            }
        }
    }

    /// The report has no owner: it must outlive a Node that is deleted for a reinstall.
    async fn write(
        &self,
        mirror: &Mirror<DynamicObject, StoredReport>,
        status: &LocalVolumeNodeStatus,
    ) -> Result<(), cluster::Error> {
        let uid = match mirror.only() {
            Some(stored) => stored.uid.clone(),
            None => {
                let empty = json!(LocalVolumeNode::new(&self.node, LocalVolumeNodeSpec {}));
                cluster::create(mirror.api(), &empty).await?.uid().unwrap_or_default()
            }
        };
        mirror.put(cluster::write_status(mirror.api(), &self.node, &uid, status).await?);
        Ok(())
    }
}
