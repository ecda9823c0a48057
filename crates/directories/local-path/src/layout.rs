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
    if object.is_null() {
        return Ok(T::default());
    }
    let fields = object.as_object().ok_or_else(|| format!("expected an object with {name}, found {object}"))?;
    let mut found = fields.iter().filter(|(key, _)| key.trim().eq_ignore_ascii_case(name));
    let Some((key, value)) = found.next() else { return Ok(T::default()) };
    match found.find(|(_, other)| *other != value) {
        Some((other, _)) => Err(format!("{key} and {other} are the same key; keep one")),
        None => Option::deserialize(value).map(Option::unwrap_or_default).map_err(|error| format!("{name}: {error}")),
    }
}

/// Entries by the name that a Node or a class can have. Of several spellings, the original goes by the exact one.
pub(crate) fn by_name(
    kind: &str,
    entries: impl IntoIterator<Item = (String, Value)>,
) -> Result<BTreeMap<String, Value>, String> {
    let mut spellings = BTreeMap::<String, Vec<(String, Value)>>::new();
    entries.into_iter().for_each(|entry| spellings.entry(entry.0.trim().to_lowercase()).or_default().push(entry));
    let choose = |(name, mut entries): (String, Vec<(String, Value)>)| {
        if entries.len() > 1 {
            entries.retain(|(written, _)| *written == name || written == OTHER_NODES);
        }
        match <[_; 1]>::try_from(entries) {
            Ok([(_, entry)]) => Ok((name, entry)),
            Err(_) => Err(format!("{kind} {name} is listed twice; give it one entry")),
        }
    };
    spellings.into_iter().map(choose).collect()
}

impl Layout {
    pub fn read(object: &Value) -> Result<Self, String> {
        let shared = field::<String>(object, "sharedFileSystemPath")?.trim().to_owned();
        let mut layout = Layout { shared: Some(shared).filter(|path| !path.is_empty()), ..Layout::default() };
        let entries = field::<Vec<Value>>(object, "nodePathMap")?.into_iter();
        let entries = entries.map(|entry| Ok((field::<String>(&entry, "node")?, entry)));
        let entries: Vec<_> = entries.collect::<Result<_, String>>()?;
        // An entry with no node has no effect, as in the original.
        let (named, nameless): (Vec<_>, Vec<_>) = entries.into_iter().partition(|(node, _)| !node.trim().is_empty());
        if named.is_empty() && !nameless.is_empty() {
            return Err(format!("an entry of nodePathMap has no node; give a Node's name or {OTHER_NODES}"));
        }
        for (node, entry) in by_name("node", named)? {
            let bases = read_bases(&entry).map_err(|problem| format!("node {node}: {problem}"))?;
            if node.eq_ignore_ascii_case(OTHER_NODES) {
                layout.others = Some(bases);
            } else {
                layout.listed.insert(node, bases);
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
