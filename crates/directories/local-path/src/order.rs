//! The volume that a claim, its class and the config ask for together.

use lso_api::names::{self, annotation, label};
use lso_api::scheduling::NodeFacts;
use lso_api::text;
use serde_json::{Value, json};

use crate::layout::{Layout, Place};
use crate::names::{FINALIZER, MADE_ON};
use crate::template::{self, MissingKeys};
use crate::{Affinity, Claim, Class, Config, Directory, Ownership, paths};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Order {
    pub claim: Claim,
    /// Where it may go. Never empty.
    pub bases: Vec<String>,
    /// Relative to the base.
    pub directory: String,
    /// `None` on a shared filesystem.
    pub affinity: Option<Affinity>,
    pub ownership: Ownership,
    pub must_fit: bool,
    /// Whether the scheduler would choose another node if asked.
    pub can_move: bool,
    is_local: bool,
    reclaim_policy: String,
}

/// Why no node can serve a claim as things stand.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(String);

impl Order {
    /// `node` is the claim's selected node, if it has one.
    pub fn new(claim: &Claim, class: &Class, config: &Config, node: Option<&NodeFacts>) -> Result<Self, Refusal> {
        Self::resolve(claim, class, config, node).map_err(Refusal)
    }

    fn resolve(claim: &Claim, class: &Class, config: &Config, node: Option<&NodeFacts>) -> Result<Self, String> {
        if claim.is_block {
            return Err("a directory cannot be a block volume; use volumeMode Filesystem".to_owned());
        }
        if claim.has_data_source {
            return Err("a directory cannot be filled from a dataSource; remove it, and copy the data".to_owned());
        }
        let layout = (config.layout(&class.name))
            .ok_or_else(|| format!("class {} is not in the config's storageClassConfigs; add it", class.name))?;
        let (bases, affinity) = match layout.place()? {
            Place::Shared(base) => (vec![base], None),
            Place::OnEachNode => {
                check_fits_one_node(claim)?;
                let node = node.ok_or(
                    "no node is selected; use a class with volumeBindingMode WaitForFirstConsumer, \
                     or annotate the claim with volume.kubernetes.io/selected-node",
                )?;
                (bases_on(&node.name, layout, class)?, Some(affinity(node, class)?))
            }
        };
        let owner = |name: &str| {
            let output = template::render(class.option(name).unwrap_or_default(), claim, MissingKeys::Fail);
            output.map(|output| output.trim().to_owned()).map_err(|problem| format!("{name}: {problem}"))
        };
        Ok(Order {
            claim: claim.clone(),
            bases,
            directory: directory(claim, class).map_err(|problem| format!("pathPattern: {problem}"))?,
            ownership: Ownership {
                user: owner("userPattern")?,
                group: owner("groupPattern")?,
                mode: owner("permPattern")?,
            },
            must_fit: class.refuses_overcommit(),
            can_move: class.waits_for_consumer && affinity.is_some(),
            affinity,
            is_local: is_local(claim, class)?,
            reclaim_policy: class.reclaim_policy.clone(),
        })
    }

    /// Whether an earlier volume can have had the same directory.
    pub fn may_reuse(&self) -> bool {
        !self.directory.contains(&self.claim.id.uid)
    }

    /// The PV, as the agent of `node` makes it.
    pub fn volume(&self, path: &str, node: &str) -> Value {
        let mut metadata = Directory::assignment(node, self.affinity.is_none());
        metadata["name"] = self.claim.volume_name().into();
        metadata["annotations"][annotation::PROVISIONED_BY] = self.claim.provisioner.as_str().into();
        metadata["finalizers"] = json!([FINALIZER]);
        metadata["annotations"][MADE_ON] = self.claim.selected_node().unwrap_or_default().into();
        let affinity = self.affinity.as_ref().map(|Affinity { key, value }| {
            let need = json!({ "key": key, "operator": "In", "values": [value] });
            json!({ "required": { "nodeSelectorTerms": [{ "matchExpressions": [need] }] } })
        });
        let mut spec = json!({
            "accessModes": self.claim.access_modes,
            "capacity": { "storage": self.claim.request },
            "claimRef": self.claim.reference(),
            "nodeAffinity": affinity,
            "persistentVolumeReclaimPolicy": self.reclaim_policy,
            "storageClassName": self.claim.class,
            "volumeMode": "Filesystem",
        });
        if self.is_local {
            spec["local"] = json!({ "path": path });
        } else {
            spec["hostPath"] = json!({ "path": path, "type": "DirectoryOrCreate" });
        }
        json!({ "apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec })
    }
}

fn check_fits_one_node(claim: &Claim) -> Result<(), String> {
    match claim.access_modes.iter().find(|mode| !matches!(mode.as_str(), "ReadWriteOnce" | "ReadWriteOncePod")) {
        Some(mode) => Err(format!("{mode} needs a sharedFileSystemPath; on one node, use ReadWriteOnce")),
        None if claim.has_selector => Err("a new volume cannot match a selector; remove it".to_owned()),
        None => Ok(()),
    }
}

fn bases_on(node: &str, layout: &Layout, class: &Class) -> Result<Vec<String>, String> {
    let bases = layout.bases(Some(node));
    if bases.is_empty() {
        return Err(format!("nodePathMap gives node {node} no path; add one, or keep the pod off that node"));
    }
    let Some(wanted) = class.parameter("nodePath") else { return Ok(bases) };
    let base = paths::clean(wanted).filter(|base| bases.contains(base));
    base.map(|base| vec![base]).ok_or_else(|| {
        format!("the class's nodePath {wanted} is not among the paths of node {node}: {}", text::sample(&bases, ", "))
    })
}

fn affinity(node: &NodeFacts, class: &Class) -> Result<Affinity, String> {
    let key = class.parameter("nodeAffinityKey").unwrap_or(label::HOSTNAME);
    if !names::is_label_key(key) {
        return Err(format!("nodeAffinityKey {key:?} is not the key of a label"));
    }
    Ok(Affinity { key: key.to_owned(), value: node.labels.get(key).unwrap_or(&node.name).clone() })
}

fn is_local(claim: &Claim, class: &Class) -> Result<bool, String> {
    let kind = claim.annotations.get("volumeType").or_else(|| class.annotations.get("defaultVolumeType"));
    match kind.map(|kind| kind.trim().to_lowercase()).as_deref() {
        None | Some("hostpath") => Ok(false),
        Some("local") => Ok(true),
        Some(other) => Err(format!("the volume type {other:?} is unknown; use hostPath or local")),
    }
}

fn directory(claim: &Claim, class: &Class) -> Result<String, String> {
    let (namespace, name) = (&claim.id.namespace, &claim.id.name);
    let Some(pattern) = class.parameter("pathPattern") else {
        let mut directory = format!("{}_{namespace}_{name}", claim.volume_name());
        directory.truncate(directory.floor_char_boundary(paths::MAX_COMPONENT));
        return Ok(directory);
    };
    let text = template::render(pattern, claim, MissingKeys::AreFalse)?;
    let shown = text::printable(&text, 200);
    let directory = paths::relative(&text).map_err(|fault| format!("{shown:?} {fault}"))?;
    if !text.starts_with(&format!("{namespace}/{name}/")) && !class.is_on("allowUnsafePathPattern") {
        return Err(format!(
            "{shown:?} must begin with \"{namespace}/{name}/\", final slash included, \
             unless the class is annotated allowUnsafePathPattern: \"true\""
        ));
    }
    Ok(directory)
}

#[cfg(test)]
mod tests;
