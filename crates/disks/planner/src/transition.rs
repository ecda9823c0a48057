//! Every change of a record's [`Stage`], in one `match`. The rest of the planner only decides which event it is.
//!
//! ```text
//!             +----------------- Erased ----------------- Wiping
//!             v                                             ^
//!  Taken -> Ready -- VolumeCreated -> Offered -- Bound -> Used   WipeBegun: from Used by a release,
//!           ^   ^------ Withdrawn ------+ |                 |    from Held by a decision, and
//!           |                             +----- Doubt -----+    from Ready by a force wipe
//!           +------- Kept, Erased ------------- Held <------+
//! ```
//!
//! Three events follow what others do to the PV, and so apply in any stage: `OfferedByOthers`, `Bound` and `Doubt`.

use k8s_openapi::jiff::Timestamp;
use lso_api::{Reason, names};

use crate::record::Record;
use crate::stage::Content::{Blank, Found, Kept};
use crate::stage::Stage::{Held, Offered, Ready, Used, Wiping};
use crate::stage::{Content, Hold, Stage, Wipe};

/// Each `volume` is the UID of a PV.
#[derive(Clone, Debug)]
pub enum Event<'a> {
    /// An owner is about to offer the disk with this on it.
    Taken(Content),
    VolumeCreated {
        volume: &'a str,
    },
    /// A PV that we did not just make offers the disk: upstream's, a restored one, or one whose `claimRef` was changed.
    OfferedByOthers {
        volume: &'a str,
        content: Content,
    },
    ContentSeen(Content),
    /// Its PV is deleted, and no claim has had it.
    Withdrawn,
    Bound {
        volume: &'a str,
    },
    /// Whether the disk has a signature.
    SignatureSeen(bool),
    /// Its PV is released under `Retain`.
    Retained {
        has_signature: bool,
    },
    WipeBegun(Wipe),
    WipeReached(u64),
    /// By us, or by hand.
    Erased,
    Doubt {
        reason: Reason,
        volume: Option<&'a str>,
        now: Timestamp,
    },
    /// The PV of a held disk turns out to be released by the claim of this UID. No decision so far was about its data.
    ReleasedBy(Option<String>),
    /// The user has said `keep`.
    Kept,
    /// `went_unused` is whether it is known that no claim ever had it.
    VolumeGone {
        went_unused: bool,
        now: Timestamp,
    },
    /// The record was lost, and this is a copy that may be behind. Nothing in it is leave to erase, and no decision on
    /// an old hold applies again.
    Rebuilt {
        now: Timestamp,
    },
}

impl Record {
    pub fn after(&self, event: Event) -> Record {
        let is_erased = matches!(event, Event::Erased);
        let mut record = Record { stage: self.stage_after(event), ..self.clone() };
        if is_erased {
            (record.fingerprint, record.identity.filesystem) = (None, None);
            (record.last_claim, record.retained, record.has_earlier_data) = (None, false, false);
        }
        let is_newly_bound = matches!(record.stage, Used { .. }) && !matches!(self.stage, Used { .. });
        record.has_earlier_data |= is_newly_bound && self.is_used();
        if let Some(fingerprint) = &mut record.fingerprint {
            fingerprint.is_before_wipe |= matches!(self.stage, Wiping(_)) && !matches!(record.stage, Wiping(_));
        }
        record.reserved_for.take_if(|_| matches!(record.stage, Held(_)));
        record
    }

    fn stage_after(&self, event: Event) -> Stage {
        let own_volume = self.stage.volume().map(str::to_owned);
        let hold = |reason, volume, now: Timestamp| {
            let id = names::digest(&format!("{}/{}", self.id, now.as_nanosecond()), 10);
            Hold { id, reason, volume, claim: None, had_signature: false }
        };
        match (self.stage.clone(), event) {
            (Ready { .. }, Event::Taken(content)) => Ready { content, volume: None },
            (Ready { content, .. }, Event::VolumeCreated { volume }) => {
                Offered { content, volume: volume.to_owned(), created_here: true }
            }
            (_, Event::OfferedByOthers { volume, content }) => {
                Offered { content, volume: volume.to_owned(), created_here: false }
            }
            (Offered { volume, created_here, .. }, Event::ContentSeen(content)) => {
                Offered { content, volume, created_here }
            }
            (Offered { content, .. }, Event::Withdrawn) => Ready { content, volume: own_volume },

            (_, Event::Bound { volume }) => Used { volume: volume.to_owned(), released: false, had_signature: false },
            (Used { volume, released, .. }, Event::SignatureSeen(had_signature)) => {
                Used { volume, released, had_signature }
            }
            (Used { volume, had_signature, .. }, Event::Retained { has_signature }) => {
                Used { volume, released: true, had_signature: had_signature || has_signature }
            }

            (Ready { .. } | Used { .. } | Held(_), Event::WipeBegun(wipe)) => Wiping(wipe),
            (Wiping(wipe), Event::WipeReached(position)) => Wiping(Wipe { position, ..wipe }),
            (Wiping(_) | Held(_), Event::Erased) => Ready { content: Blank, volume: own_volume },

            (_, Event::Doubt { reason, volume, now }) => {
                // Whoever took the signature away elsewhere did not ask for anything to be erased.
                let had_signature = self.stage.had_signature() && reason != Reason::ChangedWhileAway;
                let claim = if let Held(old) = &self.stage { old.claim.clone() } else { None };
                Held(Hold { had_signature, claim, ..hold(reason, volume.map(str::to_owned), now) })
            }
            (Held(hold), Event::SignatureSeen(had_signature)) => Held(Hold { had_signature, ..hold }),
            (Held(hold), Event::ReleasedBy(claim)) => {
                Held(Hold { id: names::digest(&format!("{}/{claim:?}", hold.id), 10), claim, ..hold })
            }
            (Held(_), Event::Kept) => Ready { content: Kept, volume: None },

            (Ready { content, .. }, Event::VolumeGone { .. })
            | (Offered { content: content @ (Blank | Found), .. }, Event::VolumeGone { went_unused: true, .. }) => {
                Ready { content, volume: None }
            }
            // Nobody saw how it went, so it may have been bound and written to meanwhile.
            (Offered { .. } | Used { .. }, Event::VolumeGone { now, .. }) => {
                Held(hold(Reason::VolumeVanished, None, now))
            }
            (Wiping(wipe), Event::VolumeGone { .. }) => Wiping(Wipe { volume: None, ..wipe }),
            (Held(hold), Event::VolumeGone { .. }) => Held(Hold { volume: None, ..hold }),

            (ready @ Ready { content: Blank | Found, .. }, Event::Rebuilt { .. }) => ready,
            (Offered { content, volume, .. }, Event::Rebuilt { .. }) => {
                Offered { content, volume, created_here: false }
            }
            // A wipe may have begun since, so a signature that is gone says nothing.
            (_, Event::Rebuilt { now }) => Held(hold(Reason::RecordLost, own_volume, now)),

            (stage, event) => {
                debug_assert!(false, "{event:?} does not apply to {stage:?}");
                stage
            }
        }
    }
}
