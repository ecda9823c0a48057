//! What a node remembers of each disk that it manages. These types are an on-disk format.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use lso_api::owner::OwnerId;
use lso_api::tolerant::known_entries;
use lso_api::{ClaimName, LocalVolumeNodeStatus, Reason, WipePolicy, is_default, names};
use lso_disk::Identity;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::contents::Fingerprint;
use crate::pins::Pin;

/// All that a node remembers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    /// By id.
    pub records: BTreeMap<String, Record>,
    pub pins: Vec<Pin>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// Names the record's file. It derives from the identity, so even an unreadable file tells whose it was.
    pub id: String,
    /// Empty for an adopted PV whose disk has not been seen yet.
    pub identity: Identity,
    pub stage: Stage,
    /// No two records share a PV name or a link.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<OwnerId>,
    /// The entry of `devicePaths` that selected the disk.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// Remembered, since the owner may be edited or gone by the time of the release.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wipe_policy: WipePolicy,
    /// Found with a PV. A set keeps such a disk although it would not take one on that transport itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopted: bool,
    /// What was last seen on the disk. During a wipe, what was on it when the wipe began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<Fingerprint>,
    /// The claim whose data the disk holds, as namespace/name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_claim: Option<String>,
    /// That data was under `Retain`, and so is any PV that we make for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retained: bool,
    /// The one claim that may have the data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reserved_for: Option<ClaimName>,
}

/// Where a disk is offered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    pub volume: String,
    pub class: String,
    pub link: String,
    pub target: String,
}

/// Each `volume` is the UID of a PV: a name is reused, and what holds for one PV must not be credited to the next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Stage {
    /// May be offered, once the PV that it last had is gone.
    Ready {
        content: Content,
        volume: Option<String>,
    },
    Offered {
        content: Content,
        volume: String,
        created_here: bool,
    },
    /// Seen bound. `had_signature` is whether the tenant left a signature, and is final once `released`.
    Used {
        volume: String,
        released: bool,
        #[serde(rename = "signed")]
        had_signature: bool,
    },
    Wiping(Wipe),
    Held(Hold),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Content {
    Blank,
    /// Data that was there when a LocalVolume named the disk.
    Found,
    /// A tenant's data, which the user chose to offer again.
    Kept,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Wipe {
    pub cause: Cause,
    pub policy: WipePolicy,
    pub volume: Option<String>,
    /// The UUID on the disk when the wipe began. Any other means that someone has formatted it since.
    pub filesystem: Option<String>,
    /// Where a `Zero` wipe resumes.
    pub position: u64,
}

/// The only things that erase data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Cause {
    Release {
        claim: String,
    },
    ForceWipe,
    /// The user said `wipe`, or erased the signature of a disk whose policy asks for more.
    Decision {
        hold: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    /// Never repeats, so a decision acts once.
    pub id: String,
    pub reason: Reason,
    pub volume: Option<String>,
    /// The UID of the claim that the PV was released by.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<String>,
    /// Whether a signature was seen. Only then does a blank disk mean that someone erased it by hand.
    #[serde(rename = "signed")]
    pub had_signature: bool,
}

impl Stage {
    pub fn volume(&self) -> Option<&str> {
        match self {
            Stage::Offered { volume, .. } | Stage::Used { volume, .. } => Some(volume),
            Stage::Ready { volume, .. } | Stage::Wiping(Wipe { volume, .. }) | Stage::Held(Hold { volume, .. }) => {
                volume.as_deref()
            }
        }
    }

    /// Whether a wipe of ours may have taken the disk's signature and left its data.
    pub fn may_be_half_erased(&self) -> bool {
        matches!(
            self,
            Stage::Wiping(_) | Stage::Held(Hold { reason: Reason::WipeInterrupted | Reason::RecordLost, .. })
        )
    }

    /// `None` while the disk may hold data that nobody has agreed to hand on.
    pub fn content(&self) -> Option<Content> {
        match self {
            Stage::Ready { content, .. } | Stage::Offered { content, .. } => Some(*content),
            _ => None,
        }
    }
}

impl Record {
    pub fn new(id: String, identity: Identity, content: Content) -> Record {
        Record {
            id,
            identity,
            stage: Stage::Ready { content, volume: None },
            placement: None,
            owner: None,
            path: None,
            wipe_policy: WipePolicy::default(),
            adopted: false,
            fingerprint: None,
            last_claim: None,
            retained: false,
            reserved_for: None,
        }
    }

    /// The id that a disk's record has unless another record has it already.
    pub fn natural_id(identity: &Identity) -> String {
        let lasting = Identity { size: None, filesystem: None, ..identity.clone() };
        names::digest(&lasting.to_string(), 16)
    }

    pub fn with(&self, stage: Stage) -> Record {
        Record { stage, ..self.clone() }
    }

    /// The record once its PV has been created with this UID.
    pub fn offered_as(&self, uid: &str) -> Record {
        let content = self.stage.content().unwrap_or(Content::Kept);
        self.with(Stage::Offered { content, volume: uid.to_owned(), created_here: true })
    }

    /// The record once the disk has been erased.
    pub fn cleaned(&self) -> Record {
        let stage = Stage::Ready { content: Content::Blank, volume: self.stage.volume().map(Into::into) };
        let mut record = Record { fingerprint: None, last_claim: None, retained: false, ..self.with(stage) };
        record.identity.filesystem = None;
        record
    }

    /// Whether the disk may hold a tenant's data, which must be remembered for as long as the disk may turn up.
    pub fn is_used(&self) -> bool {
        !matches!(self.stage.content(), Some(Content::Blank | Content::Found))
    }

    pub(crate) fn held(&self, reason: Reason, volume: Option<&str>, now: Timestamp) -> Record {
        let had_signature = match &self.stage {
            Stage::Used { released, had_signature, .. } => *released && *had_signature,
            Stage::Held(hold) => hold.had_signature,
            _ => false,
        };
        let id = names::digest(&format!("{}/{}", self.id, now.as_nanosecond()), 10);
        let hold = Hold { id, reason, volume: volume.map(Into::into), claim: None, had_signature };
        Record { reserved_for: None, ..self.with(Stage::Held(hold)) }
    }
}

impl Ledger {
    /// The copy in a node's report. One that is absent or damaged reads as empty. Of a record that a newer release
    /// wrote, we keep which disk it is, and hold that.
    pub fn from_report(report: &LocalVolumeNodeStatus) -> Ledger {
        #[derive(Default, Deserialize)]
        struct Copy {
            records: BTreeMap<String, Value>,
            #[serde(deserialize_with = "known_entries")]
            pins: Vec<Pin>,
        }
        let read = |(id, record): (String, Value)| {
            let held = || {
                let unknown = Record::new(id.clone(), Identity::deserialize(&record["identity"]).ok()?, Content::Kept);
                Some(unknown.held(Reason::RecordLost, None, Timestamp::UNIX_EPOCH))
            };
            Some((id.clone(), Record::deserialize(&record).ok().or_else(held)?))
        };
        let Copy { records, pins } = serde_json::from_str(&report.ledger).unwrap_or_default();
        Ledger { records: records.into_iter().filter_map(read).collect(), pins }
    }

    /// The copy to put in a report, without what changes too often to be worth a write.
    pub(crate) fn for_report(&self) -> String {
        let mut copy = self.clone();
        for record in copy.records.values_mut() {
            record.fingerprint = record.fingerprint.as_ref().map(Fingerprint::lasting);
            if let Stage::Wiping(wipe) = &mut record.stage {
                wipe.position = 0;
            }
        }
        serde_json::to_string(&copy).unwrap_or_default()
    }

    /// What this ledger lacks of `copy`, the one in the node's report. The copy may be behind, so nothing in it is
    /// taken as leave to erase, and no decision on an old hold applies again.
    pub fn lost_records(&self, copy: &Ledger, now: Timestamp) -> Vec<Record> {
        let is_known = |lost: &Record| {
            let volume = |record: &Record| record.placement.as_ref().map(|placement| placement.volume.clone());
            self.records.values().any(|record| {
                record.id == lost.id
                    || record.identity.matches(&lost.identity)
                    || volume(lost).is_some_and(|name| volume(record) == Some(name))
            })
        };
        let restore = |record: &Record| match &record.stage {
            Stage::Ready { content: Content::Blank | Content::Found, .. } => record.clone(),
            Stage::Offered { content, volume, .. } => {
                record.with(Stage::Offered { content: *content, volume: volume.clone(), created_here: false })
            }
            // A wipe may have begun since, so a signature that is gone says nothing.
            Stage::Ready { .. } | Stage::Used { .. } | Stage::Wiping(_) | Stage::Held(_) => {
                let unknown = record.with(Stage::Ready { content: Content::Kept, volume: None });
                unknown.held(Reason::RecordLost, record.stage.volume(), now)
            }
        };
        copy.records.values().filter(|record| !is_known(record)).map(restore).collect()
    }
}
