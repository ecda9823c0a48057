//! Hazard 8: other drivers' volumes, by the names that each cloud gives them.

use lso_api::Reason::{AttachmentPending, CsiVolume, Provisioned, TooSmall};
use lso_disk::{Disk, Identity, UdevHints};
use lso_planner::Attachment;
use serde_json::json;

use crate::node::{Node, by_id, disk};

const GCE: &str = "pd.csi.storage.gke.io";
const CINDER: &str = "cinder.csi.openstack.org";
const UUID: &str = "8d1b3f0e-52c4-4a7b-9e60-1f2a3b4c5d6e";

fn attachment(driver: &str, handle: &str, lun: Option<u64>) -> Attachment {
    Attachment { driver: driver.into(), volume: "pvc-1".into(), handle: handle.into(), lun }
}

fn cloud_disk(model: &str, serial: &str, link: &str) -> Disk {
    Disk { model: model.into(), serial: serial.into(), by_id: vec![by_id(link)], ..disk("sda") }
}

#[test]
fn h08_each_drivers_volume_is_skipped_and_a_local_disk_beside_it_is_taken_at_once() {
    let zonal = || attachment(GCE, "projects/p/zones/z/disks/pvc-1", None);
    let azure = || attachment("disk.csi.azure.com", "/subscriptions/s/disks/pvc-1", Some(3));
    let nvme_pd = Disk {
        udev: Some(UdevHints { serial: Some("pvc-1".into()), ..UdevHints::default() }),
        ..cloud_disk("nvme_card-pd", "nvme_card-pd", "nvme-nvme_card-pd_nvme_card-pd")
    };
    let azure_nvme = Disk {
        identity: Identity { serial: Some("S".into()), namespace: Some(5), ..Identity::default() },
        ..cloud_disk("MSFT NVMe Accelerator v1.0", "S", "nvme-MSFT_S_5")
    };
    for (attachment, volume) in [
        (zonal(), cloud_disk("PersistentDisk", "", "scsi-0Google_PersistentDisk_pvc-1")),
        (zonal(), cloud_disk("PersistentDisk", "", "google-pvc-1")),
        (zonal(), nvme_pd),
        (
            attachment(GCE, "projects/p/regions/r/disks/pvc-1", None),
            cloud_disk("PersistentDisk", "pvc-1_regional", "x"),
        ),
        (attachment(CINDER, UUID, None), cloud_disk("", &UUID[..20], "x")),
        (attachment(CINDER, UUID, None), cloud_disk("QEMU HARDDISK", "", &format!("scsi-0QEMU_QEMU_HARDDISK_{UUID}"))),
        (attachment(CINDER, UUID, None), cloud_disk("Virtual disk", "", &format!("wwn-0x{}", UUID.replace('-', "")))),
        (attachment("ebs.csi.aws.com", "vol-0a1b2c", None), cloud_disk("Amazon Elastic Block Store", "vol0a1b2c", "x")),
        (azure(), Disk { lun: Some(3), ..cloud_disk("Virtual Disk", "", "scsi-360022480") }),
        (azure(), azure_nvme),
    ] {
        let mut node = Node::with([volume.clone(), disk("sdb")]).set(json!({}));
        node.attachments.push(attachment);
        assert_eq!(node.reasons(), [CsiVolume, Provisioned], "{volume:?}");
    }
}

#[test]
fn a_cloud_disk_that_no_volume_owns_is_fair_game() {
    let unowned = Disk {
        name: "sdb".into(),
        identity: disk("sdb").identity,
        ..cloud_disk("PersistentDisk", "my-data", "google-my-data")
    };
    let mut node = Node::with([cloud_disk("PersistentDisk", "data", "google-data"), unowned]).set(json!({}));
    node.attachments.push(attachment(GCE, "projects/p/zones/z/disks/data", None));
    assert_eq!(node.reasons(), [CsiVolume, Provisioned]);
}

#[test]
fn an_attachment_that_was_read_before_a_disk_came_casts_no_doubt_on_it() {
    let mut node = Node::with([disk("sda")]).set(json!({ "minSize": "50Gi" }));
    node.attachments.push(attachment(GCE, "projects/p/zones/z/disks/pvc-1", None));
    assert_eq!(node.reasons(), [AttachmentPending]);
    node.attachments.clear();
    node.snapshot.machine.now += std::time::Duration::from_secs(1);
    node.replace_disks([Disk { size: 1 << 30, ..disk("sdb") }]);
    assert_eq!(node.reasons(), [TooSmall]);
}

#[test]
fn while_an_attachment_matches_nothing_a_disk_waits_a_minute_and_a_cloud_disk_for_good() {
    let local_ssd = Disk { model: "nvme_card".into(), ..disk("sdb") };
    let mut node = Node::with([cloud_disk("nvme_card-pd", "nvme_card-pd", "x"), local_ssd]).set(json!({}));
    node.attachments.push(attachment(GCE, "projects/p/zones/z/disks/pvc-1", None));
    node.run(50);
    assert_eq!(node.reasons(), [AttachmentPending, AttachmentPending]);
    node.run(10);
    assert_eq!(node.reasons(), [AttachmentPending, Provisioned]);
    node.attachments.clear();
    node.run(60);
    assert_eq!(node.reasons(), [Provisioned, Provisioned]);
}
