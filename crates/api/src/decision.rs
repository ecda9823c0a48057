//! What a person decides about a held disk, as written in an annotation of the node's report.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::names::{self, annotation::DECISION_PREFIX};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Wipe,
    Keep,
    Forget,
}

impl Decision {
    /// A decision on its own, as a person may type it.
    pub fn parse(value: &str) -> Option<Decision> {
        let all = [Decision::Wipe, Decision::Keep, Decision::Forget];
        all.into_iter().find(|decision| decision.to_string().eq_ignore_ascii_case(value.trim()))
    }

    /// The value of a decision annotation: a decision, or `keep:NAMESPACE/NAME` for the one claim that gets the data.
    pub fn parse_with_claim(value: &str) -> Option<(Decision, Option<ClaimName>)> {
        let Some((decision, claim)) = value.split_once(':') else { return Some((Decision::parse(value)?, None)) };
        let keep = Decision::parse(decision).filter(|decision| *decision == Decision::Keep)?;
        Some((keep, Some(claim.parse().ok()?)))
    }

    /// The values of a report's decision annotations, by the id of their hold.
    pub fn annotated(annotations: &BTreeMap<String, String>) -> BTreeMap<String, String> {
        let decision =
            |(key, value): (&String, &String)| Some((key.strip_prefix(DECISION_PREFIX)?.to_owned(), value.clone()));
        annotations.iter().filter_map(decision).collect()
    }

    /// The command that makes this decision on a hold.
    pub fn command(self, namespace: &str, node: &str, hold: &str) -> String {
        self.command_on("lvnode", namespace, node, hold)
    }

    /// The same, on a node's report of this kind.
    pub fn command_on(self, kind: &str, namespace: &str, node: &str, hold: &str) -> String {
        format!("kubectl -n {namespace} annotate --overwrite {kind} {node} {DECISION_PREFIX}{hold}={self}")
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A PersistentVolumeClaim, which need not exist yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClaimName {
    pub namespace: String,
    pub name: String,
}

impl FromStr for ClaimName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('/').map(|(namespace, name)| (namespace.trim(), name.trim())) {
            Some((namespace, name)) if names::is_subdomain(namespace) && names::is_subdomain(name) => {
                Ok(ClaimName { namespace: namespace.to_owned(), name: name.to_owned() })
            }
            _ => Err("name the claim as NAMESPACE/NAME, in lower case, such as shop/data-db-0".to_owned()),
        }
    }
}

impl fmt::Display for ClaimName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_that_cannot_be_read_never_becomes_a_keep_for_anyone() {
        let read = |value| {
            Decision::parse_with_claim(value).map(|(decision, claim)| (decision, claim.map(|claim| claim.to_string())))
        };
        assert_eq!(read(" Wipe\n"), Some((Decision::Wipe, None)));
        for value in ["keep:shop/data", "Keep : shop / data "] {
            assert_eq!(read(value), Some((Decision::Keep, Some("shop/data".into()))), "{value}");
        }
        for value in ["keep:", "keep:data", "keep shop/data", "keep:NAMESPACE/NAME", "keep:a/b/c", "wipe:shop/data"] {
            assert_eq!(read(value), None, "{value}");
        }
    }
}
