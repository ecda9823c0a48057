//! Where volumes go: the part of `config.json` that each class may have for itself.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::paths;

const OTHER_NODES: &str = "DEFAULT_PATH_FOR_NON_LISTED_NODES";

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Layout {
    listed: BTreeMap<String, Vec<String>>,
    others: Option<Vec<String>>,
    /// As written. The original finds fault with it only on use, so a config with such a fault must load.
    shared: Option<String>,
}

pub(crate) enum Place {
    OnEachNode,
    Shared(String),
}

/// A field of a JSON object, found regardless of case as Go finds it. Null is absent.
pub(crate) fn field<T: DeserializeOwned + Default>(object: &Value, name: &str) -> Result<T, String> {
    let fields = object.as_object().ok_or_else(|| format!("expected an object with {name}, found {object}"))?;
    let mut found = fields.iter().filter(|(key, _)| key.trim().eq_ignore_ascii_case(name));
    match (found.next(), found.next()) {
        (None, _) => Ok(T::default()),
        (Some((_, value)), None) => {
            Option::deserialize(value).map(Option::unwrap_or_default).map_err(|error| format!("{name}: {error}"))
        }
        (Some((one, _)), Some((other, _))) => Err(format!("{one} and {other} are the same key; keep one")),
    }
}

impl Layout {
    pub fn read(object: &Value) -> Result<Self, String> {
        let shared = field::<String>(object, "sharedFileSystemPath")?.trim().to_owned();
        let mut layout = Layout { shared: Some(shared).filter(|path| !path.is_empty()), ..Layout::default() };
        for entry in field::<Vec<Value>>(object, "nodePathMap")? {
            let node = field::<String>(&entry, "node")?.trim().to_lowercase();
            if node.is_empty() {
                return Err(format!("an entry of nodePathMap has no node; give a Node's name or {OTHER_NODES}"));
            }
            let bases = read_bases(&entry).map_err(|problem| format!("node {node}: {problem}"))?;
            let earlier = if node.eq_ignore_ascii_case(OTHER_NODES) {
                layout.others.replace(bases)
            } else {
                layout.listed.insert(node.clone(), bases)
            };
            if earlier.is_some() {
                return Err(format!("node {node} is listed twice; give it one entry with all its paths"));
            }
        }
        Ok(layout)
    }

    pub fn place(&self) -> Result<Place, String> {
        match (&self.shared, self.others.is_some() || !self.listed.is_empty()) {
            (None, true) => Ok(Place::OnEachNode),
            (Some(path), false) => paths::clean(path)
                .map(Place::Shared)
                .ok_or_else(|| format!("sharedFileSystemPath {path:?} must be an absolute path below /")),
            (Some(_), true) => Err("the config has both nodePathMap and sharedFileSystemPath; keep one".to_owned()),
            (None, false) => Err("the config has neither nodePathMap nor sharedFileSystemPath; add one".to_owned()),
        }
    }

    /// `None` stands for any node that is not listed.
    pub fn bases(&self, node: Option<&str>) -> Vec<String> {
        match self.place() {
            Ok(Place::Shared(base)) => vec![base],
            Ok(Place::OnEachNode) => {
                node.and_then(|node| self.listed.get(node)).or(self.others.as_ref()).cloned().unwrap_or_default()
            }
            Err(_) => Vec::new(),
        }
    }

    pub fn listed_nodes(&self) -> impl Iterator<Item = &str> {
        // An entry that can name no Node has no effect, as in the original. In a DaemonSet it would be refused.
        self.listed.keys().map(String::as_str).filter(|node| lso_api::names::is_subdomain(node))
    }
}

fn read_bases(entry: &Value) -> Result<Vec<String>, String> {
    let mut bases = Vec::new();
    for path in field::<Vec<String>>(entry, "paths")? {
        let base = paths::clean(path.trim()).filter(|base| !base.contains(char::is_control));
        let base = base.ok_or_else(|| format!("{path:?} must be an absolute path below /"))?;
        if bases.contains(&base) {
            return Err(format!("{base} is listed twice"));
        }
        bases.push(base);
    }
    Ok(bases)
}
