//! The steps that give a disk its record, its link and its PV.

use lso_api::quantity::approximate;
use lso_api::{Reason, names};
use lso_disk::{Disk, Identity};

use super::Intake;
use crate::assign::Match;
use crate::contents::Fingerprint;
use crate::record::{Placement, Record};
use crate::stage::Content;
use crate::state::Seen;
use crate::step::{Step, Subject, Task, save};
use crate::survey::identity_of;
use crate::transition::Event;
use crate::{lifecycle, links, manifest};

/// The longest name of a file.
const NAME_MAX: usize = 255;

impl<'a> Intake<'_, 'a> {
    pub(super) fn take(&mut self, seen: &'a Seen, old: Option<&Record>, by: &Match) -> Task {
        let view = self.view;
        let disk = &seen.disk;
        let content = match old.and_then(|old| old.stage.content()) {
            Some(Content::Kept) => Content::Kept,
            _ if seen.signature().is_some() => Content::Found,
            _ => Content::Blank,
        };
        let identity = identity_of(seen, &Identity::default());
        let mut record = match old {
            Some(old) => Record { identity: old.identity.updated(identity), ..old.after(Event::Taken(content)) },
            None => Record::new(self.unique_id(&identity), identity, content),
        };
        let placement = self.place(disk, old, by);
        record.adopted &= record.owner.as_ref() == Some(&by.owner.id);
        record.owner = Some(by.owner.id.clone());
        record.path = by.path.map(str::to_owned);
        record.wipe_policy = by.rule.template.wipe_policy;
        record.placement = Some(placement.clone());
        record.fingerprint = seen.probe().map(|probe| Fingerprint::of(seen, probe));

        let mut steps = Vec::from_iter(view.missing_lock(&record.identity).map(|name| Step::Lock { name }));
        if let Some(old) = old.filter(|old| old.placement.as_ref().is_some_and(|old| old.volume != placement.volume)) {
            steps.extend(lifecycle::vacate(view, old));
        }
        let key = record.id.clone();
        if let Some(wipe) = lifecycle::force_wipe(view, &record, seen, by) {
            steps.extend(wipe);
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
        let (survey, observed) = (&self.view.survey, self.view.observed);
        let (class, root) = (by.class(), &observed.settings.link_root);
        let before = record.and_then(|record| record.placement.as_ref());
        let old = before.filter(|old| links::class_of(&old.link, root) == Some(class));
        let stray = self.stray_links(disk).next();
        let target = (old.map(|old| &old.target).or(stray.and_then(|link| observed.machine.links.get(link))))
            .filter(|target| survey.is_sound(target, disk))
            .map_or_else(|| survey.best_target(disk, by.path), String::clone);

        let link = old.map(|old| &old.link).or(stray).cloned().unwrap_or_else(|| {
            let name = links::base_name(&target);
            let plain = format!("{root}/{class}/{name}");
            let is_taken = self.names.contains(&plain) || observed.machine.disk_at(&plain).is_some();
            let suffix = format!("-{}", &Record::natural_id(&disk.identity)[..8]);
            let stem = &name[..name.floor_char_boundary(NAME_MAX - suffix.len())];
            if is_taken { format!("{root}/{class}/{stem}{suffix}") } else { plain }
        });
        let (name, node) = (links::base_name(&link), &observed.node.name);
        let is_ours =
            |volume: &String| !observed.foreign_names.contains(volume) && !observed.volumes.contains_key(volume);
        // Under another link root, the name that is taken may be the disk's own.
        let is_free = |volume: &String| !self.names.contains(volume) || before.is_some_and(|own| own.volume == *volume);
        let volume = (old.map(|old| old.volume.clone()).filter(is_ours))
            .or_else(|| Some(names::volume_name(name, node, class)).filter(|volume| is_ours(volume) && is_free(volume)))
            .unwrap_or_else(|| names::long_volume_name(name, node, class));
        self.names.extend([volume.clone(), link.clone()]);
        Placement { volume, class: class.to_owned(), link, target }
    }
}
