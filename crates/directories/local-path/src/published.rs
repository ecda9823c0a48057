//! What the controller tells the agents, through a ConfigMap of its own. It is also how the last good config outlives
//! a bad edit, a deletion and a restart.

use std::collections::{BTreeMap, BTreeSet};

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
    /// For the nodes on which the agent's pod could not start as it usually does.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub fallbacks: BTreeMap<String, Fallback>,
    /// The classes that look like the original's and are not served, each with its provisioner.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub unserved: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Fallback {
    /// The host's mounts are private, so none can propagate into the pod.
    pub is_private: bool,
    /// The host paths that the kubelet can neither find nor create.
    pub unmountable: BTreeSet<String>,
}

impl Fallback {
    /// What to mount for a base: itself, or else a directory above it, in which the agent sees it appear.
    pub fn mount_for<'a>(&self, base: &'a str) -> Option<&'a str> {
        // A directory such as /var holds far more than volumes.
        let parent = |path: &&'a str| Some(path.rsplit_once('/')?.0).filter(|parent| parent.matches('/').count() > 1);
        std::iter::successors(Some(base), parent).find(|path| !self.unmountable.contains(*path))
    }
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
