//! What the node says of each disk and to each owner.

use std::collections::{BTreeMap, BTreeSet};

use lso_api::owner::{Owner, OwnerId, OwnerKind};
use lso_api::{
    Counts, DiskReport, DiskState, Finding, LocalVolumeNodeStatus, OwnerReport, Reason, SkippedDisks, VolumeReport,
    WipePolicy, WipeReport,
};
use lso_disk::Identity;
use serde_json::json;

use crate::assign::taken_by;
use crate::claims::Claim;
use crate::lifecycle::Outcome;
use crate::pins::PathState;
use crate::record::{Cause, Record, Stage};
use crate::snapshot::{Seen, Snapshot};
use crate::step::{Notice, Subject};
use crate::survey::identity_of;
use crate::view::View;

/// Also returns whether nothing is about to change. `busy` are the records that have steps to take.
pub fn build(
    view: &View,
    outcomes: &[(&Record, Outcome)],
    judged: &[(&Seen, Claim)],
    busy: &BTreeSet<String>,
) -> (LocalVolumeNodeStatus, bool) {
    let mut tallies = Tallies::new(view);
    let mut disks = Vec::new();
    for (record, outcome) in outcomes {
        let report = of_record(view, record, outcome);
        let is_quick_force_wipe = matches!(&record.stage, Stage::Wiping(wipe) if wipe.cause == Cause::ForceWipe && wipe.policy == WipePolicy::Quick);
        let is_changing = busy.contains(&record.id)
            || report.verdict.reason.is_brief()
            || (is_quick_force_wipe && report.verdict.reason == Reason::Erasing);
        tallies.count_record(record, &report, is_changing);
        disks.push(report);
    }
    for (seen, claim) in judged {
        let report = of_free_disk(view, seen, claim);
        tallies.count_claim(seen, claim, &report);
        disks.push(report);
    }
    disks.sort_by(|a, b| (a.name.is_empty(), a.name.len(), &a.name).cmp(&(b.name.is_empty(), b.name.len(), &b.name)));

    let mut ledger = view.snapshot.ledger.clone();
    for record in ledger.records.values_mut() {
        if let Stage::Wiping(wipe) = &mut record.stage {
            wipe.position = 0;
        }
    }
    let settled =
        busy.is_empty() && tallies.unsettled.is_empty() && !disks.iter().any(|disk| disk.verdict.reason.is_brief());
    let report = LocalVolumeNodeStatus {
        conditions: Vec::new(),
        counts: Counts {
            disks: view.snapshot.machine.disks.len(),
            volumes: disks.iter().filter(|disk| disk.volume.is_some()).count(),
            need_attention: disks.iter().filter(|disk| disk.needs_attention).count(),
        },
        disks,
        owners: tallies.finish(),
        ledger: json!(ledger).to_string(),
    };
    (report, settled)
}

fn describe(view: &View, seen: &Seen) -> DiskReport {
    let disk = &seen.disk;
    let by_path = disk.by_path.iter().map(String::as_str);
    DiskReport {
        name: disk.name.clone(),
        kind: disk.kind.clone(),
        size: disk.size,
        model: disk.model.clone(),
        vendor: disk.vendor.clone(),
        transport: disk.transport,
        rotational: disk.rotational,
        paths: view.survey.stable_paths(disk).into_iter().chain(by_path).map(str::to_owned).collect(),
        identity: identity_of(seen, &Identity::default()),
        signature: seen.signature().cloned(),
        ..DiskReport::default()
    }
}

fn of_record(view: &View, record: &Record, outcome: &Outcome) -> DiskReport {
    let seen = view.whereabouts(record).likely();
    let failure = view.snapshot.failures.get(&record.id).filter(|_| !outcome.needs_attention);
    let wipe = match &record.stage {
        Stage::Wiping(wipe) => {
            let work = seen.map_or(0, |seen| u128::from(seen.disk.size) * 2);
            let percent =
                (u128::from(wipe.position) * 100).checked_div(work).and_then(|percent| u64::try_from(percent).ok());
            Some(WipeReport { policy: wipe.policy, percent: percent.unwrap_or(0) })
        }
        _ => None,
    };
    DiskReport {
        state: outcome.state,
        verdict: failure.unwrap_or(&outcome.verdict).clone(),
        needs_attention: outcome.needs_attention || failure.is_some(),
        identity: record.identity.clone(),
        owner: record.owner.clone(),
        volume: view.volume_of(record).map(|volume| VolumeReport {
            name: volume.name.clone(),
            storage_class: volume.class.clone(),
            capacity: volume.capacity,
            claim: volume.claim_name(),
        }),
        wipe,
        hold: outcome.hold.clone(),
        obstacles: outcome.claim.as_ref().map(|claim| claim.obstacles.clone()).unwrap_or_default(),
        ..seen.map(|seen| describe(view, seen)).unwrap_or_default()
    }
}

fn of_free_disk(view: &View, seen: &Seen, claim: &Claim) -> DiskReport {
    // A disk that nobody selects may be left unread for good.
    let is_selected = claim.assignment.winner.is_some() || !claim.assignment.refused.is_empty();
    let mut obstacles = claim.obstacles.clone();
    let state = state_by(&obstacles);
    let lasting = obstacles.iter().find(|obstacle| !obstacle.reason.is_brief()).cloned();
    obstacles.retain(|obstacle| is_selected || !obstacle.reason.is_brief());

    let failure = claim.task.as_ref().and_then(|task| view.snapshot.failures.get(&task.key));
    // The later a matcher comes, the closer the disk was to being taken.
    let closeness = |reason| {
        [Reason::WrongType, Reason::WrongVendor, Reason::WrongModel]
            .iter()
            .position(|early| *early == reason)
            .unwrap_or(usize::MAX)
    };
    let closest = claim.assignment.mismatched.iter().rev().max_by_key(|(_, mismatch)| closeness(mismatch.reason));
    let verdict = (failure.cloned())
        .or_else(|| {
            claim.assignment.winner.map(|by| Reason::Provisioning.because(format!("{} is taking it", by.owner.id)))
        })
        .or_else(|| claim.assignment.refused.first().map(|(_, why)| why.clone()))
        .or(lasting)
        .or_else(|| closest.map(|(owner, why)| why.reason.because(format!("{} ({owner})", why.message))))
        .unwrap_or_else(|| Reason::NotSelected.because("nothing selects it"));
    DiskReport { state, verdict, obstacles, needs_attention: failure.is_some(), ..describe(view, seen) }
}

/// Free, in use or unknown.
pub fn state_by(obstacles: &[Finding]) -> DiskState {
    let is_doubt = |reason: Reason| {
        reason.is_brief()
            || matches!(
                reason,
                Reason::Unreadable | Reason::AmbiguousIdentity | Reason::AttachmentPending | Reason::MayBeLostVolume
            )
    };
    match obstacles {
        [] => DiskState::Free,
        _ if obstacles.iter().all(|obstacle| is_doubt(obstacle.reason)) => DiskState::Unknown,
        _ => DiskState::InUse,
    }
}

#[derive(Default)]
struct Tally {
    disks: usize,
    skipped: BTreeMap<(Reason, Option<String>), usize>,
    problems: BTreeMap<String, Finding>,
}

struct Tallies<'v, 'a> {
    view: &'v View<'a>,
    by_owner: BTreeMap<OwnerId, Tally>,
    unsettled: BTreeSet<OwnerId>,
}

impl<'v, 'a> Tallies<'v, 'a> {
    fn new(view: &'v View<'a>) -> Self {
        let selecting = view.owners.iter().filter(|owner| view.is_selected_by(owner));
        Tallies {
            view,
            by_owner: selecting.map(|owner| (owner.id.clone(), Tally::default())).collect(),
            unsettled: BTreeSet::new(),
        }
    }

    fn count_record(&mut self, record: &Record, report: &DiskReport, is_changing: bool) {
        if let Some(owner) = self.view.owner_of(record) {
            let tally = self.by_owner.entry(owner.id.clone()).or_default();
            tally.disks += usize::from(record.placement.is_some());
            if report.needs_attention {
                let subject = report.volume.as_ref().map_or(&report.name, |volume| &volume.name);
                tally.problems.insert(subject.clone(), report.verdict.clone());
            }
            self.unsettled.extend(is_changing.then(|| owner.id.clone()));
        }
        let Some(seen) = self.view.whereabouts(record).likely() else { return };
        for (owner, selection) in self.view.selections(&seen.disk, Some(record)) {
            let why = match (&selection, &record.owner) {
                (_, Some(own))
                    if *own == owner.id
                        && (record.placement.is_some() || selection.as_ref().is_ok_and(|by| by.path.is_some())) =>
                {
                    continue;
                }
                (Err(mismatch), _) => mismatch.clone(),
                (Ok(_), _) if is_changing => report.verdict.reason.because(""),
                (Ok(_), Some(own)) if record.placement.is_some() => taken_by(own),
                (Ok(_), _) => report.verdict.clone(),
            };
            self.unsettled.extend((is_changing && selection.is_ok()).then(|| owner.id.clone()));
            self.count_refusal(owner, selection.ok().and_then(|by| by.path), why, None);
        }
    }

    fn count_claim(&mut self, seen: &Seen, claim: &Claim, report: &DiskReport) {
        if let Some(by) = claim.assignment.winner {
            if report.needs_attention {
                self.by_owner
                    .entry(by.owner.id.clone())
                    .or_default()
                    .problems
                    .insert(report.name.clone(), report.verdict.clone());
            } else {
                self.unsettled.insert(by.owner.id.clone());
            }
        }
        // Nobody thinks of these as disks.
        let is_disk =
            seen.disk.size > 0 && claim.obstacles.first().is_none_or(|first| first.reason != Reason::PartOfVolume);
        for (by, why) in claim.assignment.refused.iter().filter(|(by, _)| is_disk || by.path.is_some()) {
            self.count_refusal(by.owner, by.path, why.clone(), seen.signature());
        }
        for (owner, why) in claim.assignment.mismatched.iter().filter(|_| is_disk) {
            *self.by_owner.entry((*owner).clone()).or_default().skipped.entry((why.reason, None)).or_default() += 1;
        }
    }

    fn count_refusal(&mut self, owner: &Owner, path: Option<&str>, why: Finding, signature: Option<&String>) {
        let tally = self.by_owner.entry(owner.id.clone()).or_default();
        match path {
            _ if why.reason.is_brief() => _ = self.unsettled.insert(owner.id.clone()),
            _ if why.reason == Reason::Unmanaged || why.message.is_empty() => {}
            Some(path) => _ = tally.problems.insert(path.to_owned(), why),
            None => {
                *tally
                    .skipped
                    .entry((why.reason, signature.filter(|_| why.reason == Reason::HasSignature).cloned()))
                    .or_default() += 1
            }
        }
    }

    fn finish(mut self) -> Vec<OwnerReport> {
        let view = self.view;
        let mut reports = Vec::new();
        for &owner in &view.owners {
            let paths = || {
                view.paths
                    .states
                    .iter()
                    .filter(|((uid, _), _)| *uid == owner.uid)
                    .map(|((_, path), state)| (*path, state))
            };
            for (path, state) in paths() {
                if let PathState::Unusable(why) = state {
                    self.count_refusal(owner, Some(path), why.clone(), None);
                }
            }
            let Some(tally) = self.by_owner.remove(&owner.id) else { continue };
            let before = view.snapshot.report.owners.iter().find(|before| before.uid == owner.uid);
            let has_acted = !view.is_adopting() && !self.unsettled.contains(&owner.id);
            reports.push(OwnerReport {
                id: owner.id.clone(),
                uid: owner.uid.clone(),
                observed_generation: if has_acted {
                    Some(owner.generation)
                } else {
                    before.and_then(|before| before.observed_generation)
                },
                disks: tally.disks,
                skipped: tally
                    .skipped
                    .into_iter()
                    .map(|((reason, signature), count)| SkippedDisks { reason, signature, count })
                    .collect(),
                found_paths: paths().map(|(path, _)| path.to_owned()).collect(),
                problems: tally.problems,
            });
        }
        reports
    }
}

/// The events for what `report` says and the one before it did not. A restart thus repeats none.
pub fn warnings(snapshot: &Snapshot, report: &LocalVolumeNodeStatus) -> Vec<Notice> {
    let before = &snapshot.report;
    let mut notices = Vec::new();
    for owner in &report.owners {
        let known = before.owners.iter().find(|known| known.uid == owner.uid);
        for (subject, problem) in &owner.problems {
            if known.and_then(|known| known.problems.get(subject)).is_some_and(|known| known.reason == problem.reason) {
                continue;
            }
            let reason = match (problem.reason, owner.id.kind) {
                (Reason::ProvisioningFailed, OwnerKind::LocalVolume) => Reason::ErrorProvisioningVolume,
                (Reason::ProvisioningFailed, OwnerKind::LocalVolumeSet) => Reason::ErrorProvisioningDisk,
                (Reason::LinkedElsewhere | Reason::TakenByOther, _) => Reason::DeviceSymlinkExists,
                _ if owner.found_paths.contains(subject) => Reason::ErrorFindingMatchingDisk,
                (own, _) => own,
            };
            notices.push(Notice {
                about: Subject::Owner(owner.id.clone()),
                warning: true,
                finding: reason.because(format!("{subject}: {problem}")),
            });
            if let Some(volume) = snapshot.volumes.get(subject) {
                let is_release = matches!(problem.reason, Reason::WipeFailed | Reason::ClaimStillExists);
                let reason = if is_release { Reason::VolumeFailedDelete } else { problem.reason };
                notices.push(Notice {
                    about: Subject::volume(volume),
                    warning: true,
                    finding: reason.because(&problem.message),
                });
            }
        }
    }
    for disk in report.disks.iter().filter(|disk| disk.verdict.reason == Reason::AttachmentPending) {
        let waiting = report
            .owners
            .iter()
            .find(|owner| owner.skipped.iter().any(|skipped| skipped.reason == Reason::AttachmentPending));
        if let Some(owner) = waiting.filter(|_| {
            !before
                .disks
                .iter()
                .any(|known| known.identity == disk.identity && known.verdict.reason == disk.verdict.reason)
        }) {
            let finding =
                Reason::DiscoveredNewDevice.because(format!("{} has to wait: {}", disk.name, disk.verdict.message));
            notices.push(Notice { about: Subject::Owner(owner.id.clone()), warning: false, finding });
        }
    }
    notices
}
