//! A StorageClass of our driver.

use k8s_openapi::api::storage::v1::StorageClass;
use lso_api::ReclaimPolicy;
use lso_api::pool::{DRIVER, POOL_KEY};

use super::names::FS_TYPE_PARAMETER;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Class {
    pub name: String,
    /// Empty if it names none.
    pub pool: String,
    pub fs_type: Option<String>,
    pub reclaim_policy: ReclaimPolicy,
    pub mount_options: Vec<String>,
    /// Whether the scheduler chooses the node.
    pub waits_for_consumer: bool,
}

impl Class {
    pub fn read(class: &StorageClass) -> Option<Class> {
        let parameter = |key| class.parameters.as_ref()?.get(key).map(|value: &String| value.trim().to_lowercase());
        (class.provisioner == DRIVER).then(|| Class {
            name: class.metadata.name.clone().unwrap_or_default(),
            pool: parameter(POOL_KEY).unwrap_or_default(),
            fs_type: parameter(FS_TYPE_PARAMETER),
            reclaim_policy: class.reclaim_policy.as_deref().map(ReclaimPolicy::of).unwrap_or_default(),
            mount_options: class.mount_options.clone().unwrap_or_default(),
            waits_for_consumer: class.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer"),
        })
    }
}
