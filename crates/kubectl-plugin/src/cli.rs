//! The command line. Flags that kubectl has keep its names and meanings.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use lso_api::ClaimName;

use crate::output::Format;

/// See what local-storage-operator does with each disk, and decide where it will not.
#[derive(Debug, Parser)]
#[command(name = "kubectl-local_storage", bin_name = "kubectl local-storage", version)]
pub struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) target: Target,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// List every disk of every node, with its volume or why it has none
    Disks {
        /// Only this node
        node: Option<String>,
        #[command(flatten)]
        format: FormatFlag,
    },
    /// List each pool on each node, with its room and its paths
    Pools {
        /// Only this node
        node: Option<String>,
        #[command(flatten)]
        format: FormatFlag,
    },
    /// List every volume with its claim, node, disk, size and use, and what a pool has without a PV
    Volumes {
        /// Only this node
        node: Option<String>,
        #[command(flatten)]
        format: FormatFlag,
    },
    /// Show which disks a LocalVolumeSet or LocalVolume would take, or where a pool would be, without applying it
    Preview {
        /// A YAML or JSON manifest, or - for standard input
        #[arg(short, long)]
        filename: PathBuf,
        #[command(flatten)]
        format: FormatFlag,
    },
    /// Show capacity by class, wipes under way, deletions that can be undone, and whatever needs a person
    Status {
        #[command(flatten)]
        format: FormatFlag,
        /// Exit with 1 if anything needs attention
        #[arg(long)]
        exit_code: bool,
    },
    /// Erase a disk that is held or skipped for its old data, a pool's volume that has no PV, or a PV that is in its undo window
    Wipe(HeldDisk),
    /// Use a held disk as it is, with its data, or give a pool's volume a PV again
    Keep {
        #[command(flatten)]
        disk: HeldDisk,
        /// The one claim that may have the data; it need not exist yet [default: any claim; in a pool, its last]
        #[arg(long, value_name = "NAMESPACE/NAME")]
        claim: Option<ClaimName>,
    },
    /// Bring back a deleted claim with its data, from a PV that is retained or in its undo window
    Restore {
        /// The PV
        volume: String,
        /// The claim to create [default: the one that was deleted]
        #[arg(long, value_name = "NAMESPACE/NAME")]
        claim: Option<ClaimName>,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
    /// Take a disk out of service: its free PV goes, no new volume lands on it, and its bound volumes stay
    Cordon(NodeDisk),
    /// Put a cordoned disk back in service
    Uncordon {
        #[command(flatten)]
        disk: NodeDisk,
        /// Use it even if it says that it is failing, until the next cordon or uncordon
        #[arg(long)]
        ignore_health: bool,
    },
    /// Drop what is known of a missing disk, or of a node that is gone, without writing to any disk
    Forget {
        /// The node
        node: String,
        /// The disk's path, serial or PV, or the id of its hold [default: all, if the node is gone]
        disk: Option<String>,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
    /// Before you switch over, name the stored resources that this operator would refuse
    Check,
    /// Write objects, reports and logs to one archive, for a bug report
    Gather {
        /// The archive to make [default: local-storage-TIME.tar.gz]
        file: Option<PathBuf>,
    },
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Cluster")]
pub struct Target {
    /// The kubeconfig file
    #[arg(long, global = true)]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, global = true)]
    pub context: Option<String>,
    /// The namespace that the operator watches [default: looked up]
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
}

#[derive(Debug, Args)]
pub struct FormatFlag {
    /// The output format
    #[arg(short, long, ignore_case = true)]
    pub output: Option<Format>,
}

#[derive(Debug, Args)]
pub struct NodeDisk {
    /// The disk's node
    pub node: String,
    /// Its kernel name, path, serial, WWN or PV
    pub disk: String,
}

#[derive(Debug, Args)]
pub struct HeldDisk {
    /// The disk's node
    pub node: String,
    /// Its kernel name, path, serial or PV, the id of its hold, or the name of a pool's volume
    pub disk: String,
    /// Do not ask
    #[arg(short, long)]
    pub yes: bool,
}
