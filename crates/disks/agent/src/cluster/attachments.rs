//! The live read of this node's VolumeAttachments.

use k8s_openapi::api::core::v1::PersistentVolume;
use k8s_openapi::api::storage::v1::VolumeAttachment;
use kube::{Api, Client};
use lso_cluster::{self as cluster, Error};
use lso_custody::Attachment;

/// Pending attachments count too: they exist before their disk does. The API cannot select them by node.
pub async fn read(client: &Client, node: &str) -> Result<Vec<Attachment>, Error> {
    let on_this_node = |attachment: VolumeAttachment| (attachment.spec.node_name == node).then_some(attachment);
    let volumes = Api::<PersistentVolume>::all(client.clone());
    let mut attachments = Vec::new();
    for attachment in cluster::list_all(&Api::all(client.clone()), on_this_node).await? {
        let volume = match &attachment.spec.source.persistent_volume_name {
            Some(name) => cluster::get(&volumes, name).await?,
            None => None,
        };
        attachments.push(Attachment::read(attachment, volume));
    }
    Ok(attachments)
}
