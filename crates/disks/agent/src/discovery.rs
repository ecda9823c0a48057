//! The discovery agent: keeps this node's LocalVolumeDiscoveryResult current. It never writes to a disk.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{self as core, ObjectReference};
use k8s_openapi::jiff::Timestamp;
use kube::core::{ApiResource, DynamicObject};
use kube::{Api, Resource, ResourceExt};
use lso_api::names::{self, label};
use lso_api::owner::read_spec;
use lso_api::scheduling::NodeFacts;
use lso_api::text::{count, error_chain};
use lso_api::{
    DiscoveredDevice, Finding, LocalVolumeDiscovery, LocalVolumeDiscoveryResult, LocalVolumeDiscoveryResultStatus,
    Reason, Scheduling,
};
use lso_cluster::{self as cluster, Context, Event, Events, Gauge, Mirror, Wake, named};
use lso_planner::{Attachments, Machine};
use serde::Deserialize;
use serde_json::json;

use crate::manager::observe::StoredReport;
use crate::node::{Linux, Node};
use crate::pacing::Pacing;
use crate::{Error, attachments};

const DISK_COUNT: Gauge = Gauge { name: "lso_discovery_disk_count", help: "Devices listed, in any state" };
/// How long the list waits for udev and probes before it shows a disk as unknown.
const PATIENCE: Duration = Duration::from_millis(1200);

#[derive(PartialEq)]
struct Discovery {
    reference: ObjectReference,
    /// `None` if the spec is invalid.
    scheduling: Option<Scheduling>,
}

#[derive(PartialEq)]
struct StoredResult {
    uid: String,
    /// `None` if there is no list yet, or one that we cannot read.
    devices: Option<Vec<DiscoveredDevice>>,
}

struct Publisher {
    node: String,
    events: Events,
    result: Mirror<DynamicObject, StoredResult>,
}

/// Runs until it is dropped.
pub async fn discover(context: Context, node_name: String, link_root: String) -> Result<(), Error> {
    let wake = Wake::default();
    let mut node = Node::new(Box::new(Linux::start()?), &link_root);
    let api = |resource: &ApiResource| {
        Api::<DynamicObject>::namespaced_with(context.client.clone(), &context.namespace, resource)
    };
    let kind = ApiResource::erase::<LocalVolumeDiscovery>(&());
    let discovery = Mirror::start(api(&kind), named(names::DISCOVERY), &wake, move |discovery| {
        discovery.metadata.deletion_timestamp.is_none().then(|| Discovery {
            reference: ObjectReference { resource_version: None, ..discovery.object_ref(&kind) },
            scheduling: read_spec(&discovery).ok().filter(|spec: &Scheduling| spec.validate().is_ok()),
        })
    });
    let results = api(&ApiResource::erase::<LocalVolumeDiscoveryResult>(&()));
    let result = Mirror::start(results, named(&names::discovery_result_name(&node_name)), &wake, |result| {
        let status = LocalVolumeDiscoveryResultStatus::deserialize(&result.data["status"]).ok();
        Some(StoredResult { uid: result.uid()?, devices: status.map(|status| status.discovered_devices) })
    });
    let report = StoredReport::watch(&context, &node_name, &wake);
    let own_node = Mirror::start(Api::all(context.client.clone()), named(&node_name), &wake, |node: core::Node| {
        Some(NodeFacts::from(node))
    });
    wake.synced().await;
    context.health.set_ready();

    let events = Events::start(context.client.clone(), Some(node_name.clone()));
    let publisher = Publisher { node: node_name, events, result };
    let mut machine = Machine::default();
    let mut attached = None;
    let mut pacing = Pacing::new(PATIENCE);
    loop {
        node.update(&mut machine);
        let paths = machine.paths_of_interest();
        node.resolve(&mut machine, paths);
        let managed = report.only();
        let managed = managed.as_ref().map_or(&[][..], |report| &report.status.disks);
        let (devices, mut needs) = lso_planner::discover(&machine, managed, attached.as_ref());
        node.start_probes(&machine, &needs);
        if needs.attachments {
            match context.health.watch(attachments::read(&context.client, &publisher.node)).await {
                Ok(list) => {
                    attached = Some(Attachments { read_at: node.clock.now(), list });
                    continue;
                }
                Err(error) => {
                    tracing::warn!(
                        error = error_chain(&error),
                        "disks are Unknown until the VolumeAttachments are read"
                    );
                    needs.wake_at = Some(node.clock.now() + PATIENCE);
                }
            }
        }
        context.metrics.publish([DISK_COUNT.sample(&[("nodeName", &publisher.node)], devices.len() as u64)]);

        let is_current = publisher.result.only().is_some_and(|stored| stored.devices.as_ref() == Some(&devices));
        let is_settled =
            needs.probes.is_empty() && devices.iter().all(|device| device.status.reason != Some(Reason::Settling));
        // The controller deletes the result of a Node that is gone or not selected, so writing it would start a fight.
        let is_wanted = |discovery: &Arc<Discovery>| {
            let selects = |node: &NodeFacts| discovery.scheduling.as_ref().is_none_or(|spec| spec.selects(node));
            own_node.only().is_some_and(|node| selects(&node))
        };
        match discovery.only().filter(is_wanted).filter(|_| !is_current).map(|discovery| discovery.reference.clone()) {
            None => pacing.rest(),
            Some(_) if !pacing.allows(machine.now, is_settled) => {}
            Some(owner) => match context.health.watch(publisher.write(&owner, devices)).await {
                Ok(()) => pacing.succeed(machine.now, machine.disks.len()),
                Err(error) => {
                    context.metrics.count_error();
                    if !pacing.is_failing() && !error.is_stale() {
                        publisher
                            .announce(&owner, Reason::ErrorUpdatingDiscoveryResultObject.because(error_chain(&error)));
                    }
                    pacing.fail(node.clock.now());
                }
            },
        }
        let clock = node.clock;
        tokio::select! {
            () = wake.notified() => {}
            () = node.changed() => {}
            () = clock.sleep_until(pacing.due().into_iter().chain(needs.wake_at).min()) => {}
        }
    }
}

impl Publisher {
    async fn write(&self, owner: &ObjectReference, devices: Vec<DiscoveredDevice>) -> Result<(), cluster::Error> {
        let (api, name) = (self.result.api(), names::discovery_result_name(&self.node));
        let uid = match self.result.only() {
            Some(stored) => stored.uid.clone(),
            None => {
                let result = json!({
                    "apiVersion": LocalVolumeDiscoveryResult::api_version(&()),
                    "kind": LocalVolumeDiscoveryResult::kind(&()),
                    "metadata": {
                        "name": name,
                        "labels": { label::DISCOVERY_NODE: names::label_value(&self.node) },
                        "ownerReferences": [{
                            "apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name, "uid": owner.uid,
                        }],
                    },
                    "spec": { "nodeName": self.node },
                });
                let created = cluster::create(api, &result).await?;
                self.announce(owner, Reason::CreatedDiscoveryResultObject.because(format!("created {name}")));
                created.uid().unwrap_or_default()
            }
        };
        let listed = Reason::UpdatedDiscoveredDeviceList.because(format!("{} listed", count(devices.len(), "device")));
        let status = LocalVolumeDiscoveryResultStatus {
            discovered_time_stamp: format!("{:.0}", Timestamp::now()),
            discovered_devices: devices,
        };
        self.result.put(cluster::write_status(api, &name, &uid, &status).await?);
        self.announce(owner, listed);
        Ok(())
    }

    fn announce(&self, owner: &ObjectReference, finding: Finding) {
        self.events.publish(Event {
            about: owner.clone(),
            component: "local-storage-diskmaker",
            warning: finding.reason == Reason::ErrorUpdatingDiscoveryResultObject,
            reason: finding.reason.to_string(),
            message: format!("{} - {}", self.node, finding.message),
        });
    }
}
