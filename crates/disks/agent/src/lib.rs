//! The node agents for disks: the diskmaker, which links, offers and erases them, and discovery, which lists them.
//!
//! Both observe and apply. Every decision is `lso-planner`'s.
//!
//! Start at `Manager::pass`, in `manager`.
//!
//! This crate is internal. Its public items may change in any release.

mod attachments;
mod discovery;
mod manager;
mod node;
mod pacing;

use std::path::PathBuf;
use std::time::Duration;

pub use discovery::discover;
use k8s_openapi::api::core::v1::Toleration;
pub use manager::{manage, manage_host};
pub use node::Host;

#[derive(Clone, Debug)]
pub struct Settings {
    pub node: String,
    pub link_root: String,
    pub state_dir: PathBuf,
    pub settle_time: Duration,
    pub tolerations: Vec<Toleration>,
}

/// What ends an agent. All else is reported and retried.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot watch the node's disks")]
    Disks(#[source] lso_blockdev::Error),
    #[error("cannot watch the link root")]
    Links(#[source] std::io::Error),
    #[error("the state directory was removed; restarting to mount it anew")]
    StateDirRemoved,
}
