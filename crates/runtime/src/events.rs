//! Kubernetes events, sent in the background so that none delays the work it tells of.
//!
//! kube's Recorder merges events that differ only in their message, and so would hide all disks but the first.

use k8s_openapi::api::core::v1::{Event as CoreEvent, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::PostParams;
use lso_api::text;
use tokio::sync::mpsc;

use crate::request;

const QUEUE: usize = 1024;
const MAX_MESSAGE: usize = 1024;

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub about: ObjectReference,
    pub component: &'static str,
    pub warning: bool,
    pub reason: String,
    pub message: String,
}

#[derive(Clone)]
pub struct Events(mpsc::Sender<Event>);

impl Events {
    /// `host` is the node that reports, if it is one.
    pub fn start(client: kube::Client, host: Option<String>) -> Self {
        let (sender, mut queue) = mpsc::channel::<Event>(QUEUE);
        tokio::spawn(async move {
            while let Some(event) = queue.recv().await {
                // Events about cluster-scoped objects live in the default namespace.
                let api = Api::namespaced(client.clone(), event.about.namespace.as_deref().unwrap_or("default"));
                let event = render(event, host.clone());
                if let Err(error) = request("record an event", api.create(&PostParams::default(), &event)).await {
                    tracing::warn!(error = text::error_chain(&error), "event dropped");
                }
            }
        });
        Events(sender)
    }

    /// Logs the event and queues it. Events are best effort: a full queue drops it.
    pub fn publish(&self, mut event: Event) {
        event.message = text::printable(&event.message, MAX_MESSAGE);
        let object = event.about.name.as_deref().unwrap_or_default();
        if event.warning {
            tracing::warn!(reason = event.reason, object, "{}", event.message);
        } else {
            tracing::info!(reason = event.reason, object, "{}", event.message);
        }
        if self.0.try_send(event).is_err() {
            tracing::warn!("event dropped: the queue is full");
        }
    }
}

fn render(event: Event, host: Option<String>) -> CoreEvent {
    let now = Some(Time(Timestamp::now()));
    let name = text::printable(event.about.name.as_deref().unwrap_or("event"), 63);
    CoreEvent {
        metadata: ObjectMeta {
            generate_name: Some(format!("{}-", name.trim_end_matches(['.', '-']))),
            ..ObjectMeta::default()
        },
        involved_object: event.about,
        reason: Some(event.reason),
        message: Some(event.message),
        type_: Some(if event.warning { "Warning" } else { "Normal" }.to_owned()),
        source: Some(EventSource { component: Some(event.component.to_owned()), host }),
        first_timestamp: now.clone(),
        last_timestamp: now,
        count: Some(1),
        ..CoreEvent::default()
    }
}
