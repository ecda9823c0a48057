//! The API server's record of every request that a service account makes.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result};
use serde_json::Value;

/// The log from some moment on.
pub struct AuditLog {
    path: PathBuf,
    offset: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// Such as `system:serviceaccount:NAMESPACE:NAME`.
    pub user: String,
    /// The pod that the token was issued to.
    pub pod: String,
    pub verb: String,
    /// The plural, such as `persistentvolumes`. A subresource shows in `uri` only.
    pub resource: String,
    pub name: String,
    pub uri: String,
    pub code: u64,
    pub answered: SystemTime,
}

impl Request {
    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch")
    }
}

impl AuditLog {
    pub(crate) fn from_now(path: PathBuf) -> Result<Self> {
        let offset = fs::metadata(&path).with_context(|| format!("reading {}", path.display()))?.len();
        Ok(Self { path, offset })
    }

    /// The requests answered since this value was made. A watch counts once, when it starts.
    pub fn requests(&self) -> Result<Vec<Request>> {
        let mut file = File::open(&self.path).with_context(|| format!("reading {}", self.path.display()))?;
        let mut log = String::new();
        file.seek(SeekFrom::Start(self.offset))?;
        file.read_to_string(&mut log)?;
        // The first and last lines may have been caught half written.
        let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        events
            .filter(|event| (event["verb"] == "watch") == (event["stage"] == "ResponseStarted"))
            .map(|event| {
                Ok(Request {
                    user: text(&event["user"]["username"]),
                    pod: text(&event["user"]["extra"]["authentication.kubernetes.io/pod-name"][0]),
                    verb: text(&event["verb"]),
                    resource: text(&event["objectRef"]["resource"]),
                    name: text(&event["objectRef"]["name"]),
                    uri: text(&event["requestURI"]),
                    code: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
                    answered: humantime::parse_rfc3339(&text(&event["stageTimestamp"]))
                        .context("reading a request's time")?,
                })
            })
            .collect()
    }
}
