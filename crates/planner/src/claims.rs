//! Offers disks that have no PV: new ones, and ours once they are clean.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use lso_api::owner::{Owner, merged_tolerations};
use lso_api::quantity::{self, approximate};
use lso_api::{Finding, Reason, names};
use lso_disk::{Disk, Identity};

use crate::assign::{Assignment, Match, assign, select};
use crate::needs::Needs;
use crate::pins::PathState;
use crate::record::{Content, Placement, Record, Stage};
use crate::snapshot::Seen;
use crate::step::{Step, Subject, Task, save};
use crate::survey::identity_of;
use crate::view::{View, lock_name};
use crate::{attachments, lifecycle, links, manifest};

/// Few enough that each claim's probe is still fresh when its turn comes.
const CLAIMS_PER_PASS: usize = 32;
/// No event says that a program has let go of a disk, or that a read would succeed again.
const RECHECK: Duration = Duration::from_secs(30);

/// The verdict on a disk that has no PV.
pub struct Claim<'a> {
    pub obstacles: Vec<Finding>,
    pub assignment: Assignment<'a>,
    /// `None` also while the winner waits for a fresh look at the disk.
    pub task: Option<Task>,
}

/// What earlier claims of the same pass have taken.
pub struct Claims<'v, 'a> {
    view: &'v View<'a>,
    disks_by_class: BTreeMap<String, usize>,
    /// PV names, links and record ids.
    names: BTreeSet<String>,
    pub locks: BTreeSet<String>,
    budget: usize,
}

impl<'a> View<'a> {
    /// How each owner that selects this node relates to the disk.
    pub fn selections(&self, disk: &Disk, record: Option<&Record>) -> Vec<(&'a Owner, Result<Match<'a>, Finding>)> {
        let select_for = |owner: &'a Owner| {
            let names = |path: &str| matches!(self.paths.states.get(&(owner.uid.as_str(), path)), Some(PathState::Disk { seen, .. }) if seen.disk.name == disk.name);
            let any_transport = record.is_some_and(|record| record.adopted && record.owner.as_ref() == Some(&owner.id));
            Some((owner, select(owner, disk, names, any_transport)?))
        };
        self.owners.iter().copied().filter(|owner| self.is_selected_by(owner)).filter_map(select_for).collect()
    }

    /// The rule by which the record's owner selects its disk.
    pub fn own_match(&self, record: &Record) -> Option<Match<'a>> {
        let selections = self.selections(&self.whereabouts(record).proven()?.disk, Some(record));
        selections.into_iter().find(|(owner, _)| record.owner.as_ref() == Some(&owner.id))?.1.ok()
    }

    pub fn is_spent(&self, by: &Match) -> bool {
        let state = by.path.and_then(|path| self.paths.states.get(&(by.owner.uid.as_str(), path)));
        matches!(state, Some(PathState::Disk { spent: true, .. }))
    }
}

impl<'v, 'a> Claims<'v, 'a> {
    pub fn new(view: &'v View<'a>) -> Self {
        let snapshot = view.snapshot;
        let mut claims = Claims {
            view,
            disks_by_class: BTreeMap::new(),
            names: BTreeSet::new(),
            locks: BTreeSet::new(),
            budget: CLAIMS_PER_PASS,
        };
        for record in snapshot.ledger.records.values() {
            claims.names.insert(record.id.clone());
            claims.locks.extend(lock_name(&record.identity));
            if let Some(placement) = &record.placement {
                claims.names.extend([placement.volume.clone(), placement.link.clone()]);
                *claims.disks_by_class.entry(placement.class.clone()).or_default() +=
                    usize::from(view.whereabouts(record).likely().is_some());
            }
        }
        claims.names.extend(snapshot.volumes.values().flat_map(|volume| [volume.name.clone(), volume.path.clone()]));
        claims
    }

    pub fn unique_id(&mut self, identity: &Identity) -> String {
        let natural = Record::natural_id(identity);
        let candidates = [natural.clone()].into_iter().chain((2..).map(|number| format!("{natural}-{number}")));
        candidates.into_iter().find(|id| self.names.insert(id.clone())).unwrap_or(natural)
    }

    /// `record` is the disk's own, if it is [`Stage::Ready`].
    pub fn judge(&mut self, seen: &'a Seen, record: Option<&Record>, needs: &mut Needs) -> Claim<'a> {
        let obstacles = self.obstacles(seen, record);
        let selections = self.view.selections(&seen.disk, record);
        let assignment = assign(selections, |candidate| self.objection(candidate, seen, record, &obstacles, needs));
        let task = assignment.winner.and_then(|winner| {
            if !keeps_class(record, &winner) {
                *self.disks_by_class.entry(winner.class().to_owned()).or_default() += 1;
            }
            self.locks.extend(lock_name(&seen.disk.identity));
            let Some(budget) = self.budget.checked_sub(1) else {
                needs.wake_at = Some(self.view.now + Duration::from_millis(10));
                return None;
            };
            self.budget = budget;
            needs.fresh(seen, self.view.now)?;
            Some(self.take(seen, record, &winner))
        });
        Claim { obstacles, assignment, task }
    }

    fn obstacles(&self, seen: &'a Seen, record: Option<&Record>) -> Vec<Finding> {
        let (view, disk) = (self.view, &seen.disk);
        // What a volume is made of has a use to show for it. What is made of a volume may look free.
        let whole = view.survey.ancestors(disk).into_iter().find(|whole| view.record_of(&whole.disk).is_some());
        let mut found =
            Vec::from_iter(whole.filter(|_| view.survey.is_primary(seen)).map(|whole| {
                Reason::PartOfVolume.because(format!("it is made of {}, which we manage", whole.disk.name))
            }));
        found.extend(view.survey.obstacles(seen, record.is_none()));
        if let Some(node) = lock_name(&disk.identity).and_then(|lock| view.snapshot.foreign_locks.get(&lock)) {
            found.push(Reason::SharedWithNode.because(format!("node {node} reaches the same disk, and has it")));
        }
        let mut foreign = view.snapshot.volumes.values().filter(|volume| !view.snapshot.is_ours(volume));
        if let Some(volume) = foreign.find(|volume| view.survey.leads_to(&volume.path, disk)) {
            found.push(
                Reason::LinkedElsewhere.because(format!("{}, a PV that we did not make, leads to it", volume.name)),
            );
        }
        match record.and_then(|record| record.stage.content()) {
            Some(Content::Kept) => {
                found.retain(|found| !matches!(found.reason, Reason::HasSignature | Reason::HasPartitions))
            }
            Some(_) => {}
            None => {
                found.extend(self.lost_volume(seen));
                found.extend(
                    view.snapshot.attachments.as_ref().and_then(|read| read.obstacle(seen, &view.snapshot.machine)),
                );
            }
        }
        found
    }

    /// A record has lost its disk, and nothing proves that this is not it under another identity.
    fn lost_volume(&self, seen: &Seen) -> Option<Finding> {
        let view = self.view;
        let disk = &seen.disk;
        view.snapshot.ledger.records.values().filter(|record| view.whereabouts(record).likely().is_none()).find_map(
            |record| {
                let known = &record.identity;
                let Some(volume) = view.volume_of(record) else {
                    // A blank disk in a nameless disk's place is its replacement. One with data may be itself, reformatted.
                    let is_in_its_place =
                        known.slot.is_some() && (&known.slot, known.size) == (&disk.identity.slot, disk.identity.size);
                    let is_suspect =
                        is_in_its_place && !matches!(record.stage, Stage::Ready { .. }) && seen.signature().is_some();
                    let message = "it may be the missing disk that this node holds; forget that hold to free it";
                    return is_suspect.then(|| Reason::MayBeLostVolume.because(message));
                };
                let resembles = if *known == Identity::default() {
                    volume.capacity == quantity::capacity(disk.size)
                } else if known.is_strong() {
                    known.serial.is_some()
                        && (&known.serial, known.namespace, known.partition_start)
                            == (&disk.identity.serial, disk.identity.namespace, disk.identity.partition_start)
                } else {
                    known.slot == disk.identity.slot || known.size == disk.identity.size
                };
                resembles.then(|| {
                    Reason::MayBeLostVolume.because(format!("it may be the disk that {} has lost", volume.name))
                })
            },
        )
    }

    /// A link that leads to the disk and that no record accounts for: upstream's, or another program's.
    fn stray_links<'s>(&'s self, disk: &'s Disk) -> impl Iterator<Item = &'a String> + 's {
        let view = self.view;
        view.snapshot
            .machine
            .links
            .keys()
            .filter(move |link| !self.names.contains(*link) && view.survey.leads_to(link, disk))
    }

    fn objection(
        &self,
        by: &Match,
        seen: &Seen,
        record: Option<&Record>,
        obstacles: &[Finding],
        needs: &mut Needs,
    ) -> Option<Finding> {
        let (view, snapshot) = (self.view, self.view.snapshot);
        if by.owner.is_unmanaged() {
            return Some(Reason::Unmanaged.because(format!("{} is not managed", by.owner.id)));
        }
        let is_new_to_a_set = by.path.is_none() && record.is_none();
        if let Some(obstacle) = by.stopped_by(obstacles) {
            match obstacle.reason {
                Reason::Busy | Reason::Unreadable if crate::survey::is_usable(&seen.disk) => {
                    needs.poll(seen, RECHECK, view.now)
                }
                Reason::CsiVolume | Reason::AttachmentPending => {
                    _ = attachments::is_current(snapshot.attachments.as_ref(), seen, true, view.now, needs)
                }
                _ => {}
            }
            return Some(obstacle.clone());
        }
        let is_kept = record.is_some_and(|record| record.stage.content() == Some(Content::Kept));
        if let Some(signature) = seen.signature().filter(|_| view.is_spent(by) && !is_kept) {
            return Some(
                Reason::ChangedWhileOffered.because(format!("it was blank in our hands, and now holds {signature}")),
            );
        }
        let root = &snapshot.settings.link_root;
        if let Some(link) = self.stray_links(&seen.disk).find(|link| links::class_of(link, root) != Some(by.class())) {
            return Some(
                Reason::LinkedElsewhere.because(format!("the link {link} leads to it; remove that to free the disk")),
            );
        }
        if !keeps_class(record, by)
            && let Some(finding) = by.over_limit(self.disks_by_class.get(by.class()).copied().unwrap_or(0))
        {
            return Some(finding);
        }
        if let Some(finding) = self.node_objection(by, record.is_none()) {
            return Some(finding);
        }
        let has_settled = !is_new_to_a_set
            || (needs.is_due(seen.since + snapshot.settings.settle_time, view.now)
                && attachments::is_current(snapshot.attachments.as_ref(), seen, false, view.now, needs));
        (!has_settled).then(|| Reason::Settling.because("it has only just appeared"))
    }

    fn node_objection(&self, by: &Match, is_new: bool) -> Option<Finding> {
        let snapshot = self.view.snapshot;
        // The agent may be here only for old volumes, under tolerations that no owner has asked for.
        let tolerations = merged_tolerations(&snapshot.owners, &snapshot.settings.tolerations);
        if let Some(taint) = snapshot.node.untolerated_taints(&tolerations).next().filter(|_| is_new) {
            Some(Reason::NodeTainted.because(format!("nothing tolerates the node's taint {}", taint.key)))
        } else if snapshot.node.hostname().is_none() {
            Some(Reason::NoHostnameLabel.because(format!("label the node with {}", names::label::HOSTNAME)))
        } else if !by.owner.protected || !snapshot.classes.contains_key(by.class()) {
            Some(Reason::NoStorageClass.because(format!("the controller has not set up the class {} yet", by.class())))
        } else {
            self.view.is_adopting().then(|| Reason::Provisioning.because("existing volumes are being adopted"))
        }
    }

    fn take(&mut self, seen: &'a Seen, old: Option<&Record>, by: &Match) -> Task {
        let view = self.view;
        let disk = &seen.disk;
        let content = match old.and_then(|old| old.stage.content()) {
            Some(Content::Kept) => Content::Kept,
            _ if seen.signature().is_some() => Content::Found,
            _ => Content::Blank,
        };
        let identity = identity_of(seen, &Identity::default());
        let mut record = match old {
            Some(old) => {
                Record { identity: old.identity.updated(identity), ..old.with(Stage::Ready { content, volume: None }) }
            }
            None => Record::new(self.unique_id(&identity), identity, content),
        };
        let placement = self.place(disk, old, by);
        record.adopted &= record.owner.as_ref() == Some(&by.owner.id);
        record.owner = Some(by.owner.id.clone());
        record.path = by.path.map(str::to_owned);
        record.wipe_policy = by.rule.template.wipe_policy;
        record.placement = Some(placement.clone());

        let mut steps = Vec::from_iter(view.missing_lock(&record.identity).map(|name| Step::Lock { name }));
        if let Some(old) = old.filter(|old| old.placement.as_ref().is_some_and(|old| old.volume != placement.volume)) {
            steps.extend(lifecycle::vacate(view, old));
        }
        let key = record.id.clone();
        if by.force_wipes() && !view.is_spent(by) && content != Content::Kept {
            steps.extend(lifecycle::force_wipe(view, &record, seen));
            return Task { key, steps };
        }
        if old != Some(&record) {
            steps.push(save(record.clone()));
        }
        steps.push(Step::Link { link: placement.link.clone(), target: placement.target.clone() });
        steps.push(Step::Offer {
            manifest: manifest::volume(view, &record, &placement, disk, by),
            record: Box::new(record),
        });

        let holds = match (content, seen.signature()) {
            (Content::Blank, _) => String::new(),
            (_, signature) => format!(
                ", with the {} that it holds",
                signature.map_or("data".to_owned(), |kind| format!("{kind} data"))
            ),
        };
        let about = Subject::Owner(by.owner.id.clone());
        let found = format!(
            "{} ({}, {}) is offered as {}{holds}",
            disk.name,
            approximate(disk.size),
            disk.identity,
            placement.volume
        );
        steps.push(about.clone().tell(Reason::FoundMatchingDisk.because(found)));
        if placement.target == disk.path() && old.is_none() {
            let message = format!("{} has no stable name, so its link is led anew after each reboot", disk.name);
            steps.push(about.warn(Reason::SymlinkedOnDeivceName.because(message)));
        }
        Task { key, steps }
    }

    /// A disk keeps its link's name, and so its PV's, for as long as it stays in its class.
    fn place(&mut self, disk: &Disk, record: Option<&Record>, by: &Match) -> Placement {
        let (survey, snapshot) = (&self.view.survey, self.view.snapshot);
        let (class, root) = (by.class(), &snapshot.settings.link_root);
        let old = record
            .and_then(|record| record.placement.as_ref())
            .filter(|old| links::class_of(&old.link, root) == Some(class));
        let stray = self.stray_links(disk).next();
        let target = (old.map(|old| &old.target).or(stray.and_then(|link| snapshot.machine.links.get(link))))
            .filter(|target| survey.is_sound(target, disk))
            .map_or_else(|| survey.best_target(disk, by.path), String::clone);

        let link = old.map(|old| &old.link).or(stray).cloned().unwrap_or_else(|| {
            let plain = format!("{root}/{class}/{}", links::base_name(&target));
            let is_taken = self.names.contains(&plain) || snapshot.machine.disk_at(&plain).is_some();
            if is_taken { format!("{plain}-{}", &Record::natural_id(&disk.identity)[..8]) } else { plain }
        });
        let (name, node) = (links::base_name(&link), &snapshot.node.name);
        let is_ours =
            |volume: &String| !snapshot.foreign_names.contains(volume) && !snapshot.volumes.contains_key(volume);
        let volume = (old.map(|old| old.volume.clone()).filter(is_ours))
            .or_else(|| {
                Some(names::volume_name(name, node, class))
                    .filter(|volume| is_ours(volume) && !self.names.contains(volume))
            })
            .unwrap_or_else(|| names::long_volume_name(name, node, class));
        self.names.extend([volume.clone(), link.clone()]);
        Placement { volume, class: class.to_owned(), link, target }
    }
}

/// Whether the disk already counts for the class, so that lowering `maxDeviceCount` removes nothing.
fn keeps_class(record: Option<&Record>, by: &Match) -> bool {
    record.and_then(|record| record.placement.as_ref()).is_some_and(|placement| placement.class == by.class())
}
