//! What the controller tells the agents, through a ConfigMap of its own. It is also how the last good config outlives
//! a bad edit, a deletion and a restart.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Config, Files, Stage};

const KEY: &str = "state.json";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Published {
    /// The last ones that loaded.
    pub files: Files,
    /// Whether the user's ConfigMap exists. Without it, volumes are deleted and none is made.
    pub provisions: bool,
    /// A pod of the original that still runs.
    pub paused_by: Option<String>,
    /// Why the user's ConfigMap is not the one in force.
    pub rejected: Option<String>,
    /// Every base that was ever configured, and whether it was so for nodes that are not listed.
    pub known_bases: BTreeMap<String, bool>,
}

impl Published {
    /// From a ConfigMap's `data`.
    pub fn read(data: &Value) -> Option<Self> {
        serde_json::from_str(data[KEY].as_str()?).ok()
    }

    /// A ConfigMap's `data`. Helper pods mount the scripts from it.
    pub fn data(&self) -> Value {
        json!({
            KEY: format!("{:#}", json!(self)),
            Stage::Setup.script(): self.files.setup.as_deref().unwrap_or_default(),
            Stage::Teardown.script(): self.files.teardown.as_deref().unwrap_or_default(),
        })
    }

    /// `None` until there has been a good one.
    pub fn config(&self, allow_unsafe_helper: bool) -> Option<Config> {
        Config::load(&self.files, allow_unsafe_helper).ok()
    }
}
