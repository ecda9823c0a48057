//! The next steps for a disk that has a record.

mod adopt;
mod erase;
mod hold;
mod link;
mod offered;
mod ready;
mod used;

pub use adopt::adopt;
pub use erase::{Permit, WIPES_AT_ONCE, force_wipe};
use lso_api::owner::{OwnerKind, Selection};
use lso_api::volume::Volume;
use lso_api::{DiskState, Finding, HoldReport, Reason};
use lso_disk::Identity;

use crate::claims::{Claim, Claims};
use crate::needs::Needs;
use crate::record::{Record, Stage};
use crate::snapshot::Seen;
use crate::step::{Step, save};
use crate::survey::{Whereabouts, identity_of};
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
    /// Set when the disk was judged as one without a PV.
    pub claim: Option<Claim<'a>>,
}

impl Outcome<'_> {
    fn new(state: DiskState, verdict: Finding) -> Self {
        Outcome { steps: Vec::new(), state, verdict, needs_attention: false, hold: None, may_wipe: false, claim: None }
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
struct Case<'v, 'a> {
    view: &'v View<'a>,
    stored: &'a Record,
    /// The stored record, brought up to date. Whatever saves a new stage starts from this.
    record: Record,
    whereabouts: &'v Whereabouts<'a>,
    volume: Option<&'a Volume>,
}

pub fn advance<'a>(view: &View<'a>, stored: &'a Record, claims: &mut Claims<'_, 'a>, needs: &mut Needs) -> Outcome<'a> {
    let case = Case {
        view,
        stored,
        record: refreshed(view, stored),
        whereabouts: view.whereabouts(stored),
        volume: view.volume_of(stored),
    };
    let mut outcome = match (case.volume, &stored.stage) {
        (Some(volume), stage) if stage.volume() != Some(&volume.uid) => case.meet(volume),
        (None, stage) if stage.volume().is_some() => case.part(),
        (Some(volume), Stage::Offered { content, created_here, .. }) => case.offered(volume, *content, *created_here),
        (Some(volume), Stage::Used { released, signed, .. }) => case.used(volume, *released, *signed, needs),
        (_, Stage::Wiping(wipe)) => case.wiping(wipe, needs),
        (_, Stage::Held(hold)) => case.held(hold, needs),
        _ => case.ready(claims, needs),
    };
    // Alone and first, so that no failure of another step can leave a pod a way to the wrong disk.
    if let Some(link) = case.misleading_link() {
        outcome.steps = vec![Step::Unlink { link }];
    } else if outcome.steps.is_empty() && case.record != *stored {
        outcome.steps.push(save(case.record));
    }
    outcome
}

/// Follows the disk's identity, its link and its owner's settings.
fn refreshed(view: &View, stored: &Record) -> Record {
    let mut record = stored.clone();
    let machine = &view.snapshot.machine;
    if let Some(seen) = view.whereabouts(stored).proven() {
        record.identity = stored.identity.updated(identity_of(seen, &stored.identity));
        if let Some(placement) = &mut record.placement
            && let Some(target) =
                machine.links.get(&placement.link).filter(|_| view.survey.leads_to(&placement.link, &seen.disk))
        {
            placement.target.clone_from(target);
        }
        if let Some(own) = view.own_match(stored) {
            record.path = own.path.map(str::to_owned);
            record.wipe_policy = own.rule.template.wipe_policy;
            return record;
        }
    } else if stored.identity == Identity::default()
        && let Some(seen) =
            view.volume_of(stored).and_then(|volume| adopt::disk_of(view, volume, stored.placement.as_ref()))
    {
        record.identity = identity_of(seen, &stored.identity);
    }
    let class = stored.placement.as_ref().map(|placement| placement.class.as_str());
    if record.owner.is_none() {
        let mut sets = view.owners.iter().filter(|owner| owner.id.kind == OwnerKind::LocalVolumeSet);
        record.owner = sets.find(|set| class.is_some_and(|class| set.names_class(class))).map(|set| set.id.clone());
    }
    // A set has one policy, which holds for all that it has, whether or not it still selects it.
    if let Some([rule]) = view.owner_of(&record).map(|owner| owner.rules())
        && matches!(rule.selection, Selection::Filter(_))
    {
        record.wipe_policy = rule.template.wipe_policy;
    }
    record
}

/// Gives up a placement that has no PV. The live read guards against a PV that we made and have not seen yet.
pub fn vacate(view: &View, record: &Record) -> Vec<Step> {
    let Some(placement) = &record.placement else { return Vec::new() };
    let snapshot = view.snapshot;
    let is_foreign = snapshot.foreign_names.contains(&placement.volume)
        || snapshot.volumes.get(&placement.volume).is_some_and(|volume| !snapshot.is_ours(volume));
    let confirm = (!is_foreign).then(|| Step::ConfirmAbsent { volume: placement.volume.clone() });
    confirm.into_iter().chain(unlink(view, record)).collect()
}

fn unlink(view: &View, record: &Record) -> Option<Step> {
    let link = &record.placement.as_ref()?.link;
    let is_there = view.snapshot.machine.links.contains_key(link);
    (is_there && links::class_of(link, &view.snapshot.settings.link_root).is_some())
        .then(|| Step::Unlink { link: link.clone() })
}

impl<'a> Case<'_, 'a> {
    fn disk(&self) -> Option<&'a Seen> {
        self.whereabouts.proven()
    }

    /// Why nothing may be offered, withdrawn or erased for the record's owner.
    fn paused(&self) -> Option<Finding> {
        let owner = self.view.owner_of(&self.record)?;
        match &owner.spec {
            Err(_) if owner.deleted.is_none() => {
                Some(Reason::InvalidSpec.because(format!("{} has to be mended", owner.id)))
            }
            _ => owner.is_unmanaged().then(|| Reason::Unmanaged.because(format!("{} is not managed", owner.id))),
        }
    }

    /// Moves to a stage that the PV, as cached, calls for.
    fn confirmed(&self, volume: &Volume, next: Record) -> Outcome<'a> {
        Outcome::changing(vec![Step::Confirm(volume.into()), save(next)])
    }

    fn hold(&self, reason: Reason) -> Record {
        self.record.held(reason, self.volume.map(|volume| volume.uid.as_str()), self.view.now)
    }

    fn bound(&self, volume: &Volume) -> Record {
        self.record.with(Stage::Used { volume: volume.uid.clone(), released: false, signed: false })
    }

    /// Lets go of a deleted PV that the record no longer depends on.
    fn let_go(&self, volume: &Volume) -> Vec<Step> {
        let finalize =
            manifest::has_finalizer(volume).then(|| Step::Patch(volume.into(), manifest::without_finalizer(volume)));
        unlink(self.view, self.stored).into_iter().chain(finalize).collect()
    }

    /// Keeps the link, the record, the PV's metadata, the lock and the device link of a standing PV in order.
    fn upkeep(&self, volume: &Volume, mut outcome: Outcome<'a>) -> Outcome<'a> {
        let (link_steps, link_problem) = self.mend_link(volume);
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
