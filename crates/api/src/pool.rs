//! A LocalVolumePool, checked and with its defaults filled in, and the names that its parts agree on.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::core::{ApiResource, DynamicObject};
use serde_json::Value;

use crate::owner::read_spec;
use crate::scheduling::NodeFacts;
use crate::{FsType, LocalVolumePool, LocalVolumePoolSpec, ReclaimPolicy, Scheduling, glob, names, quantity};

pub const KIND: &str = "LocalVolumePool";
pub const DRIVER: &str = "pool.local.storage.openshift.io";
/// Names the DaemonSet and the subcommand.
pub const AGENT: &str = "pool-agent";
/// The topology key of a node, and the label by which its agent selects its objects. The value is the node's
/// [`names::label_value`].
pub const NODE_LABEL: &str = "pool.local.storage.openshift.io/node";
/// On a Node: the lowest number that the agent gives a loop device.
pub const FIRST_LOOP_LABEL: &str = "pool.local.storage.openshift.io/first-loop-device";
/// Keeps a PV until its volume is erased or retained.
pub const VOLUME_FINALIZER: &str = "pool.local.storage.openshift.io/volume";
/// The parameter of a class, and the attribute of a PV, that names the pool.
pub const POOL_KEY: &str = "pool";
/// The attribute of a PV, and the annotation of a VolumeSnapshotContent, that names the node in full.
pub const NODE_KEY: &str = "pool.local.storage.openshift.io/node-name";
/// Within each path, with one directory for each pool in it.
pub const DIRECTORY: &str = ".local-storage-pools";
pub const MAX_PATHS: usize = 32;
pub const MAX_PATH_LENGTH: usize = 512;

#[derive(Clone, Debug, PartialEq)]
pub struct Pool {
    pub name: String,
    pub uid: String,
    pub generation: i64,
    pub deleting: bool,
    /// Whether it has the finalizer that makes its deletion wait for its volumes.
    pub protected: bool,
    /// A stored spec that cannot be acted on is an error here, and never an absent pool.
    pub spec: Result<PoolSpec, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PoolSpec {
    pub class: String,
    pub scheduling: Scheduling,
    pub fs_type: FsType,
    pub reclaim_policy: Option<ReclaimPolicy>,
    pub overcommit_ratio: f64,
    pub paths: Vec<PathEntry>,
    pub keep_free: KeepFree,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PathEntry {
    /// As the user wrote it.
    pub written: String,
    /// In the one spelling that paths are compared in.
    pub pattern: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeepFree {
    Percent(u8),
    Bytes(u64),
}

impl Pool {
    pub fn resource() -> ApiResource {
        ApiResource::erase::<LocalVolumePool>(&())
    }

    /// Reads an untyped object, so that one bad resource cannot fail the list that it is in.
    pub fn read(object: &DynamicObject) -> Pool {
        let metadata = &object.metadata;
        Pool {
            name: metadata.name.clone().unwrap_or_default(),
            uid: metadata.uid.clone().unwrap_or_default(),
            generation: metadata.generation.unwrap_or_default(),
            deleting: metadata.deletion_timestamp.is_some(),
            protected: metadata.finalizers.iter().flatten().any(|name| name == names::finalizer::OWNER),
            spec: read_spec(object).and_then(PoolSpec::check),
        }
    }

    /// The spec, if new volumes may be made for it on this node.
    pub fn spec_on(&self, node: &NodeFacts) -> Option<&PoolSpec> {
        self.spec.as_ref().ok().filter(|spec| !self.deleting && spec.scheduling.selects(node))
    }

    /// What an event about it points at.
    pub fn reference(&self, namespace: &str) -> ObjectReference {
        ObjectReference {
            api_version: Some(Pool::resource().api_version),
            kind: Some(KIND.to_owned()),
            namespace: Some(namespace.to_owned()),
            ..crate::volume::reference(&self.name, &self.uid)
        }
    }
}

impl PoolSpec {
    fn check(spec: LocalVolumePoolSpec) -> Result<PoolSpec, String> {
        spec.scheduling.validate()?;
        let directories = spec.directories.filter(|_| spec.disks.is_none()).ok_or("give directories, and no disks")?;
        let keep_free = match &directories.keep_free {
            None => Some(KeepFree::Percent(10)),
            Some(Value::String(text)) => match text.strip_suffix('%') {
                Some(percent) => percent.parse().ok().filter(|percent| *percent < 100).map(KeepFree::Percent),
                None => quantity::parse(text).ok().map(KeepFree::Bytes),
            },
            Some(number) => number.as_u64().map(KeepFree::Bytes),
        };
        Ok(PoolSpec {
            class: spec.storage_class_name,
            scheduling: spec.scheduling,
            fs_type: spec.fs_type.unwrap_or_default(),
            reclaim_policy: spec.reclaim_policy,
            overcommit_ratio: spec.overcommit_ratio.unwrap_or(1.0).clamp(1.0, 100.0),
            paths: directories.paths.into_iter().map(PathEntry::check).collect::<Result<_, _>>()?,
            keep_free: keep_free.ok_or("keepFree: give a percentage such as 10%, or a size such as 20Gi")?,
        })
    }

    /// Whether every byte of a new volume is set aside for it.
    pub fn reserves(&self) -> bool {
        self.overcommit_ratio <= 1.0
    }
}

impl PathEntry {
    fn check(written: String) -> Result<PathEntry, String> {
        let parts = Vec::from_iter(written.trim().split('/').filter(|part| !matches!(*part, "" | ".")));
        if !written.trim().starts_with('/') || parts.is_empty() || parts.contains(&"..") {
            return Err(format!("paths: {written:?} must be an absolute path below /, without .."));
        }
        if parts.iter().any(|part| is_glob(part) && glob::matches(part, "").is_none()) {
            return Err(format!("paths: the glob {written:?} is malformed; close each [ with a ]"));
        }
        Ok(PathEntry { pattern: format!("/{}", parts.join("/")), written })
    }

    pub fn matches(&self, path: &str) -> bool {
        let is_match = |(pattern, name)| part_matches(pattern, name);
        self.pattern.split('/').count() == path.split('/').count()
            && self.pattern.split('/').zip(path.split('/')).all(is_match)
    }
}

pub fn is_glob(path: &str) -> bool {
    path.contains(['*', '?', '['])
}

/// For one name between two slashes.
pub fn part_matches(pattern: &str, name: &str) -> bool {
    if is_glob(pattern) { glob::matches(pattern, name) == Some(true) } else { pattern == name }
}

impl KeepFree {
    pub fn of(self, filesystem_size: u64) -> u64 {
        match self {
            KeepFree::Percent(percent) => filesystem_size / 100 * u64::from(percent),
            KeepFree::Bytes(bytes) => bytes,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn read(directories: Value) -> Result<PoolSpec, String> {
        let spec = json!({ "storageClassName": "a", "directories": directories });
        Pool::read(&from_value(json!({ "metadata": {}, "spec": spec })).unwrap()).spec
    }

    #[test]
    fn a_path_has_one_spelling_and_a_glob_stays_within_one_name() {
        let entry = read(json!({ "paths": [" /mnt//disks/./ssd*/ "] })).unwrap().paths.remove(0);
        assert_eq!(entry.pattern, "/mnt/disks/ssd*");
        let matches = ["/mnt/disks/ssd0", "/mnt/disks/ssd0/a", "/mnt/disks/hdd0"].map(|path| entry.matches(path));
        assert_eq!(matches, [true, false, false]);
        for path in ["mnt", "/", "/./", "/mnt/../etc", "/mnt/[a"] {
            assert!(read(json!({ "paths": [path] })).unwrap_err().contains(path), "{path}");
        }
    }

    #[test]
    fn keep_free_is_a_percentage_or_a_size() {
        for (given, bytes) in [(Value::Null, 100), (json!("25%"), 250), (json!("1Ki"), 1024), (json!(0), 0)] {
            assert_eq!(read(json!({ "paths": ["/a"], "keepFree": given })).unwrap().keep_free.of(1000), bytes);
        }
        assert!(read(json!({ "paths": ["/a"], "keepFree": "100%" })).is_err());
    }
}
