//! The next steps for a disk that has a record.

mod adopt;
mod erase;
mod hold;
mod link;
mod offered;
mod ready;
mod refresh;
mod used;

pub use adopt::adopt;
pub use erase::{Permit, WIPES_AT_ONCE, force_wipe};
use lso_api::volume::Volume;
use lso_api::{DiskState, Finding, HoldReport, Reason};
use lso_disk::Identity;

use crate::contents::{Contents, Gap};
use crate::intake::{Intake, Judgement};
use crate::needs::Needs;
use crate::record::Record;
use crate::stage::{Content, Stage};
use crate::state::Seen;
use crate::step::{Step, save};
use crate::survey::{Whereabouts, identity_of, unread};
use crate::transition::Event;
use crate::view::View;
use crate::{links, manifest};

/// What to do about a record, and what to say of it.
pub struct Outcome<'a> {
    pub steps: Vec<Step>,
    pub state: DiskState,
    pub verdict: Finding,
    pub needs_attention: bool,
    pub hold: Option<HoldReport>,
    /// Whether a wipe of the disk may go on.
    pub may_wipe: bool,
    /// Whether the disk has been in sight ever since its record's fingerprint was found true.
    pub is_watched: bool,
    /// Set when the disk was judged as one without a PV.
    pub judgement: Option<Judgement<'a>>,
}

impl Outcome<'_> {
    fn new(state: DiskState, verdict: Finding) -> Self {
        Outcome {
            steps: Vec::new(),
            state,
            verdict,
            needs_attention: false,
            hold: None,
            may_wipe: false,
            is_watched: false,
            judgement: None,
        }
    }

    /// The disk is between two states for the moment.
    fn changing(steps: Vec<Step>) -> Self {
        Outcome::new(DiskState::Provisioning, Reason::Provisioning.because("its volume is changing")).doing(steps)
    }

    fn problem(state: DiskState, verdict: Finding) -> Self {
        Outcome { needs_attention: true, ..Outcome::new(state, verdict) }
    }

    fn doing(self, steps: Vec<Step>) -> Self {
        Outcome { steps, ..self }
    }
}

/// One record, with what is known of its disk and its PV.
struct ManagedDisk<'v, 'a> {
    view: &'v View<'a>,
    stored: &'a Record,
    /// The stored record, brought up to date. Whatever saves a new stage starts from this.
    record: Record,
    whereabouts: &'v Whereabouts<'a>,
    volume: Option<&'a Volume>,
    contents: Contents,
}

pub fn advance<'a>(view: &View<'a>, stored: &'a Record, intake: &mut Intake<'_, 'a>, needs: &mut Needs) -> Outcome<'a> {
    let contents = view.contents(stored);
    let managed = ManagedDisk {
        view,
        stored,
        record: refresh::refreshed(view, stored, &contents),
        whereabouts: view.whereabouts(stored),
        volume: view.volume_of(stored),
        contents,
    };
    let mut outcome = match (managed.volume, &stored.stage) {
        (Some(volume), stage) if stage.volume() != Some(&volume.uid) => managed.other_volume_appeared(volume),
        (None, stage) if stage.volume().is_some() => managed.volume_gone(),
        (Some(volume), Stage::Offered { content, created_here, .. }) => {
            managed.offered(volume, *content, *created_here, needs)
        }
        (Some(volume), Stage::Used { released, had_signature, .. }) => {
            managed.used(volume, *released, *had_signature, needs)
        }
        (_, Stage::Wiping(_)) => managed.wiping(needs),
        (_, Stage::Held(hold)) => managed.held(hold, needs),
        _ => managed.ready(intake, needs),
    };
    outcome.is_watched = managed.is_watched();
    // Alone and first, so that no failure of another step can leave a pod a way to the wrong disk.
    if let Some(link) = managed.misleading_link() {
        outcome.steps = vec![Step::Unlink { link }];
    } else if outcome.steps.is_empty() && managed.record != *stored {
        outcome.steps.push(save(managed.record));
    } else if matches!(outcome.steps[..], [Step::ConfirmUnclaimed { .. }, ..])
        && managed.record.fingerprint != stored.fingerprint
    {
        // That check may fail for days, and what we have seen of the disk must not wait for it.
        outcome.steps.insert(0, save(managed.record));
    }
    outcome
}

/// Gives up a placement that has no PV. The live read guards against a PV that we made and have not seen yet.
pub fn vacate(view: &View, record: &Record) -> Vec<Step> {
    let Some(placement) = &record.placement else { return Vec::new() };
    let observed = view.observed;
    let is_foreign = observed.foreign_names.contains(&placement.volume)
        || observed.volumes.get(&placement.volume).is_some_and(|volume| !observed.is_ours(volume));
    let confirm = (!is_foreign).then(|| Step::ConfirmAbsent { volume: placement.volume.clone() });
    confirm.into_iter().chain(unlink(view, record)).collect()
}

fn unlink(view: &View, record: &Record) -> Option<Step> {
    let link = &record.placement.as_ref()?.link;
    let is_there = view.observed.machine.links.contains_key(link);
    (is_there && links::class_of(link, &view.observed.settings.link_root).is_some())
        .then(|| Step::Unlink { link: link.clone() })
}

impl<'a> ManagedDisk<'_, 'a> {
    fn disk(&self) -> Option<&'a Seen> {
        self.whereabouts.proven()
    }

    fn is_watched(&self) -> bool {
        match (self.disk().map(|seen| self.view.gap(self.stored, seen)), &self.contents) {
            (None, _) | (_, Contents::Changed(_)) => false,
            (Some(Gap::None), _) => true,
            // What the gap calls for has to be on record first.
            (Some(_), Contents::Expected(_)) => {
                (&self.record.fingerprint, &self.record.stage) == (&self.stored.fingerprint, &self.stored.stage)
            }
            (Some(_), Contents::Unknown) => false,
        }
    }

    /// Why the disk has to be read before anything is decided about its contents.
    fn unexamined(&self, seen: &Seen) -> Option<Finding> {
        let was_away = self.contents == Contents::Unknown && self.view.gap(self.stored, seen) != Gap::None;
        was_away.then(|| unread(seen).unwrap_or_else(|| Reason::Probing.because("its last wipe is ending")))
    }

    /// The hold for a disk that is not as we left it. A decision on that hold is about what the disk holds now.
    fn hold_if_changed(&self) -> Option<Record> {
        let Contents::Changed(now) = &self.contents else { return None };
        Some(Record { fingerprint: Some(now.clone()), ..self.hold(Reason::ChangedWhileAway) })
    }

    fn other_drivers(&self) -> Option<Finding> {
        self.view.survey.other_drivers(self.disk()?, self.view.observed.attachments.as_ref())
    }

    /// Why nothing may be offered, withdrawn or erased for the record's owner.
    fn paused(&self) -> Option<Finding> {
        let owner = self.view.owner_of(&self.record)?;
        match &owner.spec {
            Err(_) if owner.deleted.is_none() => {
                Some(Reason::InvalidSpec.because(format!("{} has to be fixed", owner.id)))
            }
            _ => owner.is_unmanaged().then(|| Reason::Unmanaged.because(format!("{} is not managed", owner.id))),
        }
    }

    /// Moves to a stage that the PV, as cached, calls for.
    fn confirmed(&self, volume: &Volume, next: Record) -> Outcome<'a> {
        Outcome::changing(vec![Step::Confirm(volume.into()), save(next)])
    }

    fn hold(&self, reason: Reason) -> Record {
        self.record.after(Event::Doubt {
            reason,
            volume: self.volume.map(|volume| volume.uid.as_str()),
            now: self.view.now,
        })
    }

    fn bound(&self, volume: &Volume) -> Record {
        self.record.after(Event::Bound { volume: &volume.uid })
    }

    fn offered_with_data(&self, volume: &Volume) -> Outcome<'a> {
        self.confirmed(
            volume,
            self.record.after(Event::OfferedByOthers { volume: &volume.uid, content: Content::Kept }),
        )
    }

    /// Lets go of a deleted PV that the record no longer depends on.
    fn let_go(&self, volume: &Volume) -> Outcome<'a> {
        let mut steps = Vec::from_iter(unlink(self.view, self.stored));
        // Until the report knows what the PV knows, the PV is the cluster's only copy.
        if !self.view.is_safely_reported(self.stored) {
            let waiting = Reason::Provisioned.because(format!("{} is being deleted", volume.name));
            return Outcome::new(DiskState::Provisioning, waiting).doing(steps);
        }
        let finalize = || Step::Patch(volume.into(), manifest::without_finalizer(volume));
        steps.extend(manifest::has_finalizer(volume).then(finalize));
        Outcome::changing(steps)
    }

    /// Keeps the link, the record, the PV's metadata, the lock and the device link of a standing PV in order.
    fn upkeep(&self, volume: &Volume, mut outcome: Outcome<'a>) -> Outcome<'a> {
        let (link_steps, link_problem) = self.restore_link(volume);
        let problem = self
            .absence()
            .or(link_problem)
            .or_else(|| self.view.rival_of(self.stored).map(|rival| Reason::SharedDisk.because(rival)));
        let mut steps = link_steps;
        steps.extend((self.record != *self.stored).then(|| save(self.record.clone())));
        let disk = self.disk().map(|seen| &seen.disk);
        // While the disk is being recognised, the PV goes on saying what it said.
        if !matches!(self.whereabouts, Whereabouts::Unconfirmed(..)) || !manifest::has_finalizer(volume) {
            steps.extend(
                manifest::patch(self.view, &self.record, volume, disk, problem.as_ref())
                    .map(|patch| Step::Patch(volume.into(), patch)),
            );
        }
        steps.extend(self.view.missing_lock(&self.record.identity).map(|name| Step::Lock { name }));
        steps.extend(self.tend_device_link(volume));
        steps.append(&mut outcome.steps);
        match problem {
            Some(problem) if outcome.state != DiskState::Held => {
                let state = if self.whereabouts.likely().is_some() { outcome.state } else { DiskState::Missing };
                Outcome { hold: outcome.hold, ..Outcome::problem(state, problem) }.doing(steps)
            }
            _ => outcome.doing(steps),
        }
    }

    /// Why the disk cannot be found.
    fn absence(&self) -> Option<Finding> {
        let expected = match &self.record.identity {
            identity if *identity == Identity::default() => "the disk that its link named".to_owned(),
            identity => format!("the disk with {identity}"),
        };
        match (self.whereabouts, self.stranger()) {
            (Whereabouts::At(_) | Whereabouts::Unconfirmed(..), _) => None,
            (Whereabouts::Ambiguous(why), _) => Some(why.clone()),
            (Whereabouts::Gone, Some(other)) => {
                let found = identity_of(other, &Identity::default());
                Some(
                    Reason::DiskSwapped
                        .because(format!("expected {expected}, but found {} ({found})", other.disk.name)),
                )
            }
            (Whereabouts::Gone, None) => Some(Reason::DiskMissing.because(format!("{expected} is not on the node"))),
        }
    }

    /// Another disk at the link's target.
    fn stranger(&self) -> Option<&'a Seen> {
        let there = self.view.survey.disk_at(&self.record.placement.as_ref()?.target)?;
        (!self.whereabouts.is(&there.disk)).then_some(there)
    }
}
