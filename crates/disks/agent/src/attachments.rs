//! The live read of this node's VolumeAttachments.

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeSpec};
use k8s_openapi::api::storage::v1::VolumeAttachment;
use kube::{Api, Client, ResourceExt};
use lso_cluster::{self as cluster, Error};
use lso_planner::Attachment;

/// Pending attachments count too: they exist before their disk does. The API cannot select them by node.
pub async fn read(client: &Client, node: &str) -> Result<Vec<Attachment>, Error> {
    let on_this_node = |attachment: VolumeAttachment| (attachment.spec.node_name == node).then_some(attachment);
    let volumes = Api::<PersistentVolume>::all(client.clone());
    let mut attachments = Vec::new();
    for attachment in cluster::list_all(&Api::all(client.clone()), on_this_node).await? {
        let source = &attachment.spec.source;
        let spec = match &source.persistent_volume_name {
            Some(name) => cluster::get(&volumes, name).await?.and_then(|volume| volume.spec),
            None => source.inline_volume_spec.clone(),
        };
        let metadata = attachment.status.as_ref().and_then(|status| status.attachment_metadata.clone());
        let attributes = spec.as_ref().and_then(|spec| spec.csi.as_ref()?.volume_attributes.clone());
        attachments.push(Attachment {
            volume: source.persistent_volume_name.clone().unwrap_or_else(|| attachment.name_any()),
            handle: spec.and_then(handle).unwrap_or_default(),
            details: metadata.into_iter().chain(attributes).flatten().collect(),
            driver: attachment.spec.attacher,
        });
    }
    Ok(attachments)
}

/// A PV from before its driver moved to CSI keeps its old fields.
fn handle(spec: PersistentVolumeSpec) -> Option<String> {
    (spec.csi.map(|csi| csi.volume_handle))
        .or(spec.gce_persistent_disk.map(|disk| disk.pd_name))
        .or(spec.aws_elastic_block_store.map(|disk| disk.volume_id))
        .or(spec.cinder.map(|disk| disk.volume_id))
}
