//! A StorageClass of our provisioner.

use std::collections::BTreeMap;

use k8s_openapi::api::storage::v1::StorageClass;
use lso_api::names::annotation::UNDO_WINDOW;
use lso_api::undo::UndoWindow;

use crate::names::{ALLOW_UNSHARED, REFUSE_OVERCOMMIT, is_served};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Class {
    pub name: String,
    pub reclaim_policy: String,
    pub waits_for_consumer: bool,
    pub parameters: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

impl Class {
    pub fn read(class: StorageClass, provisioners: &str) -> Option<Self> {
        is_served(&class.provisioner, provisioners).then(|| Class {
            name: class.metadata.name.unwrap_or_default(),
            reclaim_policy: class.reclaim_policy.unwrap_or_else(|| "Delete".to_owned()),
            waits_for_consumer: class.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer"),
            parameters: class.parameters.unwrap_or_default(),
            annotations: class.metadata.annotations.unwrap_or_default(),
        })
    }

    pub fn has_path_pattern(&self) -> bool {
        self.parameter("pathPattern").is_some()
    }

    pub fn refuses_overcommit(&self) -> bool {
        self.is_on(REFUSE_OVERCOMMIT)
    }

    /// Whether only some of the nodes need have its shared filesystem.
    pub fn allows_unshared(&self) -> bool {
        self.is_on(ALLOW_UNSHARED)
    }

    pub fn undo_window(&self) -> UndoWindow {
        UndoWindow::new(self.option(UNDO_WINDOW).unwrap_or_default())
    }

    /// Trimmed, as YAML's block style adds a line end.
    pub(crate) fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// A setting that may also be an annotation, which unlike a parameter can be added later.
    pub(crate) fn option(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).or_else(|| self.annotations.get(name)).map(|value| value.trim())
    }

    pub(crate) fn is_on(&self, name: &str) -> bool {
        self.option(name).is_some_and(|value| ["1", "t", "true"].contains(&value.to_lowercase().as_str()))
    }
}
